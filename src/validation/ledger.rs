//! An event's claims. A higher claim can be entered only on lower ones that hold, and falls with them.

use std::collections::BTreeMap;

use super::claim::Statement;
use super::{Association, Claim, ClaimRecord, Inference, Observation, Place, Probability, Standing};
use crate::detector::NAMED;
use crate::geometry::Region;
use crate::kind::Kind;

type Layer<S> = BTreeMap<S, Claim<S>>;

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    observations: Layer<Observation>,
    associations: Layer<Association>,
    inferences: Layer<Inference>,
}

fn holding<S: Statement>(layer: &Layer<S>) -> impl Iterator<Item = &S> {
    layer.iter().filter(|(_, claim)| claim.holds()).map(|(statement, _)| statement)
}

/// Enters `statement`, as likely as its weakest support. Its place is the last one's unless given.
fn build<S: Statement<Below: Statement>>(
    layer: &mut Layer<S>,
    below: &Layer<S::Below>,
    statement: S,
    rests_on: &[S::Below],
    place: Option<Place>,
) {
    let supports: Option<Vec<_>> =
        rests_on.iter().map(|support| below.get(support).filter(|claim| claim.holds())).collect();
    let Some(supports) = supports.filter(|_| !layer.get(&statement).is_some_and(Claim::holds)) else { return };
    let Some(place) = place.or(supports.last().map(|claim| claim.place)) else { return };
    let probability = supports.iter().map(|claim| claim.probability).fold(Probability(1.0), Probability::min);
    let (calibrated, rests_on) = (supports.iter().all(|claim| claim.calibrated), rests_on.into());
    layer.insert(
        statement,
        Claim { standing: Standing::Asserted, probability, calibrated, place, signal: None, rests_on },
    );
}

fn topple<S: Statement<Below: Statement>>(layer: &mut Layer<S>, below: &Layer<S::Below>) {
    for claim in layer.values_mut().filter(|claim| !claim.rests_on.iter().all(|support| below[support].holds())) {
        claim.standing = Standing::Withdrawn;
    }
}

impl Observation {
    pub fn kind(self) -> Kind {
        match self {
            Self::Posture(_) => Kind::Person,
            Self::Present(kind)
            | Self::Placed(kind)
            | Self::Absent(kind)
            | Self::Count(kind, _)
            | Self::Colour(kind, _)
            | Self::Called(kind, _) => kind,
        }
    }
}

impl Ledger {
    /// Keeps the claim that a statement was asserted on, or else its likeliest so far.
    pub fn observe(&mut self, statement: Observation, claim: Claim<Observation>) {
        let replaces = |old: &Claim<_>| match old.standing {
            Standing::Asserted => false,
            Standing::Withdrawn => claim.holds(),
            Standing::Unproven | Standing::Cut => claim.holds() || claim.probability > old.probability,
        };
        if self.observations.get(&statement).is_none_or(replaces) {
            self.observations.insert(statement, claim);
        }
    }

    pub fn associate(&mut self, statement: Association, rests_on: &[Observation], place: Option<Place>) {
        build(&mut self.associations, &self.observations, statement, rests_on, place);
    }

    pub fn infer(&mut self, statement: Inference, rests_on: &[Association]) {
        build(&mut self.inferences, &self.associations, statement, rests_on, None);
    }

    /// Takes back `kind`, all that was said of it, and all that rests on that.
    pub fn withdraw(&mut self, kind: Kind) {
        for (_, claim) in self
            .observations
            .iter_mut()
            .filter(|(statement, claim)| claim.holds() && statement.kind().is_among(&[kind]))
        {
            claim.standing = Standing::Withdrawn;
        }
        topple(&mut self.associations, &self.observations);
        topple(&mut self.inferences, &self.associations);
    }

    pub fn presence(&self, kind: Kind) -> Option<&Claim<Observation>> {
        self.observations.get(&Observation::Present(kind))
    }

