//! Writing a camera's masks and zones back to the file, with its comments and all else left as they are.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use toml_edit::{Array, DocumentMut, InlineTable, Item, TableLike, Value, value};

use super::{Config, read_text};
use crate::geometry::Polygon;
use crate::lock;
use crate::pipeline::CameraView;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shapes {
    masks: Vec<Polygon>,
    zones: BTreeMap<String, Polygon>,
}

impl Shapes {
    pub fn of(view: &CameraView) -> Self {
        let zones = view.zones.iter().map(|zone| (zone.name.to_string(), zone.shape.clone()));
        Self { masks: view.motion.masks.to_vec(), zones: zones.collect() }
    }
}

fn points(shape: &Polygon) -> Array {
    shape
        .corners()
        .iter()
        .map(|corner| Array::from_iter(corner.map(|share| (f64::from(share) * 1e4).round() / 1e4)))
        .collect()
}

/// Keeps any comment beside the old value.
fn set(table: &mut dyn TableLike, key: &str, new: Array) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            let decor = old.decor().clone();
            *old = Value::Array(new);
            *old.decor_mut() = decor;
        }
        None => _ = table.insert(key, value(new)),
    }
}

fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    parent
        .entry(key)
        .or_insert(value(InlineTable::new()))
        .as_table_like_mut()
        .with_context(|| format!("{key} is not a table"))
}

pub(super) fn with_shapes(text: &str, camera: &str, shapes: &Shapes) -> Result<String> {
    // The parser's own report would quote a line, which may hold a password.
    let mut document: DocumentMut = text.parse().ok().context("it is no longer valid; run `watchpost doctor`")?;
    let camera = table(table(document.as_table_mut(), "cameras")?, camera)?;
    set(camera, "masks", shapes.masks.iter().map(points).collect());
    if camera.contains_key("zones") || !shapes.zones.is_empty() {
        let zones = table(camera, "zones")?;
        let gone: Vec<String> =
            zones.iter().map(|(name, _)| name.to_owned()).filter(|name| !shapes.zones.contains_key(name)).collect();
        gone.iter().for_each(|name| _ = zones.remove(name));
        for (name, shape) in &shapes.zones {
            set(table(zones, name)?, "points", points(shape));
        }
    }
    Ok(document.to_string())
}

impl Config {
    /// Saves `shapes` if the config is sound with them, and gives the camera's view as it then is.
    pub fn save_shapes(&self, camera: &str, shapes: &Shapes) -> Result<Arc<CameraView>> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = lock(&TURN);
        let path =
            self.path.as_ref().context("this camera is not from a config file, so there is nowhere to save to")?;
        let save = || {
            let path = fs::canonicalize(path)?;
            let text = with_shapes(&read_text(&path)?, camera, shapes)?;
            let edited = Self::parse(&text, &self.folder)?.view(camera, true);
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            file.as_file().set_permissions(path.metadata()?.permissions())?;
            file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_all())?;
            file.persist(path)?;
            // Anything else that has changed in the file waits for a restart.
            let mut view = Arc::unwrap_or_clone(self.view(camera, true));
            (view.motion.masks, view.zones, view.alert_zones) =
                (edited.motion.masks.clone(), edited.zones.clone(), edited.alert_zones.clone());
            anyhow::Ok(view.into())
        };
        save().with_context(|| format!("cannot save to {}", path.display()))
    }
}
