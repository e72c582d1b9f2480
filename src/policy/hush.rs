//! When an alert is only logged. An emergency never is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use jiff::Zoned;
use serde::Serialize;

use super::{Period, Severity};
use crate::kind::Kind;
use crate::{clock, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Hush {
    Disarmed,
    OffSchedule,
    Cooldown,
}

/// When one camera's alerts sound.
#[derive(Clone, Debug, Default)]
pub struct Hours {
    /// Empty means always.
    pub schedule: Vec<Period>,
    /// After a kind has sounded, for how long its next events do not.
    pub cooldown: Duration,
}

#[derive(Default)]
struct State {
    disarmed: BTreeSet<String>,
    /// By camera and subject, in the source's time, which no clock can move.
    sounded: BTreeMap<(String, Kind), (Duration, Severity)>,
}

/// What hushing depends on besides the config. All cameras share one.
#[derive(Default)]
pub struct Hushes(Mutex<State>);

impl Hushes {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    pub fn set_disarmed(&self, cameras: BTreeSet<String>) {
        self.state().disarmed = cameras;
    }

    pub fn is_armed(&self, camera: &str) -> bool {
        !self.state().disarmed.contains(camera)
    }

    /// Why `kind` does not sound at the source's time `at`. `wall` is none for a recording, which no switch or
    /// schedule applies to.
    pub fn of(
        &self,
        camera: &str,
        hours: &Hours,
        (kind, severity): (Kind, Severity),
        at: Duration,
        wall: Option<&Zoned>,
    ) -> Option<Hush> {
        // With no clock to go by, too many alerts are better than none.
        let off = |now: &Zoned| {
            clock::is_set(now.timestamp()) && !hours.schedule.iter().any(|period| period.contains(now.datetime()))
        };
        let cooling = || {
            self.state()
                .sounded
                .get(&(camera.into(), kind.subject()))
                .is_some_and(|&(last, loudness)| at < last + hours.cooldown && severity <= loudness)
        };
        match wall {
            _ if kind.is_emergency() => None,
            Some(_) if !self.is_armed(camera) => Some(Hush::Disarmed),
            Some(now) if !hours.schedule.is_empty() && off(now) => Some(Hush::OffSchedule),
            _ => cooling().then_some(Hush::Cooldown),
        }
    }

    pub fn note_sound(&self, camera: &str, (kind, severity): (Kind, Severity), at: Duration) {
        self.state().sounded.insert((camera.into(), kind.subject()), (at, severity));
    }

    /// A mistake must not hush the real thing.
    pub fn note_withdrawal(&self, camera: &str, kind: Kind) {
        self.state().sounded.remove(&(camera.into(), kind));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hush_holds_for_its_own_camera_and_time_and_never_for_an_emergency() {
        let (hushes, seconds) = (Hushes::default(), Duration::from_secs);
        let hours = Hours { schedule: vec!["22:00-06:00".to_owned().try_into().unwrap()], cooldown: seconds(60) };
        let [noon, night, unset]: [Zoned; 3] =
            ["2027-01-01T12:00[UTC]", "2027-01-01T23:00[UTC]", "1970-01-01T12:00[UTC]"]
                .map(|time| time.parse().unwrap());
        let of = |camera, kind, at, wall| hushes.of(camera, &hours, (kind, Severity::Info), seconds(at), wall);
        assert_eq!(
            [Some(&noon), Some(&night), Some(&unset), None].map(|wall| of("a", Kind::Dog, 0, wall)),
            [Some(Hush::OffSchedule), None, None, None]
        );

        hushes.note_sound("a", (Kind::Dog, Severity::Info), seconds(10));
        assert_eq!(hushes.of("a", &hours, (Kind::Wildlife, Severity::Notice), seconds(11), None), None);
        assert_eq!(
            [
                of("a", Kind::Cat, 69, None),
                of("a", Kind::Cat, 70, None),
                of("b", Kind::Cat, 20, None),
                of("a", Kind::Person, 20, None)
            ],
            [Some(Hush::Cooldown), None, None, None]
        );
        hushes.note_withdrawal("a", Kind::Animal);
        hushes.set_disarmed(["b".into()].into());
        assert_eq!(["a", "b"].map(|camera| of(camera, Kind::Dog, 20, Some(&night))), [None, Some(Hush::Disarmed)]);
        assert_eq!([Kind::Fall, Kind::Fire].map(|kind| of("b", kind, 20, Some(&noon))), [None; 2]);
    }
}
