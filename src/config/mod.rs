//! The TOML file of cameras and settings.

mod analyzers;
mod cameras;
mod edit;
mod secret;
mod services;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;
use std::num::NonZeroU8;
use std::path::{Path, PathBuf};

use analyzers::AnalyzerSettings;
use anyhow::{Context, Result, anyhow, ensure};
use cameras::CameraSettings;
pub use cameras::FrigateCamera;
pub use edit::Shapes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use services::{EndpointSettings, FrigateSettings, MqttSettings, StorageSettings, UserSettings};
use toml::Spanned;
use values::{Phrase, Seconds, Sensitivity};
use watchpost_models::catalog;

use crate::analyzer::Questions;
use crate::kind::Kind;
use crate::policy::{Period, Policy, Rule, Severity};
use crate::validation::{CalibrationFile, Inference};
use crate::wording::TITLE_WORDS;

const MAX_BYTES: u64 = 1 << 20;
/// Each is a question at every look.
const MAX_OWN_KINDS: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub mmproj: Option<PathBuf>,
    pub data: Option<PathBuf>,
    pub threads: Option<NonZeroU8>,
    pub listen: Option<SocketAddr>,
    /// Names besides its addresses that the server answers to.
    pub hosts: Vec<String>,
    name: Option<Phrase<8>>,
    pub detector: DetectorSettings,
    calibration: Option<PathBuf>,
    sensitivity: Option<Sensitivity>,
    alerts: AlertSettings,
    kinds: BTreeMap<Kind, KindSettings>,
    rules: BTreeMap<String, RuleSettings>,
    analyzers: BTreeMap<String, AnalyzerSettings>,
    cameras: BTreeMap<String, CameraSettings>,
    storage: Option<StorageSettings>,
    users: BTreeMap<String, UserSettings>,
    keys: BTreeMap<String, secret::Secret>,
    frigate: Option<FrigateSettings>,
    mqtt: Option<MqttSettings>,
    webhooks: BTreeMap<String, EndpointSettings>,
    ntfy: BTreeMap<String, EndpointSettings>,
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// Relative paths start here.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table [detector], with a `model` in it")]
pub struct DetectorSettings {
    pub model: Option<String>,
    pub labels: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AlertSettings {
    kinds: Option<Vec<Spanned<Kind>>>,
    severity: BTreeMap<Spanned<Kind>, Severity>,
    cooldown_s: Option<Seconds>,
    schedule: Vec<Period>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [kinds.garage_open], with a `question` in it")]
struct KindSettings {
    question: Spanned<Phrase<40>>,
    title: Option<Phrase<TITLE_WORDS>>,
    #[serde(default)]
    cameras: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [rules.siren], with `run` in it")]
struct RuleSettings {
    run: Spanned<Vec<String>>,
    #[serde(default)]
    kinds: Vec<Spanned<Kind>>,
    inference: Option<Inference>,
    #[serde(default)]
    cameras: Vec<Spanned<String>>,
    #[serde(default)]
    zones: Vec<Spanned<String>>,
    #[serde(default)]
    irreversible: bool,
    #[serde(default)]
    when_armed: bool,
}

struct Mistake {
    offset: usize,
    message: String,
}

impl Mistake {
    fn at<T>(value: &Spanned<T>, message: impl Into<String>) -> Self {
        Self { offset: value.span().start, message: message.into() }
    }
}

/// The nearest of `choices` to `wrong`, if one is near, and otherwise all of them.
fn suggest(wrong: &str, choices: &[String]) -> String {
    let likeness = |choice: &&String| {
        let (wrong, choice) = (wrong.to_lowercase(), choice.to_lowercase());
        let shortened = wrong.len() > 2 && choice.starts_with(&wrong);
        strsim::normalized_damerau_levenshtein(&wrong, &choice).max(if shortened { 0.6 } else { 0.0 })
    };
    match choices.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|nearest| likeness(nearest) > 0.5) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("choose from {}", choices.join(", ")),
    }
}

/// Fails at the first of `names` that is not one of `choices`.
fn known<'a, T: PartialEq + Display + 'a>(
    what: &str,
    names: impl IntoIterator<Item = &'a Spanned<T>>,
    choices: impl Iterator<Item = T>,
) -> Result<(), Mistake> {
    let choices: Vec<T> = choices.collect();
    let Some(name) = names.into_iter().find(|name| !choices.contains(name.get_ref())) else { return Ok(()) };
    let choices: Vec<String> = choices.iter().map(T::to_string).collect();
    let remedy =
        if choices.is_empty() { "none is defined".into() } else { suggest(&name.get_ref().to_string(), &choices) };
    Err(Mistake::at(name, format!("there is no {what} \"{}\"; {remedy}", name.get_ref())))
}

fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= MAX_BYTES, "it is over the limit of 1 MiB");
    Ok(text)
}

fn parse<T: DeserializeOwned>(text: &str, check: impl Fn(&T) -> Result<(), Mistake>) -> Result<T> {
    let parsed = toml::from_str(text).map_err(|error| Mistake {
        offset: error.span().map_or(0, |span| span.start),
        message: error.message().into(),
    });
    parsed.and_then(|value| check(&value).map(|()| value)).map_err(|Mistake { offset, message }| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        // The parser's own report would quote the line, and a misplaced address is quoted in its message too.
        let quoted = message.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected"));
        let message = quoted
            .map_or_else(|| message.clone(), |(_, expected)| format!("invalid type: a string, expected{expected}"));
        let message = match message.strip_prefix("unknown field `").and_then(|rest| rest.split_once("`, expected")) {
            Some((key, keys)) => format!(
                "unknown field `{key}`; {}",
                suggest(key, &keys.split('`').skip(1).step_by(2).map(String::from).collect::<Vec<_>>())
            ),
            None => message,
        };
        let words = message
            .split_whitespace()
            .map(|word| if word.contains('@') || word.contains("://") { "(an address)" } else { word });
        anyhow!("line {line}: {}", words.collect::<Vec<_>>().join(" "))
    })
}

