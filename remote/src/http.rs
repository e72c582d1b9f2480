//! A request over HTTP, tried again while that may help and the deadline allows.

use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use ureq::SendBody;
use ureq::http::{HeaderValue, Uri};
use watchpost_notify::{Fault, Secret, Target, http_fault};

use crate::failure::quote;
use crate::{Answer, Api, Failure, MAX_REPLY_BYTES, Receipt, Request};

const MAX_TRIES: u32 = 3;
/// Doubled after each try.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// One mistaken header must not blind a camera for days.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub struct Http {
    api: Api,
    target: Target,
    key: Option<Secret>,
    /// No request is sent before this, for any caller.
    paused_until: Mutex<Instant>,
}

/// A body that notes when the last of it was taken.
struct Upload<'a> {
    rest: &'a [u8],
    done: Option<Instant>,
}

impl Read for Upload<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.rest.read(buffer)?;
        self.done = self.done.or_else(|| self.rest.is_empty().then(Instant::now));
        Ok(count)
    }
}

/// A `Retry-After` header holds seconds, or a date.
fn pause_of(text: &str, now: Timestamp) -> Option<Duration> {
    let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let seconds = text.trim().parse().ok().or_else(|| Some(date()?.duration_since(now).as_secs_f64()))?;
    Duration::try_from_secs_f64(seconds.clamp(0.0, LONGEST_PAUSE.as_secs_f64())).ok()
}

fn broken(cause: ureq::Error) -> Failure {
    match cause {
        ureq::Error::Timeout(ureq::Timeout::Global) => Failure::Late,
        ureq::Error::BodyExceedsLimit(_) => Failure::Malformed,
        cause => Failure::Unreachable(http_fault(cause)),
    }
}

impl Http {
    /// With no `url`, it is the provider's own.
    pub fn new(api: Api, url: Option<Secret>, key: Option<Secret>) -> Result<Self, Fault> {
        let key = key.map(|key| Secret(key.0.trim().into()));
        if key.as_ref().is_some_and(|key| HeaderValue::try_from(&key.0).is_err()) {
            return Err(Fault::new("its `key` has a control character", "give it on one line"));
        }
        let url = url.unwrap_or_else(|| Secret(api.usual_url().into()));
        let target = Target::new(&url, key.as_ref().filter(|_| api.key_header().is_none()))?;
        Ok(Self { api, target, key, paused_until: Instant::now().into() })
    }

    pub(crate) fn endpoint(&self) -> &str {
        self.target.uri().authority().map_or("", |authority| authority.as_str())
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.target.check()
    }

    fn paused_until(&self) -> MutexGuard<'_, Instant> {
        self.paused_until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The config's address may end at the host, or hold any part of the API's own path.
    fn uri(&self, model: &str) -> Result<Uri, Failure> {
        let (base, (version, path)) = (self.target.uri(), self.api.path(model));
        let prefix = base.path().trim_end_matches('/');
        let prefix = prefix.strip_suffix(&path).unwrap_or(prefix);
        // Services that copy OpenAI's API put their own path in place of its version.
        let complete = prefix.ends_with(version) || (self.api == Api::OpenAi && !prefix.is_empty());
        let (version, query) = (if complete { "" } else { version }, base.query().map(|query| format!("?{query}")));
        let (scheme, query) = (base.scheme_str().unwrap_or_default(), query.unwrap_or_default());
        format!("{scheme}://{}{prefix}{version}{path}{query}", self.endpoint()).parse().map_err(|_| {
            Failure::Unreachable(Fault::new("its `model` cannot be part of an address", "check its spelling"))
        })
    }

