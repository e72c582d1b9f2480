//! watchpost turns camera video into a few short alerts that can be believed.
//!
//! `motion → tracker → evidence → analyzer → validation → policy → record → store`, joined up by `pipeline`.

pub mod analyzer;
pub mod cli;
pub mod config;
pub mod eval;
pub mod evidence;
pub mod kind;
pub mod motion;
pub mod pipeline;
pub mod policy;
pub mod record;
pub mod server;
pub mod store;
pub mod tracker;
pub mod validation;
