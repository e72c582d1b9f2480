//! Asking the model about a picture.

mod questions;
mod worker;

pub use questions::{Margins, PROMPT_REVISION, look, question};
pub use worker::{Busy, Worker};
