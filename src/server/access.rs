//! Who may ask, and for what.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Version, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::{ApiError, error, model};
use crate::config::Config;

const PROXY_HEADERS: [&str; 7] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "cf-connecting-ip"];
/// A wrong login holds one of the places for this long, and with none left no login is tried. That bounds guessing.
const PENALTY: Duration = Duration::from_secs(1);
const LOGINS_AT_ONCE: usize = 4;
/// Callers are spread over these by address, so that one who guesses seldom holds up another.
const LOGIN_LANES: usize = 16;
/// Nothing from elsewhere runs in the page, and it runs in nothing else.
const SAFETY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' data:; media-src blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Role {
    /// May look, and change nothing.
    #[default]
    Viewer,
    Admin,
    /// Has a key, which opens the model and nothing else.
    Caller,
}

impl TryFrom<String> for Role {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match &*name.trim().to_lowercase() {
            "viewer" => Ok(Self::Viewer),
            "admin" => Ok(Self::Admin),
            _ => Err(format!("there is no role {name:?}; choose from viewer, admin")),
        }
    }
}

#[derive(Clone)]
pub struct User {
    /// Of the key, or of the name and the password, so that the time which a comparison takes tells nothing of them.
    login: [u8; 32],
    pub role: Role,
    /// None for all.
    pub cameras: Option<Vec<String>>,
}

impl User {
    pub fn new(name: &str, password: &str, role: Role, cameras: Option<Vec<String>>) -> Self {
        Self { login: Sha256::digest(format!("{name}:{password}")).into(), role, cameras }
    }

    pub fn with_key(key: &str) -> Self {
        Self { login: Sha256::digest(key).into(), role: Role::Caller, cameras: Some(Vec::new()) }
    }

    pub fn sees(&self, camera: &str) -> bool {
        self.cameras.as_ref().is_none_or(|cameras| cameras.iter().any(|name| name == camera))
    }
}

/// An address to listen on, and who is let in there.
#[derive(Clone)]
pub struct Entrance {
    address: SocketAddr,
    users: Arc<[User]>,
    hosts: Arc<[String]>,
    logins: Arc<[Semaphore; LOGIN_LANES]>,
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn forbidden(message: &str) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, message)
}

impl Entrance {
    /// Fails as [`Entrance::bind`] would, so that a mistake shows before the model is fetched. The port is not held
    /// meanwhile, since callers would wait on it with no answer.
    pub fn new(address: SocketAddr, config: &Config) -> Result<Self> {
        let users: Arc<[User]> = config.users()?.into();
        ensure!(
            address.ip().is_loopback() || !users.is_empty(),
            "cannot listen on {address}: any address but loopback needs a login; add a table such as [users.me] or [keys] to the config"
        );
        let entrance = Self {
            address,
            users,
            hosts: config.hosts.clone().into(),
            logins: std::array::from_fn(|_| Semaphore::new(LOGINS_AT_ONCE)).into(),
        };
        entrance.bind().map(|_| entrance)
    }

    pub fn bind(&self) -> Result<TcpListener> {
        TcpListener::bind(self.address).with_context(|| format!("cannot listen on {}", self.address))
    }

    /// Says whether the request names this machine as only the machine itself can. A web page can point its own name
    /// at any address, but it cannot hide that name.
    fn check_host(&self, headers: &HeaderMap) -> Result<bool, ApiError> {
        let authority = text(headers, header::HOST).and_then(|host| Authority::try_from(host).ok());
        let host = authority.as_ref().map_or("", |authority| authority.host().trim_matches(['[', ']']));
        match host.parse::<IpAddr>() {
            Ok(address) => Ok(address.is_loopback()),
            _ if host.eq_ignore_ascii_case("localhost") => Ok(true),
            _ if self.is_listed(host) => Ok(false),
            _ => Err(forbidden(
                "address this server as localhost or by its IP address, or add its name to `hosts` in the config",
            )),
        }
    }

