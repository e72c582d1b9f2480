//! The one thread that runs the model, and so owns the cores, behind a bounded queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use watchpost_models::Model;

/// Room for every camera, which has one job at most, and for the requests that the server admits.
const QUEUE_DEPTH: usize = 256;

type Job = Box<dyn FnOnce(&Model) + Send>;

#[derive(Debug, thiserror::Error)]
#[error("the model has too much work waiting; try again shortly")]
pub struct Busy;

#[derive(Clone)]
pub struct Worker {
    model: Arc<Model>,
    jobs: SyncSender<Job>,
}

impl Worker {
    /// The thread ends when the last clone is dropped.
    pub fn start(model: Model) -> std::io::Result<Self> {
        let (model, (jobs, queue)) = (Arc::new(model), sync_channel::<Job>(QUEUE_DEPTH));
        let own = model.clone();
        std::thread::Builder::new().name("analyzer".into()).spawn(move || {
            for job in queue {
                // A job that panics drops its reply, which tells its sender. The others must go on.
                let _ = catch_unwind(AssertUnwindSafe(|| job(&own)));
            }
        })?;
        Ok(Self { model, jobs })
    }

    /// For facts about the model. Work goes through [`Worker::submit`].
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Jobs run in the order that they came.
    pub fn submit(&self, job: impl FnOnce(&Model) + Send + 'static) -> Result<(), Busy> {
        self.jobs.try_send(Box::new(job)).map_err(|_| Busy)
    }
}