fn unspanned<T: Clone>(values: &[Spanned<T>]) -> Vec<T> {
    values.iter().map(|value| value.get_ref().clone()).collect()
}

/// The text of a new config, with a camera for each of `sources`.
pub fn starter(sources: &[String]) -> Result<String> {
    let mut text = include_str!("starter.toml").to_owned();
    for (number, typed) in (1..).zip(sources) {
        let source = match watchpost_capture::Source::parse(typed)?.is_live() {
            true => typed.clone(),
            false => std::path::absolute(typed)?.to_string_lossy().into(),
        };
        text += &format!("\n[cameras.camera{number}]\nsource = {}\n", toml_edit::Value::from(source));
    }
    Ok(text)
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&read_text(path)?, path.parent().unwrap_or(path));
        let config = read().with_context(|| format!("cannot use the config {}", path.display()))?;
        Ok(Self { path: Some(path.into()), ..config })
    }

    fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut config = parse(text, Self::check)?;
        config.folder = folder.into();
        for path in [&mut config.data, &mut config.mmproj, &mut config.calibration, &mut config.detector.labels]
            .into_iter()
            .flatten()
        {
            *path = folder.join(&path);
        }
        let is_file = |name: &&mut String| {
            [".pack", ".onnx", ".gguf"].iter().any(|ending| name.to_lowercase().ends_with(ending))
                || folder.join(name).exists() && !catalog::entries().iter().any(|entry| entry.name == **name)
        };
        for name in [&mut config.model, &mut config.detector.model].into_iter().flatten().filter(is_file) {
            *name = folder.join(&name).to_string_lossy().into();
        }
        Ok(config)
    }

    /// What no single value can know: that each name is defined.
    fn check(&self) -> Result<(), Mistake> {
        let kinds = || self.kinds();
        let (cameras, zones) =
            (|| self.cameras.keys().cloned(), || self.cameras.values().flat_map(|camera| camera.zones.keys().cloned()));
        for (count, (kind, settings)) in (1..).zip(&self.kinds) {
            if Kind::BUILT_IN.contains(kind) || count > MAX_OWN_KINDS {
                return Err(Mistake::at(
                    &settings.question,
                    format!("there may be {MAX_OWN_KINDS} kinds of your own, each with a name that is not built in"),
                ));
            }
            known("camera", &settings.cameras, cameras())?;
        }
        known("kind", self.alerts.kinds.iter().flatten().chain(self.alerts.severity.keys()), kinds())?;
        for rule in self.rules.values() {
            known("kind", &rule.kinds, kinds()).and(known("camera", &rule.cameras, cameras())).and(known(
                "zone",
                &rule.zones,
                zones(),
            ))?;
            if rule.run.get_ref().is_empty() {
                return Err(Mistake::at(&rule.run, "`run` needs a program, and then any arguments"));
            }
            if rule.irreversible && rule.inference.is_none() {
                return Err(Mistake::at(
                    &rule.run,
                    "an irreversible rule must rest on an inference; add one, such as inference = \"fall\"",
                ));
            }
        }
        known("camera", self.users.values().flat_map(|user| user.cameras.iter().flatten()), cameras())?;
        self.analyzers.iter().try_for_each(|(name, analyzer)| analyzer.check(name))?;
        self.cameras.values().try_for_each(|camera| camera.check(self))
    }

    /// What this box is called.
    pub fn name(&self) -> &str {
        self.name.as_ref().map_or("watchpost", |name| &name.0)
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        Kind::BUILT_IN.into_iter().chain(self.kinds.keys().copied())
    }

    pub fn policy(&self) -> Policy {
        let rule = |(name, rule): (&String, &RuleSettings)| Rule {
            name: name.clone(),
            kinds: unspanned(&rule.kinds),
            inference: rule.inference,
            cameras: unspanned(&rule.cameras),
            zones: unspanned(&rule.zones),
            run: rule.run.get_ref().clone(),
            folder: std::path::absolute(self.folder.join(".")).unwrap_or_else(|_| self.folder.clone()),
            irreversible: rule.irreversible,
            when_armed: rule.when_armed,
        };
        Policy {
            kinds: self.alerts.kinds.as_deref().map(unspanned),
            severities: self.alerts.severity.iter().map(|(kind, &severity)| (*kind.get_ref(), severity)).collect(),
            rules: self.rules.iter().map(rule).collect(),
        }
    }

    pub fn questions(&self) -> Questions {
        Questions::new(
            self.kinds.iter().map(|(&kind, settings)| (kind, settings.question.get_ref().0.clone())).collect(),
        )
    }

    pub fn titles(&self) -> BTreeMap<Kind, String> {
        self.kinds.iter().filter_map(|(&kind, settings)| Some((kind, settings.title.clone()?.0))).collect()
    }

    pub fn calibration(&self) -> Result<Option<CalibrationFile>> {
        let read = |path: &PathBuf| {
            read_text(path)
                .and_then(|text| parse(&text, |_| Ok(())))
                .with_context(|| format!("cannot use the calibration {}", path.display()))
        };
        self.calibration.as_ref().map(read).transpose()
    }
}
