//! The one thread that runs the model, and so owns the cores, behind a bounded queue.

use std::sync::Arc;

use watchpost_models::Model;

use super::queue::{Busy, Priority, Queue, Turn};

#[derive(Clone)]
pub struct Worker(Arc<Running>);

struct Running {
    model: Arc<Model>,
    queue: Arc<Queue<Model>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.queue.close();
    }
}

impl Worker {
    /// The thread ends when the last clone is dropped.
    pub fn start(model: Model) -> std::io::Result<Self> {
        let (model, queue) = (Arc::new(model), Arc::new(Queue::default()));
        let running = Running { model: model.clone(), queue: queue.clone() };
        std::thread::Builder::new().name("analyzer".into()).spawn(move || queue.serve(&model))?;
        Ok(Self(running.into()))
    }

    /// For facts about the model. Work goes through [`Worker::submit`].
    pub fn model(&self) -> &Model {
        &self.0.model
    }

    pub fn submit(&self, priority: Priority, job: impl FnOnce(&Turn<Model>) + Send + 'static) -> Result<(), Busy> {
        self.0.queue.push(priority, job)
    }
}
