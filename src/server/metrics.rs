//! `/metrics`, in Prometheus's text format.

use std::fmt::Write;

use anyhow::Result;
use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde::Serialize;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::{ApiError, Shared, User};
use crate::station::{CameraState, Condition, Station};
use crate::store::Space;

/// The machine, and this process. What the system does not tell is none.
#[derive(Serialize)]
pub struct Board {
    load: f64,
    memory_available: u64,
    memory_total: u64,
    resident: Option<u64>,
    open_files: Option<usize>,
    running_s: Option<u64>,
    disk: Space,
}

impl Board {
    pub fn read(station: &Station) -> Result<Self> {
        let (mut system, own) = (System::new(), sysinfo::Pid::from_u32(std::process::id()));
        system.refresh_memory();
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[own]),
            false,
            ProcessRefreshKind::nothing().without_tasks().with_memory(),
        );
        let process = system.process(own);
        Ok(Self {
            load: System::load_average().one,
            memory_available: system.available_memory(),
            memory_total: system.total_memory(),
            resident: process.map(|process| process.memory()),
            open_files: process.and_then(|process| process.open_files()),
            running_s: process.map(|process| process.run_time()),
            disk: station.store.space()?,
        })
    }
}

type Measure = fn(&CameraState) -> f64;

const OF_CAMERAS: [(&str, &str, Measure); 8] = [
    ("camera_up", "Whether the camera gives pictures that can be read.", |camera| {
        f64::from(camera.condition == Condition::Watching)
    }),
    ("frames_total", "Frames decoded.", |camera| camera.counts.frames as f64),
    ("camera_losses_total", "Times that the camera was lost.", |camera| camera.counts.losses as f64),
    ("events_total", "Events recorded.", |camera| camera.counts.events as f64),
    ("alerts_total", "Revisions that sounded.", |camera| camera.counts.alerts as f64),
    ("looks_total", "Looks in events that have ended.", |camera| camera.counts.looks as f64),
    ("look_seconds_total", "Time that those looks took.", |camera| camera.counts.look_ms as f64 / 1e3),
    ("queue_seconds_total", "Time that those looks waited.", |camera| camera.counts.queue_ms as f64 / 1e3),
];

fn render(station: &Station, user: &User) -> Result<String> {
    let mut text = String::new();
    let mut family = |name: &str, help: &str, mut samples: &mut dyn Iterator<Item = (String, f64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(text, "# HELP watchpost_{name} {help}\n# TYPE watchpost_{name} {kind}")?;
        (&mut samples).try_for_each(|(labels, value)| writeln!(text, "watchpost_{name}{labels} {value}"))
    };
    let cameras: Vec<CameraState> =
        station.names().filter(|name| user.sees(name)).filter_map(|name| Some(station.camera(name)?.clone())).collect();
    let label = |camera: &CameraState| {
        format!("{{camera=\"{}\"}}", camera.view.name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    for (name, help, measure) in OF_CAMERAS {
        family(name, help, &mut cameras.iter().map(|camera| (label(camera), measure(camera))))?;
    }
    let armed = |camera: &CameraState| (label(camera), f64::from(station.hushes.is_armed(&camera.view.name)));
    family("camera_armed", "Whether the camera is armed.", &mut cameras.iter().map(armed))?;
    let board = Board::read(station)?;
    for (name, help, value) in [
        ("resident_memory_bytes", "Memory that the process holds.", board.resident),
        ("open_files", "Files and sockets that it has open.", board.open_files.map(|count| count as u64)),
        ("disk_free_bytes", "Free room where records are kept.", Some(board.disk.free)),
        ("media_bytes", "Pictures and clips that are kept.", Some(board.disk.media)),
    ] {
        family(name, help, &mut value.into_iter().map(|value| (String::new(), value as f64)))?;
    }
    Ok(text)
}

pub async fn metrics(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
) -> Result<impl IntoResponse, ApiError> {
    let text = shared.aside(move |station| Ok(render(station, &user)?)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
