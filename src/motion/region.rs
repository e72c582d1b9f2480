//! A rectangle in a picture, whatever its resolution.

/// Edges from 0 to 1, measured from the top left corner.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Region {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl Region {
    pub const WHOLE: Self = Self { left: 0.0, top: 0.0, right: 1.0, bottom: 1.0 };

    /// The share of the picture that it covers.
    pub fn area(self) -> f32 {
        (self.right - self.left) * (self.bottom - self.top)
    }

    /// The smallest region that holds both.
    pub fn union(self, other: Self) -> Self {
        Self {
            left: self.left.min(other.left),
            top: self.top.min(other.top),
            right: self.right.max(other.right),
            bottom: self.bottom.max(other.bottom),
        }
    }

    /// Regions that only touch do not overlap.
    pub fn overlaps(self, other: Self) -> bool {
        self.left < other.right && other.left < self.right && self.top < other.bottom && other.top < self.bottom
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn touching_regions_join_but_do_not_overlap() {
        let first = Region { left: 0.0, top: 0.0, right: 0.5, bottom: 0.5 };
        let second = Region { left: 0.5, top: 0.25, right: 1.0, bottom: 0.75 };
        assert!(!first.overlaps(second) && first.union(second).overlaps(second));
        assert_eq!((first.area(), first.union(second).area()), (0.25, 0.75));
    }
}
