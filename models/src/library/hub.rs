//! Downloads from Hugging Face or a mirror of it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use ureq::Body;
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};

use super::is_plain_name;
use super::pull::Pins;
use crate::catalog::PinnedFile;
use crate::source::needed_files;
use crate::{Error, Result};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// The client cannot time a silence, only a whole body. So each request gets this long, and the next one resumes.
const REQUEST_TIME: Duration = Duration::from_secs(120);
const FRUITLESS_TRIES: u32 = 3;

pub struct Hub {
    agent: ureq::Agent,
    endpoint: String,
    token: Option<String>,
}

/// Why a request ended before the file did.
enum Interruption {
    Passing(String),
    Lasting(Error),
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct Listed {
    path: String,
    #[serde(default)]
    size: u64,
    lfs: Option<Large>,
}

#[derive(Deserialize)]
struct Large {
    oid: String,
}

fn failure(url: &str, cause: String, remedy: &'static str) -> Error {
    // A mirror's address may carry a login, which an error must not repeat.
    Error::Download { url: url.rsplit('@').next().unwrap_or_default().into(), cause, remedy }
}

impl Hub {
    pub fn new(endpoint: &str, token: Option<String>) -> Self {
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other provider is a large C build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("watchpost/", env!("CARGO_PKG_VERSION")))
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(ANSWER_TIMEOUT))
            .timeout_recv_response(Some(REQUEST_TIME));
        Self { agent: config.build().into(), endpoint: endpoint.trim_end_matches('/').into(), token }
    }

    /// Follows `HF_ENDPOINT` and `HF_TOKEN`.
    pub fn from_env() -> Self {
        let variable =
            |name| std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        Self::new(variable("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co"), variable("HF_TOKEN"))
    }

    /// The repository's newest revision, and the files of it that a model needs. The hub gives only the large ones' hashes.
    pub(super) fn latest(&self, repository: &str) -> Result<Pins> {
        let base = format!("{}/api/models/{repository}", self.endpoint);
        let Revision { sha } = self.json(&format!("{base}/revision/main"))?;
        let listed: Vec<Listed> = self.json(&format!("{base}/tree/{sha}"))?;
        let names: Vec<&str> =
            listed.iter().map(|file| file.path.as_str()).filter(|name| is_plain_name(name)).collect();
        let needed = needed_files(&names);
        let pin = |file: &Listed| PinnedFile {
            name: file.path.clone(),
            bytes: file.size,
            sha256: file.lfs.as_ref().map(|large| large.oid.clone()),
        };
        Ok(Pins { revision: sha, files: listed.iter().filter(|file| needed.contains(&&*file.path)).map(pin).collect() })
    }

    fn json<T: DeserializeOwned>(&self, url: &str) -> Result<T> {
        let fault = |cause: String| {
            failure(url, cause, "check the network and HF_ENDPOINT, and run `watchpost models pull` again")
        };
        let mut response = self.get(url, ANSWER_TIMEOUT, 0).map_err(|interruption| match interruption {
            Interruption::Passing(cause) => fault(cause),
            Interruption::Lasting(error) => error,
        })?;
        let bytes = response.body_mut().read_to_vec().map_err(|cause| fault(cause.to_string()))?;
        serde_json::from_slice(&bytes).map_err(|cause| fault(cause.to_string()))
    }

    /// Completes `path` so that it holds exactly the pinned file, reporting the bytes held so far. Gives its hash.
    pub(super) fn fetch(
        &self,
        repository: &str,
        revision: &str,
        pin: &PinnedFile,
        path: &Path,
        report: &mut dyn FnMut(u64),
    ) -> Result<String> {
        let url = format!("{}/{repository}/resolve/{revision}/{}", self.endpoint, pin.name);
        let file =
            File::options().create(true).read(true).append(true).open(path).map_err(Error::file("write", path))?;
        let mut download = Download { url, path, file, expected: pin.bytes, held: 0, hash: Sha256::new() };
        download.held = io::copy(&mut download.file, &mut download.hash).map_err(Error::file("read", path))?;
        let resumed = download.held > 0;
        report(download.held.min(pin.bytes));

        let (mut most, mut fruitless) = (download.held, 0);
        while download.held < pin.bytes {
            // A server that cannot resume needs longer for each new try.
            let cause = match self.request(&mut download, REQUEST_TIME * 4u32.pow(fruitless), report) {
                Ok(()) => format!("it was cut off after {} of {} bytes", download.held, pin.bytes),
                Err(Interruption::Passing(cause)) => cause,
                Err(Interruption::Lasting(error)) => return Err(error),
            };
            fruitless = if download.held > most { 0 } else { fruitless + 1 };
            most = most.max(download.held);
            if fruitless == FRUITLESS_TRIES {
                return Err(failure(
                    &download.url,
                    cause,
                    "check the network and run `watchpost models pull` again to resume",
                ));
            }
            std::thread::sleep(Duration::from_millis(500) * fruitless);
        }
        let hash = hex::encode(download.hash.finalize_reset());
        // With no hash to go by, only a file that came in this run is trusted.
        if pin.sha256.as_ref().map_or(!resumed, |pinned| *pinned == hash) {
            return Ok(hash);
        }
        fs::remove_file(path).map_err(Error::file("remove", path))?;
        if resumed {
            // The fault may lie in what an earlier run left behind.
            return self.fetch(repository, revision, pin, path, report);
        }
        let remedy = "it was deleted, so run `watchpost models pull` again, and check HF_ENDPOINT if this repeats";
        Err(failure(&download.url, "it does not have the SHA-256 that is pinned".into(), remedy))
    }

    /// Asks for the bytes of `url` from `start` on.
    fn get(&self, url: &str, time: Duration, start: u64) -> Result<Response<Body>, Interruption> {
        let mut request = self.agent.get(url).config().timeout_recv_body(Some(time)).build();
        if start > 0 {
            request = request.header("Range", format!("bytes={start}-"));
        }
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        request.call().map_err(|cause| {
            let remedy = match cause {
                ureq::Error::StatusCode(401 | 403) => "check HF_TOKEN and HF_ENDPOINT",
                ureq::Error::StatusCode(404) | ureq::Error::BadUri(_) | ureq::Error::Http(_) => "check HF_ENDPOINT",
                _ => return Interruption::Passing(cause.to_string()),
            };
            Interruption::Lasting(failure(url, cause.to_string(), remedy))
        })
    }

    fn request(
        &self,
        download: &mut Download,
        time: Duration,
        report: &mut dyn FnMut(u64),
    ) -> Result<(), Interruption> {
        let response = self.get(&download.url, time, download.held)?;
        let unwritable = |cause| Interruption::Lasting(Error::file("write", download.path)(cause));
        if response.status() != 206 {
            download.file.set_len(0).and_then(|()| download.file.rewind()).map_err(unwritable)?;
            (download.held, download.hash) = (0, Sha256::new());
        }
        let mut body = response.into_body().into_reader().take(download.expected - download.held);
        let mut buffer = vec![0; 1 << 18];
        loop {
            let count = body.read(&mut buffer).map_err(|cause| Interruption::Passing(cause.to_string()))?;
            if count == 0 {
                return Ok(());
            }
            download.file.write_all(&buffer[..count]).map_err(unwritable)?;
            download.hash.update(&buffer[..count]);
            download.held += count as u64;
            report(download.held);
        }
    }
}

struct Download<'a> {
    url: String,
    path: &'a Path,
    file: File,
    expected: u64,
    held: u64,
    hash: Sha256,
}
