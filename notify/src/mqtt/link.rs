//! One connection to the broker, on which a publication returns only when it is acknowledged.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rumqttc::{
    Client, ConnectReturnCode, ConnectionError, Event, LastWill, MqttOptions, Outgoing, Packet, Publish, QoS,
    SubscribeFilter, TlsConfiguration, TlsError, Transport,
};

use crate::address::{self, Address, decode};
use crate::error::Fault;
use crate::worker::Bell;
use crate::{Mqtt, tls};

const KEEP_ALIVE: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT_S: u64 = 10;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const PACKET_BYTES: usize = 16 << 20;
const CHECK_LOGIN: &str = "check its `username` and `password`";

pub struct Post {
    pub topic: String,
    pub payload: Vec<u8>,
    pub retain: bool,
}

impl Post {
    pub fn passing(topic: String, payload: impl Into<Vec<u8>>) -> Self {
        Self { topic, payload: payload.into(), retain: false }
    }

    pub fn retained(topic: String, payload: impl Into<Vec<u8>>) -> Self {
        Self { retain: true, ..Self::passing(topic, payload) }
    }
}

/// None if topics cannot begin with it.
pub fn topic_prefix(typed: &str) -> Option<&str> {
    let prefix = typed.trim().trim_end_matches('/');
    (!prefix.is_empty() && !prefix.contains(|c: char| c.is_control() || "+#".contains(c))).then_some(prefix)
}

pub struct Broker {
    address: Address,
    transport: Transport,
    user: Option<String>,
    /// The ways to read the password, since `%41` may be an encoding or the password itself. Never empty.
    passwords: Vec<String>,
    pub discovery_prefix: String,
}

impl Broker {
    pub fn new(settings: &Mqtt) -> Result<Self, Fault> {
        let address = Address::parse(&settings.url, &address::MQTT)?;
        let (user, password) = address.login.clone().unzip();
        let user = settings.username.clone().or(user.as_deref().map(decode)).filter(|user| !user.is_empty());
        let mut passwords = match (&settings.password, password.unwrap_or_default()) {
            (Some(password), _) => vec![password.0.clone()],
            (None, typed) => vec![decode(&typed), typed],
        };
        passwords.dedup();
        if user.is_none() && passwords != [""] {
            return Err(Fault::new("it has a password and no user", "set its `username`"));
        }
        let transport = match (address.tls, settings.ca_file.as_deref()) {
            (true, ca_file) => Transport::Tls(TlsConfiguration::Rustls(tls::config(ca_file)?)),
            (false, None) => Transport::Tcp,
            (false, Some(_)) => return Err(Fault::new("it has a `ca_file` but no TLS", "begin its `url` mqtts://")),
        };
        let prefix =
            topic_prefix(settings.discovery_prefix.as_deref().unwrap_or("homeassistant")).ok_or_else(|| {
                Fault::new("its `discovery_prefix` is not a topic", "use Home Assistant's, with no + or #")
            })?;
        Ok(Self { address, transport, user, passwords, discovery_prefix: prefix.into() })
    }

    /// A broker throws out a client whose id is used again, so this has its own, and no will.
    pub fn check(&self) -> Result<(), Fault> {
        let nanoseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        self.connect(&format!("watchpost-check{nanoseconds:08x}"), None, &Arc::default())?.disconnect()
    }

    /// `bell` rings when a message comes or the connection ends.
    pub fn connect(&self, client_id: &str, will: Option<&Post>, bell: &Arc<Bell>) -> Result<Link, Fault> {
        let mut options = MqttOptions::new(client_id, &self.address.host, self.address.port);
        options.set_transport(self.transport.clone()).set_keep_alive(KEEP_ALIVE);
        options.set_max_packet_size(PACKET_BYTES, PACKET_BYTES);
        if let Some(will) = will {
            options.set_last_will(LastWill::new(&will.topic, will.payload.clone(), QoS::AtLeastOnce, will.retain));
        }
        let mut passwords = self.passwords.iter().peekable();
        loop {
            if let (Some(password), Some(user)) = (passwords.next(), &self.user) {
                options.set_credentials(user, password);
            }
            match Link::open(options.clone(), bell.clone()) {
                Err(fault) if fault.remedy == CHECK_LOGIN && passwords.peek().is_some() => {}
                result => return result,
            }
        }
    }
}

