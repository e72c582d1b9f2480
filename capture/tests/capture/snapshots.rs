use std::{
    io::Write,
    sync::atomic::{AtomicU8, Ordering},
    time::Duration,
};

use gstreamer::glib::{ChecksumType, compute_checksum_for_string};
use watchpost_capture::{
    Source,
    testing::{Limits, open_with_limits},
};

use crate::{assert_says, frames, open, play, servers::*, top_left};

#[test]
fn snapshots_are_polled_past_damaged_ones_until_the_camera_fails() {
    let answers = AtomicU8::new(0);
    let host = tcp_server(move |head, stream| {
        if !head.contains(BASIC_LOGIN) {
            return demand_basic_login(stream);
        } else if head.contains("Range:") {
            // GStreamer asks for the rest of an answer that was cut short, and cameras ignore the range.
            return send_snapshot(stream, &jpeg(0)[..100]);
        }
        match answers.fetch_add(1, Ordering::Relaxed) {
            1 => send_snapshot(stream, &jpeg(0)[..100]),
            3 => write!(stream, "HTTP/1.0 200 OK\r\nContent-Length: 9000\r\n\r\n")
                .and_then(|()| stream.write_all(&jpeg(0)[..100])),
            5.. => write!(stream, "HTTP/1.0 503 Busy\r\n\r\n"),
            index => send_snapshot(stream, &jpeg(10 * index)),
        }
    });
    let (frames, error) = play(&format!("http://admin:p@:/#%@{host}/snapshot.jpg"));
    assert_eq!(frames.iter().map(top_left).collect::<Vec<_>>(), [0, 20, 40], "{error:?}");
    assert!(frames.is_sorted_by(|earlier, later| earlier.time() < later.time()));
    assert!(assert_says(error, "status 503").is_retryable());
}

#[test]
fn a_camera_with_only_damaged_snapshots_fails() {
    let host = tcp_server(|_, stream| send_snapshot(stream, &jpeg(0)[..100]));
    let limits = Limits { picture: Duration::from_secs(1), ..Limits::default() };
    assert_says(open_with_limits(&Source::parse(&format!("http://{host}/")).unwrap(), limits).err(), "no picture");
}

#[test]
fn snapshots_take_a_digest_login() {
    let md5 = |text: &str| compute_checksum_for_string(ChecksumType::Md5, text).unwrap();
    let response = md5(&format!("{}:once:{}", md5("admin:camera:p@:/#%"), md5("GET:/still")));
    let host = tcp_server(move |head, stream| match head.contains(response.as_str()) {
        true => send_snapshot(stream, &jpeg(70)),
        false => write!(stream, "HTTP/1.0 401 No\r\nWWW-Authenticate: Digest realm=\"camera\", nonce=\"once\"\r\n\r\n"),
    });
    let mut video = open(&format!("http://admin:p%40%3A%2F%23%25@{host}/still")).unwrap();
    assert_eq!(frames(&mut video).take(2).map(|frame| top_left(&frame)).collect::<Vec<_>>(), [70, 70]);
    assert_says(open(&format!("http://admin:wrong@{host}/still")).err(), "login");
}
