use std::{fs, io::Cursor};

use image::{DynamicImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, Rgb, Rgba, codecs::jpeg::JpegEncoder};
use tempfile::tempdir;
use watchpost_capture::Still;
use watchpost_kernels::pixels::{Format, Size};

use crate::assert_says;

const ENCODINGS: [ImageFormat; 3] = [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::WebP];

/// Red on the left and blue on the right, with some green grain so that it does not compress to nothing.
fn flag() -> DynamicImage {
    let pixel = |x, y| Rgb([if x < 32 { 250 } else { 0 }, (x * y % 7) as u8, if x < 32 { 0 } else { 250 }]);
    ImageBuffer::from_fn(64, 32, pixel).into()
}

fn encode(image: impl Into<DynamicImage>, encoding: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, encoding).unwrap();
    bytes.into_inner()
}

#[track_caller]
fn assert_pixel(still: &Still, x: usize, y: usize, expected: &[u8]) {
    let row = still.picture().rows().nth(y).unwrap();
    let found = row.chunks(row.len() / still.picture().size().width).nth(x).unwrap();
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| a.abs_diff(*b) <= 8), "{found:?} is not near {expected:?}");
}

#[test]
fn the_content_decides_the_format() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("picture.gif");
    for encoding in ENCODINGS {
        fs::write(&path, encode(flag(), encoding)).unwrap();
        let still = Still::open(&path).unwrap();
        assert_eq!((still.picture().size(), still.orientation()), (Size { width: 64, height: 32 }, 1));
        assert_pixel(&still, 8, 8, &[250, 0, 0]);
        assert_pixel(&still, 56, 24, &[0, 0, 250]);
    }
}

#[test]
fn exif_rotation_is_applied() {
    let orientation_6 = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new(&mut bytes);
    encoder.set_exif_metadata(orientation_6.to_vec()).unwrap();
    flag().write_with_encoder(encoder).unwrap();
    let still = Still::decode(&bytes).unwrap();
    assert_eq!((still.orientation(), still.original_size()), (6, Size { width: 64, height: 32 }));
    assert_eq!(still.picture().size(), Size { width: 32, height: 64 });
    assert_pixel(&still, 24, 8, &[250, 0, 0]);
}

#[test]
fn grey_deep_and_transparent_pictures_become_opaque_bytes() {
    let deep = Still::decode(&encode(ImageBuffer::from_pixel(3, 3, Luma([0x8080_u16])), ImageFormat::Png)).unwrap();
    assert_eq!(deep.picture().format(), Format::Grey);
    assert_pixel(&deep, 2, 2, &[128]);
    let grey = Still::decode(&encode(ImageBuffer::from_pixel(3, 3, Luma([90_u8])), ImageFormat::Jpeg)).unwrap();
    assert_pixel(&grey, 2, 2, &[90]);
    let veil = Still::decode(&encode(ImageBuffer::from_pixel(3, 3, Rgba([255_u8, 0, 0, 64])), ImageFormat::Png));
    assert_pixel(&veil.unwrap(), 2, 2, &[255, 191, 191]);
}

#[test]
fn a_cut_anywhere_is_reported_and_a_trailer_is_not() {
    for encoding in ENCODINGS {
        let bytes = encode(flag(), encoding);
        for length in 12..bytes.len() - 4 {
            assert_says(Still::decode(&bytes[..length]).err(), "truncated");
        }
        assert!(Still::decode(&[&bytes[..], b"a phone's trailer"].concat()).is_ok());
    }
}

#[test]
fn a_huge_picture_is_refused_from_its_header() {
    let mut bytes = encode(flag(), ImageFormat::Jpeg);
    let frame_header = bytes.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    bytes[frame_header + 5..][..4].fill(0x7F);
    assert_says(Still::decode(&bytes).err(), "32639x32639 pixels is over the limit of 64 megapixels");
}

#[test]
fn other_input_is_refused() {
    let folder = tempdir().unwrap();
    assert_says(Still::open(&folder.path().join("line\nbreak.jpg")).err(), "no such file");
    assert_says(Still::open(folder.path()).err(), "directory");
    assert_says(Still::decode(b"").err(), "empty");
    assert_says(Still::decode(b"Nothing but words.").err(), "not a JPEG, PNG or WebP");
}
