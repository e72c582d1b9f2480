use std::sync::Arc;

use Kind::*;
use Standard::*;

use super::*;
use crate::analyzer::Witness;
use crate::geometry::Region;
use crate::kind::Kind;

/// A margin of 1 is a yes, and 3 is sure.
pub fn findings() -> Findings {
    let curves = Kind::BUILT_IN.map(|kind| (kind, Curve { midpoint: 0.0, slope: 1.0, detector: 0.0 }));
    Findings::new(Arc::new(Calibration::new(curves.into())))
}

pub fn sighting(kind: Kind, margin: f32, frame: usize) -> Sighting {
    Sighting {
        kind,
        signal: Signal { margin, detector: None, rise: None, witness: Witness::LOCAL },
        place: Place { frame, region: Region::WHOLE },
    }
}

fn risen(kind: Kind, margin: f32, rise: f32, frame: usize) -> Sighting {
    Sighting {
        signal: Signal { margin, detector: None, rise: Some(rise), witness: Witness::LOCAL },
        ..sighting(kind, margin, frame)
    }
}

fn named(kind: Kind, score: f32, frame: usize) -> Sighting {
    Sighting {
        signal: Signal { margin: 3.0, detector: Some(score), rise: None, witness: Witness::LOCAL },
        ..sighting(kind, 3.0, frame)
    }
}

pub fn after(standard: Standard, looks: &[&[(Kind, f32)]]) -> Findings {
    let mut findings = findings();
    for (frame, look) in looks.iter().enumerate() {
        findings.add(
            &look.iter().map(|&(kind, margin)| sighting(kind, margin, frame)).collect::<Vec<_>>(),
            &[],
            standard,
        );
    }
    findings
}

/// A package that is in frame `with`, and not in frame `without`.
pub fn parcel(with: usize, without: usize) -> Change {
    Change { with: risen(Package, 3.0, 6.0, with), without: Place { frame: without, region: Region::WHOLE } }
}

fn kinds(standard: Standard, looks: &[&[(Kind, f32)]]) -> Vec<Kind> {
    after(standard, looks).ledger().kinds()
}

fn kinds_of(standard: Standard, sightings: &[Sighting]) -> Vec<Kind> {
    let mut findings = findings();
    sightings.iter().for_each(|&sighting| _ = findings.add(&[sighting], &[], standard));
    findings.ledger().kinds()
}

#[test]
fn a_claim_needs_what_it_rests_on() {
    assert_eq!(kinds(InView, &[&[(Fall, 9.0), (Dog, 9.0), (Person, -9.0)]]), []);
    assert_eq!(kinds(InView, &[&[(Fall, 9.0), (Person, 1.0), (Dog, 9.0), (Animal, 1.0)]]), [Fall, Person, Dog]);
    assert_eq!(kinds(InView, &[&[(Animal, 3.0), (Dog, 0.2), (Cat, -0.2)]]), [Animal]);
}

#[test]
fn doubt_abstains_and_an_empty_view_does_not() {
    assert_eq!(
        after(InView, &[&[(Person, 0.0)]]).verdict(),
        (Verdict::Abstained, Some("not sure enough of: person".into()))
    );
    assert_eq!(after(InView, &[&[(Person, -5.0)]]).verdict(), (Verdict::Unsupported, None));
}

#[test]
fn in_video_a_yes_must_be_sure_or_repeated_on_another_frame() {
    let (weak, none) = (&[(Person, 1.0)][..], &[(Person, -5.0)][..]);
    assert_eq!(kinds(Moving, &[weak, none, weak]), []);
    assert_eq!(kinds(Moving, &[weak, weak, none]), [Person]);
    assert_eq!(
        (kinds(Moving, &[&[(Person, 3.0)]]), kinds_of(Moving, &[named(Person, 0.6, 0)])),
        (vec![], vec![Person])
    );
    assert_eq!(kinds_of(Moving, &[sighting(Person, 1.0, 7); 3]), []);
}

#[test]
fn a_person_beside_an_animal_must_be_plain_twice() {
    let with_deer = |scores: &[f32]| {
        let people = (1..).zip(scores).map(|(frame, &score)| named(Person, score, frame));
        kinds_of(Moving, &std::iter::once(named(Animal, 0.9, 0)).chain(people).collect::<Vec<_>>())
    };
    assert_eq!(
        [with_deer(&[0.99]), with_deer(&[0.8, 0.8]), with_deer(&[0.99, 0.99])],
        [&[Animal][..], &[Animal], &[Person, Animal]]
    );
}

#[test]
fn what_keeps_still_must_be_new_to_the_view_or_named() {
    assert_eq!(kinds(Still, &[&[(Animal, 5.0)], &[(Animal, 5.0)]]), []);
    assert_eq!(kinds_of(Still, &[risen(Animal, 5.0, 0.3, 0), risen(Animal, 5.0, 0.3, 1)]), []);
    assert_eq!(kinds_of(Still, &[risen(Animal, 5.0, 3.0, 0)]), [Animal]);
    assert_eq!(kinds(Still, &[&[(Person, 5.0), (Fall, 5.0)]]), [Fall, Person]);
    assert_eq!(kinds(Still, &[&[(Person, 1.0), (Fall, 1.0)][..]; 2]), [Fall, Person]);
}

#[test]
fn a_kind_with_no_calibration_needs_a_wide_rise() {
    let own = Own("garage_open");
    assert_eq!(kinds_of(InView, &[risen(own, 3.0, 2.0, 0), sighting(own, 3.0, 1), risen(own, -1.0, 5.0, 2)]), []);
    assert_eq!(kinds_of(InView, &[risen(own, 3.0, 3.0, 0)]), [own]);
}

