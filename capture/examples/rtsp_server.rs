//! Plays a video file as an RTSP camera on loopback, until interrupted.
//!
//!     cargo run -p watchpost-capture --example rtsp_server -- FILE [PORT]

use std::{error::Error, process::ExitCode};

use watchpost_capture::{
    Source, Video,
    testing::{RtspOptions, RtspServer},
};

fn start() -> Result<RtspServer, Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let file = arguments.next().ok_or("usage: rtsp_server FILE [PORT]")?;
    let port = arguments.next().map_or(Ok(0), |port| port.parse())?;
    // The server itself would not notice a bad file until a client asked for it.
    Video::open(&Source::parse(&file)?, Default::default())?;
    Ok(RtspServer::serve_file_with(file, RtspOptions { port, ..Default::default() }))
}

fn main() -> ExitCode {
    match start() {
        Ok(server) => {
            println!("{}", server.url());
            loop {
                std::thread::park();
            }
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
