//! Tells from a file's outer structure whether it was cut short.
//!
//! Demuxers mostly end quietly at a cut. Comparing the last frame's time with the stated duration would raise false
//! alarms on variable frame rates and long audio tracks, so this compares stated sizes in bytes instead.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use image::ImageFormat;

use crate::{Fault, file};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Extent {
    /// Also when the container cannot tell.
    Whole,
    Truncated,
}

/// Fails for a file that cannot give a single frame.
pub(super) fn inspect(path: &Path) -> Result<Extent, Fault> {
    let (file, length) = file::open(path)?;
    let file = Container { file, length };
    let head = file.bytes_at::<16>(0).ok_or(Fault::NotVideo)?;
    if is_still(&head, path) {
        return Err(Fault::StillPicture);
    }
    let cut = match (&head[..4], &head[4..8], &head[8..12]) {
        (_, b"ftyp" | b"moov" | b"mdat", _) => file.mp4_is_cut()?,
        (b"RIFF", _, b"AVI ") => file.avi_is_cut(),
        (b"\x1A\x45\xDF\xA3", ..) => file.matroska_is_cut(),
        (b"FLV\x01", ..) => file.flv_is_cut(),
        // GStreamer's GIF reader never finishes.
        (b"GIF8", ..) => return Err(Fault::NotVideo),
        _ => file.transport_stream_is_cut(),
    };
    Ok(if cut { Extent::Truncated } else { Extent::Whole })
}

fn is_still(head: &[u8], path: &Path) -> bool {
    use ImageFormat::*;
    match image::guess_format(head) {
        // A bare MJPEG stream starts like any other JPEG.
        Ok(Jpeg) => {
            !path.extension().is_some_and(|e| e.eq_ignore_ascii_case("mjpeg") || e.eq_ignore_ascii_case("mjpg"))
        }
        Ok(Png | WebP | Bmp | Tiff | Avif) => true,
        _ => matches!(&head[4..12], b"ftypheic" | b"ftypmif1"),
    }
}

struct Container {
    file: File,
    length: u64,
}

impl Container {
    fn bytes_at<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }

    fn mp4_is_cut(&self) -> Result<bool, Fault> {
        let (mut offset, mut indexed, mut cut) = (0, false, false);
        while let Some([a, b, c, d, name @ ..]) = self.bytes_at::<8>(offset) {
            let size = match u32::from_be_bytes([a, b, c, d]) {
                0 => self.length - offset,
                1 => self.bytes_at(offset + 8).map_or(u64::MAX, u64::from_be_bytes),
                size => size.into(),
            };
            if size < 8 || size > self.length - offset {
                // Phones and recorders append trailers that are not boxes at all.
                cut = matches!(&name, b"mdat" | b"moof" | b"moov");
                break;
            }
            indexed |= &name == b"moov";
            offset += size;
        }
        if indexed { Ok(cut) } else { Err(Fault::NoIndex) }
    }

    /// A long AVI file is a series of RIFF chunks.
    fn avi_is_cut(&self) -> bool {
        /// What a writer that cannot seek back leaves as the size.
        const UNKNOWN: u32 = u32::MAX;
        let mut offset = 0;
        while let Some([b'R', b'I', b'F', b'F', size @ ..]) = self.bytes_at::<8>(offset) {
            match u32::from_le_bytes(size) {
                UNKNOWN => return false,
                size => offset += 8 + u64::from(size),
            }
        }
        // Some writers count the chunk's own header in its size.
        offset > self.length + 8
    }

    /// Steps over elements of known size, and into those that a live recorder left open.
    fn matroska_is_cut(&self) -> bool {
        const SEGMENT: u64 = 0x0853_8067;
        let mut offset = 0;
        while offset < self.length {
            let Some((id, id_bytes)) = self.variable_integer_at(offset) else { return false };
            let Some((size, size_bytes)) = self.variable_integer_at(offset + id_bytes) else { return false };
            offset += id_bytes + size_bytes;
            let open_ended = size == (1 << (7 * size_bytes)) - 1;
            if !open_ended {
                offset += size;
                if id == SEGMENT {
                    break;
                }
            }
        }
        offset > self.length
    }

    /// An EBML number and its length, which is told by the leading zeros of its first byte.
    fn variable_integer_at(&self, offset: u64) -> Option<(u64, u64)> {
        let [first] = self.bytes_at(offset).filter(|&[first]| first != 0)?;
        let length = u64::from(first.leading_zeros()) + 1;
        let mut value = u64::from(first) & (0xFF >> length);
        for index in 1..length {
            value = value << 8 | u64::from(self.bytes_at::<1>(offset + index)?[0]);
        }
        Some((value, length))
    }

    /// Each tag is followed by its own length, so a whole file can be read backwards.
    fn flv_is_cut(&self) -> bool {
        const HEADER_BYTES: u32 = 11;
        let last_tag_agrees = || {
            let tag_bytes = u32::from_be_bytes(self.bytes_at(self.length - 4)?);
            let [_, a, b, c] = self.bytes_at((self.length - 4).checked_sub(tag_bytes.into())?)?;
            Some(u32::from_be_bytes([0, a, b, c]) + HEADER_BYTES == tag_bytes)
        };
        last_tag_agrees() != Some(true)
    }

    /// A transport stream states no length, so only a cut inside a packet shows.
    fn transport_stream_is_cut(&self) -> bool {
        const SYNC: [u8; 1] = [0x47];
        // Camcorders put a four-byte time before each packet.
        [(188, 0), (192, 4)].into_iter().any(|(packet_bytes, sync_at)| {
            let starts_packet = |index: u64| self.bytes_at(index * packet_bytes + sync_at) == Some(SYNC);
            (0..4).all(starts_packet) && starts_packet(self.length / packet_bytes)
        })
    }
}
