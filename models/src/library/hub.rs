//! Downloads from Hugging Face or a mirror of it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};

use crate::catalog::{Entry, PinnedFile};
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

    /// Completes `path` so that it holds exactly the pinned file, reporting the bytes held so far.
    pub(super) fn fetch(
        &self,
        entry: &Entry,
        pin: &PinnedFile,
        path: &Path,
        report: &mut dyn FnMut(u64),
    ) -> Result<()> {
        let url = format!("{}/{}/resolve/{}/{}", self.endpoint, entry.repository, entry.revision, pin.name);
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
                return Err(download.error(cause, "check the network and run `watchpost models pull` again to resume"));
            }
            std::thread::sleep(Duration::from_millis(500) * fruitless);
        }
        if hex::encode(download.hash.finalize_reset()) == pin.sha256 {
            return Ok(());
        }
        fs::remove_file(path).map_err(Error::file("remove", path))?;
        if resumed {
            // The fault may lie in what an earlier run left behind.
            return self.fetch(entry, pin, path, report);
        }
        let remedy = "it was deleted, so run `watchpost models pull` again, and check HF_ENDPOINT if this repeats";
        Err(download.error("it does not have the SHA-256 that the catalog pins".into(), remedy))
    }

    fn request(
        &self,
        download: &mut Download,
        time: Duration,
        report: &mut dyn FnMut(u64),
    ) -> Result<(), Interruption> {
        let mut request = self.agent.get(&download.url).config().timeout_recv_body(Some(time)).build();
        if download.held > 0 {
            request = request.header("Range", format!("bytes={}-", download.held));
        }
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let response = request.call().map_err(|cause| {
            let remedy = match cause {
                ureq::Error::StatusCode(401 | 403) => "check HF_TOKEN and HF_ENDPOINT",
                ureq::Error::StatusCode(404) | ureq::Error::BadUri(_) | ureq::Error::Http(_) => "check HF_ENDPOINT",
                _ => return Interruption::Passing(cause.to_string()),
            };
            Interruption::Lasting(download.error(cause.to_string(), remedy))
        })?;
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

impl Download<'_> {
    fn error(&self, cause: String, remedy: &'static str) -> Error {
        // A mirror's address may carry a login, which an error must not repeat.
        let url = self.url.rsplit('@').next().unwrap_or_default().into();
        Error::Download { url, cause, remedy }
    }
}