#[test]
fn a_species_waits_for_a_second_look_and_can_be_withdrawn() {
    let (dog, cat) = (&[(Animal, 4.0), (Dog, 3.0), (Cat, -3.0)][..], &[(Animal, 4.0), (Dog, -5.0), (Cat, 3.0)][..]);
    let animal = &[(Animal, 4.0)][..];
    assert_eq!((kinds(Moving, &[animal, dog]), kinds(Moving, &[animal, dog, dog])), (vec![Animal], vec![Dog]));
    let findings = after(Moving, &[dog, dog, cat, cat]);
    assert_eq!((findings.ledger().kinds(), findings.verdict().0), (vec![Animal], Verdict::Repaired));
}

#[test]
fn a_withdrawal_takes_down_all_that_rests_on_it() {
    let mut findings = after(InView, &[&[(Person, 3.0), (Fall, 3.0)]]);
    assert!(findings.ledger().is_grounded(Inference::Fall));
    findings.withdraw(Person);
    assert!(findings.ledger().records().iter().all(|claim| claim.standing == Standing::Withdrawn));
}

#[test]
fn the_order_of_the_frames_tells_left_from_taken() {
    let story = |change: Change, by_person| {
        let mut findings = after(InView, &[&[(Person, 3.0)]]);
        findings.add_change(&change, by_person);
        findings.ledger().inferences().collect::<Vec<_>>()
    };
    assert_eq!(
        [story(parcel(9, 1), true), story(parcel(1, 9), true)],
        [[Inference::ParcelLeft], [Inference::ParcelTaken]]
    );
    assert_eq!(story(parcel(9, 1), false), [Inference::Arrived(Package)]);
    assert_eq!(story(Change { with: risen(Package, 5.0, 3.0, 9), ..parcel(9, 1) }, true), [], "one was there already");
}

#[test]
fn a_reversed_journey_has_the_reversed_heading() {
    let heading = |regions: [[f32; 4]; 2], alone| {
        let (mut findings, ends) = (
            after(InView, &[&[(Person, 3.0)]]),
            [0, 1].map(|frame| Place { frame, region: Region::new(regions[frame]) }),
        );
        findings.follow(&Journey { kind: Person, ends, alone, over: true });
        findings.ledger().inferences().next().map(Inference::name)
    };
    let (far, near, cut) = ([0.4, 0.2, 0.45, 0.4], [0.4, 0.3, 0.55, 0.9], [0.4, 0.0, 0.45, 0.1]);
    assert_eq!([heading([far, near], true), heading([near, far], true)], [Some("came_nearer"), Some("went_farther")]);
    assert_eq!([heading([far, near], false), heading([cut, near], true)], [None; 2]);
}

#[test]
fn every_calibration_in_the_catalog_is_current_and_whole() {
    for text in watchpost_models::catalog::CALIBRATIONS {
        let file: CalibrationFile = toml::from_str(text).unwrap();
        assert_eq!((file.prompt_revision, file.alone.len()), (crate::analyzer::PROMPT_REVISION, Kind::BUILT_IN.len()));
    }
}

#[test]
fn a_parcel_that_was_only_moved_was_not_taken() {
    let mut findings = after(InView, &[&[(Person, 3.0)]]);
    [parcel(1, 9), parcel(9, 1)].iter().for_each(|change| _ = findings.add_change(change, true));
    assert_eq!(findings.ledger().inferences().collect::<Vec<_>>(), [Inference::ParcelLeft]);
}

#[test]
fn a_calibration_holds_only_for_its_own_model_detector_and_question() {
    let catalog: CalibrationFile = toml::from_str(watchpost_models::catalog::CALIBRATIONS[0]).unwrap();
    let own = Own("gate");
    let asking = |question: &str| CalibrationFile { questions: [(own, question.into())].into(), ..catalog.clone() };
    let file = CalibrationFile { alone: [(own, catalog.alone[&Person])].into(), ..asking("Open?") };
    let covers = |setup, kind| Calibration::of(&setup, Some(&file)).unwrap().covers(kind);
    assert!(covers(asking("Open?"), own) && covers(asking("Shut?"), Person) && !covers(asking("Shut?"), own));

    let named = |setup| {
        Calibration::of(&setup, None)
            .unwrap()
            .probability(Person, Signal { margin: 2.0, detector: Some(1.0), rise: None, witness: Witness::LOCAL })
    };
    assert!(named(catalog.clone()) > named(CalibrationFile { detector_sha256: None, ..catalog.clone() }));
    let other = CalibrationFile { source_sha256: String::new(), ..catalog.clone() };
    assert!(!Calibration::of(&other, None).unwrap().covers(Person) && Calibration::of(&other, Some(&file)).is_err());
}

#[test]
fn a_remote_answer_gets_no_local_curve_and_a_stated_yes_needs_a_no_for_the_quiet_view() {
    let answer = |stated, margin, rise| {
        let signal = Signal { margin, detector: None, rise, witness: Witness { analyzer: "far", stated } };
        findings().calibration.probability(Person, signal).answer()
    };
    assert_eq!([2.0, 4.5].map(|margin| answer(false, margin, None)), [Answer::No, Answer::Yes]);
    let expected = [Answer::Yes, Answer::Unsure, Answer::No];
    assert_eq!([5.0, 0.0, -5.0].map(|margin| answer(true, margin, None)), expected);
    assert_eq!([10.0, 5.0, 0.0].map(|rise| answer(true, 5.0, Some(rise))), expected);
}
