//! `watchpost serve`: the page and the model, with no cameras.

use std::net::SocketAddr;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use anyhow::Result;

use super::App;
use super::tidy::TIDY_PERIOD;
use crate::analyzer::{Cores, Worker};
use crate::server::{self, Entrance};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

pub fn run(app: &App, listen: Option<SocketAddr>) -> Result<()> {
    let entrance = Entrance::new(listen.or(app.config.listen).unwrap_or(DEFAULT_ADDRESS.parse()?), &app.config)?;
    let (station, worker) = (app.station([], false)?, Worker::start(app.model()?)?);
    let tidy = || app.tidy(&station.store, station.store.recover().map(drop));
    tidy();
    let listener = app.listen(&entrance, &worker)?;
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
    thread::scope(|scope| {
        // Dropped if the server fails, which ends the tidying.
        let (_serving, stopped) = mpsc::channel::<()>();
        scope.spawn(move || {
            while stopped.recv_timeout(TIDY_PERIOD) == Err(RecvTimeoutError::Timeout) {
                tidy();
            }
        });
        // The detector's memory is taken only once a caller wants a picture checked.
        let own = (app.clone(), Cores::WithModel(worker.clone()), station.clone());
        let checker = app.checker(move || own.0.pipeline_on(own.1.clone(), Vec::new(), &own.2).map(Into::into));
        server::serve(listener, entrance, worker, checker, station.clone())
    })
}
