//! Asking the model about a picture.

mod questions;
mod reading;
mod worker;

pub use questions::{PROMPT_REVISION, Questions, Topic};
pub use reading::Reading;
pub use worker::{Busy, Worker};
