//! Where alerts go, and which box they come from.

use std::fmt;
use std::path::PathBuf;

/// Text that no log or error may show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub mqtt: Option<Mqtt>,
    pub webhooks: Vec<Webhook>,
    pub ntfy: Vec<Ntfy>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mqtt {
    /// `mqtt://[user:password@]host[:port]`, or `mqtts://`. The password may be raw or percent-encoded.
    pub url: Secret,
    /// Overrides the address's.
    pub username: Option<String>,
    /// Overrides the address's.
    pub password: Option<Secret>,
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Home Assistant's, which is `homeassistant` unless it was changed there.
    pub discovery_prefix: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Webhook {
    pub name: String,
    pub url: Secret,
    pub token: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ntfy {
    pub name: String,
    /// The server and the topic.
    pub url: Secret,
    pub token: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Station {
    /// 12 hex digits, stable for one data folder, so that several boxes can share a broker.
    pub id: String,
    pub name: String,
    pub cameras: Vec<String>,
    /// Every kind that a record can hold.
    pub kinds: Vec<String>,
}