    /// Where it came to rest or was taken from, or else where it was seen; and whether that is its box, not a crop.
    pub fn resting_place(&self, kind: Kind) -> Option<(Region, bool)> {
        let placed = self.observations.get(&Observation::Placed(kind)).map(|claim| (claim.place.region, true));
        let (region, subject) = (self.presence(kind)?.place.region, self.presence(kind.subject())?);
        let named = subject.signal.and_then(|signal| signal.detector) >= Some(NAMED) && subject.place.region == region;
        placed.or(Some((region, named)))
    }

    pub fn region_of(&self, statement: Observation) -> Option<Region> {
        self.observations.get(&statement).map(|claim| claim.place.region)
    }

    /// Takes back an inference whose supports still hold.
    pub fn retract(&mut self, inference: Inference) {
        self.inferences.entry(inference).and_modify(|claim| claim.standing = Standing::Withdrawn);
    }

    pub fn asserts(&self, kind: Kind) -> bool {
        self.presence(kind).is_some_and(Claim::holds)
    }

    /// What is asserted. A species stands in for `animal`.
    pub fn kinds(&self) -> Vec<Kind> {
        let named = Kind::SPECIES.iter().any(|&kind| self.asserts(kind));
        let present = self
            .observations()
            .filter_map(|each| if let Observation::Present(kind) = each { Some(kind) } else { None });
        present.filter(|&kind| !(named && kind == Kind::Animal)).collect()
    }

    /// These three give only what holds.
    pub fn observations(&self) -> impl Iterator<Item = Observation> {
        holding(&self.observations).copied()
    }

    pub fn associations(&self) -> impl Iterator<Item = &Association> {
        holding(&self.associations)
    }

    pub fn inferences(&self) -> impl Iterator<Item = Inference> {
        holding(&self.inferences).copied()
    }

    /// The zones that `kind` was in. A fall has its own, which need not be those that the person walked through.
    pub fn zones(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.associations().filter_map(move |each| match each {
            Association::InZone(subject, zone)
                if *subject == if kind == Kind::Fall { kind } else { kind.subject() } =>
            {
                Some(&**zone)
            }
            _ => None,
        })
    }

    /// The zones that `inference` happened in.
    pub fn zones_of(&self, inference: Inference) -> Vec<&str> {
        let supports = self.inferences.get(&inference).into_iter().flat_map(|claim| &claim.rests_on);
        let own =
            supports.filter_map(|each| if let Association::InZone(_, zone) = each { Some(&**zone) } else { None });
        match inference {
            Inference::Moved(..) => Vec::new(),
            _ if inference.kind().parks() || inference == Inference::Fall => self.zones(inference.kind()).collect(),
            _ => own.collect(),
        }
    }

    /// Whether it holds, on calibrated observations all the way down.
    pub fn is_grounded(&self, inference: Inference) -> bool {
        self.inferences.get(&inference).is_some_and(|claim| claim.holds() && claim.calibrated)
    }

    /// Every observation, whatever its standing.
    pub(super) fn weighed(&self) -> impl Iterator<Item = (&Observation, &Claim<Observation>)> {
        self.observations.iter()
    }

    /// The frames that the claims cite.
    pub fn frames(&self) -> Vec<usize> {
        fn frames<S: Statement>(layer: &Layer<S>) -> impl Iterator<Item = usize> {
            layer.values().map(|claim| claim.place.frame)
        }
        frames(&self.observations).chain(frames(&self.associations)).chain(frames(&self.inferences)).collect()
    }

    pub fn records(&self) -> Vec<ClaimRecord> {
        fn records<S: Statement>(layer: &Layer<S>) -> impl Iterator<Item = ClaimRecord> {
            layer.iter().map(|(statement, claim)| claim.record(statement))
        }
        records(&self.observations).chain(records(&self.associations)).chain(records(&self.inferences)).collect()
    }
}
