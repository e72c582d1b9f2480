//! A picture as the decoder left it: planes of bytes, borrowed and checked once.

/// Width and height in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub fn area(self) -> usize {
        self.width * self.height
    }
}

/// A rectangle in pixels, from the top left corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

impl Rect {
    pub fn size(self) -> Size {
        Size { width: self.width, height: self.height }
    }

    /// Whether the rectangle has pixels, and all of them are inside `size`.
    pub fn lies_in(self, size: Size) -> bool {
        (1..=size.width.saturating_sub(self.x)).contains(&self.width)
            && (1..=size.height.saturating_sub(self.y)).contains(&self.height)
    }
}

impl From<Size> for Rect {
    fn from(size: Size) -> Self {
        Self { x: 0, y: 0, width: size.width, height: size.height }
    }
}

/// How 8-bit samples are arranged in planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Grey,
    Rgb,
    I420,
    I422,
    I444,
    Nv12,
    Yuyv,
}

/// Where one channel's samples lie, and how many pixels share a sample.
#[derive(Clone, Copy, Debug)]
pub(super) struct Site {
    pub plane: usize,
    pub offset: usize,
    pub step: usize,
    pub across: usize,
    pub down: usize,
}

impl Format {
    /// Each plane's last channel, which has the last byte of each row.
    pub(super) fn last_sites(self) -> impl Iterator<Item = &'static Site> {
        self.sites().chunk_by(|a, b| a.plane == b.plane).filter_map(<[Site]>::last)
    }

    pub(super) fn sites(self) -> &'static [Site] {
        const fn site(plane: usize, offset: usize, step: usize, across: usize, down: usize) -> Site {
            Site { plane, offset, step, across, down }
        }
        const LUMA: Site = site(0, 0, 1, 1, 1);
        match self {
            Self::Grey => &[LUMA],
            Self::Rgb => const { &[site(0, 0, 3, 1, 1), site(0, 1, 3, 1, 1), site(0, 2, 3, 1, 1)] },
            Self::I420 => const { &[LUMA, site(1, 0, 1, 2, 2), site(2, 0, 1, 2, 2)] },
            Self::I422 => const { &[LUMA, site(1, 0, 1, 2, 1), site(2, 0, 1, 2, 1)] },
            Self::I444 => const { &[LUMA, site(1, 0, 1, 1, 1), site(2, 0, 1, 1, 1)] },
            Self::Nv12 => const { &[LUMA, site(1, 0, 2, 2, 2), site(1, 1, 2, 2, 2)] },
            Self::Yuyv => const { &[site(0, 0, 2, 1, 1), site(0, 1, 4, 2, 1), site(0, 3, 4, 2, 1)] },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matrix {
    Bt601,
    Bt709,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Range {
    /// Luma from 16 to 235, chroma from 16 to 240.
    Limited,
    Full,
}

/// What the samples mean. RGB ignores it, and grey reads only the range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Colour {
    pub matrix: Matrix,
    pub range: Range,
}

impl Colour {
    pub const JPEG: Self = Self { matrix: Matrix::Bt601, range: Range::Full };
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Plane<'a> {
    pub bytes: &'a [u8],
    /// Bytes from one row to the next.
    pub stride: usize,
}

/// One channel of a picture. Sample `x` of a row is `row(y)[x * step]`.
#[derive(Clone, Copy, Debug)]
pub struct Channel<'a> {
    bytes: &'a [u8],
    stride: usize,
    pub step: usize,
    pub size: Size,
}

impl<'a> Channel<'a> {
    /// The bytes from the row's first sample to its last.
    pub fn row(&self, y: usize) -> &'a [u8] {
        &self.bytes[y * self.stride..][..(self.size.width - 1) * self.step + 1]
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the planes do not hold a {format:?} picture of {}x{} pixels", size.width, size.height)]
pub struct PictureError {
    format: Format,
    size: Size,
}

#[derive(Clone, Copy, Debug)]
pub struct Picture<'a> {
    format: Format,
    colour: Colour,
    size: Size,
    planes: [Plane<'a>; 3],
}

impl<'a> Picture<'a> {
    /// Fails unless the picture has pixels and every one of them lies inside `planes`.
    pub fn new(format: Format, colour: Colour, size: Size, planes: &[Plane<'a>]) -> Result<Self, PictureError> {
        let planes = std::array::from_fn(|index| planes.get(index).copied().unwrap_or_default());
        let fits = |site: &Site| {
            let plane: Plane = planes[site.plane];
            let last_in_row = size.width.div_ceil(site.across).checked_sub(1)?.checked_mul(site.step)? + site.offset;
            let last_row = size.height.div_ceil(site.down).checked_sub(1)?.checked_mul(plane.stride)?;
            (last_in_row < plane.stride && last_row.checked_add(last_in_row)? < plane.bytes.len()).then_some(())
        };
        match format.sites().iter().try_for_each(fits) {
            Some(()) => Ok(Self { format, colour, size, planes }),
            None => Err(PictureError { format, size }),
        }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn colour(&self) -> Colour {
        self.colour
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// Brightness: the luma channel, or green for RGB.
    pub fn luma(&self) -> Channel<'a> {
        self.channel(&self.format.sites()[usize::from(self.format == Format::Rgb)])
    }

    /// The rows of each plane in turn, without the padding between them.
    pub fn rows(&self) -> impl Iterator<Item = &'a [u8]> {
        self.format.last_sites().flat_map(|site| {
            let (Plane { bytes, stride }, Size { width, height }) = (self.planes[site.plane], self.channel(site).size);
            (0..height).map(move |y| &bytes[y * stride..][..site.offset + (width - 1) * site.step + 1])
        })
    }

    pub(super) fn plane(&self, index: usize) -> Plane<'a> {
        self.planes[index]
    }

    fn channel(&self, site: &Site) -> Channel<'a> {
        let plane = self.planes[site.plane];
        let size = Size { width: self.size.width.div_ceil(site.across), height: self.size.height.div_ceil(site.down) };
        Channel { bytes: &plane.bytes[site.offset..], stride: plane.stride, step: site.step, size }
    }
}
