//! The `[analyzers.NAME]` tables.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use anyhow::{Context, Result};
use serde::Deserialize;
use toml::Spanned;
use watchpost_models::catalog;
use watchpost_notify as notify;
use watchpost_remote::{Api, Command, Detail, Dialect, Http, Provider};

use super::secret::Secret;
use super::values::{Dollars, Phrase};
use super::{Config, Mistake, known};
use crate::analyzer::{Analyzer, Prices, RemoteSettings, Route};
use crate::validation::CalibrationFile;

/// Room for every answer, and for some thinking before them.
const DEFAULT_MAX_TOKENS: u16 = 2048;

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Http(Api),
    Command(Dialect),
}

const APIS: [(&str, Transport); 6] = [
    ("openai", Transport::Http(Api::OpenAi)),
    ("ollama", Transport::Http(Api::Ollama)),
    ("gemini", Transport::Http(Api::Gemini)),
    ("anthropic", Transport::Http(Api::Anthropic)),
    ("gemini-cli", Transport::Command(Dialect::GeminiCli)),
    ("command", Transport::Command(Dialect::Plain)),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [analyzers.cloud], with an `api` and a `model` in it")]
pub(super) struct AnalyzerSettings {
    api: Spanned<String>,
    model: Phrase<8>,
    url: Option<Secret>,
    key: Option<Secret>,
    #[serde(default)]
    run: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Secret>,
    #[serde(default)]
    logprobs: bool,
    calibration: Option<Spanned<String>>,
    #[serde(default)]
    detail: Detail,
    max_tokens: Option<NonZeroU16>,
    usd_per_million_input: Option<Dollars>,
    usd_per_million_output: Option<Dollars>,
    monthly_cap_usd: Option<Dollars>,
    region: Option<Phrase<8>>,
    retention: Option<Phrase<16>>,
}

impl AnalyzerSettings {
    fn api(&self) -> Option<(&'static str, Transport)> {
        APIS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(self.api.get_ref().trim()))
    }

    fn prices(&self) -> Option<Prices> {
        Some(Prices {
            million_input: self.usd_per_million_input?.0,
            million_output: self.usd_per_million_output?.0,
            monthly_cap: self.monthly_cap_usd.map(|cap| cap.0),
        })
    }

    pub fn check(&self, name: &str) -> Result<(), Mistake> {
        known("api", self.api().is_none().then_some(&self.api), APIS.into_iter().map(|(name, _)| name.into()))?;
        let calibrated = catalog::entries().iter().filter(|entry| CalibrationFile::shipped_for(entry).is_some());
        known("calibration", &self.calibration, calibrated.map(|entry| entry.name.clone()))?;
        let money = [self.usd_per_million_input, self.usd_per_million_output, self.monthly_cap_usd];
        let message = match self.api().map(|(_, transport)| transport) {
            _ if name == Analyzer::LOCAL_NAME => "`local` is the model on this box; give this analyzer another name",
            Some(Transport::Http(_)) if !(self.run.is_empty() && self.env.is_empty()) => {
                "`run` and `env` are for a command; this api takes `url` and `key`"
            }
            Some(Transport::Command(_)) if self.url.is_some() || self.key.is_some() => {
                "a command has no `url` or `key`; give it what it needs in `env`"
            }
            Some(Transport::Command(Dialect::Plain)) if self.run.is_empty() => {
                "a command needs `run`: a program, and then any arguments"
            }
            transport if self.logprobs && transport != Some(Transport::Http(Api::OpenAi)) => {
                "`logprobs` needs api = \"openai\""
            }
            _ if self.calibration.is_some() && !self.logprobs => {
                "a `calibration` is of margins, so it needs logprobs = true"
            }
            _ if money.iter().any(Option::is_some) && self.prices().is_none() => {
                "spending can be counted only with both `usd_per_million_input` and `usd_per_million_output`"
            }
            _ => return Ok(()),
        };
        Err(Mistake::at(&self.api, message))
    }
}

impl Config {
    /// The remote analyzers in `routes`. No other's secrets are read.
    pub fn remotes(&self, routes: &[Route]) -> impl Iterator<Item = (&str, Result<RemoteSettings>)> {
        let is_used = |name: &str| routes.iter().flat_map(Route::remotes).any(|used| used == name);
        let used = self.analyzers.iter().filter(move |(name, _)| is_used(name));
        used.map(|(name, settings)| (&**name, self.remote(name, settings).with_context(|| format!("analyzer {name}"))))
    }

    fn remote(&self, name: &str, settings: &AnalyzerSettings) -> Result<RemoteSettings> {
        let secret = |secret: &Secret, key: &str| {
            self.reveal(secret, format_args!("analyzers.{name}.{key}")).map(notify::Secret)
        };
        let (api, transport) = settings.api().context("its `api` is unknown")?;
        let provider = match transport {
            Transport::Http(api) => {
                let url = settings.url.as_ref().map(|url| secret(url, "url")).transpose()?;
                let key = settings.key.as_ref().map(|key| secret(key, "key")).transpose()?;
                Provider::Http(Http::new(api, url, key)?.into())
            }
            Transport::Command(dialect) => {
                let (program, arguments) =
                    settings.run.split_first().map_or(("gemini", &[][..]), |(program, rest)| (program, rest));
                let program = match program.contains('/') {
                    true => std::path::absolute(self.folder.join(program))?.to_string_lossy().into(),
                    false => program.into(),
                };
                let variable = |(name, value): (&String, _)| Ok((name.clone(), secret(value, &format!("env.{name}"))?));
                let environment = settings.env.iter().map(variable).collect::<Result<_>>()?;
                Provider::Command(Command { dialect, program, arguments: arguments.into(), environment })
            }
        };
        Ok(RemoteSettings {
            // Each claim names its analyzer, and a config is read only once.
            name: name.to_owned().leak(),
            api,
            provider,
            model: settings.model.0.clone(),
            detail: settings.detail,
            logprobs: settings.logprobs,
            calibration: settings
                .calibration
                .as_ref()
                .and_then(|name| CalibrationFile::shipped_for(catalog::find(name.get_ref()).ok()?)),
            max_tokens: settings.max_tokens.map_or(DEFAULT_MAX_TOKENS, NonZeroU16::get).into(),
            prices: settings.prices(),
            region: settings.region.clone().map(|region| region.0),
            retention: settings.retention.clone().map(|retention| retention.0),
        })
    }
}
