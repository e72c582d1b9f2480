use Kind::*;

use super::*;
use crate::geometry::Region;
use crate::validation::tests::{after, findings, parcel, sighting};
use crate::validation::{Detail, Findings, Observation, Place, Standard, Verdict};

fn words(findings: &Findings, place: Option<&str>, withdrawn: &[Kind]) -> [String; 2] {
    let setting =
        Setting { still: false, place, zones: &[], titles: &BTreeMap::new(), many: &[], risen: false, withdrawn };
    Words::of(findings.ledger(), setting).map(|words| [words.title, words.description]).unwrap()
}

fn detail(observation: Observation, passed_check: bool) -> Detail {
    Detail { observation, share: 0.9, passed_check, place: Place { frame: 0, region: Region::WHOLE } }
}

#[test]
fn a_detail_is_told_only_if_it_passed_its_check() {
    for (passed, description, verdict) in [
        (true, "A person in an orange top left a package in the hall.", Verdict::Grounded),
        (false, "A person left a package in the hall.", Verdict::Repaired),
    ] {
        let mut findings = findings();
        findings.add(
            &[sighting(Person, 3.0, 0)],
            &[detail(Observation::Colour(Person, "orange"), passed)],
            Standard::InView,
        );
        findings.add_change(&parcel(9, 1), true);
        assert_eq!(words(&findings, Some("in the hall"), &[]), ["Package left in the hall", description]);
        assert_eq!(findings.verdict().0, verdict);
    }
}

#[test]
fn one_of_several_has_fallen_and_a_withdrawal_says_so() {
    let mut findings = findings();
    findings.add(&[sighting(Person, 3.0, 0)], &[detail(Observation::Count(Person, "two"), true)], Standard::InView);
    assert_eq!(words(&findings, None, &[]), ["Two people seen", "Two people were seen."]);
    findings.add(&[sighting(Person, 3.0, 1), sighting(Fall, 3.0, 1)], &[], Standard::InView);
    assert_eq!(words(&findings, None, &[]), ["Person lying down", "A person is lying on the ground."]);
    findings.withdraw(Person);
    assert_eq!(
        words(&findings, None, &[Fall, Person]),
        ["Alert withdrawn", "Correction: no fall and no person after all."]
    );
}

#[test]
fn every_mix_of_kinds_keeps_to_the_limits_and_leads_with_the_worst() {
    for mask in 1..1 << Kind::BUILT_IN.len() {
        let chosen = (0..).zip(Kind::BUILT_IN).filter(|(bit, _)| mask >> bit & 1 == 1);
        let look: Vec<_> = chosen.flat_map(|(_, kind)| [(kind, 3.0), (kind.subject(), 3.0)]).collect();
        let mut findings = after(Standard::InView, &[&look]);
        if mask % 3 == 0 {
            findings.add_change(&parcel(9, 1), true);
        }
        let [title, description] = words(&findings, Some("at the old garden gate"), &[Own("garage_door_open")]);
        assert!(word_count(&title) <= 8 && word_count(&description) <= 25, "{title}: {description}");
        assert_eq!(title.starts_with("Fire"), mask & 1 == 1, "{title}");
    }
}
