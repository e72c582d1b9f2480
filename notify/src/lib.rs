//! Delivers alerts to MQTT and Home Assistant, webhooks and ntfy, through an outbox that outlives outages and restarts.
//!
//! Each sink has its own queue and thread, so that one never holds up another.

#![forbid(unsafe_code)]

mod address;
mod error;
pub mod frigate;
mod http;
mod message;
mod mqtt;
mod notifier;
mod outbox;
mod record;
mod settings;
mod tls;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Error, Fault};
pub use http::Target;
pub use http::client::fault as http_fault;
pub use notifier::{Notifier, check};
pub use settings::{Mqtt, Ntfy, Secret, Settings, Station, Webhook};
use sha2::{Digest, Sha256};

/// What the sinks need from the box. It is called from their threads, and `note` also from the caller's own.
pub trait Host: Send + Sync {
    /// An event's masked JPEG. It is asked for at each delivery, and never kept.
    fn picture(&self, event_id: &str) -> Option<Vec<u8>>;
    fn is_armed(&self, camera: &str) -> bool;
    fn set_armed(&self, camera: &str, armed: bool);
    /// A line for the user, such as a sink going down or coming back.
    fn note(&self, message: &str);
}

/// One thread's panic must not silence the other sinks.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A name as a topic level or an id, in at most 64 letters, digits, `_` and `-`. One that has to be changed gets `--`
/// and its hash, which an unchanged one cannot have, so no two names meet.
fn plain_id(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if (1..=64).contains(&name.len()) && name.chars().all(is_plain) && !name.contains("--") {
        return name.into();
    }
    let hint: String = name.chars().take(32).map(|c| if is_plain(c) { c } else { '_' }).collect();
    format!("{hint}--{}", hex::encode(&Sha256::digest(name)[..8]))
}
