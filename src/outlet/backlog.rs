//! Media that waits for the disk. A recording waits for room here, and a live camera gives up media instead.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::lock;
use crate::policy::Severity;
use crate::store::Class;

/// A clip or a set of originals holds some frames, so this bounds memory.
const DEPTH: usize = 8;
/// These are small, and are counted apart.
const THUMBNAIL_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// What it does not watch now is gone, so it never waits.
    Live,
    /// A file or a still, which loses nothing by waiting.
    Recorded,
}

struct State<T> {
    waiting: VecDeque<(Class, Pace, Severity, T)>,
    /// The classes that have been dropped since it was last empty.
    dropped: Vec<Class>,
    closed: bool,
}

pub struct Backlog<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

impl<T> Backlog<T> {
    pub fn new() -> Self {
        let state = State { waiting: VecDeque::new(), dropped: Vec::new(), closed: false };
        Self { state: state.into(), changed: Condvar::new() }
    }

    /// Gives the class of what was dropped to make room, the first time that it is in each spell of delay.
    pub fn push(&self, class: Class, pace: Pace, severity: Severity, job: T) -> Option<Class> {
        let is_small = class == Class::Thumbnail;
        let competes =
            |other: &(Class, Pace, Severity, T)| other.1 == pace && (other.0 == Class::Thumbnail) == is_small;
        let is_full = |state: &mut State<T>| {
            state.waiting.iter().filter(|other| competes(other)).count()
                >= if is_small { THUMBNAIL_DEPTH } else { DEPTH }
        };
        let waited = self.changed.wait_while(lock(&self.state), |state| pace == Pace::Recorded && is_full(state));
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        let overflows = is_full(&mut state);
        state.waiting.push_back((class, pace, severity, job));
        self.changed.notify_all();
        // Of the quietest events: the oldest clip, or else the oldest.
        let rivals = state.waiting.iter().enumerate().filter(|(_, other)| overflows && competes(other));
        let (index, _) = rivals.min_by_key(|(_, other)| (other.2, other.0 != Class::Clip))?;
        let (lost, ..) = state.waiting.remove(index)?;
        (!state.dropped.contains(&lost)).then_some(lost).inspect(|&lost| state.dropped.push(lost))
    }

    /// Waits for a job, and gives thumbnails first. None once it is closed and empty.
    pub fn pop(&self) -> Option<T> {
        let waited = self.changed.wait_while(lock(&self.state), |state| state.waiting.is_empty() && !state.closed);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        let index = state.waiting.iter().position(|(class, ..)| *class == Class::Thumbnail).unwrap_or(0);
        let (.., job) = state.waiting.remove(index)?;
        if state.waiting.is_empty() {
            state.dropped.clear();
        }
        self.changed.notify_all();
        Some(job)
    }

    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::Pace::*;
    use super::*;
    use crate::store::Class::*;

    fn drain(backlog: &Backlog<usize>) -> Vec<usize> {
        std::iter::from_fn(|| backlog.pop()).collect()
    }

    #[test]
    fn a_live_camera_gives_up_clips_and_then_originals_but_nothing_of_a_recording() {
        let backlog = Backlog::new();
        backlog.close();
        for _spell in 0..2 {
            backlog.push(Clip, Recorded, Severity::Notice, 100);
            backlog.push(Thumbnail, Live, Severity::Notice, 101);
            let class = |job| if [3, 5, 11].contains(&job) { Clip } else { Original };
            let told: Vec<_> =
                (0..13).filter_map(|job| Some((job, backlog.push(class(job), Live, Severity::Notice, job)?))).collect();
            assert_eq!(told, [(8, Clip), (10, Original)]);
            assert_eq!(drain(&backlog), [101, 100, 2, 4, 6, 7, 8, 9, 10, 12]);
        }
    }

    #[test]
    fn an_emergencys_clip_outlasts_what_was_only_logged() {
        let backlog = Backlog::new();
        backlog.close();
        backlog.push(Clip, Live, Severity::Urgent, 100);
        (0..DEPTH).for_each(|job| _ = backlog.push(Original, Live, Severity::None, job));
        assert_eq!(drain(&backlog), [100, 1, 2, 3, 4, 5, 6, 7]);
    }

    #[test]
    fn a_recording_waits_for_room_and_loses_nothing() {
        let backlog = Backlog::new();
        let taken = std::thread::scope(|scope| {
            (0..DEPTH).for_each(|job| assert_eq!(backlog.push(Clip, Recorded, Severity::Notice, job), None));
            let disk = scope.spawn(|| drain(&backlog));
            let longest = (DEPTH..1000).map(|job| {
                backlog.push(Clip, Recorded, Severity::Notice, job);
                lock(&backlog.state).waiting.len()
            });
            let longest = longest.max();
            backlog.close();
            assert!(longest <= Some(DEPTH));
            disk.join().unwrap()
        });
        assert_eq!(taken, Vec::from_iter(0..1000));
    }
}
