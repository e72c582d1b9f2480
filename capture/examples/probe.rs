//! Decodes each source to its end and prints what came out, or the error.
//!
//!     cargo run -p watchpost-capture --example probe -- SOURCE...

use watchpost_capture::{CaptureError, Source, Video};

fn probe(text: &str) -> Result<(), CaptureError> {
    let source = Source::parse(text)?;
    let mut video = Video::open(&source, Default::default())?;
    let (mut count, mut last) = (0, None);
    let ending = loop {
        match video.next_frame() {
            Ok(Some(frame)) => (count, last) = (count + 1, Some(frame)),
            ending => break ending,
        }
    };
    if let Some(last) = last {
        let (colour, duration) = (last.picture().colour(), video.duration());
        println!("{source}: {count} frames, the last {last:?}, {colour:?}, duration {duration:?}");
    }
    ending.map(drop)
}

fn main() {
    for error in std::env::args().skip(1).filter_map(|text| probe(&text).err()) {
        eprintln!("{error}");
    }
}
