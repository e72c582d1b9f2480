//! Asking the model about a picture.

mod questions;
mod queue;
mod reading;
mod worker;

pub use questions::{PROMPT_REVISION, Questions, Topic};
pub use queue::{Busy, Priority, Turn};
pub use reading::Reading;
pub use worker::Worker;
