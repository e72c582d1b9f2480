//! Passwords against GStreamer's log, which is set up once for each process.

use std::{env, process::Command};

use watchpost_capture::testing::RtspOptions;

use crate::{open, servers::*};

const PASSWORD: &str = "hunter2@:/#%";
const ENCODED: &str = "hunter2%40%3A%2F%23%25";
/// `admin:hunter2@:/#%`
const BASE64: &str = "YWRtaW46aHVudGVyMkA6LyMl";
const SOURCE_VARIABLE: &str = "WATCHPOST_TEST_SOURCE";

/// Runs itself again for each source, so that every one of them is the first of its process.
#[test]
fn passwords_stay_out_of_the_debug_log() {
    if let Ok(source) = env::var(SOURCE_VARIABLE) {
        return println!("outcome: {:?}", open(&source));
    }
    let (rtsp, _folder) = rtsp_camera(50, RtspOptions { login: Some(("admin", PASSWORD)), ..Default::default() });
    let rtsp = format!("127.0.0.1:{}", rtsp.port());
    let http = tcp_server(|head, stream| {
        let by_query = ["pwd=hunter2@:/%23%25 ", ENCODED].iter().any(|form| head.contains(form));
        if by_query || head.contains(BASE64) { send_mjpeg(stream) } else { demand_basic_login(stream) }
    });
    for (source, outcome) in [
        (format!("rtsp://admin:{PASSWORD}@{rtsp}/stream"), "Ok"),
        (format!("rtsp://admin:{ENCODED}@{rtsp}/other"), "Err"),
        (format!("rtsp://{rtsp}/user=admin&password={PASSWORD}"), "Err"),
        (format!("http://admin:{PASSWORD}@{http}/video"), "Ok"),
        (format!("http://{http}/video?user=admin&pwd={PASSWORD}"), "Ok"),
        (format!("http://{http}/video?user=admin&pwd={ENCODED}"), "Ok"),
        (format!("gst:souphttpsrc location=http://{http}/ user-id=admin user-pw=\"{PASSWORD}\""), "Ok"),
        (format!("gst:videotestsrc pattern=\"{PASSWORD}\""), "Err"),
    ] {
        let log = log_of(&source);
        assert!(log.contains(&format!("outcome: {outcome}")), "{source}: {:?}", log.split("outcome").nth(1));
        assert_eq!(log.lines().find(|line| line.contains("hunter2") || line.contains(BASE64)), None, "{source}");
    }
    assert!(log_of(&format!("http://{http}/public")).contains("souphttpsrc0"), "without a password the log is whole");
}

fn log_of(source: &str) -> String {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", "secrets::passwords_stay_out_of_the_debug_log", "--nocapture"]);
    child.envs([(SOURCE_VARIABLE, source), ("GST_DEBUG", "6"), ("G_MESSAGES_DEBUG", "all")]);
    let output = child.env_remove("GST_DEBUG_FILE").output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}
