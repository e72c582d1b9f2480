//! Decoding a source, frame by frame.
//!
//! `container` looks a file over, `pipeline` connects an `input` to `decode`, and `diagnose` words what went wrong.
//! Each decoded sample gets its time from `timeline` and becomes a `frame`. `freeze` notices one that repeats.

mod container;
mod decode;
mod diagnose;
mod frame;
mod freeze;
mod input;
mod limits;
mod pipeline;
mod timeline;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

pub use frame::Frame;
use freeze::Freeze;
pub use limits::{Limits, STALL_TIMEOUT};
use pipeline::Pipeline;
use timeline::Timeline;

use crate::{
    CaptureError, Fault, Source,
    source::{Location, Login},
};

/// How long a file may take over one frame.
const DECODE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a failed file's pipeline may be silent before the frames still inside it are given up.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a waiting call looks at the stop flag and for errors.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// From one request to a snapshot camera to the next.
const SNAPSHOT_INTERVAL: Duration = Duration::from_millis(500);

/// An open source. A file waits for its reader and loses no frame; a camera drops its oldest frames instead.
pub struct Video {
    source: Source,
    login: Option<Login>,
    limits: Limits,
    stop: Arc<AtomicBool>,
    pipeline: Pipeline,
    connected_at: Instant,
    sends_snapshots: bool,
    timeline: Timeline,
    delivered_at: Instant,
    freeze: Freeze,
    slots: frame::Slots,
    truncated: bool,
    /// Held back until the frames that came before it have been delivered.
    fault: Option<Fault>,
    first: Option<Frame>,
    duration: Option<Duration>,
}

impl Video {
    /// Waits for the first frame, so that a source which gives none fails here. Setting `stop` ends any wait.
    pub fn open(source: &Source, stop: Arc<AtomicBool>) -> Result<Self, CaptureError> {
        Self::open_with(source, stop, Limits::default())
    }

    pub(crate) fn open_with(source: &Source, stop: Arc<AtomicBool>, limits: Limits) -> Result<Self, CaptureError> {
        let logins = source.address().map_or(&[][..], |address| &address.logins);
        let opened = match Self::start(source, logins.first(), &stop, limits) {
            Err(Fault::Unauthorized) if logins.len() > 1 => Self::start(source, logins.last(), &stop, limits),
            opened => opened,
        };
        opened.map_err(|fault| fault.at(source))?.ok_or(CaptureError::Stopped)
    }

    fn start(
        source: &Source,
        login: Option<&Login>,
        stop: &Arc<AtomicBool>,
        limits: Limits,
    ) -> Result<Option<Self>, Fault> {
        let truncated = match &source.0 {
            Location::File(path) => container::inspect(path)? == container::Extent::Truncated,
            _ => false,
        };
        let mut video = Self {
            source: source.clone(),
            login: login.cloned(),
            limits,
            stop: stop.clone(),
            pipeline: Pipeline::start(source, login)?,
            connected_at: Instant::now(),
            sends_snapshots: false,
            timeline: Timeline::default(),
            delivered_at: Instant::now(),
            freeze: Freeze::new(limits.freeze),
            slots: frame::Slots::default(),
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

    /// How long a camera's frames have been bit-identical, to within a quarter of a second. Zero for a file.
    ///
    /// The camera may have hung, or its scene may be dark and still. [`next_frame`](Self::next_frame) connects afresh
    /// after two minutes of it, which does not restart this count.
    pub fn unchanged_for(&self) -> Duration {
        self.freeze.unchanged_for()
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
        if self.freeze.take_turn() && !self.stopped() {
            tracing::debug!(source = %self.source, "the picture has stopped changing; connecting afresh");
            self.reconnect()?;
        }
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
                return self.deliver(&sample).map(Some);
            }

            let elapsed = polled_at.elapsed().min(2 * POLL_INTERVAL);
            let now_received = self.pipeline.buffers_received();
            waited += elapsed;
            silent = if now_received == received { silent + elapsed } else { Duration::ZERO };
            received = now_received;

            let drained = live || !self.timeline.has_begun() || waited > DRAIN_TIMEOUT;
            let over = ended || (self.fault.is_some() && drained);
            if over && self.wants_another_snapshot() {
                // Counted here, as a pipeline that has ended does not make `pull` wait.
                let pause = SNAPSHOT_INTERVAL.saturating_sub(self.connected_at.elapsed());
                thread::sleep(pause);
                waited += pause;
                if waited > self.limits.picture {
                    return Err(Fault::NoPictures);
                }
                self.reconnect()?;
                (silent, received) = (Duration::ZERO, 0);
            } else if over {
                return self.ending().map_or(Ok(None), Err);
            } else if live && silent > self.limits.stall {
                return Err(if received == 0 { Fault::NoAnswer } else { Fault::Stalled });
            } else if live && waited > self.limits.picture {
                return Err(Fault::NoPictures);
            } else if !live && waited > DECODE_TIMEOUT {
                return Err(self.ending().unwrap_or_else(|| Fault::Damaged("decoding is stuck".into())));
            }
        }
        Ok(None)
    }

    fn deliver(&mut self, sample: &gstreamer::Sample) -> Result<Frame, Fault> {
        let (stamp, orientation) = (frame::timestamp(sample), self.pipeline.orientation());
        if !self.source.is_live() {
            return Frame::new(
                &mut self.slots,
                sample,
                self.timeline.place(stamp, frame::duration(sample)),
                orientation,
            );
        }
        let now = Instant::now();
        let frame =
            Frame::new(&mut self.slots, sample, self.timeline.place_live(stamp, now - self.delivered_at), orientation)?;
        self.delivered_at = now;
        self.freeze.observe(&frame);
        Ok(frame)
    }

    /// A snapshot camera's answer ends after one JPEG. One that is damaged or cut short is passed over.
    fn wants_another_snapshot(&mut self) -> bool {
        use Fault::*;
        self.sends_snapshots |= matches!(self.source.0, Location::Http(_)) && self.pipeline.is_bare_jpeg();
        self.sends_snapshots && matches!(self.fault, None | Some(NoPictures | NotVideo | Damaged(_) | Ended))
    }

    fn reconnect(&mut self) -> Result<(), Fault> {
        // The old connection goes first, as a device or a camera may allow only one.
        self.pipeline.shut_down();
        (self.connected_at, self.fault) = (Instant::now(), None);
        self.pipeline = Pipeline::start(&self.source, self.login.as_ref())?;
        self.timeline.forget_stamps();
        Ok(())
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
