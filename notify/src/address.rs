//! Splits a sink's address, without ever repeating it in an error.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

use crate::Secret;
use crate::error::Fault;

pub struct Scheme {
    name: &'static str,
    /// Plain, and with TLS.
    ports: [u16; 2],
    /// Without paths, the last `@` ends the login, and so a password may hold any character.
    has_paths: bool,
    form: &'static str,
}

pub const MQTT: Scheme = Scheme {
    name: "mqtt",
    ports: [1883, 8883],
    has_paths: false,
    form: "write mqtt://[user:password@]host[:port], or mqtts:// for TLS",
};
pub const HTTP: Scheme =
    Scheme { name: "http", ports: [80, 443], has_paths: true, form: "write https://host[:port]/path, or http://" };

pub struct Address {
    pub tls: bool,
    /// The user and the password, as typed.
    pub login: Option<(String, String)>,
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
    /// All but the login.
    pub url: String,
}

impl Address {
    pub fn parse(url: &Secret, scheme: &Scheme) -> Result<Self, Fault> {
        let fault = |what: &str| Fault::new(format!("its `url` has {what}"), scheme.form);
        let (name, rest) = url.0.trim().split_once("://").ok_or_else(|| fault("no scheme"))?;
        let name = name.to_ascii_lowercase();
        let tls = match name.strip_prefix(scheme.name) {
            Some("") => false,
            Some("s") => true,
            _ => return Err(fault("the wrong scheme")),
        };
        let (authority, path) = match scheme.has_paths {
            true => rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len())),
            false => (rest.trim_end_matches('/'), ""),
        };
        let (login, place) =
            authority.rsplit_once('@').map_or((None, authority), |(login, place)| (Some(login), place));
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => {
                (host, port.parse().ok().filter(|&port| port > 0).ok_or_else(|| fault("a bad port"))?)
            }
            None => (place, scheme.ports[usize::from(tls)]),
        };
        let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let host = ipv6.filter(|host| host.parse::<Ipv6Addr>().is_ok()).or(is_name.then_some(host));
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Ok(Self {
            tls,
            login: login.map(|(user, password)| (user.into(), password.into())),
            host: host.ok_or_else(|| fault("no valid host"))?.into(),
            port,
            url: format!("{name}://{place}{path}"),
        })
    }
}

/// Undoes percent-encoding, unless the result is not text.
pub fn decode(text: &str) -> String {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|decoded| !decoded.contains('\0'));
    decoded.map_or_else(|| text.into(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, scheme: &Scheme) -> Address {
        Address::parse(&Secret(url.into()), scheme).unwrap()
    }

    #[test]
    fn a_brokers_password_may_hold_any_character() {
        let address = parse(" MQTTS://me:p@:/#%?@[::1]/ ", &MQTT);
        assert_eq!(address.login, Some(("me".into(), "p@:/#%?".into())));
        assert_eq!((address.tls, &*address.host, address.port), (true, "::1", 8883));
    }

    #[test]
    fn an_at_sign_in_a_path_is_no_login() {
        let address = parse("http://hooks.test:81/to/@me?a=b", &HTTP);
        assert_eq!((address.login, &*address.host, address.port), (None, "hooks.test", 81));
        assert_eq!(parse("https://me:pw@hooks.test/x", &HTTP).url, "https://hooks.test/x");
    }
}
