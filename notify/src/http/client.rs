//! How every HTTP request is made, and how its failure is told without the address.

use std::io;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::error::Fault;
use crate::tls;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn uri(url: &str) -> Result<Uri, Fault> {
    url.parse().map_err(|_| Fault::new("its `url` has a character that it may not", "percent-encode it"))
}

pub fn agent() -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(tls::provider());
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("watchpost/", env!("CARGO_PKG_VERSION")))
        // A redirect or a proxy would hand the request and its token to a host that the config does not name.
        .max_redirects(0)
        .proxy(None)
        .http_status_as_error(false)
        .max_idle_connections(0)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(REQUEST_TIMEOUT));
    config.build().into()
}

pub fn fault(cause: ureq::Error) -> Fault {
    match cause {
        ureq::Error::Io(cause) => connection_fault(cause),
        ureq::Error::Rustls(cause) => connection_fault(io::Error::other(cause)),
        ureq::Error::Timeout(_) | ureq::Error::HostNotFound | ureq::Error::ConnectionFailed => {
            Fault::unreachable(cause)
        }
        // The others may quote the address.
        _ => Fault::new("it did not answer in HTTP", "check the scheme and the port in its `url`"),
    }
}

pub fn connection_fault(cause: io::Error) -> Fault {
    let remedy = "check the scheme in its `url`, the box's clock, and that the system trusts its certificate";
    tls::fault(&cause, remedy).unwrap_or_else(|| Fault::unreachable(cause))
}

pub fn refusal(status: u16) -> Fault {
    let remedy = match status {
        300..=399 => "redirects are not followed, so set `url` to the final address",
        401 | 403 => "check its `token`",
        404 | 405 | 410 => "check its `url`",
        429 => "raise its rate limit, or alert for less",
        _ => "see its own log",
    };
    Fault::new(format!("it answered with status {status}"), remedy)
}
