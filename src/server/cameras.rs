//! `/api/station` and `/api/camera`. A camera's name is a query parameter, since it may hold anything.

use axum::extract::{Query, State};
use axum::response::Response;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::events::file;
use super::metrics::Board;
use super::{ApiError, Role, Shared, User};
use crate::config::Shapes;
use crate::evidence::encode;
use crate::station::{CameraState, Station};

const PICTURE_SIDE: usize = 1280;

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

fn find(station: &Station, user: &User, name: &str) -> Result<CameraState, ApiError> {
    station
        .camera(name)
        .filter(|_| user.sees(name))
        .map(|camera| camera.clone())
        .ok_or_else(|| ApiError::missing("camera"))
}

pub async fn station(State(shared): State<Shared>, Extension(user): Extension<User>) -> Result<Json<Value>, ApiError> {
    let model = shared.worker.model().identity().name.clone();
    let describe = move |station: &Station| {
        let camera = |CameraState { view, condition, fault, counts, .. }| {
            json!({
                "name": view.name, "condition": condition, "counts": counts, "armed": station.hushes.is_armed(&view.name),
                // It names the camera's address.
                "fault": fault.filter(|_| user.role == Role::Admin), "shapes": Shapes::of(&view),
            })
        };
        let cameras: Vec<Value> =
            station.names().filter_map(|name| find(station, &user, name).ok()).map(camera).collect();
        let mut names = station.config.camera_names();
        names.extend(station.names().map(String::from).filter(|_| !station.configured));
        names.retain(|name| user.sees(name));
        Ok(Json(json!({
            "name": station.config.name(), "role": user.role, "model": model, "editable": station.configured,
            "kinds": station.config.kinds().collect::<Vec<_>>(), "camera_names": names, "cameras": cameras, "board": Board::read(station)?,
        })))
    };
    shared.aside(describe).await
}

pub async fn picture(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Query(Named { name }): Query<Named>,
) -> Result<Response, ApiError> {
    let render = move |station: &Station| {
        let CameraState { view, latest, .. } = find(station, &user, &name)?;
        let jpeg =
            latest.map(|shot| shot.with_masks(&view.motion.masks, |picture| encode::jpeg(picture, PICTURE_SIDE)));
        file("image/jpeg", jpeg.transpose()?)
    };
    shared.aside(render).await
}

pub async fn arm(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Query(Named { name }): Query<Named>,
    Json(armed): Json<bool>,
) -> Result<Json<bool>, ApiError> {
    shared
        .aside(move |station| {
            Ok(station.set_armed(&find(station, &user, &name)?.view.name, armed).map(|()| Json(armed))?)
        })
        .await
}

pub async fn reshape(
    State(shared): State<Shared>,
    Extension(user): Extension<User>,
    Query(Named { name }): Query<Named>,
    Json(shapes): Json<Shapes>,
) -> Result<Json<Shapes>, ApiError> {
    let save = move |station: &Station| {
        find(station, &user, &name)?;
        if !station.configured {
            return Err(ApiError::invalid(
                "this camera is from the command line; list it in a config to give it shapes",
            ));
        }
        let view = station.config.save_shapes(&name, &shapes).map_err(ApiError::refused)?;
        station.camera(&name).iter_mut().for_each(|camera| camera.view = view.clone());
        Ok(Json(Shapes::of(&view)))
    };
    shared.aside(save).await
}
