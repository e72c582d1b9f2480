//! The one thread that runs the model, and so owns the cores, behind a bounded queue.

use std::sync::{Arc, mpsc};

use anyhow::Context;
use watchpost_kernels::Cpu;
use watchpost_models::Model;

use super::queue::{Busy, Priority, Queue, Turn};

pub struct Worker<T = Model>(Arc<Running<T>>);

impl<T> Clone for Worker<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

struct Running<T> {
    model: Arc<T>,
    queue: Arc<Queue<T>>,
}

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        self.queue.close();
    }
}

impl<T: Send + Sync + 'static> Worker<T> {
    /// The thread ends when the last clone is dropped.
    pub fn start(model: T) -> std::io::Result<Self> {
        let (model, queue) = (Arc::new(model), Arc::new(Queue::default()));
        let running = Running { model: model.clone(), queue: queue.clone() };
        std::thread::Builder::new().name("analyzer".into()).spawn(move || queue.serve(&model))?;
        Ok(Self(running.into()))
    }

    /// For facts about the model. Work goes through [`Worker::submit`].
    pub fn model(&self) -> &T {
        &self.0.model
    }

    pub fn submit(&self, priority: Priority, job: impl FnOnce(&Turn<T>) + Send + 'static) -> Result<(), Busy> {
        self.0.queue.push(priority, job)
    }
}

/// The worker of a box. It has no model if every look goes elsewhere, and then runs only the detector.
#[derive(Clone)]
pub enum Cores {
    WithModel(Worker),
    Bare(Worker<Cpu>),
}

impl Cores {
    pub fn worker(&self) -> Option<&Worker> {
        if let Self::WithModel(worker) = self { Some(worker) } else { None }
    }

    pub fn cpu(&self) -> &Cpu {
        match self {
            Self::WithModel(worker) => worker.model().cpu(),
            Self::Bare(worker) => worker.model(),
        }
    }

    /// For work that needs no model.
    pub fn submit(&self, priority: Priority, job: impl FnOnce(&Cpu) + Send + 'static) -> Result<(), Busy> {
        match self {
            Self::WithModel(worker) => worker.submit(priority, |turn| job(turn.model.cpu())),
            Self::Bare(worker) => worker.submit(priority, |turn| job(turn.model)),
        }
    }

    /// The same, and waits for it.
    pub fn run<T: Send + 'static>(
        &self,
        priority: Priority,
        job: impl FnOnce(&Cpu) -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        let (reply, done) = mpsc::channel();
        self.submit(priority, move |cpu| _ = reply.send(job(cpu)))?;
        done.recv().context("the worker failed")
    }
}
