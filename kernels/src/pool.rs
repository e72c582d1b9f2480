//! Threads that share out the tasks of one kernel at a time.
//!
//! Decoding a token is some two hundred kernels of a few microseconds each, so idle workers spin briefly before they
//! sleep. The caller works too, and waits only for tasks that were begun: a worker that is slow to wake costs nothing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Longer than the gaps between a model's kernels, and far shorter than the gaps between events.
const SPIN: Duration = Duration::from_millis(1);

struct Job<'a> {
    count: usize,
    task: &'a (dyn Fn(usize) + Sync),
}

#[derive(Default)]
struct Board {
    job: AtomicPtr<Job<'static>>,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
    sleepers: AtomicUsize,
    panicked: AtomicBool,
    closing: AtomicBool,
}

impl Board {
    /// Runs tasks until none is left to claim, and says whether there was one.
    fn drain(&self) -> bool {
        let mut worked = false;
        while let Ok(left) = self.unclaimed.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            // SAFETY: a job is posted before its tasks can be claimed, and `Pool::run` keeps it alive until they are
            // all finished, which the one just claimed is not.
            let job = unsafe { &*self.job.load(SeqCst) };
            if catch_unwind(AssertUnwindSafe(|| (job.task)(job.count - left))).is_err() {
                self.panicked.store(true, SeqCst);
            }
            self.unfinished.fetch_sub(1, SeqCst);
            worked = true;
        }
        worked
    }

    fn serve(&self) {
        let mut backoff = Backoff::default();
        while !self.closing.load(SeqCst) {
            if self.drain() {
                backoff = Backoff::default();
            } else if backoff.pause() > SPIN {
                self.sleepers.fetch_add(1, SeqCst);
                if self.unclaimed.load(SeqCst) == 0 {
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
        let board = Arc::<Board>::default();
        let spawn = |index| {
            let board = board.clone();
            thread::Builder::new().name(format!("kernel-{index}")).spawn(move || board.serve()).ok()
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
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let (board, job) = (&self.board, Job { count, task: &task });
        board.job.store(std::ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        board.unfinished.store(count, SeqCst);
        board.unclaimed.store(count, SeqCst);
        if board.sleepers.load(SeqCst) > 0 {
            self.workers.iter().for_each(|worker| worker.thread().unpark());
        }
        board.drain();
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
        let mut results: Vec<Option<T>> = std::iter::repeat_with(|| None).take(count).collect();
        self.for_each(results.iter_mut().enumerate(), |(index, result)| *result = Some(task(index)));
        results.into_iter().flatten().collect()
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
