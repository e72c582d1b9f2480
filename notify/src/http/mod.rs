//! Webhooks and ntfy.

pub mod client;
mod ntfy;

use std::io;
use std::net::{TcpStream, ToSocketAddrs};

use base64::prelude::{BASE64_STANDARD, Engine};
use client::{CONNECT_TIMEOUT, connection_fault, refusal};
use rustls::ClientConnection;
use rustls::pki_types::ServerName;
use ureq::http::{HeaderValue, Uri};

use crate::address::{self, Address, decode};
use crate::error::Fault;
use crate::message::Message;
use crate::worker::Worker;
use crate::{Host, Secret, plain_id, tls};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Webhook,
    Ntfy,
}

pub struct Endpoint {
    pub format: Format,
    address: Address,
    uri: Uri,
    authorization: Option<HeaderValue>,
    agent: ureq::Agent,
}

impl Endpoint {
    pub fn new(format: Format, url: &Secret, token: Option<&Secret>) -> Result<Self, Fault> {
        let address = Address::parse(url, &address::HTTP)?;
        let uri = client::uri(&address.url)?;
        if format == Format::Ntfy && uri.path().trim_matches('/').is_empty() {
            return Err(Fault::new("its `url` has no topic", "write https://server/topic"));
        }
        let basic = |(user, password): &(String, String)| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", decode(user), decode(password))))
        };
        let bearer = token.map(|token| format!("Bearer {}", token.0.trim()));
        let authorization = bearer.or_else(|| address.login.as_ref().map(basic)).map(HeaderValue::try_from).transpose();
        let mut authorization =
            authorization.map_err(|_| Fault::new("its `token` has a control character", "give it on one line"))?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));
        Ok(Self { format, address, uri, authorization, agent: client::agent() })
    }

    pub fn run(&self, mut worker: Worker) {
        let mut refusing = false;
        loop {
            // Read first, so that a record sent just before the close is not left behind.
            let closing = worker.bell.is_closing();
            let Some((number, entry)) = worker.next() else {
                if closing {
                    return;
                }
                worker.bell.wait();
                continue;
            };
            let fault = match self.deliver(&Message::new(&entry.news, entry.age(), &worker.station), &*worker.host) {
                Ok(200..300) => {
                    refusing = false;
                    worker.succeeded();
                    worker.done(number);
                    continue;
                }
                // The same message would be refused again, while better ones waited behind it.
                Ok(status @ (400 | 413 | 415 | 422)) if !entry.news.emergency => {
                    if !std::mem::replace(&mut refusing, true) {
                        worker.host.note(&format!("{}; the message is dropped", refusal(status).at(&worker.name)));
                    }
                    worker.done(number);
                    continue;
                }
                Ok(status) => refusal(status),
                Err(fault) => fault,
            };
            if !worker.retry_after(fault) {
                return;
            }
        }
    }

    /// Gives the answer's status.
    fn deliver(&self, message: &Message, host: &dyn Host) -> Result<u16, Fault> {
        let record = &message.news.record;
        if self.format == Format::Webhook {
            let key = format!("{}.{}", plain_id(&record.id), record.revision);
            let headers = [("Content-Type", "application/json".into()), ("Idempotency-Key", key)];
            return self.post(&headers, serde_json::json!(message).to_string().as_bytes());
        }
        let headers = ntfy::headers(message);
        if let Some(picture) = host.picture(&record.id) {
            // A server may take no attachments, or no more today, and may say so by hanging up. The words still go.
            let with_picture = self.post(&[&headers[..], &ntfy::picture_headers(message)].concat(), &picture);
            if matches!(with_picture, Ok(200..300)) {
                return with_picture;
            }
        }
        self.post(&headers, message.text.as_bytes())
    }

    fn post(&self, headers: &[(&str, String)], body: &[u8]) -> Result<u16, Fault> {
        let mut request = self.agent.post(&self.uri);
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        request.send(body).map(|response| response.status().as_u16()).map_err(client::fault)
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
