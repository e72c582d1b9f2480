//! Camera addresses. People paste passwords unescaped, which a strict URL parser would split in the wrong place.

use std::{
    fmt,
    net::{Ipv4Addr, Ipv6Addr},
};

use percent_encoding::percent_decode_str;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Address {
    scheme: String,
    /// With the port, if one was given.
    pub host: String,
    /// With the query.
    path: String,
    /// The readings of the login, likeliest first: `a%40b` may be an encoded `a@b`, or the password itself.
    pub logins: Vec<Login>,
}

impl Address {
    /// Parses what follows `scheme://`.
    pub fn parse(scheme: &str, text: &str) -> Option<Self> {
        // An `@` in a query, as in `?user=me@example.com`, does not end a login.
        let before_query = text
            .split_once('?')
            .filter(|(head, query)| head.contains('/') && query.split('@').next().is_some_and(|q| q.contains('=')));
        // Nor does one in a parameter's password, as in `/user=admin&password=p@ss`.
        let before_secret =
            text.find(['/', '?']).and_then(|path| Some(&text[..path + secret_value_at(&text[path..])?]));
        let heads = [before_query.map(|(head, _)| head), before_secret, Some(text)];
        let (login, host, _) = heads.into_iter().flatten().find_map(split)?;
        let path = &text[login.map_or(0, |login| login.len() + 1) + host.len()..];
        let logins = login.map(readings).unwrap_or_default();
        (!text.contains(char::is_control)).then(|| Self {
            scheme: scheme.into(),
            host: host.into(),
            path: if scheme.starts_with("http") { escape(path) } else { path.into() }.replace(' ', "%20"),
            logins,
        })
    }

    pub fn set_password(&mut self, password: &str) {
        let user = self.logins.first().map(|login| login.user.clone()).unwrap_or_default();
        // GStreamer's strings cannot hold a null character.
        self.logins = vec![Login { user, password: password.replace('\0', "") }];
    }

    pub fn has_secrets(&self) -> bool {
        !self.logins.is_empty() || secret_value_at(&self.path).is_some()
    }

    /// The address without its login, which goes to GStreamer apart so that none of its messages can quote it.
    pub fn url(&self) -> String {
        format!("{}://{}{}", self.scheme, self.host, self.path)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.host, mask_secrets(&self.path))
    }
}

/// Splits into login, host and path.
fn split(text: &str) -> Option<(Option<&str>, &str, &str)> {
    let host_and_path = |text| str::split_at(text, str::find(text, ['/', '?']).unwrap_or(str::len(text)));
    let (first, path) = host_and_path(text);
    // `admin:12/34@cam` starts like a host and port, so only what cannot be a user name is taken for one.
    let surely_host = match first.rsplit_once(':') {
        Some((name, _)) => name.starts_with('[') || name == "localhost" || name.parse::<Ipv4Addr>().is_ok(),
        None => true,
    };
    match text.rsplit_once('@') {
        Some((login, rest)) if !(surely_host && is_host(first)) => {
            let (host, path) = host_and_path(rest);
            is_host(host).then_some((Some(login), host, path))
        }
        _ => is_host(first).then_some((None, first, path)),
    }
}

fn is_host(text: &str) -> bool {
    let name = text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(text, |(name, _)| name);
    match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(bracketed) => bracketed.parse::<Ipv6Addr>().is_ok(),
        None => !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-._".contains(c)),
    }
}

fn readings(login: &str) -> Vec<Login> {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text: &str| {
        let decoded = percent_decode_str(text).decode_utf8().ok().filter(|decoded| !decoded.contains('\0'));
        decoded.map_or_else(|| text.to_owned(), String::from)
    };
    let mut logins =
        [decode(password), password.into()].map(|password| Login { user: decode(user), password }).to_vec();
    logins.dedup();
    logins
}

/// Escapes what HTTP would lose from a raw password in the query: a `#`, and a `%` that begins no escape.
fn escape(path: &str) -> String {
    let begins_escape =
        |at: usize| path.as_bytes().get(at + 1..at + 3).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
    let pieces = path.char_indices().map(|(at, c)| match c {
        '#' => "%23",
        '%' if !begins_escape(at) => "%25",
        _ => &path[at..at + c.len_utf8()],
    });
    pieces.collect()
}

/// Finds the `=` of the first parameter such as `password=`, which some cameras take in the path or the query.
fn secret_value_at(text: &str) -> Option<usize> {
    const SECRET_NAMES: [&str; 6] = ["pas", "pw", "token", "secret", "key", "auth"];
    let lower = text.to_ascii_lowercase();
    lower.match_indices('=').map(|(at, _)| at).find(|&at| {
        let parameter = lower[..at].rsplit('&').next().unwrap_or_default();
        SECRET_NAMES.iter().any(|name| parameter.contains(name))
    })
}

/// Hides the values of such parameters.
pub(super) fn mask_secrets(path: &str) -> String {
    let mask = |parameter: &str| match secret_value_at(parameter) {
        Some(equals) => format!("{}=***", &parameter[..equals]),
        None => parameter.to_owned(),
    };
    path.split('&').map(mask).collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_are_split_from_the_place() {
        let cases: [(&str, &[&str], &str); 12] = [
            ("cam/main", &[], "cam/main"),
            ("cam:554/user=a&password=p@b/#", &[], "cam:554/user=a&password=p@b/#"),
            ("admin:a/pw=b@cam/main", &["a/pw=b"], "cam/main"),
            ("admin@cam", &[""], "cam"),
            ("admin:p@:/#%?@cam:554/main", &["p@:/#%?"], "cam:554/main"),
            ("admin:12/34@cam/main", &["12/34"], "cam/main"),
            ("admin:a%40b@cam/main", &["a@b", "a%40b"], "cam/main"),
            ("admin:a%00@cam/main", &["a%00"], "cam/main"),
            ("admin:x@[::1]:554/main?a=1", &["x"], "[::1]:554/main?a=1"),
            ("admin:x@cam/main?user=me@example.com", &["x"], "cam/main?user=me@example.com"),
            ("cam:80/main?user=me@example.com", &[], "cam:80/main?user=me@example.com"),
            ("127.0.0.1:554/main@2", &[], "127.0.0.1:554/main@2"),
        ];
        for (text, passwords, place) in cases {
            let address = Address::parse("rtsp", text).unwrap();
            assert_eq!(address.logins.iter().map(|login| &login.password).collect::<Vec<_>>(), passwords, "{text}");
            assert_eq!(address.url(), format!("rtsp://{place}"));
        }
    }

    #[test]
    fn malformed_hosts_are_refused() {
        for text in ["", "/main", "cam:99999/main", "admin:x@", "a b/main", "cam/\0"] {
            assert!(Address::parse("rtsp", text).is_none(), "{text}");
        }
    }
}