    pub(crate) fn ask(&self, request: &Request, deadline: Instant, receipt: &mut Receipt) -> Result<Answer, Failure> {
        let (uri, body) = (self.uri(request.model)?, self.api.body(request).to_string());
        let mut earliest = Instant::now();
        loop {
            let start = earliest.max(*self.paused_until());
            if start >= deadline {
                return Err(receipt.setbacks.pop().unwrap_or(Failure::Paused));
            }
            std::thread::sleep(start.saturating_duration_since(Instant::now()));
            // Another camera may have been told to pause meanwhile.
            if *self.paused_until() > Instant::now() {
                continue;
            }
            receipt.tries += 1;
            match self.send(&uri, body.as_bytes(), deadline, receipt) {
                Ok(reply) => return self.api.read(&reply, receipt),
                // A second try that may be billed would be one more than was counted against the cap.
                Err(failure) if failure.is_passing() && !receipt.billable && receipt.tries < MAX_TRIES => {
                    receipt.setbacks.push(failure)
                }
                Err(failure) => return Err(failure),
            }
            earliest = Instant::now() + FIRST_BACKOFF * (1 << (receipt.tries - 1));
        }
    }

    fn send(&self, uri: &Uri, body: &[u8], deadline: Instant, receipt: &mut Receipt) -> Result<Value, Failure> {
        let (began, mut upload) = (Instant::now(), Upload { rest: body, done: None });
        let key = self.api.key_header().zip(self.key.as_ref().map(|key| &*key.0));
        let headers = [("content-type", "application/json")].into_iter().chain(self.api.version_header()).chain(key);
        let request = headers.fold(self.target.post(uri), |request, (name, value)| request.header(name, value));
        let request = request.header("content-length", body.len());
        let request = request.config().timeout_global(Some(deadline.saturating_duration_since(began))).build();
        let response = request.send(SendBody::from_reader(&mut upload));
        receipt.bytes_sent += body.len() - upload.rest.len();
        receipt.upload += upload.done.map_or(Duration::ZERO, |done| done - began);
        // A request that was sent and not turned down may have been worked on, even if its reply never came.
        receipt.billable |= response.as_ref().map_or(upload.done.is_some(), |response| response.status().is_success());

        let mut response = response.map_err(broken)?;
        let bytes = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec().map_err(broken);
        let reply = bytes.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).map_err(|_| Failure::Malformed));
        if response.status().is_success() {
            return reply;
        }
        let (status, reply) = (response.status().as_u16(), reply.unwrap_or_default());
        receipt.rate_limits += u32::from(status == 429);
        let header = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
        if let Some(pause) = header.or(self.api.pause(&reply)).and_then(|text| pause_of(text, Timestamp::now())) {
            let mut until = self.paused_until();
            *until = (Instant::now() + pause).max(*until);
        }
        // A complaint about a key may quote a part of it.
        let message = reply["error"]["message"].as_str().or(reply["error"].as_str());
        let message = message.filter(|_| !matches!(status, 401 | 403)).unwrap_or_default();
        Err(Failure::Status { status, message: quote(message, self.key.iter().map(|key| &*key.0)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_seconds_or_a_date_and_has_a_limit() {
        let seconds = |text| pause_of(text, "2027-01-04T10:00:00Z".parse().unwrap()).map(|pause| pause.as_secs_f64());
        let texts = ["7", "0.5", "Mon, 04 Jan 2027 10:01:30 GMT", "Mon, 04 Jan 2027 09:00:00 GMT", "1e99", "-3"];
        assert_eq!(texts.map(seconds), [7.0, 0.5, 90.0, 0.0, 3600.0, 0.0].map(Some));
        assert_eq!(["soon", "NaN", ""].map(seconds), [None; 3]);
    }

    #[test]
    fn an_address_may_hold_any_part_of_the_path() {
        for (api, url, expected) in [
            (Api::OpenAi, "http://box:1", "http://box:1/v1/chat/completions"),
            (Api::OpenAi, "http://me:pw@box:1/v1/", "http://box:1/v1/chat/completions"),
            (Api::OpenAi, "http://box/x/chat/completions?v=2", "http://box/x/chat/completions?v=2"),
            (Api::Ollama, "http://box/ollama", "http://box/ollama/api/chat"),
            (Api::Anthropic, "http://box/v1", "http://box/v1/messages"),
            (Api::Gemini, "http://box", "http://box/v1beta/models/m:generateContent"),
        ] {
            assert_eq!(Http::new(api, Some(Secret(url.into())), None).unwrap().uri("m").unwrap(), expected);
        }
    }
}
