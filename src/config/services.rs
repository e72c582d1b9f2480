//! The tables for what surrounds the pipeline: storage, people, and where alerts go.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use toml::Spanned;
use watchpost_notify as notify;

use super::secret::Secret;
use super::values::{Days, Gigabytes};
use super::{Config, unspanned};
use crate::server::{Role, User};
use crate::store::{Key, Retention};

const SHORTEST_PASSWORD: usize = 8;
const SHORTEST_KEY: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table [storage]")]
pub(super) struct StorageSettings {
    originals_days: Option<Days>,
    clips_days: Option<Days>,
    thumbnails_days: Option<Days>,
    prompts_days: Option<Days>,
    records_days: Option<Days>,
    media_gb: Option<Gigabytes>,
    key: Option<Secret>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [users.me], with a `password` in it")]
pub(super) struct UserSettings {
    password: Secret,
    #[serde(default)]
    role: Role,
    pub cameras: Option<Vec<Spanned<String>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table [mqtt], with a `url` in it")]
pub(super) struct MqttSettings {
    url: Secret,
    username: Option<String>,
    password: Option<Secret>,
    ca_file: Option<PathBuf>,
    discovery_prefix: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [webhooks.home] or [ntfy.phone], with a `url` in it")]
pub(super) struct EndpointSettings {
    url: Secret,
    token: Option<Secret>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table [frigate], with a `url` in it")]
pub(super) struct FrigateSettings {
    url: Secret,
    username: Option<String>,
    password: Option<Secret>,
    topic_prefix: Option<String>,
}

impl Config {
    /// `key` names the secret in any error.
    pub(super) fn reveal(&self, secret: &Secret, key: impl std::fmt::Display) -> Result<String> {
        secret.reveal(&self.folder).with_context(|| format!("the config's {key}"))
    }

    /// None where the config says nothing of storage.
    pub fn storage(&self) -> Option<(Retention, Result<Option<Key>>)> {
        let (storage, usual) = (self.storage.as_ref()?, Retention::default());
        let days = |given: Option<Days>, usual| given.map_or(usual, |days| days.0);
        let retention = Retention {
            originals: days(storage.originals_days, usual.originals),
            clips: days(storage.clips_days, usual.clips),
            thumbnails: days(storage.thumbnails_days, usual.thumbnails),
            prompts: days(storage.prompts_days, usual.prompts),
            records: days(storage.records_days, usual.records),
            media_bytes: storage.media_gb.map_or(usual.media_bytes, |size| size.0),
            encrypted: storage.key.is_some(),
        };
        let key = |secret| Key::from_hex(&self.reveal(secret, "storage.key")?).context("the config's storage.key");
        Some((retention, storage.key.as_ref().map(key).transpose()))
    }

    pub fn users(&self) -> Result<Vec<User>> {
        let user = |(name, user): (&String, &UserSettings)| {
            let password = self.reveal(&user.password, format_args!("users.{name}.password"))?;
            ensure!(
                password.chars().count() >= SHORTEST_PASSWORD,
                "the password of user {name:?} needs at least {SHORTEST_PASSWORD} characters"
            );
            Ok(User::new(name, &password, user.role, user.cameras.as_deref().map(unspanned)))
        };
        let caller = |(name, key): (&String, &Secret)| {
            let key = self.reveal(key, format_args!("keys.{name}"))?;
            let usable = key.len() >= SHORTEST_KEY && key.bytes().all(|letter| letter.is_ascii_graphic());
            ensure!(usable, "the key {name:?} needs at least {SHORTEST_KEY} ASCII characters, and no space");
            Ok(User::with_key(&key))
        };
        self.users.iter().map(user).chain(self.keys.iter().map(caller)).collect()
    }

    pub fn frigate(&self) -> Result<Option<notify::frigate::Settings>> {
        let Some(FrigateSettings { url, username, password, topic_prefix }) = &self.frigate else { return Ok(None) };
        Ok(Some(notify::frigate::Settings {
            url: notify::Secret(self.reveal(url, "frigate.url")?),
            username: username.clone(),
            password: password
                .as_ref()
                .map(|password| self.reveal(password, "frigate.password").map(notify::Secret))
                .transpose()?,
            topic_prefix: topic_prefix.clone(),
        }))
    }

    pub fn sinks(&self) -> Result<notify::Settings> {
        let secret = |secret: &Secret, table: &str, key: &str| {
            self.reveal(secret, format_args!("{table}.{key}")).map(notify::Secret)
        };
        let mqtt = |mqtt: &MqttSettings| {
            anyhow::Ok(notify::Mqtt {
                url: secret(&mqtt.url, "mqtt", "url")?,
                username: mqtt.username.clone(),
                password: mqtt.password.as_ref().map(|password| secret(password, "mqtt", "password")).transpose()?,
                ca_file: mqtt.ca_file.as_ref().map(|path| self.folder.join(path)),
                discovery_prefix: mqtt.discovery_prefix.clone(),
            })
        };
        let endpoint = |table: &str, (name, endpoint): (&String, &EndpointSettings)| {
            let table = format!("{table}.{name}");
            let token = endpoint.token.as_ref().map(|token| secret(token, &table, "token")).transpose()?;
            anyhow::Ok((name.clone(), secret(&endpoint.url, &table, "url")?, token))
        };
        let webhooks = self
            .webhooks
            .iter()
            .map(|each| endpoint("webhooks", each).map(|(name, url, token)| notify::Webhook { name, url, token }));
        let ntfy = self
            .ntfy
            .iter()
            .map(|each| endpoint("ntfy", each).map(|(name, url, token)| notify::Ntfy { name, url, token }));
        Ok(notify::Settings {
            mqtt: self.mqtt.as_ref().map(mqtt).transpose()?,
            webhooks: webhooks.collect::<Result<_>>()?,
            ntfy: ntfy.collect::<Result<_>>()?,
        })
    }
}
