//! The things that watchpost can assert.

use serde::{Deserialize, Serialize};

/// In the order that an alert names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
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
}

impl Kind {
    pub const ALL: [Self; 9] = [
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
        ["fire", "fall", "person", "package", "vehicle", "dog", "cat", "wildlife", "animal"][self as usize]
    }

    /// What must be seen before this can be.
    pub fn rests_on(self) -> Option<Self> {
        match self {
            Self::Fall => Some(Self::Person),
            Self::Dog | Self::Cat | Self::Wildlife => Some(Self::Animal),
            _ => None,
        }
    }

    /// Whether it can stand in view for days without being an event.
    pub fn parks(self) -> bool {
        matches!(self, Self::Vehicle | Self::Package)
    }
}

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| format!("there is no kind {name:?}; choose from {}", Self::ALL.map(Self::name).join(", ")))
    }
}
