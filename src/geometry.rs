//! Places in a picture, whatever its resolution: from 0 to 1, measured from the top left corner.

use serde::{Deserialize, Serialize};
use watchpost_kernels::pixels::{Rect, Size};

const MAX_CORNERS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Region {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl Region {
    pub const WHOLE: Self = Self::new([0.0, 0.0, 1.0, 1.0]);

    pub const fn new([left, top, right, bottom]: [f32; 4]) -> Self {
        Self { left, top, right, bottom }
    }

    pub fn of(pixels: Rect, frame: Size) -> Self {
        let (across, down) = (|x| x as f32 / frame.width as f32, |y| y as f32 / frame.height as f32);
        Self::new([across(pixels.x), down(pixels.y), across(pixels.x + pixels.width), down(pixels.y + pixels.height)])
    }

    /// The nearest whole pixels, and always at least one.
    pub fn pixels(self, frame: Size) -> Rect {
        let span = |from: f32, to: f32, whole: usize| {
            let start = ((from * whole as f32).round() as usize).min(whole - 1);
            (start, ((to * whole as f32).round() as usize).clamp(start + 1, whole) - start)
        };
        let ((x, width), (y, height)) =
            (span(self.left, self.right, frame.width), span(self.top, self.bottom, frame.height));
        Rect { x, y, width, height }
    }

    pub fn width(self) -> f32 {
        self.right - self.left
    }

    pub fn height(self) -> f32 {
        self.bottom - self.top
    }

    pub fn area(self) -> f32 {
        self.width() * self.height()
    }

    /// Its height over its width, in pixels.
    pub fn tallness(self, frame: Size) -> f32 {
        (self.height() * frame.height as f32) / (self.width() * frame.width as f32)
    }

    pub fn centre(self) -> [f32; 2] {
        [(self.left + self.right) / 2.0, (self.top + self.bottom) / 2.0]
    }

    /// Where a subject in it touches the ground. Just inside, so that it is in a zone that ends at the picture's edge.
    pub fn foot(self) -> [f32; 2] {
        [self.centre()[0], self.bottom - 0.02 * self.height()]
    }

    /// How far its centre is from another's, in lengths of the larger of the two.
    pub fn distance(self, other: Self) -> f32 {
        let ([x, y], [other_x, other_y]) = (self.centre(), other.centre());
        f32::hypot((x - other_x) / self.width().max(other.width()), (y - other_y) / self.height().max(other.height()))
    }

    /// The smallest region that holds both.
    pub fn union(self, other: Self) -> Self {
        let (left, top) = (self.left.min(other.left), self.top.min(other.top));
        Self::new([left, top, self.right.max(other.right), self.bottom.max(other.bottom)])
    }

    /// With a border all round, as a share of its longer side.
    pub fn widened(self, share: f32) -> Self {
        let border = share * self.width().max(self.height());
        Self::new([self.left - border, self.top - border, self.right + border, self.bottom + border])
    }

    /// The place in the picture of `part`, which is measured within this region.
    pub fn part(self, part: Self) -> Self {
        let (across, down) = (|x: f32| self.left + x * self.width(), |y: f32| self.top + y * self.height());
        Self::new([across(part.left), down(part.top), across(part.right), down(part.bottom)])
    }

    /// The reverse of [`Region::part`], cut to this region's edges.
    pub fn measure(self, other: Self) -> Self {
        let (across, down) = (|x| (x - self.left) / self.width(), |y| (y - self.top) / self.height());
        let edges = [across(other.left), down(other.top), across(other.right), down(other.bottom)];
        Self::new(edges.map(|edge: f32| edge.clamp(0.0, 1.0)))
    }

    fn common_area(self, other: Self) -> f32 {
        let width = self.right.min(other.right) - self.left.max(other.left);
        width.max(0.0) * (self.bottom.min(other.bottom) - self.top.max(other.top)).max(0.0)
    }

    /// Regions that only touch do not overlap.
    pub fn overlaps(self, other: Self) -> bool {
        self.common_area(other) > 0.0
    }

    /// The share of this region that lies in `other`.
    pub fn share_in(self, other: Self) -> f32 {
        self.common_area(other) / self.area()
    }

    /// The share of the smaller of the two that lies in the larger.
    pub fn nesting(self, other: Self) -> f32 {
        self.share_in(other).max(other.share_in(self))
    }

    /// Intersection over union.
    pub fn likeness(self, other: Self) -> f32 {
        let common = self.common_area(other);
        common / (self.area() + other.area() - common)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<[f32; 2]>")]
pub struct Polygon(Vec<[f32; 2]>);

impl TryFrom<Vec<[f32; 2]>> for Polygon {
    type Error = String;

    fn try_from(corners: Vec<[f32; 2]>) -> Result<Self, String> {
        if !(3..=MAX_CORNERS).contains(&corners.len()) {
            return Err(format!("a shape has 3 to {MAX_CORNERS} corners, each as [x, y]"));
        }
        if let Some(value) = corners.iter().flatten().find(|value| !(0.0..=1.0).contains(*value)) {
            return Err(format!("{value} is not from 0 to 1; divide pixels by the picture's width or height"));
        }
        let shape = Self(corners);
        let has_inside = (0..1000).any(|row| shape.spans(row as f32 / 1e3).iter().any(|[from, to]| to - from > 1e-4));
        if has_inside { Ok(shape) } else { Err("the corners lie on one line, so the shape has no inside".into()) }
    }
}

impl Polygon {
    pub fn corners(&self) -> &[[f32; 2]] {
        &self.0
    }

    /// Where the level line at `y` enters the shape and leaves it, from left to right.
    pub fn spans(&self, y: f32) -> Vec<[f32; 2]> {
        let mut crossings: Vec<f32> = self.crossings(y).collect();
        crossings.sort_by(f32::total_cmp);
        crossings.as_chunks().0.into()
    }

    fn crossings(&self, y: f32) -> impl Iterator<Item = f32> {
        let sides = self.0.iter().zip(self.0.iter().cycle().skip(1));
        sides
            .filter(move |(a, b)| (a[1] > y) != (b[1] > y))
            .map(move |(a, b)| a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0]))
    }

    pub fn contains(&self, [x, y]: [f32; 2]) -> bool {
        self.crossings(y).filter(|&crossing| crossing > x).count() % 2 == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn touching_regions_join_but_do_not_overlap() {
        let (first, second) = (Region::new([0.0, 0.0, 0.5, 0.5]), Region::new([0.5, 0.25, 1.0, 0.75]));
        let both = first.union(second);
        assert!(!first.overlaps(second) && both.overlaps(second));
        assert_eq!([both.area(), first.share_in(both), first.likeness(Region::WHOLE)], [0.75, 1.0, 0.25]);
        assert_eq!(second.part(first), Region::new([0.5, 0.25, 0.75, 0.5]));
        assert_eq!([second.measure(second.part(first)), second.measure(both)], [first, Region::WHOLE]);
    }

    #[test]
    fn a_notched_shape_has_two_spans() {
        let shape = Polygon::try_from(vec![[0.0, 0.0], [0.5, 0.5], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]).unwrap();
        assert_eq!(shape.spans(0.25), [[0.0, 0.25], [0.75, 1.0]]);
        assert!(shape.contains([0.1, 0.25]) && !shape.contains([0.5, 0.25]) && shape.contains(Region::WHOLE.foot()));
        assert!(Polygon::try_from(vec![[0.0, 0.0], [0.5, 0.5], [1.0, 1.0]]).is_err());
    }
}
