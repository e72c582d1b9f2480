//! The `[cameras.NAME]` tables.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use toml::Spanned;
use watchpost_capture::Source;

use super::secret::Secret;
use super::values::{Phrase, Seconds, Sensitivity};
use super::{Config, Mistake, known};
use crate::analyzer::{Analyzer, Route};
use crate::geometry::Polygon;
use crate::motion::MotionSettings;
use crate::pipeline::{Camera, CameraView};
use crate::policy::{Hours, Period};
use crate::tracker::{MAX_ZONES, Zone};

const DEFAULT_LINGER: Duration = Duration::from_secs(60);
const MAX_MASKS: usize = 16;
const PLACE_WORDS: usize = 5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [cameras.porch], with a `source` in it")]
pub(super) struct CameraSettings {
    /// It may hold a password, so nothing here can be printed.
    source: Spanned<Secret>,
    main: Option<Secret>,
    password: Option<Secret>,
    #[serde(default)]
    udp: bool,
    cooldown_s: Option<Seconds>,
    schedule: Option<Vec<Period>>,
    place: Option<Phrase<PLACE_WORDS>>,
    sensitivity: Option<Sensitivity>,
    linger_s: Option<Seconds>,
    #[serde(default)]
    masks: Vec<Polygon>,
    #[serde(default)]
    pub zones: BTreeMap<String, ZoneSettings>,
    #[serde(default)]
    alert_zones: Vec<Spanned<String>>,
    analyzer: Option<Spanned<String>>,
    backup: Option<Spanned<String>>,
    second_opinion: Option<Spanned<String>>,
    deadline_s: Option<Spanned<Seconds>>,
    blur_heads: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [cameras.porch.zones.door], with `points` in it")]
pub(super) struct ZoneSettings {
    points: Polygon,
    place: Option<Phrase<PLACE_WORDS>>,
    dwell_s: Option<Seconds>,
}

/// A camera that Frigate watches.
pub struct FrigateCamera {
    /// Its name there.
    pub theirs: String,
    pub view: Arc<CameraView>,
}

impl CameraSettings {
    fn in_frigate(&self) -> Option<&str> {
        let Secret::Text(source) = self.source.get_ref() else { return None };
        source.trim().strip_prefix("frigate:")
    }

    fn route(&self) -> Route {
        let named = |name: &Option<Spanned<String>>| name.as_ref().map(|name| Analyzer::named(name.get_ref()));
        let usual = Route::default();
        Route {
            primary: named(&self.analyzer).unwrap_or(usual.primary),
            backup: named(&self.backup),
            second_opinion: named(&self.second_opinion),
            deadline: self.deadline_s.as_ref().map_or(usual.deadline, |deadline| deadline.get_ref().0),
            blur_heads: self.blur_heads.unwrap_or(usual.blur_heads),
        }
    }

    fn check_route(&self, config: &Config) -> Result<(), Mistake> {
        let names = [&self.analyzer, &self.backup, &self.second_opinion].into_iter().flatten();
        known("analyzer", names.clone(), config.analyzers.keys().cloned().chain([Analyzer::LOCAL_NAME.into()]))?;
        let route = self.route();
        let mut others = names.skip(usize::from(self.analyzer.is_some()));
        if let Some(name) = others.find(|name| Analyzer::named(name.get_ref()) == route.primary) {
            return Err(Mistake::at(name, "this is the camera's `analyzer` already; name another"));
        }
        match (&self.backup, &self.deadline_s) {
            (Some(backup), _) if route.primary == Analyzer::Local => {
                Err(Mistake::at(backup, "the local model needs no `backup`; set `analyzer` or `second_opinion`"))
            }
            (_, Some(deadline)) if route.deadline.is_zero() => Err(Mistake::at(deadline, "a deadline must be above 0")),
            _ => Ok(()),
        }
    }

