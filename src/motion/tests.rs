use std::ops::Range;

use watchpost_kernels::pixels::{Colour, Plane};

use super::*;

const SIZE: Size = Size { width: 320, height: 240 };

/// Levels of a scene, to be changed before it is filmed.
struct Scene(Vec<f32>);

impl Scene {
    /// A dim yard with gentle, uneven texture.
    fn yard() -> Self {
        let level = |x: f32, y: f32| 70.0 + 0.1 * x + 8.0 * (x / 9.0).sin() * (y / 7.0).cos();
        Self(
            (0..SIZE.width * SIZE.height).map(|at| level((at % SIZE.width) as f32, (at / SIZE.width) as f32)).collect(),
        )
    }

    fn paint(mut self, columns: Range<usize>, rows: Range<usize>, change: impl Fn(f32) -> f32) -> Self {
        for y in rows {
            self.0[y * SIZE.width..][columns.clone()].iter_mut().for_each(|level| *level = change(*level));
        }
        self
    }

    fn with_person(self, left: f32) -> Self {
        self.paint(left as usize..left as usize + 20, 100..160, |_| 180.0)
    }

    fn lit(mut self, gain_at_column: impl Fn(f32) -> f32) -> Self {
        self.0.iter_mut().enumerate().for_each(|(at, level)| *level *= gain_at_column((at % SIZE.width) as f32));
        self
    }
}

fn observe(gate: &mut MotionGate, size: Size, bytes: &[u8], time_s: f32) -> Motion {
    let picture = Picture::new(Format::Grey, Colour::JPEG, size, &[Plane { bytes, stride: size.width }]).unwrap();
    gate.observe(&picture, Duration::from_secs_f32(time_s))
}

/// Films a scene with sensor noise, and gives the time and the result of each frame.
fn film_with(sensitivity: f32, rate_hz: u32, seconds: u32, scene: impl Fn(f32) -> Scene) -> Vec<(f32, Motion)> {
    let mut gate = MotionGate::new(MotionSettings { sensitivity, ..Default::default() });
    let mut state = 1_u32;
    let mut noisy = |level: f32| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (level + (state >> 24) as f32 / 64.0 - 2.0) as u8
    };
    let frame = |time_s: f32| {
        let bytes: Vec<_> = scene(time_s).0.into_iter().map(&mut noisy).collect();
        (time_s, observe(&mut gate, SIZE, &bytes, time_s))
    };
    (0..seconds * rate_hz).map(|index| index as f32 / rate_hz as f32).map(frame).collect()
}

fn film(seconds: u32, scene: impl Fn(f32) -> Scene) -> Vec<(f32, Motion)> {
    film_with(0.5, 5, seconds, scene)
}

#[track_caller]
fn assert_regions(film: &[(f32, Motion)], during_s: Range<f32>, count: usize) {
    for (time_s, motion) in film.iter().filter(|(time_s, _)| during_s.contains(time_s)) {
        assert_eq!(motion.blobs.len(), count, "at {time_s} s: {motion:?}");
    }
}

fn scene_changes_s(film: &[(f32, Motion)]) -> Vec<f32> {
    film.iter().filter(|(_, motion)| motion.scene_changed).map(|&(time_s, _)| time_s).collect()
}

#[test]
fn a_walker_is_boxed_the_same_every_time() {
    let scene = |t: f32| if t < 1.0 { Scene::yard() } else { Scene::yard().with_person(40.0 * t) };
    let frames = film(6, scene);
    assert_regions(&frames, 0.0..1.0, 0);
    assert_regions(&frames, 1.0..6.0, 1);
    let person = Region { left: 0.5, top: 100.0 / 240.0, right: 180.0 / 320.0, bottom: 160.0 / 240.0 };
    assert_eq!(frames[20].1.blobs, [Blob { region: person, moving: true }]);
    assert_eq!(frames, film(6, scene));
}

#[test]
fn a_small_slow_faint_subject_is_kept_unless_sensitivity_is_low() {
    let scene = |t: f32| {
        let left = 50 + (2.0 * t) as usize;
        Scene::yard().paint(left..left + 10, 60..68, |level| if t < 2.0 { level } else { level + 15.0 })
    };
    assert_regions(&film(15, scene), 2.0..15.0, 1);
    assert_regions(&film_with(0.0, 5, 6, scene), 0.0..6.0, 0);
}

#[test]
fn a_subject_who_stops_is_held_for_the_same_time_at_any_frame_rate() {
    for rate_hz in [3, 10] {
        let scene = |t: f32| if t < 1.0 { Scene::yard() } else { Scene::yard().with_person(30.0 * t.min(4.0)) };
        let frames = film_with(0.5, rate_hz, 53, scene);
        assert_regions(&frames, 1.0..47.0, 1);
        assert_regions(&frames, 51.0..53.0, 0);
    }
}

