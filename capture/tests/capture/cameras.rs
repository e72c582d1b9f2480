use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use watchpost_capture::{
    CaptureError, Frame, Source, Video,
    testing::{Codec, RtspOptions, RtspServer, Scene},
};
use watchpost_kernels::pixels::Size;

use crate::{assert_says, frames, open, play, servers::*};

#[track_caller]
fn assert_plays_until_it_ends(source: &str) {
    let (frames, error) = play(source);
    assert!(assert_says(error, "stream ended").is_retryable());
    assert_eq!(frames[0].picture().size(), Size { width: 320, height: 240 });
    assert!(frames.is_sorted_by_key(Frame::time));
    assert!(frames[0].time().is_zero() && !frames[frames.len() - 1].time().is_zero());
}

#[test]
fn every_codec_plays_over_rtsp() {
    thread::scope(|scope| {
        for codec in Codec::ALL {
            let test = move || {
                let (camera, _folder) = rtsp_camera(15, RtspOptions { codec, ..Default::default() });
                assert_plays_until_it_ends(&camera.url());
            };
            thread::Builder::new().name(format!("{codec:?}")).spawn_scoped(scope, test).unwrap();
        }
    });
}

#[test]
fn rtsp_passwords_work_raw_or_encoded() {
    for (password, typed) in [("p@:/#%", "p@:/#%"), ("p@:/#%", "p%40%3A%2F%23%25"), ("p%41", "p%41")] {
        let (camera, _folder) = rtsp_camera(50, RtspOptions { login: Some(("admin", password)), ..Default::default() });
        let mut video = open(&format!("RTSP://admin:{typed}@127.0.0.1:{}/stream", camera.port())).unwrap();
        assert!(video.next_frame().unwrap().is_some());
    }
}

#[test]
fn a_wrong_password_or_path_is_permanent() {
    let (camera, _folder) = rtsp_camera(5, RtspOptions { login: Some(("admin", "hunter2")), ..Default::default() });
    for (login, path, cause) in
        [("", "stream", "login"), ("admin:hunter3@", "stream", "login"), ("admin:hunter2@", "other", "no stream")]
    {
        let error = assert_says(open(&format!("rtsp://{login}127.0.0.1:{}/{path}", camera.port())).err(), cause);
        assert!(!error.is_retryable() && !format!("{error} {error:?}").contains("hunter"));
    }
}

#[test]
fn a_camera_that_goes_away_may_be_retried() {
    let (camera, _folder) = rtsp_camera(300, RtspOptions::default());
    let url = camera.url();
    let mut video = open(&url).unwrap();
    drop(camera);
    let error = std::iter::from_fn(|| video.next_frame().transpose()).find_map(Result::err);
    assert!(assert_says(error, "stream ended").is_retryable());
    for url in [url.replace("rtsp", "http"), url] {
        assert!(assert_says(open(&url).err(), "cannot connect").is_retryable());
    }
}

#[test]
fn mjpeg_plays_over_http_with_a_password() {
    let host = tcp_server(|head, stream| {
        if !head.contains(BASIC_LOGIN) {
            demand_basic_login(stream)
        } else if head.starts_with("GET /video ") {
            send_mjpeg(stream)
        } else if head.starts_with("GET / ") {
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n<!DOCTYPE html><html>{}</html>", "<p>Settings</p>".repeat(20))
        } else {
            write!(stream, "HTTP/1.0 404 Not Found\r\n\r\n")
        }
    });
    assert_plays_until_it_ends(&format!("http://admin:p@:/#%@{host}/video"));
    assert_says(open(&format!("http://admin:p@:/#%@{host}/other")).err(), "no stream");
    assert_says(open(&format!("http://admin:p@:/#%@{host}/")).err(), "not a video");
    assert_says(open(&format!("http://admin:wrong@{host}/video")).err(), "login");
    assert_says(open(&format!("http://{host}/video")).err(), "login");
}

#[test]
fn silence_is_an_error() {
    let mute = tcp_server(|_, stream| wait_for_hang_up(stream));
    let stalling = tcp_server(|_, stream| send_mjpeg(stream).and_then(|()| wait_for_hang_up(stream)));
    let opening = thread::spawn(move || open(&format!("rtsp://{mute}/stream")).err());
    let (frames, error) = play(&format!("http://{stalling}/video"));
    assert!(!frames.is_empty());
    assert!(assert_says(error, "stalled").is_retryable());
    assert!(assert_says(opening.join().unwrap(), "did not answer").is_retryable());
}

#[test]
fn another_thread_can_stop_a_blocked_open() {
    for scheme in ["rtsp", "http"] {
        let stop = Arc::<AtomicBool>::default();
        let stopper = stop.clone();
        let host = tcp_server(move |_, stream| {
            stopper.store(true, Ordering::Relaxed);
            wait_for_hang_up(stream)
        });
        let source = Source::parse(&format!("{scheme}://{host}/stream")).unwrap();
        assert!(matches!(Video::open(&source, stop), Err(CaptureError::Stopped)));
    }
}

#[test]
fn udp_is_used_only_when_asked_for() {
    let camera = RtspServer::serve_scene(Scene { udp: true, ..Scene::default() });
    let source = Source::parse(&camera.url()).unwrap();
    assert_says(Video::open(&source, Arc::default()).err(), "transport");
    let mut video = Video::open(&source.over_udp(), Arc::default()).unwrap();
    assert!(frames(&mut video).nth(3).is_some_and(|frame| !frame.time().is_zero()));
}

#[test]
fn a_separate_password_is_literal_and_replaces_any_other() {
    let (camera, _folder) = rtsp_camera(50, RtspOptions { login: Some(("admin", "p%41@")), ..Default::default() });
    let open = |login: &str, password| {
        let source = Source::parse(&format!("rtsp://{login}@127.0.0.1:{}/stream", camera.port())).unwrap();
        Video::open(&source.with_password(password), Arc::default())
    };
    assert!(open("admin", "p%41@").is_ok() && open("admin:old", "p%41@").is_ok());
    assert_says(open("admin", "p%2541@\0").err(), "login");
}

#[test]
fn a_custom_pipeline_gives_raw_or_encoded_pictures() {
    let pictures = "videotestsrc is-live=true num-buffers=10 ! video/x-raw,width=320,height=240";
    for ending in [",format=NV12", ",format=BGRx", " ! jpegenc"] {
        assert_plays_until_it_ends(&format!("gst:{pictures}{ending}"));
    }
    let (camera, _folder) = rtsp_camera(15, RtspOptions::default());
    assert_plays_until_it_ends(&format!("gst:rtspsrc location={} protocols=tcp latency=100", camera.url()));
}

#[test]
fn a_custom_pipeline_is_never_quoted() {
    for (description, cause, retryable) in [
        ("videotestsrc ! hunter2", "not installed", false),
        ("videotestsrc hunter2=1", "property that", false),
        ("videotestsrc pattern=hunter2", "does not fit", false),
        ("videotestsrc ! fakesink name=hunter2", "ends with a sink", false),
        ("videotestsrc name=hunter2 ! !", "not valid", false),
        ("filesrc location=/no/hunter2", "pipeline failed", true),
    ] {
        let error = assert_says(open(&format!("gst:{description}")).err(), cause);
        assert!(error.is_retryable() == retryable && !format!("{error} {error:?}").contains("hunter"), "{error}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_absent_usb_camera_may_be_retried() {
    assert!(assert_says(open("/dev/v4l/by-id/no-such-camera").err(), "plug the camera in").is_retryable());
}