    fn is_listed(&self, host: &str) -> bool {
        self.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(host))
    }

    /// A browser sends its login with whatever another site asks of it, so only following a link to the page is allowed.
    fn check_site(&self, request: &Request) -> Result<(), ApiError> {
        let headers = request.headers();
        let own = |origin: &str| {
            let authority = origin.split_once("://").map_or("", |(_, authority)| authority);
            Some(authority) == text(headers, header::HOST) || self.is_listed(authority)
        };
        let foreign = match text(headers, "sec-fetch-site") {
            Some(site) => !matches!(site, "same-origin" | "none"),
            None => text(headers, header::ORIGIN).is_some_and(|origin| !own(origin)),
        };
        if foreign && !(request.method() == Method::GET && request.uri().path() == "/") {
            return Err(forbidden("requests from other web sites are refused"));
        }
        Ok(())
    }

    async fn identify(&self, headers: &HeaderMap, local: bool, lane: usize) -> Result<User, ApiError> {
        if self.users.is_empty() {
            let owner = User { login: [0; 32], role: Role::Admin, cameras: None };
            return local.then_some(owner).ok_or_else(|| {
                forbidden(
                    "a request through a proxy needs a login; add a table such as [users.me] or [keys] to the config",
                )
            });
        }
        let unknown = || {
            ApiError::new(
                StatusCode::UNAUTHORIZED,
                "log in as one of the config's [users], or send one of its [keys] as a bearer token",
            )
        };
        let given = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' ')).ok_or_else(unknown)?;
        let place = self.logins[lane]
            .try_acquire()
            .map_err(|_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many wrong logins; try again shortly"))?;
        let (is_key, secret) = (given.0.eq_ignore_ascii_case("bearer"), given.1.trim());
        let login = Sha256::digest(match is_key {
            true => secret.into(),
            false => base64::engine::general_purpose::STANDARD.decode(secret).unwrap_or_default(),
        });
        if let Some(user) = self.users.iter().find(|user| is_key == (user.role == Role::Caller) && user.login == *login)
        {
            return Ok(user.clone());
        }
        // Apart from the request, so that hanging up does not free the place.
        place.forget();
        let logins = self.logins.clone();
        tokio::spawn(async move {
            tokio::time::sleep(PENALTY).await;
            logins[lane].add_permits(1);
        });
        Err(unknown())
    }

    async fn admit(&self, mut request: Request) -> Result<Request, ApiError> {
        let named_locally = self.check_host(request.headers())?;
        self.check_site(&request)?;
        if ["/health", "/readyz"].contains(&request.uri().path()) {
            return Ok(request);
        }
        // nginx adds no header unless it is told to, but it speaks HTTP/1.0, which nothing else still does.
        let proxied = request.version() < Version::HTTP_11
            || PROXY_HEADERS.iter().any(|name| request.headers().contains_key(*name));
        let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
        let lane = BuildHasherDefault::<DefaultHasher>::new().hash_one(peer) as usize % LOGIN_LANES;
        let user = self.identify(request.headers(), named_locally && !proxied, lane).await?;
        match user.role {
            Role::Viewer if !request.method().is_safe() => return Err(forbidden("this needs the admin role")),
            Role::Caller if !model::serves(request.uri().path()) => {
                return Err(forbidden("a key opens only the model; log in as a user"));
            }
            _ => {}
        }
        request.extensions_mut().insert(user);
        Ok(request)
    }
}

pub async fn guard(State(entrance): State<Entrance>, request: Request, next: Next) -> Response {
    let ollamas = model::is_ollamas(request.uri().path());
    let mut response = match entrance.admit(request).await {
        Ok(request) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let challenge = (response.status() == StatusCode::UNAUTHORIZED)
        .then_some(("www-authenticate", "Basic realm=\"watchpost\", charset=\"UTF-8\""));
    for (name, value) in SAFETY_HEADERS.into_iter().chain(challenge) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    if ollamas { error::in_ollamas_shape(response) } else { response }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The status that a login from 127.0.0.`host` gets.
    async fn log_in(entrance: &Entrance, host: u8, login: &str) -> u16 {
        let request = Request::builder()
            .header(header::HOST, "localhost")
            .header(header::AUTHORIZATION, format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(login)))
            .extension(ConnectInfo(SocketAddr::from(([127, 0, 0, host], 1))));
        let admitted = entrance.admit(request.body(Default::default()).unwrap()).await;
        admitted.map(drop).into_response().status().as_u16()
    }

    /// Nothing here yields until the places are awaited, so no penalty can end early.
    #[tokio::test]
    async fn wrong_logins_hold_up_their_own_address_for_a_while_and_few_others() {
        let entrance = Entrance {
            users: [User::new("ann", "right", Role::Viewer, None)].into(),
            ..Entrance::new(([127, 0, 0, 1], 0).into(), &Config::default()).unwrap()
        };
        for _ in 0..LOGINS_AT_ONCE {
            assert_eq!(log_in(&entrance, 1, "ann:wrong").await, 401);
        }
        assert_eq!(log_in(&entrance, 1, "ann:right").await, 429);
        let mut admitted = 0;
        for host in 2..102 {
            admitted += usize::from(log_in(&entrance, host, "ann:right").await == 200);
        }
        assert!(admitted >= 80, "{admitted}");
        let freed = entrance.logins.iter().map(|lane| lane.acquire_many(LOGINS_AT_ONCE as u32));
        for lane in freed {
            drop(tokio::time::timeout(60 * PENALTY, lane).await.unwrap());
        }
        assert_eq!(log_in(&entrance, 1, "ann:right").await, 200);
    }
}
