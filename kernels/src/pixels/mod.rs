//! Borrowed pictures, and the passes that read them.

mod picture;

pub use picture::{Channel, Colour, Format, Matrix, Picture, PictureError, Plane, Range, Rect, Size};
