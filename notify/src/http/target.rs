//! An HTTP address from the config, with its login.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::ClientConnection;
use rustls::pki_types::ServerName;
use ureq::RequestBuilder;
use ureq::http::{HeaderValue, Uri};
use ureq::typestate::WithBody;

use super::client::{self, CONNECT_TIMEOUT, connection_fault};
use crate::address::{self, Address, decode};
use crate::error::Fault;
use crate::{Secret, tls};

pub struct Target {
    address: Address,
    uri: Uri,
    authorization: Option<HeaderValue>,
    agent: ureq::Agent,
}

impl Target {
    /// A `token` is sent as a bearer's, in place of any login in the address.
    pub fn new(url: &Secret, token: Option<&Secret>) -> Result<Self, Fault> {
        let address = Address::parse(url, &address::HTTP)?;
        let uri = client::uri(&address.url)?;
        let basic = |(user, password): &(String, String)| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", decode(user), decode(password))))
        };
        let bearer = token.map(|token| format!("Bearer {}", token.0.trim()));
        let authorization = bearer.or_else(|| address.login.as_ref().map(basic)).map(HeaderValue::try_from).transpose();
        let mut authorization =
            authorization.map_err(|_| Fault::new("its `token` has a control character", "give it on one line"))?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));
        Ok(Self { address, uri, authorization, agent: client::agent() })
    }

    /// Without the login.
    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// `uri` must be on the same host, since the login goes with it.
    pub fn post(&self, uri: &Uri) -> RequestBuilder<WithBody> {
        self.authorization.iter().fold(self.agent.post(uri), |request, value| request.header("Authorization", value))
    }

    /// Connects and verifies the certificate. Any request at all might set off what is behind a webhook.
    pub fn check(&self) -> Result<(), Fault> {
        let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
        for place in (&*self.address.host, self.address.port).to_socket_addrs().map_err(connection_fault)? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&place, CONNECT_TIMEOUT));
        }
        let mut stream = connected.map_err(connection_fault)?;
        if self.address.tls {
            let config = tls::config(None)?;
            let mut shake_hands = || {
                stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
                let name = ServerName::try_from(self.address.host.clone()).map_err(io::Error::other)?;
                ClientConnection::new(config.clone(), name).map_err(io::Error::other)?.complete_io(&mut stream)
            };
            shake_hands().map_err(connection_fault)?;
        }
        Ok(())
    }
}
