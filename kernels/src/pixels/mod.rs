//! Borrowed pictures, and the passes that read them.

mod canvas;
mod filter;
mod picture;
mod resample;
mod shrink;

pub use canvas::Canvas;
pub use filter::Interpolation;
pub use picture::{Channel, Colour, Format, Matrix, Picture, PictureError, Plane, Range, Rect, Size};
pub use resample::{Levels, Normalization, View};
pub use shrink::{Shrinker, Shrunk};
