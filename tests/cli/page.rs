//! The review page: who may use it, and in a real browser.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use watchpost_capture::testing::RtspServer;

use crate::serve::Server;
use crate::service::free_port;
use crate::{Running, Site, sample, wait_until};

const USERS: &str = "hosts = ['box.example']
users.ann = { password = 'long enough', role = 'Admin' }
users.bob = { password = 'long enough', cameras = ['porch'] }
cameras.porch.source = 'a.mp4'
cameras.yard.source = 'b.mp4'
";

impl Server {
    fn ask(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("content-type", "application/json");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut reply = self.agent.run(request.body(body).unwrap()).unwrap();
        (reply.status().as_u16(), String::from_utf8_lossy(&reply.body_mut().read_to_vec().unwrap()).into())
    }
}

#[test]
fn with_no_users_only_this_machines_own_requests_get_in() {
    let site = Site::new();
    assert!(crate::text(&site.run(&["serve", "--listen", "0.0.0.0:0"]).stderr).contains("needs a login"));
    let server = Server::start(&site, &["serve"]);
    for (path, headers, status) in [
        ("/api/events", &[][..], 200),
        ("/metrics", &[("origin", &*server.url)], 200),
        ("/", &[("sec-fetch-site", "cross-site")], 200),
        ("/api/events", &[("sec-fetch-site", "same-site")], 403),
        ("/api/events", &[("origin", "http://elsewhere.example")], 403),
        ("/api/events", &[("origin", "null")], 403),
        ("/", &[("host", "elsewhere.example")], 403),
        ("/", &[("host", "192.0.2.7:8080")], 403),
        ("/metrics", &[("x-forwarded-for", "192.0.2.7")], 403),
    ] {
        assert_eq!(server.ask("GET", path, headers, "").0, status, "{path} {headers:?}");
    }
}

#[test]
fn a_viewer_sees_only_their_own_cameras_and_changes_nothing() {
    let site = Site::new();
    fs::write(site.path("site.toml"), USERS).unwrap();
    image::RgbImage::new(64, 48).save(site.path("dark.png")).unwrap();
    let check = |camera| site.records(&["check", "dark.png", "--config", "site.toml", "--camera", camera]).remove(0);
    let [porch, yard] =
        ["porch", "yard"].map(|camera| format!("/api/events/{}", check(camera)["id"].as_str().unwrap()));
    let server = Server::start(&site, &["serve", "--config", "site.toml"]);
    let ask = |login: &str, method, path: &str, body| {
        let login = format!("Basic {}", BASE64_STANDARD.encode(login));
        server.ask(method, path, &[("authorization", &login), ("host", "box.example"), ("via", "1.1 proxy")], body)
    };
    let (ann, bob, wrong) = ("ann:long enough", "bob:long enough", r#"{"label": "wrong"}"#);
    for (login, method, path, body, status) in [
        (bob, "GET", format!("{porch}/thumbnail"), "", 200),
        (bob, "GET", yard.clone(), "", 404),
        (bob, "GET", format!("{yard}/thumbnail"), "", 404),
        (bob, "POST", format!("{porch}/marks"), wrong, 403),
        (bob, "POST", "/v1/chat/completions".into(), "{}", 403),
        (ann, "POST", format!("{yard}/marks"), wrong, 200),
        ("ann:guess", "GET", "/".into(), "", 401),
    ] {
        assert_eq!(ask(login, method, &path, body).0, status, "{login} {path}");
    }
    assert_eq!(["/", "/metrics", "/health"].map(|path| server.ask("GET", path, &[], "").0), [401, 401, 200]);
    for path in ["/api/events", "/api/events?camera=yard", "/api/events.csv", "/api/station"] {
        assert_eq!([ann, bob].map(|login| ask(login, "GET", path, "").1.contains("yard")), [true, false], "{path}");
    }
    assert_eq!([ann, bob].map(|login| ask(login, "GET", &porch, "").1.contains("dark.png")), [true, false]);
}

/// Headless Chromium, through WebDriver.
struct Browser {
    session: String,
    agent: ureq::Agent,
    _driver: Running,
}

impl Browser {
    fn start() -> Self {
        let (port, mut driver) = (free_port(), Command::new("chromedriver"));
        driver.args([&format!("--port={port}"), "--silent"]);
        let agent = ureq::Agent::config_builder().http_status_as_error(false).build().into();
        let mut browser =
            Self { session: format!("http://127.0.0.1:{port}/session"), agent, _driver: Running::of(driver) };
        wait_until("chromedriver", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        let options = json!({ "args": ["--headless", "--no-sandbox", "--disable-dev-shm-usage"] });
        let wanted = json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap_or_else(|| panic!("{session}")));
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let mut reply = self.agent.post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        serde_json::from_reader::<_, Value>(reply.body_mut().as_reader()).unwrap()["value"].take()
    }

    /// Waits until a JavaScript expression is true.
    fn until(&self, condition: &str) {
        let script = json!({ "script": format!("const $ = (what) => document.querySelector(what); return !!({condition})"), "args": [] });
        wait_until(condition, || (self.post("/execute/sync", script.clone()) == true).then_some(()));
    }

    fn element(&self, xpath: &str) -> Value {
        let find = || {
            Some(self.post("/element", json!({ "using": "xpath", "value": xpath })))
                .filter(|found| found["error"].is_null())
        };
        wait_until(xpath, find)
    }

    fn act(&self, xpath: &str, action: &str, body: Value) {
        let path = || {
            format!(
                "/element/{}/{action}",
                self.element(xpath).as_object().unwrap().values().next().unwrap().as_str().unwrap()
            )
        };
        wait_until(xpath, || self.post(&path(), body.clone()).is_null().then_some(()));
    }

    fn click(&self, text: &str) {
        self.act(&format!("//*[self::a or self::button or self::option][contains(., '{text}')]"), "click", json!({}));
    }

    /// Taps the editor at offsets from its middle.
    fn tap(&self, corners: &[[i32; 2]]) {
        let origin = self.element("//*[contains(@class, 'editor')]");
        let tap = |[x, y]: &[i32; 2]| {
            [
                json!({ "type": "pointerMove", "origin": origin, "x": x, "y": y }),
                json!({ "type": "pointerDown", "button": 0 }),
                json!({ "type": "pointerUp", "button": 0 }),
            ]
        };
        self.post("/actions", json!({ "actions": [{ "type": "pointer", "id": "finger", "actions": corners.iter().flat_map(tap).collect::<Vec<_>>() }] }));
    }

    /// Checks that nothing sticks out on a phone or a desktop, and leaves a picture of each in target/screenshots.
    fn look(&self, name: &str) {
        let folder = format!("{}/target/screenshots", env!("CARGO_MANIFEST_DIR"));
        fs::create_dir_all(&folder).unwrap();
        for (width, height) in [(375, 1100), (1280, 1000)] {
            let cdp = |command, values| self.post("/goog/cdp/execute", json!({ "cmd": command, "params": values }));
            cdp(
                "Emulation.setDeviceMetricsOverride",
                json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false }),
            );
            self.until(&format!("document.documentElement.scrollWidth <= {width} && $('#problem').hidden && [...document.images].every((each) => each.complete)"));
            let png =
                BASE64_STANDARD.decode(cdp("Page.captureScreenshot", json!({}))["data"].as_str().unwrap()).unwrap();
            fs::write(format!("{folder}/{name}-{width}.png"), png).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.session).call();
    }
}

