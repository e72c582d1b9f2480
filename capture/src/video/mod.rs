//! Decoding a source, frame by frame.
//!
//! `container` looks a file over, `pipeline` connects the source to `decode`, and `diagnose` words what went wrong.
//! Each decoded sample gets its time from `timeline` and becomes a `frame`.

mod container;
mod decode;
mod diagnose;
mod frame;
mod pipeline;
mod timeline;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

pub use frame::Frame;
use pipeline::Pipeline;
use timeline::Timeline;

use crate::{
    CaptureError, Fault, Source,
    source::{Location, Login},
};

/// A camera that sends nothing for this long, when connecting or later, has failed.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(8);
/// How long a file may take over one frame.
const DECODE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a camera's data may flow without giving a picture. Some cameras send key frames 30 s apart.
const PICTURE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a failed file's pipeline may be silent before the frames still inside it are given up.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a waiting call looks at the stop flag and for errors.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// An open source. A file waits for its reader and loses no frame; a camera drops its oldest frames instead.
pub struct Video {
    source: Source,
    stop: Arc<AtomicBool>,
    pipeline: Pipeline,
    timeline: Timeline,
    truncated: bool,
    /// Held back until the frames that came before it have been delivered.
    fault: Option<Fault>,
    first: Option<Frame>,
    duration: Option<Duration>,
}

impl Video {
    /// Waits for the first frame, so that a source which gives none fails here. Setting `stop` ends any wait.
    pub fn open(source: &Source, stop: Arc<AtomicBool>) -> Result<Self, CaptureError> {
        let logins = match &source.0 {
            Location::File(_) => &[][..],
            Location::Rtsp(address) | Location::Http(address) => &address.logins,
        };
        let opened = match Self::start(source, logins.first(), &stop) {
            Err(Fault::Unauthorized) if logins.len() > 1 => Self::start(source, logins.last(), &stop),
            opened => opened,
        };
        opened.map_err(|fault| fault.at(source))?.ok_or(CaptureError::Stopped)
    }

    fn start(source: &Source, login: Option<&Login>, stop: &Arc<AtomicBool>) -> Result<Option<Self>, Fault> {
        let truncated = match &source.0 {
            Location::File(path) => container::inspect(path)? == container::Extent::Truncated,
            _ => false,
        };
        let mut video = Self {
            source: source.clone(),
            stop: stop.clone(),
            pipeline: Pipeline::start(source, login)?,
            timeline: Timeline::default(),
            truncated,
            fault: None,
            first: None,
            duration: None,
        };
        video.first = video.wait_for_frame()?;
        if video.stopped() {
            return Ok(None);
        }
        if video.first.is_none() {
            return Err(Fault::Damaged("it holds no frames".into()));
        }
        if !source.is_live() {
            video.duration = video.pipeline.duration();
        }
        Ok(Some(video))
    }

    /// The length of a file, if its container tells.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    /// The next frame, or `None` at the clean end of a file and once `stop` is set.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, CaptureError> {
        match self.first.take() {
            Some(frame) if !self.stopped() => Ok(Some(frame)),
            _ => self.wait_for_frame().map_err(|fault| fault.at(&self.source)),
        }
    }

    fn stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn wait_for_frame(&mut self) -> Result<Option<Frame>, Fault> {
        let live = self.source.is_live();
        // Time is counted in polls, so that a suspended process does not wake up to a false stall.
        let (mut waited, mut silent) = (Duration::ZERO, Duration::ZERO);
        let mut received = self.pipeline.buffers_received();
        while !self.stopped() {
            let polled_at = Instant::now();
            let sample = self.pipeline.pull(POLL_INTERVAL);
            let ended = sample.is_none() && self.pipeline.has_ended();
            let fault = self.pipeline.take_fault();
            self.fault = self.fault.take().or(fault);
            if let Some(sample) = sample {
                let time = self.timeline.place(frame::timestamp(&sample), frame::duration(&sample));
                return Frame::new(&sample, time, self.pipeline.orientation()).map(Some);
            }

            let elapsed = polled_at.elapsed().min(2 * POLL_INTERVAL);
            let now_received = self.pipeline.buffers_received();
            waited += elapsed;
            silent = if now_received == received { silent + elapsed } else { Duration::ZERO };
            received = now_received;

            let drained = live || !self.timeline.has_begun() || waited > DRAIN_TIMEOUT;
            if ended || (self.fault.is_some() && drained) {
                return self.ending().map_or(Ok(None), Err);
            } else if live && silent > STALL_TIMEOUT {
                return Err(if received == 0 { Fault::NoAnswer } else { Fault::Stalled });
            } else if live && waited > PICTURE_TIMEOUT {
                return Err(Fault::NoPictures);
            } else if !live && waited > DECODE_TIMEOUT {
                return Err(self.ending().unwrap_or_else(|| Fault::Damaged("decoding is stuck".into())));
            }
        }
        Ok(None)
    }

    /// Why no more frames will come, unless it is the clean end of a file.
    fn ending(&mut self) -> Option<Fault> {
        match self.fault.take() {
            None | Some(Fault::Damaged(_) | Fault::NotVideo) if self.truncated => Some(Fault::Truncated),
            None if self.source.is_live() => Some(Fault::Ended),
            fault => fault,
        }
    }
}

impl fmt::Debug for Video {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Video({})", self.source)
    }
}
