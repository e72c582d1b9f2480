//! A copy of a picture which may have parts painted out.

use std::ops::Range;

use super::{Colour, Format, Picture, Plane, Size};

/// Middle grey in every format.
const GREY: u8 = 128;

pub struct Canvas {
    format: Format,
    colour: Colour,
    size: Size,
    planes: [(Vec<u8>, usize); 3],
}

impl Canvas {
    /// `covered` gives the columns to paint in each row.
    pub fn painted(picture: &Picture, covered: impl Fn(usize) -> Vec<Range<usize>>) -> Self {
        let (format, size) = (picture.format(), picture.size());
        let mut planes = [0, 1, 2].map(|index| picture.plane(index)).map(|plane| (plane.bytes.to_vec(), plane.stride));
        for y in 0..size.height {
            for (columns, site) in
                covered(y).iter().flat_map(|columns| format.sites().iter().map(move |site| (columns, site)))
            {
                let (bytes, stride) = &mut planes[site.plane];
                for x in columns.start / site.across..columns.end.min(size.width).div_ceil(site.across) {
                    bytes[y / site.down * *stride + site.offset + x * site.step] = GREY;
                }
            }
        }
        Self { format, colour: picture.colour(), size, planes }
    }

    /// From what [`Picture::rows`] gives, end to end. None if that is too short.
    pub fn from_rows(format: Format, colour: Colour, size: Size, mut rows: &[u8]) -> Option<Self> {
        let mut planes: [(Vec<u8>, usize); 3] = Default::default();
        for site in format.last_sites() {
            let stride = site.offset + size.width.div_ceil(site.across).checked_sub(1)?.checked_mul(site.step)? + 1;
            planes[site.plane] =
                (rows.split_off(..stride.checked_mul(size.height.div_ceil(site.down))?)?.into(), stride);
        }
        (size.height > 0).then_some(Self { format, colour, size, planes })
    }

    pub fn picture(&self) -> Picture<'_> {
        let planes = self.planes.each_ref().map(|(bytes, stride)| Plane { bytes, stride: *stride });
        Picture::new(self.format, self.colour, self.size, &planes).expect("the planes are a picture's")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_painted_pixel_keeps_none_of_its_samples() {
        let planes = [Plane { bytes: &[1; 8], stride: 4 }, Plane { bytes: &[2; 4], stride: 4 }];
        let picture = Picture::new(Format::Nv12, Colour::JPEG, Size { width: 4, height: 2 }, &planes).unwrap();
        let canvas = Canvas::painted(&picture, |y| (y == 1).then_some(3..9).into_iter().collect());
        assert_eq!(canvas.picture().rows().collect::<Vec<_>>(), [[1, 1, 1, 1], [1, 1, 1, 128], [2, 2, 128, 128]]);
    }
}
