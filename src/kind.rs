//! The things that watchpost can assert.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const MAX_NAME_BYTES: usize = 40;

/// In the order that an alert names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Fire,
    Fall,
    Person,
    Package,
    Vehicle,
    Dog,
    Cat,
    Wildlife,
    /// An animal whose species is unsure.
    Animal,
    /// One from the config.
    Own(&'static str),
}

impl Kind {
    pub const BUILT_IN: [Self; 9] = [
        Self::Fire,
        Self::Fall,
        Self::Person,
        Self::Package,
        Self::Vehicle,
        Self::Dog,
        Self::Cat,
        Self::Wildlife,
        Self::Animal,
    ];
    pub const SPECIES: [Self; 3] = [Self::Dog, Self::Cat, Self::Wildlife];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fire => "fire",
            Self::Fall => "fall",
            Self::Person => "person",
            Self::Package => "package",
            Self::Vehicle => "vehicle",
            Self::Dog => "dog",
            Self::Cat => "cat",
            Self::Wildlife => "wildlife",
            Self::Animal => "animal",
            Self::Own(name) => name,
        }
    }

    /// What must be seen before this can be.
    pub fn rests_on(self) -> Option<Self> {
        match self {
            Self::Fall => Some(Self::Person),
            Self::Dog | Self::Cat | Self::Wildlife => Some(Self::Animal),
            _ => None,
        }
    }

    /// What a track of it is a track of.
    pub fn subject(self) -> Self {
        self.rests_on().unwrap_or(self)
    }

    /// Whether a list of kinds in the config takes this in: `animal` covers every species, and `person` a fall.
    pub fn is_among(self, kinds: &[Self]) -> bool {
        kinds.contains(&self) || kinds.contains(&self.subject())
    }

    /// Whether it can stand in view for days without being an event.
    pub fn parks(self) -> bool {
        matches!(self, Self::Vehicle | Self::Package | Self::Own(_))
    }

    pub fn is_emergency(self) -> bool {
        matches!(self, Self::Fire | Self::Fall)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Any well-formed name is a kind. Whoever reads the file checks that it is a known one.
impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?.trim().to_lowercase();
        let fits = |letter: char| letter.is_alphanumeric() || "_- ".contains(letter);
        match Self::BUILT_IN.into_iter().find(|kind| kind.name() == name) {
            Some(kind) => Ok(kind),
            // Files are read once, at the start, and their sizes are limited.
            None if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(fits) => Ok(Self::Own(name.leak())),
            None => Err(de::Error::custom(format!("a kind's name has 1 to {MAX_NAME_BYTES} letters, digits, _ or -"))),
        }
    }
}
