//! Webhooks and ntfy.

pub mod client;
mod ntfy;
mod target;

use client::refusal;
pub use target::Target;

use crate::error::Fault;
use crate::message::Message;
use crate::worker::Worker;
use crate::{Host, Secret, plain_id};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Webhook,
    Ntfy,
}

pub struct Endpoint {
    pub format: Format,
    pub target: Target,
}

impl Endpoint {
    pub fn new(format: Format, url: &Secret, token: Option<&Secret>) -> Result<Self, Fault> {
        let target = Target::new(url, token)?;
        if format == Format::Ntfy && target.uri().path().trim_matches('/').is_empty() {
            return Err(Fault::new("its `url` has no topic", "write https://server/topic"));
        }
        Ok(Self { format, target })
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
        let mut request = self.target.post(self.target.uri());
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        request.send(body).map(|response| response.status().as_u16()).map_err(client::fault)
    }
}
