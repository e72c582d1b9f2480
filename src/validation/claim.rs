//! The layers of claims. Each can rest only on the one below, and actions are the policy's alone.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Signal;
use crate::geometry::Region;
use crate::kind::Kind;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Probability(pub f32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Yes,
    No,
    Unsure,
}

impl Probability {
    pub fn answer(self) -> Answer {
        match self.0 {
            0.7.. => Answer::Yes,
            ..=0.3 => Answer::No,
            _ => Answer::Unsure,
        }
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Asserted,
    /// The evidence is against it, or not yet enough.
    Unproven,
    /// The model offered this detail, and it failed its check.
    Cut,
    /// It was asserted, and later evidence went against it or what it rests on.
    Withdrawn,
}

/// A region of one frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Place {
    /// The `order` of a frame in the trail.
    pub frame: usize,
    pub region: Region,
}

/// What one region of one frame shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observation {
    /// For a fall, that someone is lying on the ground.
    Present(Kind),
    /// Standing in a place that was compared with another frame.
    Placed(Kind),
    /// That place in the other frame.
    Absent(Kind),
    Count(Kind, &'static str),
    Colour(Kind, &'static str),
    Posture(&'static str),
    /// A closer name, such as "deer".
    Called(Kind, &'static str),
}

/// What belongs together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Association {
    /// It is the same one from frame to frame.
    Followed(Kind),
    InZone(Kind, Arc<str>),
    /// The figure on the ground is the person.
    PersonLying,
    /// The package is where the person is or was.
    PackageWithPerson,
    /// Two frames show one place, with it and without.
    SamePlace(Kind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heading {
    Nearer,
    Farther,
    Leftward,
    Rightward,
}

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Inference {
    Fall,
    ParcelLeft,
    ParcelTaken,
    Arrived(Kind),
    Left(Kind),
    Lingering(Kind),
    Moved(Kind, Heading),
}

impl Inference {
    /// One of each that a rule can name.
    const NAMED: [Self; 6] = [
        Self::Fall,
        Self::ParcelLeft,
        Self::ParcelTaken,
        Self::Arrived(Kind::Person),
        Self::Left(Kind::Person),
        Self::Lingering(Kind::Person),
    ];

    /// The same whatever its subject.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fall => "fall",
            Self::ParcelLeft => "parcel_left",
            Self::ParcelTaken => "parcel_taken",
            Self::Arrived(_) => "arrived",
            Self::Left(_) => "left",
            Self::Lingering(_) => "lingering",
            Self::Moved(_, Heading::Nearer) => "came_nearer",
            Self::Moved(_, Heading::Farther) => "went_farther",
            Self::Moved(_, Heading::Leftward) => "went_leftward",
            Self::Moved(_, Heading::Rightward) => "went_rightward",
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Fall => Kind::Fall,
            Self::ParcelLeft | Self::ParcelTaken => Kind::Package,
            Self::Arrived(kind) | Self::Left(kind) | Self::Lingering(kind) | Self::Moved(kind, _) => kind,
        }
    }
}

impl TryFrom<String> for Inference {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let found = Self::NAMED
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(&name.trim().replace([' ', '-'], "_")));
        found.ok_or_else(|| {
            format!("there is no inference {name:?}; choose from {}", Self::NAMED.map(Self::name).join(", "))
        })
    }
}

/// A statement is its claim's `id`.
pub trait Statement: Clone + Ord + Display {
    const LAYER: &str;
    type Below: Clone + Display + fmt::Debug;
}

impl Statement for Observation {
    const LAYER: &str = "observation";
    type Below = std::convert::Infallible;
}

impl Statement for Association {
    const LAYER: &str = "association";
    type Below = Observation;
}

impl Statement for Inference {
    const LAYER: &str = "inference";
    type Below = Association;
}

impl Display for Observation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Present(Kind::Fall) => write!(out, "lying"),
            Self::Present(kind) => write!(out, "{kind}"),
            Self::Placed(kind) => write!(out, "{kind}.placed"),
            Self::Absent(kind) => write!(out, "{kind}.absent"),
            Self::Count(kind, count) => write!(out, "{kind}.count.{count}"),
            Self::Colour(kind, colour) => write!(out, "{kind}.colour.{colour}"),
            Self::Posture(posture) => write!(out, "person.posture.{posture}"),
            Self::Called(kind, name) => write!(out, "{kind}.called.{name}"),
        }
    }
}

impl Display for Association {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Followed(kind) => write!(out, "{kind}.followed"),
            Self::InZone(kind, zone) => write!(out, "{kind}.zone.{zone}"),
            Self::PersonLying => write!(out, "person.lying"),
            Self::PackageWithPerson => write!(out, "package.with_person"),
            Self::SamePlace(kind) => write!(out, "{kind}.same_place"),
        }
    }
}

impl Display for Inference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fall | Self::ParcelLeft | Self::ParcelTaken => out.write_str(self.name()),
            _ => write!(out, "{}.{}", self.kind(), self.name()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Claim<S: Statement> {
    pub standing: Standing,
    pub probability: Probability,
    /// Whether a fitted curve gave the probability of this claim, or of all that it rests on.
    pub calibrated: bool,
    pub place: Place,
    pub signal: Option<Signal>,
    pub rests_on: Vec<S::Below>,
}

/// A claim of any layer, as a record holds it.
#[derive(Clone, Debug, Serialize)]
pub struct ClaimRecord {
    pub id: String,
    pub layer: &'static str,
    pub standing: Standing,
    pub probability: Probability,
    pub answer: Answer,
    pub calibrated: bool,
    #[serde(flatten)]
    pub place: Place,
    pub signal: Option<Signal>,
    pub rests_on: Vec<String>,
}

impl<S: Statement> Claim<S> {
    pub fn holds(&self) -> bool {
        self.standing == Standing::Asserted
    }

    pub fn record(&self, statement: &S) -> ClaimRecord {
        let &Self { standing, probability, calibrated, place, signal, .. } = self;
        let (id, rests_on) = (statement.to_string(), self.rests_on.iter().map(ToString::to_string).collect());
        ClaimRecord {
            id,
            layer: S::LAYER,
            standing,
            probability,
            answer: probability.answer(),
            calibrated,
            place,
            signal,
            rests_on,
        }
    }
}
