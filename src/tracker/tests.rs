use super::*;

/// Plays `seconds` at five samples a second. Returns the times of the looks, and each episode's start and end.
fn play(
    seconds: u32,
    region: impl Fn(f32) -> Option<Region>,
    outcome: impl Fn(f32) -> Outcome,
) -> (Vec<f32>, Vec<(f32, f32)>) {
    let (mut tracker, mut looks, mut episodes) = (Tracker::default(), Vec::new(), Vec::new());
    for sample in 0..5 * seconds {
        let (now, time) = (Duration::from_millis(200) * sample, sample as f32 / 5.0);
        tracker.note(now, &Motion { regions: region(time).into_iter().collect(), scene_changed: false });
        let start = tracker.start();
        match tracker.step() {
            Some(Step::Look(_)) => {
                looks.push(time);
                tracker.report(outcome(time));
            }
            Some(Step::End(end)) => episodes.push((start.unwrap().as_secs_f32(), end.as_secs_f32())),
            None => {}
        }
    }
    (looks, episodes)
}

/// A box that jitters about one place.
fn pacing(time: f32) -> Region {
    let shift = (time * 5.0).round() % 2.0 * 0.05;
    Region { left: 0.4 + shift, top: 0.4, right: 0.6 + shift, bottom: 0.8 }
}

fn present_during(span: std::ops::Range<f32>) -> impl Fn(f32) -> Outcome {
    move |time| if span.contains(&time) { Outcome::Present } else { Outcome::Empty }
}

#[test]
fn a_quiet_camera_gets_one_look() {
    assert_eq!(play(600, |_| None, |_| Outcome::Empty).0, [0.0]);
}

#[test]
fn a_visit_is_one_episode_with_looks_that_thin_out() {
    let (looks, episodes) =
        play(60, |time| (10.0..30.0).contains(&time).then(|| pacing(time)), present_during(10.0..30.0));
    assert_eq!(looks, [0.0, 10.2, 11.2, 13.2, 17.2, 25.2, 31.8]);
    assert_eq!(episodes[1..], [(10.0, 29.8)]);
}

#[test]
fn a_subject_who_stands_still_stays_in_the_same_episode() {
    let moving = |time| ((10.0..12.0).contains(&time) || (40.0..42.0).contains(&time)).then(|| pacing(time));
    assert_eq!(play(60, moving, present_during(10.0..42.0)).1[1..], [(10.0, 41.8)]);
}

#[test]
fn what_never_moves_cannot_keep_an_episode_open() {
    for (outcome, most_looks) in [(Outcome::Present, 10), (Outcome::Parked, 1), (Outcome::Unsure, 3)] {
        let (looks, episodes) = play(600, |_| None, |_| outcome);
        assert!(looks.len() <= most_looks && episodes.len() == 1, "{outcome:?}: {looks:?} {episodes:?}");
    }
}

#[test]
fn a_moved_chair_is_looked_at_once() {
    assert_eq!(play(50, |time| (time >= 10.0).then(|| pacing(0.0)), |_| Outcome::Empty).0, [0.0, 10.2]);
}

#[test]
fn endless_nuisance_is_rationed_and_a_subject_in_it_starts_late() {
    let (looks, episodes) = play(200, |time| Some(pacing(time)), present_during(100.0..120.0));
    assert!(looks.len() < 40, "{looks:?}");
    assert!(matches!(episodes[..], [(90.0..100.0, 120.0..130.0)]), "{episodes:?}");
}
