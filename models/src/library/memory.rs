//! Whether a model fits this machine.

use sysinfo::System;

use crate::catalog::{self, Job};
use crate::{Error, Result};

const MEGABYTE: u64 = 1_000_000;

/// The bytes that a model may take.
#[derive(Clone, Copy, Debug)]
pub struct Memory(pub u64);

impl Memory {
    /// The environment variable that gives the amount, in megabytes.
    pub const VARIABLE: &str = "WATCHPOST_MEMORY_MB";

    /// What [`Memory::VARIABLE`] says, or else what can be had without swapping, within any container's limit.
    pub fn from_env() -> Result<Self> {
        if let Some(given) = std::env::var(Self::VARIABLE).ok().filter(|given| !given.is_empty()) {
            let megabytes: u64 = given.trim().parse().map_err(|_| Error::MemorySetting(given))?;
            return Ok(Self(megabytes.saturating_mul(MEGABYTE)));
        }
        let mut system = System::new();
        system.refresh_memory();
        // A system that will not say reports zero.
        if system.total_memory() == 0 {
            return Ok(Self(u64::MAX));
        }
        let contained =
            system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
        Ok(Self(system.available_memory().min(contained)))
    }

    /// Refuses a model that needs more, and names the largest that does not.
    pub(super) fn admit(self, name: &str, bytes: u64) -> Result<()> {
        if bytes <= self.0 {
            return Ok(());
        }
        let (needed_mb, available_mb) = (bytes.div_ceil(MEGABYTE), self.0 / MEGABYTE);
        let models = || catalog::entries().iter().filter(|entry| entry.job == Job::Describe && entry.name != name);
        let fitting = models()
            .filter(|entry| entry.memory_mb <= available_mb)
            .max_by_key(|entry| (entry.revision.is_some(), entry.memory_mb));
        let remedy = match (fitting, models().map(|entry| entry.memory_mb).min().filter(|&least| least < needed_mb)) {
            (Some(entry), _) => format!("use `--model {}`, which needs {} MB", entry.name, entry.memory_mb),
            (None, Some(least)) => format!("even the smallest model needs {least} MB, so free some"),
            (None, None) => "no model is smaller, so free some".into(),
        };
        Err(Error::TooLarge { name: name.into(), needed_mb, available_mb, remedy })
    }

    pub(super) fn admit_entry(self, entry: &catalog::Entry) -> Result<()> {
        self.admit(&entry.name, entry.memory_mb * MEGABYTE)
    }
}
