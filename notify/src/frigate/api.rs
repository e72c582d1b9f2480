//! Frigate's HTTP API.

use std::io::Read;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::Body;
use ureq::http::header::{CONTENT_TYPE, COOKIE, SET_COOKIE};
use ureq::http::{HeaderValue, Response};

use super::{Settings, is_event_id};
use crate::address::{self, Address, decode};
use crate::error::Fault;
use crate::http::client;
use crate::lock;

const PICTURE_BYTES: u64 = 32 << 20;
const VERSION_BYTES: u64 = 256;
/// Newer versions have the first, and older ones the second. `snapshot.jpg` is no fallback: once an event has ended,
/// it may ignore the query and give the file as it was saved, cropped and drawn on.
const CLEAN_SNAPSHOTS: [&str; 2] = ["snapshot-clean.webp", "snapshot-clean.png"];
/// Frigate announces an event before it has stored it, and so the first try may be too early.
const SNAPSHOT_PAUSES_MS: [u64; 3] = [0, 250, 750];
const CHECK_LOGIN: &str = "check its `username` and `password`";
const CHECK_URL: &str = "set `url` to Frigate's own address, such as http://host:5000";

pub struct Api {
    root: String,
    /// The body that logs in.
    login: Option<Value>,
    cookie: Mutex<Option<HeaderValue>>,
    agent: ureq::Agent,
}

impl Api {
    pub fn new(settings: &Settings) -> Result<Self, Fault> {
        let address = Address::parse(&settings.url, &address::HTTP)?;
        if address.url.contains(['?', '#']) {
            return Err(Fault::new("its `url` has a ? or a #", CHECK_URL));
        }
        let root = format!("{}/api", address.url.trim_end_matches('/'));
        client::uri(&root)?;
        let (user, password) = address.login.map(|(user, password)| (decode(&user), decode(&password))).unzip();
        let login = match (settings.username.clone().or(user), settings.password.clone().map(|it| it.0).or(password)) {
            (Some(user), Some(password)) => Some(json!({ "user": user, "password": password })),
            (None, None) => None,
            _ => return Err(Fault::new("it has half a login", "set both its `username` and `password`, or neither")),
        };
        Ok(Self { root, login, cookie: Mutex::default(), agent: client::agent() })
    }

    pub fn check(&self) -> Result<(), Fault> {
        self.login.iter().try_for_each(|login| self.log_in(login))?;
        // Its web pages, or another server's, would be answered with 200 too.
        match read(accepted(self.ask("version", None)?)?, VERSION_BYTES)? {
            Some(version) if version.first().is_some_and(u8::is_ascii_digit) => Ok(()),
            _ => Err(Fault::new("it did not answer with a version", CHECK_URL)),
        }
    }

    pub fn snapshot(&self, id: &str) -> Result<Vec<u8>, Fault> {
        let event = event_path(id)?;
        for pause in SNAPSHOT_PAUSES_MS {
            thread::sleep(Duration::from_millis(pause));
            for name in CLEAN_SNAPSHOTS {
                let response = self.ask(&format!("{event}/{name}"), None)?;
                if response.status() != 404 {
                    return picture(accepted(response)?);
                }
            }
        }
        let remedy = "enable `snapshots` for the camera in Frigate's config, leave `clean_copy` on, and check their \
                      `required_zones`";
        Err(Fault::new("it has no clean snapshot of the event", remedy))
    }

    pub fn describe(&self, id: &str, description: &str) -> Result<(), Fault> {
        let path = format!("{}/description", event_path(id)?);
        let response = self.ask(&path, Some(&json!({ "description": description })))?;
        if response.status() == 404 {
            let remedy = "enable `snapshots` for the camera so that events are kept, and use Frigate 0.15 or later";
            return Err(Fault::new("it has no such event to describe", remedy));
        }
        accepted(response).map(drop)
    }

    /// Logs in only when told to, which covers both the first request and a session that has expired.
    fn ask(&self, path: &str, body: Option<&Value>) -> Result<Response<Body>, Fault> {
        let response = self.send(path, body)?;
        match &self.login {
            Some(login) if response.status() == 401 => self.log_in(login).and_then(|()| self.send(path, body)),
            _ => Ok(response),
        }
    }

    fn log_in(&self, login: &Value) -> Result<(), Fault> {
        let response = accepted(self.send("login", Some(login))?)?;
        // The cookie's name can be changed in Frigate, and a proxy in front may add its own.
        let cookies = response.headers().get_all(SET_COOKIE).iter();
        let pairs: Vec<&str> = cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next()).collect();
        let cookie = HeaderValue::try_from(pairs.join("; ")).ok().filter(|cookie| !cookie.is_empty());
        let mut cookie = cookie.ok_or_else(|| Fault::new("its login gave no session", CHECK_URL))?;
        cookie.set_sensitive(true);
        *lock(&self.cookie) = Some(cookie);
        Ok(())
    }

    /// A POST if there is a body.
    fn send(&self, path: &str, body: Option<&Value>) -> Result<Response<Body>, Fault> {
        let url = format!("{}/{path}", self.root);
        match body {
            Some(body) => {
                self.signed(self.agent.post(url)).header(CONTENT_TYPE, "application/json").send(body.to_string())
            }
            None => self.signed(self.agent.get(url)).call(),
        }
        .map_err(client::fault)
    }

    fn signed<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        match &*lock(&self.cookie) {
            Some(cookie) => request.header(COOKIE, cookie),
            None => request,
        }
    }
}

fn event_path(id: &str) -> Result<String, Fault> {
    let path = is_event_id(id).then(|| format!("events/{id}"));
    path.ok_or_else(|| Fault::new("that is not an event id", "use one that Frigate gave"))
}

fn accepted(response: Response<Body>) -> Result<Response<Body>, Fault> {
    let status = response.status().as_u16();
    let refusal = client::refusal(status);
    let remedy = match status {
        200..300 => return Ok(response),
        401 => CHECK_LOGIN,
        403 => "give its user the admin role in Frigate, which writing a description needs",
        429 => "wait, since Frigate limits failed logins, and check its `username` and `password`",
        _ => refusal.remedy,
    };
    Err(Fault { remedy, ..refusal })
}

/// None if it is longer than `most` bytes.
fn read(response: Response<Body>, most: u64) -> Result<Option<Vec<u8>>, Fault> {
    let (mut reader, mut bytes) = (response.into_body().into_reader().take(most + 1), Vec::new());
    reader.read_to_end(&mut bytes).map_err(|cause| client::fault(cause.into()))?;
    Ok((reader.limit() > 0).then_some(bytes))
}

fn picture(response: Response<Body>) -> Result<Vec<u8>, Fault> {
    let bytes = read(response, PICTURE_BYTES)?
        .ok_or_else(|| Fault::new("its snapshot is over 32 MiB", "lower the camera's `detect` size in Frigate"))?;
    let is_webp = bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP");
    if is_webp || bytes.starts_with(b"\x89PNG") || bytes.starts_with(b"\xff\xd8") {
        Ok(bytes)
    } else {
        Err(Fault::new("its snapshot is not a picture", CHECK_URL))
    }
}
