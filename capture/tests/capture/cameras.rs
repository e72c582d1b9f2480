use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use image::{GrayImage, Luma, codecs::jpeg::JpegEncoder};
use tempfile::{TempDir, tempdir};
use watchpost_capture::{
    CaptureError, Frame, Source, Video,
    testing::{Clip, Codec, RtspOptions, RtspServer},
};
use watchpost_kernels::pixels::Size;

use crate::{assert_says, open, play};

fn rtsp_camera(frames: u32, options: RtspOptions) -> (RtspServer, TempDir) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("clip.mkv");
    Clip { frames, ..Clip::default() }.write(&path);
    (RtspServer::serve_file_with(path, options), folder)
}

/// Answers each request with `respond`, which gets the request's head. Gives the server's host and port.
fn tcp_server(respond: impl Fn(&str, &mut TcpStream) -> io::Result<()> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: String =
                BufReader::new(&stream).lines().map_while(|line| line.ok().filter(|l| !l.is_empty())).collect();
            respond(&head, &mut stream).ok();
        }
    });
    host
}

/// Sends 20 frames, each brighter than the last.
fn send_mjpeg(stream: &mut TcpStream) -> io::Result<()> {
    write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")?;
    for index in 0..20 {
        let mut jpeg = Vec::new();
        JpegEncoder::new(&mut jpeg).encode_image(&GrayImage::from_pixel(320, 240, Luma([index * 10]))).unwrap();
        write!(stream, "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len())?;
        stream.write_all(&jpeg)?;
        write!(stream, "\r\n")?;
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn wait_for_hang_up(stream: &mut TcpStream) -> io::Result<()> {
    io::copy(stream, &mut io::sink()).map(drop)
}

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
        // The login is `admin:p@:/#%`.
        if !head.contains("Basic YWRtaW46cEA6LyMl") {
            write!(stream, "HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"camera\"\r\n\r\n")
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