pub struct Link {
    client: Client,
    events: Receiver<Result<Event, Fault>>,
    /// What came while an acknowledgement was awaited.
    inbox: VecDeque<Publish>,
}

impl Link {
    fn open(options: MqttOptions, bell: Arc<Bell>) -> Result<Self, Fault> {
        let (client, mut connection) = Client::new(options, 64);
        connection.eventloop.network_options.set_connection_timeout(CONNECT_TIMEOUT_S).set_tcp_nodelay(true);
        let (sender, events) = mpsc::channel();
        // The client would reconnect by itself, but without saying which messages it had dropped.
        let pump = move || {
            for event in connection.iter() {
                let failed = event.is_err();
                let unwanted = sender.send(event.map_err(explain)).is_err();
                bell.ring();
                if failed || unwanted {
                    return;
                }
            }
        };
        thread::Builder::new().name("notify-mqtt".into()).spawn(pump).map_err(Fault::thread)?;
        let mut link = Self { client, events, inbox: VecDeque::new() };
        link.wait_for(|event| matches!(event, Event::Incoming(Packet::ConnAck(_))))?;
        Ok(link)
    }

    fn wait_for(&mut self, is_awaited: fn(&Event) -> bool) -> Result<(), Fault> {
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        loop {
            let event = self.events.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            match event.map_err(|_| Fault::unreachable("it does not answer"))?? {
                Event::Incoming(Packet::Publish(message)) => self.inbox.push_back(message),
                event if is_awaited(&event) => return Ok(()),
                _ => {}
            }
        }
    }

    pub fn subscribe(&mut self, filters: impl IntoIterator<Item = String>) -> Result<(), Fault> {
        let filters = filters.into_iter().map(|filter| SubscribeFilter::new(filter, QoS::AtLeastOnce));
        self.client.subscribe_many(filters).map_err(closed)?;
        self.wait_for(|event| matches!(event, Event::Incoming(Packet::SubAck(_))))
    }

    /// Nothing else is ever in flight, so counting the acknowledgements is enough.
    pub fn publish(&mut self, posts: impl IntoIterator<Item = Post>) -> Result<(), Fault> {
        let mut count = 0;
        for Post { topic, payload, retain } in posts {
            self.client.publish(topic, QoS::AtLeastOnce, retain, payload).map_err(closed)?;
            count += 1;
        }
        (0..count).try_for_each(|_| self.wait_for(|event| matches!(event, Event::Incoming(Packet::PubAck(_)))))
    }

    /// The next message that has come, without waiting.
    pub fn receive(&mut self) -> Result<Option<Publish>, Fault> {
        for event in self.events.try_iter() {
            if let Event::Incoming(Packet::Publish(message)) = event? {
                self.inbox.push_back(message);
            }
        }
        Ok(self.inbox.pop_front())
    }

    pub fn disconnect(mut self) -> Result<(), Fault> {
        self.client.disconnect().map_err(closed)?;
        self.wait_for(|event| matches!(event, Event::Outgoing(Outgoing::Disconnect)))
    }
}

fn closed(_: rumqttc::ClientError) -> Fault {
    Fault::unreachable("the connection has closed")
}

fn explain(cause: ConnectionError) -> Fault {
    use ConnectReturnCode::{BadUserNamePassword, NotAuthorized};
    match cause {
        ConnectionError::ConnectionRefused(BadUserNamePassword | NotAuthorized) => {
            Fault::new("the broker refused the login", CHECK_LOGIN)
        }
        ConnectionError::Tls(TlsError::Io(cause)) => {
            let remedy = "check its `ca_file`, the box's clock, and that the certificate names the host in its `url`";
            tls::fault(&cause, remedy).unwrap_or_else(|| Fault::unreachable(cause))
        }
        ConnectionError::Io(cause) => Fault::unreachable(cause),
        cause => Fault::unreachable(cause),
    }
}
