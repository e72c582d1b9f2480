//! An alert's words, composed from the kinds that held and from nothing else.

use super::Standard;
use crate::kind::Kind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Words {
    /// At most 8 words.
    pub title: String,
    /// At most 25 words.
    pub description: String,
}

/// For the title, and for the description.
fn names(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Fire => ("fire or smoke", "fire or smoke"),
        Kind::Fall => ("person lying down", "a person lying down"),
        Kind::Person => ("person", "a person"),
        Kind::Package => ("package", "a package"),
        Kind::Vehicle => ("vehicle", "a vehicle"),
        Kind::Dog => ("dog", "a dog"),
        Kind::Cat => ("cat", "a cat"),
        Kind::Wildlife => ("wild animal", "a wild animal"),
        Kind::Animal => ("animal", "an animal"),
    }
}

/// "A, b and c".
fn list(items: &[&str]) -> String {
    let mut text = match items {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    };
    if let Some(initial) = text.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    text
}

impl Words {
    pub fn of(kinds: &[Kind], standard: Standard) -> Option<Self> {
        let named = kinds.iter().filter(|&&kind| kind != Kind::Person || !kinds.contains(&Kind::Fall));
        let (short, long): (Vec<&str>, Vec<&str>) = named.copied().map(names).unzip();
        // The most severe kinds come first, so those are the ones that a long title keeps.
        let title =
            (1..=short.len()).rev().map(|count| list(&short[..count])).find(|title| title.split(' ').count() <= 8)?;
        let verb = match (standard, long.len()) {
            (Standard::InView, 1) => "is in view",
            (Standard::InView, _) => "are in view",
            (Standard::TookPart, 1) => "was seen",
            (Standard::TookPart, _) => "were seen",
        };
        Some(Self { title, description: format!("{} {verb}.", list(&long)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_read_as_a_sentence() {
        let words = Words::of(&[Kind::Fall, Kind::Person, Kind::Package, Kind::Animal], Standard::TookPart).unwrap();
        assert_eq!(words.title, "Person lying down, package and animal");
        assert_eq!(words.description, "A person lying down, a package and an animal were seen.");
        assert_eq!(Words::of(&[], Standard::InView), None);
    }

    #[test]
    fn every_mix_of_kinds_keeps_to_the_limits() {
        for mask in 1..1 << Kind::ALL.len() {
            let kinds: Vec<Kind> = Kind::ALL.into_iter().filter(|&kind| mask >> kind as usize & 1 == 1).collect();
            let Words { title, description } = Words::of(&kinds, Standard::InView).unwrap();
            assert!(title.split(' ').count() <= 8 && description.split(' ').count() <= 25, "{title}: {description}");
        }
    }
}
