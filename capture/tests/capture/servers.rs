//! Loopback cameras.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::Duration,
};

use image::{GrayImage, Luma, codecs::jpeg::JpegEncoder};
use tempfile::{TempDir, tempdir};
use watchpost_capture::testing::{Clip, RtspOptions, RtspServer};

/// `admin:p@:/#%`
pub const BASIC_LOGIN: &str = "Basic YWRtaW46cEA6LyMl";

pub fn rtsp_camera(frames: u32, options: RtspOptions) -> (RtspServer, TempDir) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("clip.mkv");
    Clip { frames, ..Clip::default() }.write(&path);
    (RtspServer::serve_file_with(path, options), folder)
}

/// Answers each request with `respond`, which gets the request's head. Gives the server's host and port.
pub fn tcp_server(respond: impl Fn(&str, &mut TcpStream) -> io::Result<()> + Send + 'static) -> String {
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
pub fn send_mjpeg(stream: &mut TcpStream) -> io::Result<()> {
    write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")?;
    for index in 0..20 {
        let jpeg = jpeg(index * 10);
        write!(stream, "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len())?;
        stream.write_all(&jpeg)?;
        write!(stream, "\r\n")?;
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

pub fn wait_for_hang_up(stream: &mut TcpStream) -> io::Result<()> {
    io::copy(stream, &mut io::sink()).map(drop)
}

pub fn jpeg(brightness: u8) -> Vec<u8> {
    let mut jpeg = Vec::new();
    JpegEncoder::new(&mut jpeg).encode_image(&GrayImage::from_pixel(320, 240, Luma([brightness]))).unwrap();
    jpeg
}

pub fn send_snapshot(stream: &mut TcpStream, jpeg: &[u8]) -> io::Result<()> {
    write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len())?;
    stream.write_all(jpeg)
}

pub fn demand_basic_login(stream: &mut TcpStream) -> io::Result<()> {
    write!(stream, "HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"camera\"\r\n\r\n")
}
