//! ntfy's headers.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::message::Message;
use crate::plain_id;
use crate::record::Change;

pub fn headers(message: &Message) -> Vec<(&'static str, String)> {
    let news = message.news;
    // ntfy makes no sound below 3.
    let priority = match &*news.record.severity {
        _ if news.change != Change::Alert => 2,
        "urgent" => 5,
        "notice" => 4,
        _ => 3,
    };
    vec![
        ("X-Title", encoded(&message.heading)),
        ("X-Priority", priority.to_string()),
        // Messages that share this replace one another on the phone.
        ("X-Sequence-ID", plain_id(&news.record.id)),
    ]
}

/// What is added when the body is a picture.
pub fn picture_headers(message: &Message) -> [(&'static str, String); 2] {
    [("X-Message", encoded(&message.text)), ("X-Filename", "event.jpg".into())]
}

/// RFC 2047, so that neither a line break nor another alphabet can upset a header.
fn encoded(text: &str) -> String {
    format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(text))
}
