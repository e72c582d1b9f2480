use std::{
    fs,
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tempfile::tempdir;
use watchpost_capture::{
    CaptureError, Frame, Source, Video,
    testing::{Clip, Codec, render},
};
use watchpost_kernels::pixels::{Colour, Format, Matrix, Range, Size};

use crate::{assert_says, open, play};

fn play_file(path: &Path) -> (Vec<Frame>, Option<CaptureError>) {
    play(path.to_str().unwrap())
}

#[track_caller]
fn frames_of(path: &Path) -> Vec<Frame> {
    let (frames, error) = play_file(path);
    assert!(error.is_none(), "{error:?}");
    frames
}

fn luma_rows(frame: &Frame) -> Vec<Vec<u8>> {
    let luma = frame.picture().luma();
    (0..luma.size.height).map(|y| luma.row(y).iter().copied().step_by(luma.step).collect()).collect()
}

fn cut_in_half(path: &Path) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..(bytes.len() / 2) | 1]).unwrap();
}

#[test]
fn every_codec_gives_every_frame_the_same_each_time() {
    let folder = tempdir().unwrap();
    for (codec, extension) in Codec::ALL.into_iter().zip(["mp4", "ts", "avi", "mkv"]) {
        let path = folder.path().join(format!("it's \"#1\" ! 100%25.{extension}"));
        Clip { codec, ..Clip::default() }.write(&path);
        let frames = frames_of(&path);
        let times_ms: Vec<_> = frames.iter().map(|frame| frame.time().as_millis()).collect();
        assert_eq!(times_ms, (0..20).map(|index| index * 100).collect::<Vec<_>>(), "{codec:?}");
        assert_eq!(frames[0].picture().size(), Size { width: 320, height: 240 });
        assert_ne!(luma_rows(&frames[0]), luma_rows(&frames[10]));
        assert!(frames.iter().map(luma_rows).eq(frames_of(&path).iter().map(luma_rows)));
    }
}

#[test]
fn planes_keep_their_format_and_stride() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("raw.mkv");
    let formats = [("I420", Format::I420), ("YUY2", Format::Yuyv), ("GRAY8", Format::Grey), ("RGB", Format::Rgb)];
    for (name, format) in formats.into_iter().chain([("BGR", Format::Rgb)]) {
        let pictures = format!("video/x-raw,format={name},width=50,height=35");
        render(&format!("videotestsrc pattern=white num-buffers=1 ! {pictures} ! matroskamux"), &path);
        let frames = frames_of(&path);
        assert_eq!(
            (frames[0].picture().format(), frames[0].picture().size()),
            (format, Size { width: 50, height: 35 })
        );
        assert!(luma_rows(&frames[0]).concat().iter().all(|&sample| sample >= 235), "{name}");
    }
}

#[test]
fn ten_bit_video_is_converted_and_keeps_its_colour() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("deep.mp4");
    render("videotestsrc num-buffers=2 ! video/x-raw,format=I420_10LE,colorimetry=bt709 ! x264enc ! mp4mux", &path);
    let frames = frames_of(&path);
    assert_eq!(frames[0].picture().format(), Format::I420);
    assert_eq!(frames[0].picture().colour(), Colour { matrix: Matrix::Bt709, range: Range::Limited });
}

#[test]
fn rotation_is_applied() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("phone.mp4");
    render("videotestsrc num-buffers=2 ! x264enc ! mp4mux", &path);
    // Older muxers cannot write a rotation, so a quarter turn is put into the track header's matrix.
    let mut bytes = fs::read(&path).unwrap();
    let track_header = bytes.windows(4).position(|name| name == b"tkhd").unwrap();
    let quarter_turn = [0, 1, 0, -1, 0].map(|entry: i32| (entry << 16).to_be_bytes());
    bytes[track_header + 44..][..20].copy_from_slice(quarter_turn.as_flattened());
    fs::write(&path, bytes).unwrap();
    let frames = frames_of(&path);
    assert_eq!((frames[0].orientation(), frames[0].picture().size()), (6, Size { width: 240, height: 320 }));
    // The test card's bars run from white on the left to blue on the right, so white is now at the top.
    let rows = luma_rows(&frames[0]);
    assert!(rows[10][200] > 170 && rows[310][200] < 60);
}

#[test]
fn the_resolution_may_change() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("joined.ts");
    let parts = [320, 160].map(|width| {
        Clip { width, ..Clip::default() }.write(&path);
        fs::read(&path).unwrap()
    });
    fs::write(&path, parts.concat()).unwrap();
    let frames = frames_of(&path);
    let mut widths: Vec<_> = frames.iter().map(|frame| frame.picture().size().width).collect();
    widths.dedup();
    assert_eq!(widths, [320, 160]);
    assert!(frames.is_sorted_by_key(Frame::time));
}

