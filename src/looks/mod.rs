//! The looks that the worker takes. Each puts some evidence to the detector and the model, and reports signals.
//! None decides what is asserted.

mod compare;
mod details;
mod examiner;
mod remote;
mod survey;
mod track;

use anyhow::Result;
pub use examiner::{Examiner, Tools};
pub use remote::Consultation;
pub use track::TrackLook;

use crate::analyzer::Priority;
use crate::detector::Detection;
use crate::evidence::{Shot, Unreadable};
use crate::geometry::Region;
use crate::kind::Kind;
use crate::validation::{Change, Detail, Place, Sighting, Standard};

pub enum Look {
    /// All that is in a still.
    Still {
        shot: Shot,
        quiet: Option<Shot>,
    },
    /// The whole view of a camera, for a subject that motion cannot have found.
    Survey {
        shot: Shot,
        quiet: Option<Shot>,
    },
    Track(Box<TrackLook>),
    /// A place that differs from the quiet view. `vehicles` says that one has taken part.
    Change {
        shot: Shot,
        quiet: Shot,
        region: Region,
        vehicles: bool,
    },
    /// How many people are in view.
    Count {
        shot: Shot,
    },
    /// Whether fire or smoke is why a view was lost: the last frame that could be read, and one that cannot.
    Loss {
        before: Shot,
        after: Shot,
        quiet: Option<Shot>,
    },
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub sightings: Vec<Sighting>,
    pub details: Vec<Detail>,
    pub changes: Vec<Change>,
    pub standard: Standard,
    /// What the detector made of a track.
    pub named: Option<(Detection, Place)>,
    /// Whether it found more than one person.
    pub crowd: bool,
    /// Whether it named a person who is plainly on their feet.
    pub upright: bool,
    pub unreadable: Option<Unreadable>,
    /// Why a remote analyzer gave no answer.
    pub unanswered: Option<String>,
}

impl Seen {
    fn new(standard: Standard) -> Self {
        Self {
            sightings: Vec::new(),
            details: Vec::new(),
            changes: Vec::new(),
            standard,
            named: None,
            crowd: false,
            upright: false,
            unreadable: None,
            unanswered: None,
        }
    }

    fn unreadable(why: Unreadable) -> Self {
        Self { unreadable: Some(why), ..Self::new(Standard::Still) }
    }

    pub fn unanswered(why: String) -> Self {
        Self { unanswered: Some(why), ..Self::new(Standard::Still) }
    }

    /// Takes the word of a `second` look on those `doubted` kinds that it judged, and on what rests on them.
    pub fn settle(&mut self, doubted: &[Kind], second: Self) {
        let settled: Vec<Kind> = doubted.iter().copied().filter(|&kind| second.sighting(kind).is_some()).collect();
        self.sightings.retain(|each| !each.kind.is_among(&settled));
        self.sightings.extend(second.sightings.into_iter().filter(|each| each.kind.is_among(&settled)));
        self.details.retain(|each| !each.observation.kind().is_among(&settled));
        self.details.extend(second.details.into_iter().filter(|each| each.observation.kind().is_among(&settled)));
    }

    pub fn sighting(&self, kind: Kind) -> Option<&Sighting> {
        self.sightings.iter().find(|each| each.kind == kind)
    }
}

impl Look {
    /// `raised` says whether the camera's event has been.
    pub fn priority(&self, raised: bool) -> Priority {
        match self {
            Self::Loss { .. } => Priority::Alert,
            Self::Track(look) if !raised || look.plan.pressing => Priority::Alert,
            Self::Track(look) if look.plan.kind.is_some() && !look.plan.curious => Priority::Refinement,
            Self::Count { .. } => Priority::Refinement,
            _ => Priority::News,
        }
    }

    /// What the camera's event asserts already.
    pub fn known(&self) -> &[Kind] {
        if let Self::Track(look) = self { &look.known } else { &[] }
    }

    pub fn take(&self, examiner: &mut Examiner) -> Result<Seen> {
        let _span = tracing::debug_span!("look").entered();
        match self {
            Self::Still { shot, quiet } => examiner.survey(shot, quiet.as_ref(), Standard::InView),
            Self::Survey { shot, quiet } => examiner.survey(shot, quiet.as_ref(), Standard::Still),
            Self::Track(look) => examiner.track(look),
            Self::Change { shot, quiet, region, vehicles } => examiner.compare(shot, quiet, *region, *vehicles),
            Self::Count { shot } => examiner.count_people(shot),
            Self::Loss { before, after, quiet } => examiner.loss(before, after, quiet.as_ref()),
        }
    }
}
