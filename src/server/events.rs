//! `/api/events`. An event of a camera that the user may not see is not there.

use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Role;
use super::{ApiError, Shared, User};
use crate::eval::Recorded;
use crate::evidence::encode;
use crate::outlet;
use crate::station::Station;
use crate::store::{Class, Filter, Label, Marks, Summary};

const MAX_LISTED: usize = 500;
const FRAME_SIDE: usize = 1600;

type Reply<T = Response> = Result<T, ApiError>;

#[derive(Deserialize)]
pub struct Search {
    camera: Option<String>,
    kind: Option<String>,
    #[serde(default)]
    alerts: bool,
    label: Option<Label>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    before: Option<i64>,
    limit: Option<usize>,
}

impl Search {
    fn filter(self, user: &User) -> Filter {
        let Self { camera, kind, alerts: alerts_only, label, since, until, before, .. } = self;
        let chosen = camera.map(|camera| std::iter::once(camera).filter(|camera| user.sees(camera)).collect());
        Filter {
            id: None,
            cameras: chosen.or(user.cameras.clone()),
            kinds: Vec::from_iter(kind),
            alerts_only,
            label,
            since,
            until,
            before,
        }
    }
}

fn find(station: &Station, user: &User, id: &str) -> Reply<Summary> {
    station.store.summary(id)?.filter(|event| user.sees(&event.camera)).ok_or_else(|| ApiError::missing("event"))
}

pub(super) fn file(kind: &'static str, bytes: Option<Vec<u8>>) -> Reply {
    Ok(([(header::CONTENT_TYPE, kind)], bytes.ok_or_else(|| ApiError::missing("picture"))?).into_response())
}

pub async fn list(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Query(search): Query<Search>,
) -> Reply<Json<Vec<Summary>>> {
    let limit = search.limit.unwrap_or(50).min(MAX_LISTED);
    shared.aside(move |station| Ok(Json(station.store.list(&search.filter(&user), limit)?))).await
}

pub async fn export(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Query(search): Query<Search>,
) -> Reply {
    let export = move |station: &Station| {
        // The mark makes spreadsheets read it as UTF-8.
        let mut csv = Vec::from("\u{FEFF}");
        station.store.write_csv(&search.filter(&user), &mut csv)?;
        file("text/csv; charset=utf-8", Some(csv))
    };
    shared.aside(export).await
}

/// An event with no frames is an outage, whose reason names the camera's address.
fn hide_addresses(record: &mut Value) {
    match record["trail"]["frames"].as_array_mut().filter(|frames| !frames.is_empty()) {
        Some(frames) => frames.iter_mut().for_each(|frame| frame["source"] = Value::Null),
        None => record["reason"] = Value::Null,
    }
}

pub async fn show(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Path(id): Path<String>,
) -> Reply<Json<Value>> {
    let show = move |station: &Station| {
        let (event, store) = (find(station, &user, &id)?, &station.store);
        let mut record: Value = serde_json::from_str(&store.latest(&id)?).map_err(anyhow::Error::from)?;
        if user.role != Role::Admin {
            hide_addresses(&mut record);
        }
        Ok(Json(json!({
            "event": event, "record": record, "confirmed": store.confirmed(&id)?,
            "originals": store.media_of(&id, Class::Original)?, "thumbnail": store.has_thumbnail(&id)?, "clip": !store.media_of(&id, Class::Clip)?.is_empty(),
        })))
    };
    shared.aside(show).await
}

pub async fn thumbnail(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Path(id): Path<String>,
) -> Reply {
    shared
        .aside(move |station| {
            file("image/jpeg", station.store.media(&find(station, &user, &id)?.id, Class::Thumbnail, None)?)
        })
        .await
}

pub async fn clip(State(shared): State<Shared>, Extension(user): Extension<User>, Path(id): Path<String>) -> Reply {
    shared
        .aside(move |station| {
            file("video/mp4", station.store.media(&find(station, &user, &id)?.id, Class::Clip, None)?)
        })
        .await
}

pub async fn frame(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Path((id, order)): Path<(String, usize)>,
) -> Reply {
    let render = move |station: &Station| {
        let latest = station.store.latest(&find(station, &user, &id)?.id)?;
        let Recorded { trail } = serde_json::from_str(&latest).map_err(anyhow::Error::from)?;
        let frame = trail.frames.iter().find(|frame| frame.order == order).ok_or_else(|| ApiError::missing("frame"))?;
        let jpeg = frame.pixels(&station.store, &id)?.map(|canvas| encode::jpeg(&canvas.picture(), FRAME_SIDE));
        file("image/jpeg", jpeg.transpose()?)
    };
    shared.aside(render).await
}

pub async fn mark(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Path(id): Path<String>,
    Json(marks): Json<Marks>,
) -> Reply<Json<Summary>> {
    let mark = move |station: &Station| {
        station.store.mark(&find(station, &user, &id)?.id, &marks).map_err(ApiError::refused)?;
        find(station, &user, &id).map(Json)
    };
    shared.aside(mark).await
}

#[derive(Deserialize)]
pub struct Confirmation {
    rule: String,
}

pub async fn confirm(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Path(id): Path<String>,
    Json(Confirmation { rule }): Json<Confirmation>,
) -> Reply<Json<Value>> {
    let confirm = move |station: &Station| {
        outlet::confirm(&station.config.policy(), &station.store, &find(station, &user, &id)?.id, &rule)
            .map_err(ApiError::refused)?;
        Ok(Json(json!({ "state": "done" })))
    };
    shared.aside(confirm).await
}
