use serde::Serialize;

use crate::kind::Kind;
use crate::motion::Region;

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    /// Something is in this region of this frame.
    Observation,
    /// A reading of what was observed.
    Inference,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Claim {
    /// A record has one claim for each kind, so the kind also names the claim.
    #[serde(rename = "id")]
    pub kind: Kind,
    pub layer: Layer,
    /// Given the claims that it rests on.
    pub probability: Probability,
    pub answer: Answer,
    /// Whether the record asserts it. A yes is not enough for what was there before, or was seen once in a video.
    pub asserted: bool,
    pub margin: f32,
    /// The `order` of a frame in the trail.
    pub frame: usize,
    pub region: Region,
    pub rests_on: Vec<Kind>,
}
