//! Whose turn it is. Each job is due some time after it came, and the one due soonest begins. Between its passes it
//! gives way to higher priorities. So a first alert waits for one pass at most, but nothing waits for ever.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Room for every camera, which has one job at most, and for the requests that the server admits.
const DEPTH: usize = 256;

#[derive(Debug, thiserror::Error)]
#[error("the model has too much work waiting; try again shortly")]
pub struct Busy;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Something has just happened that may raise an event, or be an emergency.
    Alert,
    /// It may add something that nobody knows of.
    News,
    /// A further look at what is known.
    Refinement,
    /// A caller of the server.
    Request,
}

impl Priority {
    fn patience(self) -> Duration {
        Duration::from_secs(match self {
            Self::Alert => 0,
            Self::News => 2,
            Self::Refinement => 6,
            Self::Request => 20,
        })
    }
}

type Job<T> = Box<dyn FnOnce(&Turn<T>) + Send>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    due: Instant,
    number: u64,
    priority: Priority,
}

struct Waiting<T> {
    jobs: BTreeMap<Ticket, Job<T>>,
    count: u64,
    closed: bool,
}

/// Jobs that take turns with a `T`.
pub struct Queue<T> {
    waiting: Mutex<Waiting<T>>,
    changed: Condvar,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { waiting: Waiting { jobs: BTreeMap::new(), count: 0, closed: false }.into(), changed: Condvar::new() }
    }
}

/// A job's hold on the `model`.
pub struct Turn<'a, T> {
    pub model: &'a T,
    queue: &'a Queue<T>,
    priority: Priority,
}

impl<T> Turn<'_, T> {
    /// Runs the jobs of higher priority that are waiting now. It nests no deeper than there are priorities.
    pub fn give_way(&self) {
        let last = self.queue.lock().count;
        let goes_first = |other: &Ticket, _: &mut _| other.priority < self.priority && other.number <= last;
        let next = || self.queue.lock().jobs.extract_if(.., goes_first).next();
        while let Some(job) = next() {
            self.queue.run(self.model, job);
        }
    }
}

impl<T> Queue<T> {
    fn lock(&self) -> MutexGuard<'_, Waiting<T>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, priority: Priority, job: impl FnOnce(&Turn<T>) + Send + 'static) -> Result<(), Busy> {
        self.push_due(Instant::now() + priority.patience(), priority, Box::new(job))
    }

    fn push_due(&self, due: Instant, priority: Priority, job: Job<T>) -> Result<(), Busy> {
        let Waiting { jobs, count, .. } = &mut *self.lock();
        if jobs.len() >= DEPTH {
            return Err(Busy);
        }
        *count += 1;
        jobs.insert(Ticket { due, number: *count, priority }, job);
        self.changed.notify_one();
        Ok(())
    }

    pub fn close(&self) {
        self.lock().closed = true;
        self.changed.notify_one();
    }

    /// Until the queue is closed and empty.
    pub fn serve(&self, model: &T) {
        let idle = |waiting: &mut Waiting<T>| waiting.jobs.is_empty() && !waiting.closed;
        let next =
            || self.changed.wait_while(self.lock(), idle).unwrap_or_else(PoisonError::into_inner).jobs.pop_first();
        while let Some(job) = next() {
            self.run(model, job);
        }
    }

    fn run(&self, model: &T, (ticket, job): (Ticket, Job<T>)) {
        // A job that panics drops its reply, which tells its sender. The others must go on.
        let _ = catch_unwind(AssertUnwindSafe(|| job(&Turn { model, queue: self, priority: ticket.priority })));
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    type Log = RefCell<Vec<&'static str>>;

    fn note(name: &'static str) -> impl FnOnce(&Turn<Log>) + Send {
        move |turn| turn.model.borrow_mut().push(name)
    }

    fn order(queue: Queue<Log>) -> Vec<&'static str> {
        let log = Log::default();
        queue.close();
        queue.serve(&log);
        log.into_inner()
    }

    #[test]
    fn an_alert_goes_first_but_not_before_what_is_overdue() {
        let queue = Queue::default();
        queue.push_due(Instant::now(), Priority::Request, Box::new(note("overdue"))).unwrap();
        queue.push(Priority::Request, note("request")).unwrap();
        queue.push(Priority::Refinement, note("refinement")).unwrap();
        queue.push(Priority::Alert, note("first alert")).unwrap();
        queue.push(Priority::Alert, note("second alert")).unwrap();
        assert_eq!(order(queue), ["overdue", "first alert", "second alert", "refinement", "request"]);
    }

    #[test]
    fn a_running_job_however_overdue_gives_way_to_higher_priorities_and_outlives_their_panic() {
        let queue = Queue::default();
        let long = |turn: &Turn<Log>| {
            turn.queue.push(Priority::Request, note("next request")).unwrap();
            turn.queue.push(Priority::Alert, |_| panic!("a fault")).unwrap();
            turn.queue.push(Priority::Alert, note("alert")).unwrap();
            turn.give_way();
            note("request")(turn);
        };
        queue.push_due(Instant::now(), Priority::Request, Box::new(long)).unwrap();
        assert_eq!(order(queue), ["alert", "request", "next request"]);
    }

    #[test]
    fn a_job_that_gives_way_still_gets_a_pass_in_each_round() {
        let queue = Queue::default();
        let busy = |turn: &Turn<Log>| turn.queue.push(Priority::Alert, note("next round")).unwrap();
        let long = move |turn: &Turn<Log>| {
            turn.queue.push(Priority::Alert, busy).unwrap();
            turn.give_way();
            note("pass")(turn);
        };
        queue.push(Priority::Request, long).unwrap();
        assert_eq!(order(queue), ["pass", "next round"]);
    }

    #[test]
    fn a_full_queue_refuses() {
        let queue = Queue::default();
        assert_eq!((0..1000).filter(|_| queue.push(Priority::News, note("")).is_ok()).count(), DEPTH);
    }
}
