//! Cameras that misbehave without ever reporting an error.

use std::time::Duration;

use watchpost_capture::{
    Frame, Source,
    testing::{Limits, RtspServer, Scene, open_with_limits},
};

use crate::{assert_says, frames, open, top_left};

const WHITE: u8 = 235;
/// The bytes of an RTP packet's header, and of the H.264 headers that say how to put its payload together.
const HEADERS: usize = 14;

fn source(camera: &RtspServer) -> Source {
    Source::parse(&camera.url()).unwrap()
}

#[test]
fn a_frozen_picture_is_cured_by_a_new_connection() {
    let camera = RtspServer::serve_scene(Scene { patterns: &["black", "black", "snow"], ..Scene::default() });
    let limits = Limits { freeze: Duration::from_secs(1), ..Limits::default() };
    let mut video = open_with_limits(&source(&camera), limits).unwrap();
    let mut seen = Vec::new();
    let thawed = (0..200).any(|_| {
        seen.push((video.next_frame().unwrap().unwrap().time(), video.unchanged_for()));
        matches!(seen[..], [.., (_, before), (_, after)] if before >= 2 * limits.freeze && after.is_zero())
    });
    assert!(thawed && seen.is_sorted_by_key(|(time, _)| time), "{seen:?}");
}

#[test]
fn a_late_key_frame_is_awaited_beyond_the_stall_limit() {
    // Joining a camera's stream between two key frames.
    let tamper = |frame, _: &mut [u8]| frame > 0;
    let camera =
        RtspServer::serve_scene(Scene { patterns: &["white"], frames_per_key_frame: 60, tamper, ..Scene::default() });
    let limits = Limits { stall: Duration::from_secs(4), ..Limits::default() };
    let first = open_with_limits(&source(&camera), limits).unwrap().next_frame().unwrap().unwrap();
    assert_eq!(top_left(&first), WHITE, "nothing is shown before the key frame");
    let impatient = Limits { picture: Duration::from_secs(1), ..limits };
    assert!(assert_says(open_with_limits(&source(&camera), impatient).err(), "key frame").is_retryable());
}

#[test]
fn the_resolution_may_change() {
    let camera = RtspServer::serve_scene(Scene { grows_at: Some(10), ..Scene::default() });
    let frames: Vec<_> = frames(&mut open(&camera.url()).unwrap()).take(20).collect();
    let mut widths: Vec<_> = frames.iter().map(|frame| frame.picture().size().width).collect();
    widths.dedup();
    assert_eq!(widths, [320, 480]);
    assert!(frames.is_sorted_by_key(Frame::time));
}

#[test]
fn the_picture_recovers_from_corrupt_and_lost_packets() {
    let tamper = |frame: usize, packet: &mut [u8]| {
        if (5..25).contains(&frame) {
            for (index, byte) in packet.iter_mut().enumerate().skip(HEADERS) {
                *byte ^= (index * 37 + frame * 101) as u8;
            }
        }
        ![7, 18].contains(&frame)
    };
    let camera = RtspServer::serve_scene(Scene { patterns: &["white"], tamper, ..Scene::default() });
    let mut video = open(&camera.url()).unwrap();
    let healed = frames(&mut video).take(100).find(|frame| frame.time() > Duration::from_millis(3500)).unwrap();
    assert_eq!((top_left(&healed), healed.picture().size().width), (WHITE, 320));
}

#[test]
fn time_runs_on_when_the_stamps_jump_by_hours() {
    let tamper = |frame: usize, packet: &mut [u8]| {
        const TICKS_PER_HOUR: i32 = 90_000 * 3600;
        let stamp: &mut [u8; 4] = (&mut packet[4..8]).try_into().unwrap();
        let hours = [0, 3, -2][(frame / 10).min(2)];
        *stamp = u32::from_be_bytes(*stamp).wrapping_add_signed(hours * TICKS_PER_HOUR).to_be_bytes();
        true
    };
    let camera = RtspServer::serve_scene(Scene { tamper, ..Scene::default() });
    // RTSP's jitter buffer absorbs most jumps itself. The second source leaps with nothing in its way.
    let leaping = "gst:videotestsrc ! video/x-raw,framerate=1/3600 ! identity sleep-time=20000";
    for source in [&camera.url(), leaping] {
        let times: Vec<_> = frames(&mut open(source).unwrap()).take(30).map(|frame| frame.time()).collect();
        assert!(times.is_sorted() && times[25] < times[29] && times[29] < Duration::from_secs(600), "{times:?}");
    }
}