#[test]
fn a_subject_in_the_first_frame_leaves_no_lasting_ghost() {
    let frames = film(8, |t| if t < 5.0 { Scene::yard().with_person(100.0 + 30.0 * t) } else { Scene::yard() });
    assert_regions(&frames, 2.5..5.0, 1);
    assert_regions(&frames, 5.0..8.0, 0);
}

#[test]
fn smooth_changes_of_light_are_not_motion() {
    let dawn = film(20, |t| Scene::yard().lit(|_| 0.5 + t / 20.0));
    let cloud = film(6, |t| Scene::yard().lit(|x| if t < 2.0 { 1.0 } else { 1.0 - 0.25 * x / 320.0 }));
    for frames in [dawn, cloud] {
        assert_regions(&frames, 0.0..20.0, 0);
        assert!(scene_changes_s(&frames).is_empty());
    }
}

#[test]
fn a_light_switch_changes_the_scene_and_hides_no_later_subject() {
    let frames = film(6, |t| match t {
        ..2.0 => Scene::yard().lit(|_| 0.3),
        ..3.0 => Scene::yard(),
        _ => Scene::yard().with_person(40.0 * t),
    });
    assert_eq!(scene_changes_s(&frames), [2.0]);
    assert_regions(&frames, 0.0..3.0, 0);
    assert_regions(&frames, 3.0..6.0, 1);
}

#[test]
fn a_ticking_clock_is_learned() {
    let digit = |t: f32| {
        let strokes = (0..3).filter(|stroke| (t as usize >> stroke) & 1 == 1);
        strokes.fold(Scene::yard(), |scene, stroke| scene.paint(300..310, 6 + 6 * stroke..9 + 6 * stroke, |_| 240.0))
    };
    assert_regions(&film(60, digit), 20.0..60.0, 0);
}

#[test]
fn a_distant_subject_beside_the_clock_is_kept() {
    let scene = |t: f32| {
        let left = (8.0 * t) as usize;
        Scene::yard().paint(left..left + 8, 8..22, |level| if t < 1.0 { level } else { 150.0 })
    };
    assert_regions(&film(20, scene), 1.0..20.0, 1);
}

#[test]
fn only_the_largest_regions_are_kept() {
    let crowd = (0..24).fold(Scene::yard(), |scene, index| {
        let (left, top) = (index % 6 * 50, index / 6 * 60);
        scene.paint(left..left + 8, top..top + 6 + 2 * index, |_| 220.0)
    });
    let frames = film(1, |t| if t == 0.0 { Scene::yard() } else { Scene(crowd.0.clone()) });
    let heights: Vec<_> = frames[1]
        .1
        .blobs
        .iter()
        .map(|blob| blob.region)
        .map(|r| ((r.bottom - r.top) * 240.0).round() as usize)
        .collect();
    assert_eq!(heights, (8..24).rev().map(|index| 6 + 2 * index).collect::<Vec<_>>());
}

#[test]
fn any_size_and_any_order_of_times_is_survived() {
    let mut gate = MotionGate::default();
    for (index, (width, height)) in [(1, 1), (2, 1), (1, 700), (700, 1), (13, 13), (161, 121)].into_iter().enumerate() {
        let (size, flat) = (Size { width, height }, vec![100; width * height]);
        assert_eq!(observe(&mut gate, size, &flat, 5.0).scene_changed, index > 0);
        for time_s in [5.0, 0.0, 1e6] {
            assert_eq!(observe(&mut gate, size, &flat, time_s), Motion::default());
        }
        let mut spotted = flat;
        spotted[width * height * 3 / 4..].fill(255);
        assert!(
            observe(&mut gate, size, &spotted, 1e6)
                .blobs
                .iter()
                .map(|blob| blob.region)
                .all(|r| r.right <= 1.0 && r.bottom <= 1.0)
        );
    }
}

#[test]
fn a_mask_hides_motion_and_a_slow_change_shows_against_an_earlier_picture() {
    let left_half = Polygon::try_from(vec![[0.0, 0.0], [0.5, 0.0], [0.5, 1.0], [0.0, 1.0]]).unwrap();
    let mut gate = MotionGate::new(MotionSettings { masks: [left_half].into(), ..Default::default() });
    let bytes = |scene: Scene| scene.0.into_iter().map(|level| level as u8).collect::<Vec<_>>();
    for step in 0..300 {
        let haze = Scene::yard().paint(200..230, 60..100, |level| level + step as f32 / 8.0);
        let motion = observe(&mut gate, SIZE, &bytes(haze.with_person((step % 100) as f32)), step as f32 / 5.0);
        assert_eq!(motion, Motion::default());
    }
    let earlier = bytes(Scene::yard());
    let earlier = Picture::new(Format::Grey, Colour::JPEG, SIZE, &[Plane { bytes: &earlier, stride: SIZE.width }]);
    let changes = gate.changes_since(&earlier.unwrap()).blobs;
    assert!(matches!(changes[..], [haze] if haze.region.left == 0.625), "{changes:?}");
}