#[test]
fn longer_audio_and_a_second_video_track_are_ignored() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("tracks.mkv");
    let tracks = "videotestsrc num-buffers=5 ! jpegenc ! mux.video_0 \
                  videotestsrc num-buffers=9 ! video/x-raw,width=64 ! jpegenc ! mux.video_1 \
                  audiotestsrc num-buffers=200 ! vorbisenc ! matroskamux name=mux";
    render(tracks, &path);
    assert_eq!(frames_of(&path).len(), 5);
}

#[test]
fn the_duration_is_known_and_stopping_is_no_error() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("clip.mp4");
    Clip::default().write(&path);
    let (source, stop) = (Source::parse(path.to_str().unwrap()).unwrap(), Arc::<AtomicBool>::default());
    let mut video = Video::open(&source, stop.clone()).unwrap();
    assert_eq!(video.duration(), Some(Duration::from_secs(2)));
    stop.store(true, Ordering::Relaxed);
    assert!(video.next_frame().unwrap().is_none());
    assert!(matches!(Video::open(&source, stop), Err(CaptureError::Stopped)));
}

#[test]
fn a_cut_file_gives_its_frames_and_then_an_error() {
    let folder = tempdir().unwrap();
    for extension in ["mp4", "mkv", "avi", "flv", "ts"] {
        let path = folder.path().join("cut").with_extension(extension);
        Clip { frames: 60, ..Clip::default() }.write(&path);
        assert_eq!(frames_of(&path).len(), 60);
        cut_in_half(&path);
        let (frames, error) = play_file(&path);
        assert!((10..50).contains(&frames.len()), "{extension}: {}", frames.len());
        assert!(!assert_says(error, "truncated").is_retryable());
    }
}

#[test]
fn bad_files_are_named_with_their_cause() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir(path("folder")).unwrap();
    fs::write(path("empty.mp4"), "").unwrap();
    fs::write(path("text.mp4"), "Nothing but words.\n".repeat(20)).unwrap();
    fs::write(path("paper.mp4"), "%PDF-1.4\n".repeat(20)).unwrap();
    fs::write(path("zeros.mp4"), [0; 5000]).unwrap();
    render("audiotestsrc num-buffers=5 ! wavenc", &path("sound.wav"));
    render("audiotestsrc num-buffers=5 ! vorbisenc ! matroskamux", &path("sound.mkv"));
    render("videotestsrc num-buffers=1 ! jpegenc", &path("still.mp4"));
    render("videotestsrc num-buffers=9 ! jpegenc ! qtmux", &path("unfinished.mp4"));
    cut_in_half(&path("unfinished.mp4"));
    render(
        "videotestsrc num-buffers=1 ! jpegenc ! capssetter caps=image/jpeg,width=9000,height=9000 ! matroskamux",
        &path("huge.mkv"),
    );
    for (name, cause) in [
        ("missing.mp4", "no such file"),
        ("folder", "directory"),
        ("empty.mp4", "0 bytes"),
        ("text.mp4", "not a video"),
        ("paper.mp4", "not a video"),
        ("zeros.mp4", "not a video"),
        ("sound.wav", "no video track"),
        ("sound.mkv", "no video track"),
        ("still.mp4", "watchpost check"),
        ("unfinished.mp4", "index is missing"),
        ("huge.mkv", "64 megapixels"),
    ] {
        let error = assert_says(play_file(&path(name)).1, cause);
        assert!(error.to_string().contains(name) && !error.is_retryable());
    }
}

/// GStreamer reads its environment once, so the test runs itself again in a process with the decoders ranked out.
#[test]
fn a_missing_decoder_names_its_package() {
    const CLIP: &str = "WATCHPOST_TEST_CLIP";
    if let Ok(path) = std::env::var(CLIP) {
        assert_says(open(&path).err(), if cfg!(target_os = "macos") { "Homebrew" } else { "gstreamer1.0-libav" });
        return;
    }
    let folder = tempdir().unwrap();
    let path = folder.path().join("clip.mp4");
    Clip::default().write(&path);
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "files::a_missing_decoder_names_its_package"])
        .env("GST_PLUGIN_FEATURE_RANK", "avdec_h264:0,openh264dec:0,vtdec:0")
        .env(CLIP, path)
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed") && output.stderr.is_empty(), "{output:?}");
}
