//! Threads that share out the tasks of one kernel at a time.
//!
//! Decoding a token is some two hundred kernels of a few microseconds each, so idle workers spin briefly before they
//! sleep. The caller works too, and waits only for tasks that were begun: a worker that is slow to wake costs nothing.
//!
//! Each thread has a lane of consecutive tasks, and takes from another's only once its own is empty. So a thread meets
//! the same rows from kernel to kernel, and they need not cross between cores that share no cache.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Longer than the gaps between a model's kernels, and far shorter than the gaps between events.
const SPIN: Duration = Duration::from_millis(1);

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// A range of tasks, with its end in the high half. It has cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
struct Lane(AtomicU64);

impl Lane {
    fn range(bits: u64) -> Range<u32> {
        bits as u32..(bits >> 32) as u32
    }

    /// Its owner takes from the front, and the others from the back.
    fn claim(&self, own: bool) -> Option<usize> {
        let shorten = |bits| (!Self::range(bits).is_empty()).then(|| if own { bits + 1 } else { bits - (1 << 32) });
        let before = Self::range(self.0.fetch_update(SeqCst, SeqCst, shorten).ok()?);
        Some(if own { before.start } else { before.end - 1 } as usize)
    }
}

#[derive(Default)]
struct Board {
    job: AtomicPtr<Job<'static>>,
    lanes: Vec<Lane>,
    unfinished: AtomicUsize,
    sleepers: AtomicUsize,
    panicked: AtomicBool,
    closing: AtomicBool,
}

impl Board {
    /// Runs tasks until none is left to claim, and says whether there was one.
    fn drain(&self, own: usize) -> bool {
        let mut done = 0;
        for lane in (own..self.lanes.len()).chain(0..own) {
            while let Some(index) = self.lanes[lane].claim(lane == own) {
                // SAFETY: a job is posted before its tasks can be claimed, and `Pool::run` keeps it alive until they
                // are all counted as finished, which the one just claimed is not.
                let task = unsafe { *self.job.load(SeqCst) };
                if catch_unwind(AssertUnwindSafe(|| task(index))).is_err() {
                    self.panicked.store(true, SeqCst);
                }
                done += 1;
            }
        }
        if done > 0 {
            self.unfinished.fetch_sub(done, SeqCst);
        }
        done > 0
    }

    fn serve(&self, own: usize) {
        let mut backoff = Backoff::default();
        while !self.closing.load(SeqCst) {
            if self.drain(own) {
                backoff = Backoff::default();
            } else if backoff.pause() > SPIN {
                self.sleepers.fetch_add(1, SeqCst);
                if self.lanes.iter().all(|lane| Lane::range(lane.0.load(SeqCst)).is_empty()) {
                    thread::park();
                }
                self.sleepers.fetch_sub(1, SeqCst);
                backoff = Backoff::default();
            }
        }
    }
}

/// Spins, and now and then offers the core to a thread with real work, such as a video decoder.
#[derive(Default)]
struct Backoff {
    spins: u32,
    since: Option<Instant>,
}

impl Backoff {
    /// Waits a moment. Returns the time waited so far whenever it has looked at the clock, and zero otherwise.
    fn pause(&mut self) -> Duration {
        self.spins = self.spins.wrapping_add(1);
        if !self.spins.is_multiple_of(1024) {
            std::hint::spin_loop();
            return Duration::ZERO;
        }
        thread::yield_now();
        self.since.get_or_insert_with(Instant::now).elapsed()
    }
}

pub(crate) struct Pool {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
    turn: Mutex<()>,
}

impl Pool {
    /// A pool of `threads`, the caller included. It makes do with fewer if the system refuses more.
    pub fn new(threads: usize) -> Self {
        let board = Arc::new(Board { lanes: (0..threads).map(|_| Lane::default()).collect(), ..Board::default() });
        let spawn = |index| {
            let board = board.clone();
            thread::Builder::new().name(format!("kernel-{index}")).spawn(move || board.serve(index)).ok()
        };
        Self { workers: (1..threads).map_while(spawn).collect(), board, turn: Mutex::default() }
    }

    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Calls `task` once for each index below `count`, and returns when all are done. Tasks must not use the pool.
    pub fn run(&self, count: usize, task: impl Fn(usize) + Sync) {
        if count <= 1 || self.workers.is_empty() {
            return (0..count).for_each(task);
        }
        assert!(u32::try_from(count).is_ok(), "too many tasks");
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let (board, job) = (&self.board, &task as Job);
        board.job.store(std::ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        board.unfinished.store(count, SeqCst);
        let edge = |lane: usize| (lane as u64 * count as u64).div_ceil(board.lanes.len() as u64);
        for (index, lane) in board.lanes.iter().enumerate() {
            lane.0.store(edge(index + 1) << 32 | edge(index), SeqCst);
        }
        if board.sleepers.load(SeqCst) > 0 {
            self.workers.iter().for_each(|worker| worker.thread().unpark());
        }
        board.drain(0);
        let mut backoff = Backoff::default();
        while board.unfinished.load(SeqCst) > 0 {
            backoff.pause();
        }
        assert!(!board.panicked.swap(false, SeqCst), "a kernel task panicked");
    }

    /// Calls `task` with each of `items`, which are usually disjoint mutable chunks.
    pub fn for_each<T: Send>(&self, items: impl ExactSizeIterator<Item = T> + Send, task: impl Fn(T) + Sync) {
        let (count, items) = (items.len(), Mutex::new(items));
        self.run(count, |_| {
            let item = items.lock().unwrap_or_else(PoisonError::into_inner).next();
            item.map(&task);
        });
    }

    /// The results of `task` for each index below `count`, in order.
    pub fn map<T: Send>(&self, count: usize, task: impl Fn(usize) -> T + Sync) -> Vec<T> {
        let results: Vec<Mutex<Option<T>>> = std::iter::repeat_with(Mutex::default).take(count).collect();
        self.run(count, |index| {
            let result = task(index);
            *results[index].lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
        });
        results.into_iter().filter_map(|result| result.into_inner().ok()?).collect()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.board.closing.store(true, SeqCst);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            // A worker catches its tasks' panics, so there is nothing to report.
            let _ = worker.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_whoever_calls() {
        let pool = Pool::new(3);
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    for count in 0..200 {
                        let mut runs = vec![0; count];
                        pool.for_each(runs.iter_mut(), |runs| *runs += 1);
                        assert_eq!(runs, vec![1; count]);
                    }
                });
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_pool() {
        let pool = Pool::new(2);
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(8, |index| assert_ne!(index, 5)))).is_err());
        let total = AtomicUsize::new(0);
        pool.run(8, |index| _ = total.fetch_add(index, SeqCst));
        assert_eq!(total.into_inner(), 28);
    }
}
