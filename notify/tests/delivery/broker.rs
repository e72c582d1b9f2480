//! A real mosquitto on loopback, and a client that listens to it.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver};

use rumqttc::{Client, Event, MqttOptions, Packet, Publish, QoS};
use serde_json::Value;
use tempfile::TempDir;

use crate::{ID, PATIENCE, wait_until};

/// It reads differently once decoded.
pub const PASSWORD: &str = "hush@:/#%41";

pub struct Broker {
    folder: TempDir,
    pub port: u16,
    pub tls_port: u16,
    process: Option<Child>,
}

/// Below the ports that the system hands out, so that no other test takes one while its broker is down.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || (20_000 + (std::process::id() * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

fn command(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", format!("{}:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin", std::env::var("PATH").unwrap()));
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Broker {
    pub fn start() -> Self {
        let (folder, port, tls_port) = (tempfile::tempdir().unwrap(), free_port(), free_port());
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let at = folder.path().display();
        let config = format!(
            "user root\npassword_file {at}/passwords\npersistence true\npersistence_location {at}/\n\
             max_packet_size 100000\nlistener {port} 127.0.0.1\n\
             listener {tls_port} 127.0.0.1\ncertfile {at}/cert.pem\nkeyfile {at}/key.pem\n"
        );
        let key = certified.signing_key.serialize_pem();
        for (name, text) in [("config", config), ("cert.pem", certified.cert.pem()), ("key.pem", key)] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let made = command("mosquitto_passwd").args(["-b", "-c", &format!("{at}/passwords"), "me", PASSWORD]).status();
        assert!(made.expect("these tests need mosquitto installed").success());
        let mut broker = Self { folder, port, tls_port, process: None };
        broker.resume();
        broker
    }

    pub fn resume(&mut self) {
        self.process = Some(command("mosquitto").arg("-c").arg(self.folder.path().join("config")).spawn().unwrap());
        wait_until("mosquitto listening", || TcpStream::connect(("127.0.0.1", self.tls_port)).is_ok());
    }

    pub fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.process.as_ref().unwrap().id());
        assert!(command("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// It saves its sessions on `TERM`, and nothing on `KILL`.
    pub fn stop(&mut self, signal: &str) {
        self.signal(signal);
        self.process.take().unwrap().wait().unwrap();
    }

    pub fn url(&self) -> String {
        format!("mqtt://me:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("cert.pem")
    }

    /// The broker keeps its session, and queues for it while it is away.
    pub fn listen(&self, client_id: &str) -> Listener {
        let mut options = MqttOptions::new(client_id, "127.0.0.1", self.port);
        options.set_credentials("me", PASSWORD).set_clean_session(false);
        let (client, mut connection) = Client::new(options, 16);
        let ((sender, messages), (subscribed, ready)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            for event in connection.iter().map_while(Result::ok) {
                match event {
                    Event::Incoming(Packet::Publish(message)) => drop(sender.send(message)),
                    Event::Incoming(Packet::SubAck(_)) => drop(subscribed.send(())),
                    _ => {}
                }
            }
        });
        client.subscribe("#", QoS::AtLeastOnce).unwrap();
        ready.recv_timeout(PATIENCE).unwrap();
        Listener { client, messages }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if self.process.is_some() {
            self.stop("KILL");
        }
    }
}

pub fn topic(leaf: &str) -> String {
    format!("watchpost/{ID}/{leaf}")
}

pub fn json(message: &Publish) -> Value {
    serde_json::from_slice(&message.payload).unwrap()
}

pub struct Listener {
    client: Client,
    messages: Receiver<Publish>,
}

impl Listener {
    pub fn publish(&self, topic: &str, payload: &str, retain: bool) {
        self.client.publish(topic, QoS::AtLeastOnce, retain, payload).unwrap();
    }

    fn all(&self) -> impl Iterator<Item = Publish> {
        std::iter::repeat_with(|| self.messages.recv_timeout(PATIENCE).expect("the awaited message never came"))
    }

    /// Everything that comes before this message.
    pub fn until(&self, topic: &str, payload: &str) -> Vec<Publish> {
        self.all().take_while(|message| message.topic != topic || message.payload != payload).collect()
    }

    pub fn until_status(&self, status: &str) -> Vec<Publish> {
        self.until(&topic("status"), status)
    }

    pub fn next_event(&self) -> Value {
        json(&self.all().find(|message| message.topic.ends_with("/event")).unwrap())
    }
}
