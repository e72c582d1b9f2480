//! An alert's words, composed from the claims that hold and the user's own names, and from nothing else.

mod phrases;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use phrases::Subject;

use crate::evidence::Unreadable;
use crate::kind::Kind;
use crate::tracker::Zone;
use crate::validation::{Inference, Ledger};

pub const TITLE_WORDS: usize = 8;
const DESCRIPTION_WORDS: usize = 25;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Words {
    pub title: String,
    pub description: String,
}

/// What the words need besides the claims.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// Stills are told in the present tense.
    pub still: bool,
    /// The camera's own, such as "in the hall".
    pub place: Option<&'a str>,
    pub zones: &'a [Zone],
    /// For the user's own kinds.
    pub titles: &'a BTreeMap<Kind, String>,
    /// The kinds that have had more than one track, whose colour may belong to another one than their deeds.
    pub many: &'a [Kind],
    /// Whether someone who fell is up again.
    pub risen: bool,
    /// What the last revision asserted, and this one takes back.
    pub withdrawn: &'a [Kind],
}

/// "a, b and c".
fn list(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// Joins the parts that are not empty, and begins with a capital.
fn sentence<T: AsRef<str>>(parts: &[T]) -> String {
    let text = parts.iter().map(T::as_ref).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn word_count(text: &str) -> usize {
    text.split_whitespace().count()
}

impl Words {
    pub fn of(ledger: &Ledger, setting: Setting) -> Option<Self> {
        // A fall is told as the person's.
        let kinds = ledger.kinds().into_iter().filter(|&kind| kind != Kind::Fall);
        let subjects: Vec<Subject> = kinds.map(|kind| Subject { kind, ledger, setting }).collect();
        let taken_back: Vec<String> =
            setting.withdrawn.iter().map(|kind| format!("no {}", kind.name().replace('_', " "))).collect();
        let correction = (!taken_back.is_empty())
            .then(|| format!("Correction: {} after all.", list(&taken_back[..taken_back.len().min(3)])));
        if subjects.is_empty() {
            return Some(Self { title: "Alert withdrawn".into(), description: correction? });
        }
        // The most severe subjects come first, so those are the ones that a long text keeps.
        let shorter = || (1..=subjects.len()).rev().flat_map(|count| [(count, true), (count, false)]);
        let title =
            shorter().map(|(count, full)| title(&subjects[..count], full)).find(|text| word_count(text) <= TITLE_WORDS);
        let description = shorter().map(|(count, full)| {
            sentence(&[correction.clone().unwrap_or_default(), description(&subjects[..count], full)])
        });
        let description = description.chain(correction.clone()).find(|text| word_count(text) <= DESCRIPTION_WORDS);
        Some(Self { title: title?, description: description? })
    }

    /// For a camera that cannot be read.
    pub fn of_notice(why: Unreadable, sudden: bool) -> Self {
        let (title, how) = if sudden {
            ("Camera view lost suddenly", "was lost suddenly")
        } else {
            ("Camera view unreadable", "cannot be read")
        };
        Self { title: title.into(), description: format!("The view {how}. {}.", sentence(&[why.to_string()])) }
    }
}

fn title(subjects: &[Subject], full: bool) -> String {
    // An emergency, or else a parcel's story, has the title to itself.
    let lead =
        subjects.iter().find(|each| each.is_emergency()).or(subjects.iter().find(|each| each.parcel_deed().is_some()));
    let told = lead.map_or(subjects, std::slice::from_ref);
    let (names, alone): (Vec<String>, _) =
        (told.iter().map(|each| each.headline(told.len() == 1)).collect(), told.len() == 1);
    let place = common_place(told.iter()).filter(|_| full);
    let seen = if alone && place.is_none() && told[0].is_bare() { "seen" } else { "" };
    sentence(&[&*list(&names), place.unwrap_or(seen)])
}

fn description(subjects: &[Subject], full: bool) -> String {
    let by_person = |each: &Subject| {
        let with_person = each.parcel_deed().is_some() || each.is_with_person();
        each.kind == Kind::Package && with_person && subjects.iter().any(|other| other.kind == Kind::Person)
    };
    let is_eventful = |each: &&Subject| {
        let worth_telling = |deed: Inference| full || !matches!(deed, Inference::Moved(..));
        let has_parcel = each.kind == Kind::Person && subjects.iter().any(by_person);
        let has_deed = each.ledger.inferences().any(|deed| deed.kind() == each.kind.subject() && worth_telling(deed));
        each.is_emergency() || matches!(each.kind, Kind::Own(_)) || has_parcel || has_deed || subjects.len() == 1
    };
    // Each subject with a story gets a sentence, and the others share one.
    let (told, others): (Vec<&Subject>, Vec<&Subject>) =
        subjects.iter().filter(|each| !by_person(each)).partition(is_eventful);
    let mut sentences: Vec<String> = told.iter().map(|each| sentence(&each.clause(full)) + ".").collect();
    if let Some(first) = others.first() {
        let place = common_place(others.iter().copied()).filter(|_| full && told.is_empty());
        let verb = match (first.setting.still, others.len() > 1 || first.count().is_some()) {
            (true, false) => "is",
            (true, true) => "are",
            (false, false) => "was seen",
            (false, true) => "were seen",
        };
        let nouns = list(&others.iter().map(|each| each.noun(full)).collect::<Vec<_>>());
        let place = place.unwrap_or(if first.setting.still { "in view" } else { "" });
        sentences.push(sentence(&[&*nouns, verb, place, if told.is_empty() { "" } else { "too" }]) + ".");
    }
    sentences.join(" ")
}

/// One place cannot stand for subjects that are in different ones.
fn common_place<'a: 'b, 'b>(mut subjects: impl Iterator<Item = &'b Subject<'a>>) -> Option<&'a str> {
    subjects.next()?.named_place().filter(|&place| subjects.all(|each| each.named_place() == Some(place)))
}