    pub fn check(&self, config: &Config) -> Result<(), Mistake> {
        if self.in_frigate().is_some() && (config.frigate.is_none() || config.mqtt.is_none()) {
            return Err(Mistake::at(&self.source, "a camera of Frigate's needs the tables [frigate] and [mqtt]"));
        }
        if self.zones.len() > MAX_ZONES || self.masks.len() > MAX_MASKS {
            return Err(Mistake::at(
                &self.source,
                format!("a camera has at most {MAX_ZONES} zones and {MAX_MASKS} masks"),
            ));
        }
        known("zone", &self.alert_zones, self.zones.keys().cloned()).and(self.check_route(config))
    }
}

impl Config {
    /// The view of the camera of this name, or one with no settings of its own.
    pub fn view(&self, name: &str, settings: bool) -> Arc<CameraView> {
        let own = self.cameras.get(name).filter(|_| settings);
        let sensitivity = own.and_then(|own| own.sensitivity).or(self.sensitivity);
        let zone = |(name, zone): (&String, &ZoneSettings)| Zone {
            name: name.as_str().into(),
            place: zone
                .place
                .clone()
                .map_or_else(|| format!("at the {}", name.replace(['_', '-'], " ")), |place| place.0),
            shape: zone.points.clone(),
            dwell: zone.dwell_s.map_or(Duration::ZERO, |dwell| dwell.0),
        };
        let applies = |cameras: &[Spanned<String>]| {
            cameras.is_empty() || (settings && cameras.iter().any(|camera| camera.get_ref() == name))
        };
        Arc::new(CameraView {
            name: name.into(),
            place: own.and_then(|own| own.place.clone()).map(|place| place.0),
            motion: MotionSettings {
                sensitivity: sensitivity.map_or(MotionSettings::default().sensitivity, |sensitivity| sensitivity.0),
                masks: own.iter().flat_map(|own| own.masks.clone()).collect(),
            },
            zones: own.iter().flat_map(|own| &own.zones).map(zone).collect(),
            alert_zones: own
                .iter()
                .flat_map(|own| &own.alert_zones)
                .map(|zone| zone.get_ref().as_str().into())
                .collect(),
            linger: own.and_then(|own| own.linger_s).map_or(DEFAULT_LINGER, |linger| linger.0),
            hours: Hours {
                schedule: own.and_then(|own| own.schedule.as_ref()).unwrap_or(&self.alerts.schedule).clone(),
                cooldown: own
                    .and_then(|own| own.cooldown_s)
                    .or(self.alerts.cooldown_s)
                    .map_or(Duration::ZERO, |cooldown| cooldown.0),
            },
            own_kinds: self.kinds.iter().filter(|(_, kind)| applies(&kind.cameras)).map(|(&kind, _)| kind).collect(),
            route: own.map(CameraSettings::route).unwrap_or_default(),
        })
    }

    /// That of each camera.
    pub fn routes(&self) -> impl Iterator<Item = Route> {
        self.cameras.values().map(CameraSettings::route)
    }

    pub fn frigate_cameras(&self) -> Vec<FrigateCamera> {
        let camera = |(name, settings): (&String, &CameraSettings)| {
            Some(FrigateCamera { theirs: settings.in_frigate()?.into(), view: self.view(name, true) })
        };
        self.cameras.iter().filter_map(camera).collect()
    }

    pub fn camera_names(&self) -> Vec<String> {
        self.cameras.keys().cloned().collect()
    }

    /// The view that `--camera` names.
    pub fn named_view(&self, name: &str) -> Result<Arc<CameraView>> {
        ensure!(self.cameras.contains_key(name), "there is no camera {name:?} in --config");
        Ok(self.view(name, true))
    }

    /// The cameras for `sources` from the command line, or the config's own if there are none.
    pub fn cameras(&self, sources: &[String]) -> Result<Vec<Camera>> {
        let mut cameras: Vec<Camera> = Vec::new();
        for source in sources {
            let source = Source::parse(source)?;
            let (base, taken) = (source.name(), |name: &String| cameras.iter().any(|camera| camera.view.name == *name));
            let mut names = std::iter::once(base.clone()).chain((2..).map(|number| format!("{base}-{number}")));
            cameras.push(Camera {
                view: self.view(&names.find(|name| !taken(name)).unwrap_or_default(), false),
                source,
                main: None,
            });
        }
        for (name, settings) in
            self.cameras.iter().filter(|(_, each)| sources.is_empty() && each.in_frigate().is_none())
        {
            let stream = |secret, key| {
                let mut source = match self.reveal(secret, format_args!("cameras.{name}.{key}"))?.trim() {
                    address if address.contains("://") || address.starts_with("gst:") => Source::parse(address),
                    path => Source::parse(&self.folder.join(path).to_string_lossy()),
                }
                .with_context(|| format!("camera {name:?}"))?;
                if let Some(password) = &settings.password {
                    source = source.with_password(&self.reveal(password, format_args!("cameras.{name}.password"))?);
                }
                anyhow::Ok(if settings.udp { source.over_udp() } else { source })
            };
            let (source, main) = (
                stream(settings.source.get_ref(), "source")?,
                settings.main.as_ref().map(|main| stream(main, "main")).transpose()?,
            );
            ensure!(
                main.as_ref().is_none_or(|main| main.is_live() && source.is_live()),
                "camera {name:?}: `main` is for a live camera's second stream"
            );
            cameras.push(Camera { source, main, view: self.view(name, true) });
        }
        ensure!(
            !cameras.is_empty() || !self.frigate_cameras().is_empty(),
            "there is nothing to watch; name a video file or a camera, or list cameras in --config"
        );
        Ok(cameras)
    }
}
