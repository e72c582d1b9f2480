use super::*;
use crate::geometry::Polygon;

const PERSON: Finding = Finding::Subject { kind: Kind::Person, body: None, more: false };

fn blob(left: f32, moving: bool) -> Blob {
    Blob { region: Region::new([left, 0.4, left + 0.1, 0.7]), moving }
}

#[derive(Default)]
struct Run {
    /// The times of the looks that could run the model, and the tracks that ended, with when.
    asks: Vec<f32>,
    ended: Vec<(f32, Track)>,
}

/// Samples `scene` five times a second, with no detector and with `answer` for the model.
fn run(seconds: usize, scene: impl Fn(f32) -> Vec<Blob>, answer: impl Fn(f32) -> Finding) -> Run {
    let (mut tracker, mut run) = (Tracker::default(), Run::default());
    for frame in 0..5 * seconds {
        let (now, time) = (Duration::from_millis(200 * frame as u64), frame as f32 / 5.0);
        tracker.note(now, frame, &Motion { blobs: scene(time).into_iter().collect(), scene_changed: false });
        run.ended.extend(std::iter::from_fn(|| tracker.retire(false)).map(|track| (time, track)));
        if let Some(plan) = tracker.plan() {
            tracker.report(
                &plan,
                if plan.ask_unnamed { answer(time) } else { Finding::Unknown },
                plan.ask_unnamed,
                false,
            );
            run.asks.extend(plan.ask_unnamed.then_some(time));
        }
    }
    run
}

#[test]
fn a_walker_is_one_track_that_is_looked_at_at_once_and_ends_when_gone() {
    let scene = |time: f32| (1.0..9.0).contains(&time).then(|| blob(time / 10.0, true)).into_iter().collect();
    let Run { asks, ended } = run(20, scene, |time| if time < 9.0 { PERSON } else { Finding::Nothing });
    let [(time, track)] = &ended[..] else { panic!("{ended:?}") };
    assert!(
        asks[0] == 1.2 && *time < 10.5 && track.last_active() == Duration::from_millis(8800) && !track.was_mistaken()
    );
}

#[test]
fn rain_gets_no_look_and_a_tree_gets_ever_fewer() {
    let drop = |time: f32| {
        Region::new([time * 0.37 % 0.9, time * 1.13 % 0.9, time * 0.37 % 0.9 + 0.02, time * 1.13 % 0.9 + 0.04])
    };
    assert_eq!(run(60, |time| vec![Blob { region: drop(time), moving: true }], |_| PERSON).asks, [0.0; 0]);
    let asks = run(600, |_| vec![blob(0.5, true)], |_| Finding::Nothing).asks;
    assert!(asks.len() < 25 && asks.last() > Some(&550.0), "{asks:?}");
}

#[test]
fn no_amount_of_motion_outruns_the_budget() {
    let scene = |time: f32| (0..4).map(|index| blob((time / 20.0 + index as f32 / 4.0) % 0.9, true)).collect();
    let asks = run(200, scene, |_| Finding::Doubt).asks.len();
    assert!((40..=58).contains(&asks), "{asks}");
}

#[test]
fn the_track_goes_on_with_the_person_and_not_with_the_parcel() {
    let scene = |time: f32| {
        if time < 3.0 { vec![blob(0.3, true)] } else { vec![blob(0.3, false), blob(time / 10.0 + 0.02, time < 7.0)] }
    };
    let ended = run(12, scene, |time| if time < 7.0 { PERSON } else { Finding::Nothing }).ended;
    assert!(matches!(&ended[..], [(_, track)] if track.region.left > 0.65), "{ended:?}");
}

#[test]
fn a_subject_that_keeps_still_stays_until_it_is_scenery() {
    let ended = run(400, |time| vec![blob(0.3, time < 2.0)], |_| PERSON).ended;
    assert!(
        matches!(&ended[..], [(time, track)] if (300.0..303.0).contains(time) && track.has_settled(Duration::from_secs(303))),
        "{ended:?}"
    );
}

#[test]
fn a_figure_that_was_never_disturbed_and_is_then_denied_was_a_mistake() {
    let mut tracker = Tracker::default();
    let place = crate::validation::Place { frame: 0, region: blob(0.3, false).region };
    tracker.adopt(
        place.region,
        0,
        Duration::ZERO,
        Finding::Subject { kind: Kind::Person, body: Some(place), more: false },
    );
    for second in [1, 2] {
        assert!(tracker.retire(false).is_none(), "one no is not enough");
        tracker.note(Duration::from_secs(second), 5, &Motion::default());
        let plan = tracker.plan().unwrap();
        tracker.report(&plan, Finding::Nothing, true, false);
    }
    assert!(tracker.retire(false).unwrap().was_mistaken());
}

#[test]
fn a_zone_counts_only_after_its_dwell_time() {
    let shape = Polygon::try_from(vec![[0.5, 0.0], [1.0, 0.0], [1.0, 1.0], [0.5, 1.0]]).unwrap();
    let zone = Zone { name: "door".into(), place: String::new(), shape, dwell: Duration::from_secs(2) };
    let visit = |lefts: &[f32]| {
        let mut visit = Visit::default();
        (0..)
            .zip(lefts)
            .for_each(|(second, &left)| _ = visit.note(&zone, blob(left, true).region, Duration::from_secs(second)));
        [visit.counts, visit.came_from_outside, visit.went_out]
    };
    assert_eq!(visit(&[0.1, 0.6, 0.6, 0.1, 0.6, 0.6]), [false, true, false]);
    assert_eq!(visit(&[0.1, 0.6, 0.6, 0.6]), [true, true, false]);
    assert_eq!(visit(&[0.6, 0.6, 0.6, 0.1]), [true, false, true]);
}
