//! Asking a model, on this box or another, about a picture.

mod questions;
mod queue;
mod reading;
mod remote;
mod route;
mod worker;

pub use questions::{PROMPT_REVISION, Questions, Topic};
pub use queue::{Busy, Priority, Turn};
pub use reading::{MAX_LOG_ODDS, Reading};
pub use remote::{Accounts, Inquiry, Prices, Remote, RemoteSettings, Unanswered, this_month};
pub use route::{Analyzer, Route, Witness};
pub use worker::{Cores, Worker};
