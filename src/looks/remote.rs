//! What a remote analyzer is sent of a frame, and what its answers are held against.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use watchpost_remote::Detail;

use super::examiner::{Examiner, REGION_SIDE, frame_side};
use crate::analyzer::{Cores, Inquiry, Priority, Reading, Remote, Topic};
use crate::detector::{Detection, NAMED};
use crate::evidence::{Shot, export, head_of, levels};
use crate::geometry::Region;
use crate::kind::Kind;
use crate::record::Asked;
use crate::validation::{Backing, LocalEvidence};

/// A needless blur costs less than a face, so a doubtful box is enough.
const MAYBE_PERSON: f32 = 0.2;

/// The terms of one look by a remote analyzer. It is taken on a thread of its own.
#[derive(Clone, Copy)]
pub struct Consultation<'a> {
    pub remote: &'a Remote,
    pub deadline: Instant,
    pub blur_heads: bool,
    /// Where the detector's passes are sent, and how pressing they are.
    pub cores: &'a Cores,
    pub priority: Priority,
}

impl Examiner<'_> {
    /// All that the detector finds in `shot`, once it has seen the whole of `crop`.
    fn boxes_in(&mut self, shot: &Shot, crop: Region) -> Result<Vec<Detection>> {
        if !self.searched.iter().any(|(place, _)| place.frame == shot.order && crop.share_in(place.region) > 0.99) {
            self.detect(shot, crop, if crop == Region::WHOLE { frame_side(shot) } else { REGION_SIDE })?;
        }
        let searched = self.searched.iter().filter(|(place, _)| place.frame == shot.order);
        Ok(searched.flat_map(|(_, found)| found).copied().collect())
    }

    fn heads(&self, shot: &Shot, boxes: &[Detection]) -> Vec<Region> {
        let people = boxes.iter().filter(|each| each.kind == Kind::Person && each.score >= MAYBE_PERSON);
        // A vehicle's box may be of one that is parked behind whoever moves.
        let named = || boxes.iter().filter(|each| each.score >= NAMED && each.kind != Kind::Vehicle);
        let is_named = |motion: &Region| named().any(|each| motion.likeness(each.region) > 0.3);
        let unnamed = self.motion.filter(|motion| !is_named(motion));
        // It may well be a parcel or a flame, so less of it is given up.
        let top = unnamed.map(|motion| motion.part(Region::new([0.0, 0.0, 1.0, 1.0 / 3.0])));
        people.map(|each| head_of(each.region, shot.size())).chain(top).collect()
    }

    pub(super) fn ask_remote(
        &mut self,
        Consultation { remote, deadline, blur_heads, .. }: Consultation,
        (shot, crop): (&Shot, Region),
        topics: &[Topic],
        baseline_for: Option<&Shot>,
    ) -> Result<Reading> {
        let boxes = self.boxes_in(shot, crop)?;
        let heads = if blur_heads { self.heads(shot, &boxes) } else { Vec::new() };
        let (pixels, longest) =
            (crop.pixels(shot.size()), if remote.settings.detail == Detail::Low { 512 } else { 1024 });
        let (sent, levels) = self.with_picture(shot, |picture| {
            let levels = levels(&picture, pixels);
            export(&picture, pixels, levels, longest, &heads).map(|sent| (sent, levels))
        })?;

        let (tools, motion, masks, mut citations) = (self.tools, self.motion, self.masks, BTreeMap::new());
        let holds = |kind, cited: Option<Region>| {
            let boxes = tools.detector.as_ref().is_some_and(|detector| detector.knows(kind)).then_some(&boxes[..]);
            let citation = LocalEvidence { boxes, motion, masks }.check(kind, cited.map(|cited| crop.part(cited)));
            citations.insert(kind, citation);
            citation.backing != Backing::None
        };
        let (inquiry, name) =
            (Inquiry { jpeg: &sent.jpeg, questions: &tools.questions, topics, deadline }, remote.settings.name);
        let tries = self.work.tally(name).requests;
        let reading = remote.ask(&inquiry, holds, &mut self.work);
        // A picture that may have left the box is in the trail, whether or not it was answered.
        if self.work.tally(name).requests > tries {
            let asked = Asked { citations, ..Asked::new(topics, reading.as_ref().ok()) };
            self.work.sent(shot, masks, (name, asked), (&sent, levels), baseline_for.map(|shot| shot.order));
        }
        Ok(reading?)
    }
}
