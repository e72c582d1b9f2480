//! What a remote analyzer is, and what an event has asked of it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use watchpost_remote::{Detail, Receipt};

use super::trail::Tokens;
use crate::analyzer::RemoteSettings;

/// An event can last for days, so only this many different errors are told apart.
const MAX_ERRORS: usize = 16;

#[derive(Clone, Debug, Serialize)]
pub struct RemoteTrail {
    pub api: &'static str,
    pub endpoint: String,
    pub model: String,
    pub declared_region: Option<String>,
    pub declared_retention: Option<String>,
    pub detail: Detail,
    pub blur_heads: bool,
    #[serde(flatten)]
    pub tally: Tally,
}

impl RemoteTrail {
    pub fn new(settings: &RemoteSettings, blur_heads: bool) -> Self {
        Self {
            api: settings.api,
            endpoint: settings.provider.endpoint().into(),
            model: settings.model.clone(),
            declared_region: settings.region.clone(),
            declared_retention: settings.retention.clone(),
            detail: settings.detail,
            blur_heads,
            tally: Tally { cost_usd: settings.prices.map(|_| 0.0), ..Tally::default() },
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    pub reported_model: Option<String>,
    pub reported_region: Option<String>,
    /// Without their retries.
    pub requests: u64,
    pub retries: u64,
    pub rate_limits: u64,
    /// Requests that may be billed and gave no count of tokens.
    pub unmetered: u64,
    pub bytes_sent: u64,
    pub upload_ms: u64,
    /// With the uploads and the pauses.
    pub wait_ms: u64,
    pub tokens: Tokens,
    /// None without prices.
    pub cost_usd: Option<f64>,
    /// How often each came.
    pub errors: BTreeMap<String, u64>,
}

impl Tally {
    fn count_error(&mut self, error: String, times: u64) {
        let fits = self.errors.len() < MAX_ERRORS || self.errors.contains_key(&error);
        *self.errors.entry(if fits { error } else { "others".into() }).or_default() += times;
    }

    pub fn note_error(&mut self, error: impl Display) {
        self.count_error(error.to_string(), 1);
    }

    pub fn add_request(&mut self, receipt: &Receipt, wait: Duration, cost_usd: Option<f64>) {
        let usage = receipt.usage.unwrap_or_default();
        receipt.setbacks.iter().for_each(|setback| self.note_error(setback));
        self.add(Self {
            reported_model: receipt.model.clone(),
            reported_region: receipt.region.clone(),
            requests: receipt.tries.min(1).into(),
            retries: receipt.tries.saturating_sub(1).into(),
            rate_limits: receipt.rate_limits.into(),
            unmetered: (receipt.billable && receipt.usage.is_none()).into(),
            bytes_sent: receipt.bytes_sent as u64,
            upload_ms: receipt.upload.as_millis() as u64,
            wait_ms: wait.as_millis() as u64,
            tokens: Tokens {
                visual: usage.visual as usize,
                input: usage.input as usize,
                output: usage.output as usize,
            },
            cost_usd,
            errors: BTreeMap::new(),
        });
    }

    pub(super) fn add(&mut self, more: Self) {
        self.reported_model = more.reported_model.or(self.reported_model.take());
        self.reported_region = more.reported_region.or(self.reported_region.take());
        self.requests += more.requests;
        self.retries += more.retries;
        self.rate_limits += more.rate_limits;
        self.unmetered += more.unmetered;
        self.bytes_sent += more.bytes_sent;
        self.upload_ms += more.upload_ms;
        self.wait_ms += more.wait_ms;
        self.tokens += more.tokens;
        self.cost_usd = self.cost_usd.into_iter().chain(more.cost_usd).reduce(|sum, usd| sum + usd);
        more.errors.into_iter().for_each(|(error, times)| self.count_error(error, times));
    }
}
