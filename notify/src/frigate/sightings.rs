//! Turns Frigate's many messages about an event into one sighting at its start and one at its end.

use std::collections::VecDeque;

use serde::Deserialize;

use super::{Sighting, is_event_id};

const MOST_OPEN: usize = 1024;
const MOST_WAITING: usize = 256;

#[derive(Deserialize)]
struct Message {
    r#type: Stage,
    after: Object,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Stage {
    New,
    Update,
    End,
}

#[derive(Deserialize)]
struct Object {
    id: String,
    camera: String,
    false_positive: bool,
    /// Zero until it moves. `stationary` is no guide, since a parked car is not that for its first seconds.
    position_changes: u64,
}

#[derive(Default)]
pub struct Sightings {
    /// Events that have begun. The one silent for longest is first, and is forgotten first, as its end may be lost.
    open: VecDeque<String>,
    pub waiting: VecDeque<Sighting>,
}

impl Sightings {
    pub fn read(&mut self, payload: &[u8], cameras: &[String]) {
        let Ok(Message { r#type: stage, after: object }) = serde_json::from_slice(payload) else { return };
        if !is_event_id(&object.id) || !cameras.contains(&object.camera) {
            return;
        }
        let was_open = self.open.iter().position(|id| *id == object.id).and_then(|at| self.open.remove(at)).is_some();
        let ended = stage == Stage::End;
        let begins = !was_open && !ended && !object.false_positive && object.position_changes > 0;
        if begins || (was_open && !ended) {
            push(&mut self.open, object.id.clone(), MOST_OPEN);
        }
        if begins || (was_open && ended) {
            let sighting = Sighting { id: object.id, camera: object.camera, ended };
            match self.waiting.iter_mut().find(|earlier| earlier.id == sighting.id) {
                Some(earlier) => *earlier = sighting,
                None => push(&mut self.waiting, sighting, MOST_WAITING),
            }
        }
    }
}

fn push<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() >= most {
        queue.pop_front();
    }
    queue.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tell(sightings: &mut Sightings, stage: &str, id: &str) {
        let after = serde_json::json!({ "id": id, "camera": "door", "false_positive": false, "position_changes": 1 });
        sightings.read(serde_json::json!({ "type": stage, "after": after }).to_string().as_bytes(), &["door".into()]);
    }

    fn take(sightings: &mut Sightings) -> Vec<String> {
        sightings.waiting.drain(..).map(|sighting| format!("{} {}", sighting.id, sighting.ended)).collect()
    }

    #[test]
    fn an_ending_takes_the_place_of_a_start_that_still_waits() {
        let mut sightings = Sightings::default();
        for (stage, id) in [("new", "a"), ("new", "b"), ("end", "a"), ("end", "a")] {
            tell(&mut sightings, stage, id);
        }
        assert_eq!(take(&mut sightings), ["a true", "b false"]);
    }

    #[test]
    fn a_flood_pushes_out_silent_events_and_not_a_live_one() {
        let mut sightings = Sightings::default();
        for number in 0..2 * MOST_OPEN {
            tell(&mut sightings, "update", "live");
            tell(&mut sightings, "new", &number.to_string());
        }
        assert_eq!((sightings.open.len(), take(&mut sightings).len()), (MOST_OPEN, MOST_WAITING));
        for (stage, id) in [("end", "0"), ("end", "live")] {
            tell(&mut sightings, stage, id);
        }
        assert_eq!(take(&mut sightings), ["live true"]);
    }
}
