//! Other boxes as analyzers.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::json;

use super::stand_in::KEY;
use super::{assert_abstains, claim, tool};
use crate::serve::Server;
use crate::watch::excerpt;
use crate::{Running, Site, wait_until};

fn small_model_at(url: &str) -> String {
    format!("api = 'openai'\nmodel = 'smolvlm2-500m'\nurl = '{url}'\nlogprobs = true\ncalibration = 'smolvlm2-500m'\n")
}

#[test]
fn a_clip_is_answered_by_another_watchpost() {
    let site = Site::new();
    let server = Server::start(&site, &["serve"]);
    excerpt(&site, "vtest.avi", 20, "walk.avi");
    site.route(&small_model_at(&server.url), "analyzer = 'far'\ndeadline_s = 600");
    let last = site.routed(&["watch", "--model", "absent"]).0.pop().unwrap();
    let far = &last["trail"]["remotes"]["far"];
    assert!(last["kinds"] == json!(["person"]) && far["errors"] == json!({}), "{last}");
    assert!(
        claim(&last, "person")["signal"]["stated"] == false
            && claim(&last, "person")["calibrated"] == false
            && far["tokens"]["output"] == far["requests"]
    );
}

/// Its words are not to be trusted, so this shows only that they fit the schema and are read.
#[test]
fn watchposts_own_server_answers_in_the_json_that_is_asked_for() {
    let site = Site::new();
    let server = Server::start(&site, &["serve"]);
    for api in ["openai", "ollama"] {
        let far = format!("api = '{api}'\nmodel = 'smolvlm2-500m'\nurl = '{}'", server.url);
        site.route(&far, "analyzer = 'far'\ndeadline_s = 600");
        let record = site.check_gate(1, &["--detector", "none"]).0.remove(0);
        assert_eq!(record["trail"]["remotes"]["far"]["errors"], json!({}));
        assert_eq!(claim(&record, "person")["signal"]["stated"], true);
    }
}

#[test]
#[ignore = "needs nginx; run scripts/test-heavy"]
fn behind_nginx_either_of_two_servers_answers() {
    let site = Site::new();
    fs::write(site.path("big.toml"), format!("keys.small = '{KEY}'")).unwrap();
    let mut servers = Vec::from([(); 2].map(|()| Server::start(&site, &["serve", "--config", "big.toml"])));
    let address = |server: &Server| server.url.trim_start_matches("http://").to_owned();
    let front = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let recipe = include_str!("../../../docs/nginx.conf")
        .replace("192.168.1.10:8080", &address(&servers[0]))
        .replace("192.168.1.11:8080", &address(&servers[1]))
        .replace("listen 8000", &format!("listen {front}"));
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path {name};"));
    let http = format!("{} log_format used '$upstream_addr'; access_log used used; {recipe}", folders.concat());
    let config = format!("daemon off; master_process off; pid pid; events {{}} http {{ {http} }}");
    fs::write(site.path("nginx.conf"), config).unwrap();
    let mut nginx = Command::new(tool("nginx/usr/sbin/nginx"));
    nginx.args(["-e", "errors", "-c", "nginx.conf", "-p"]).arg(site.folder.path());
    let _nginx = Running::of(nginx);
    wait_until("nginx", || TcpStream::connect(front).ok());

    let check = |key: &str| {
        let far = small_model_at(&format!("http://{front}")) + key;
        site.route(&far, "analyzer = 'far'\ndeadline_s = 600");
        site.check_gate(1, &[]).0.remove(0)
    };
    assert_abstains(&check(""), "check its `key`");
    let key = format!("key = '{KEY}'");
    for left in [1, 0] {
        let record = check(&key);
        assert!(record["kinds"] == json!(["person"]) && record["trail"]["remotes"]["far"]["retries"] == 0, "{record}");
        let log = fs::read_to_string(site.path("used")).unwrap();
        servers.retain(|server| !log.trim().ends_with(&address(server)));
        assert_eq!(servers.len(), left, "{log}");
    }
    assert_abstains(&check(&key), "status 502");
}