#[test]
#[ignore = "scripts/test-heavy runs it"]
fn in_a_browser_an_event_is_reviewed_and_a_mask_is_drawn() {
    let (site, browser, camera) = (Site::new(), Browser::start(), RtspServer::serve_file(sample("vtest.avi")));
    let config = format!(
        "users.ann = {{ password = 'long enough', role = 'admin' }}
        rules.gate = {{ run = ['touch', 'ran'], inference = 'lingering', irreversible = true }}
        [cameras.'<b>a/\"&</b>']
        source = '{}' # the gate
        linger_s = 1\n",
        camera.url()
    );
    fs::write(site.path("site.toml"), config).unwrap();
    let server = Server::start(&site, &["watch", "--config", "site.toml"]);
    browser.post("/url", json!({ "url": server.url.replace("://", "://ann:long%20enough@") }));
    browser.until("$('.card img')?.naturalWidth && $('.card').textContent.includes('<b>a/') && !$('main b')");
    browser.look("events");
    browser.click("fire");
    browser.until("$('main').textContent.includes('No events')");
    browser.click("All kinds");

    browser.click("alert");
    browser.until("$('.picture img')?.naturalWidth && $('rect.observation.asserted') && $('table').textContent.includes('%') && $('video')?.duration > 1");
    browser.click("Right");
    browser.until("$('button[aria-pressed=true]')?.textContent == 'Right' && $('button.danger')");
    browser.look("event");
    browser.click("Run gate");
    browser.post("/alert/accept", json!({}));
    browser.until("$('main').textContent.includes('gate was confirmed')");
    assert!(site.path("ran").exists() && site.records(&["events", "list", "--label", "right"]).len() == 1);

    browser.click("Cameras");
    browser.click("Disarm");
    browser.until("$('main').textContent.includes('disarmed') && $('section img').naturalWidth");
    browser.look("cameras");
    browser.click("Zones and masks");
    browser.until("$('.editor img')?.naturalWidth");
    browser.click("Add mask");
    browser.tap(&[[-410, -308], [410, -308], [410, -200], [-410, -200]]);
    browser.click("Add zone");
    browser.tap(&[[-100, 0], [200, 0], [200, 200]]);
    browser.act("//input", "value", json!({ "text": "front path" }));
    browser.click("Save");
    browser.until("$('[role=status]').textContent");
    // The camera's own picture now has the mask in it.
    browser.until("(() => { const pen = new OffscreenCanvas(9, 9).getContext('2d'); pen.drawImage($('.editor img'), 0, 0); return pen.getImageData(0, 0, 9, 9).data.every((level, at) => at % 4 == 3 || Math.abs(level - 130) < 4) })()");
    browser.look("editor");
    let saved = fs::read_to_string(site.path("site.toml")).unwrap();
    assert!(
        ["# the gate", "masks = [[[0.0, 0.0], [1.0, 0.0]", "front path"].iter().all(|part| saved.contains(part)),
        "{saved}"
    );
    let faults = browser.post("/se/log", json!({ "type": "browser" }));
    assert!(faults.as_array().unwrap().iter().all(|fault| fault["source"] == "network"), "{faults}");
}
