//! watchpost turns camera video into a few short alerts that can be believed.
//!
//! `motion → tracker → looks → validation → wording → policy → record → outlet → store`, joined up by `pipeline`.
//! A look chooses its `evidence`, and puts it to the `detector` and the `analyzer`.
//! The `station` is the state of a running box, which the `server` shows.

pub mod analyzer;
pub mod cli;
pub mod clock;
pub mod config;
pub mod detector;
pub mod eval;
pub mod evidence;
pub mod geometry;
pub mod kind;
pub mod looks;
pub mod motion;
pub mod outlet;
pub mod pipeline;
pub mod policy;
pub mod record;
pub mod server;
pub mod station;
pub mod store;
pub mod tracker;
pub mod validation;
pub mod wording;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// One thread's panic must not spread to every other that shares a value with it.
fn lock<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}
