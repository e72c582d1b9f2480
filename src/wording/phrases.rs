//! The phrases for one subject. Each is used only if its claim holds.

use super::{Setting, list};
use crate::kind::Kind;
use crate::validation::{Association, Heading, Inference, Ledger, Observation};

#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub kind: Kind,
    pub ledger: &'a Ledger,
    pub setting: Setting<'a>,
}

fn with_article(words: &str) -> String {
    format!("{} {words}", if words.starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" })
}

impl<'a> Subject<'a> {
    fn detail(&self, pick: impl Fn(Observation) -> Option<&'static str>) -> impl Iterator<Item = &'static str> {
        self.ledger.observations().filter(|each| each.kind().subject() == self.kind.subject()).filter_map(pick)
    }

    fn infers(&self, inference: Inference) -> bool {
        self.ledger.inferences().any(|each| each == inference)
    }

    fn has_fallen(&self) -> bool {
        self.kind == Kind::Person && self.infers(Inference::Fall)
    }

    /// With others about, the one who stands may not be the one who fell.
    fn is_up_again(&self) -> bool {
        self.setting.risen && !self.is_mixed()
    }

    pub fn is_emergency(&self) -> bool {
        self.kind == Kind::Fire || self.has_fallen()
    }

    pub fn is_with_person(&self) -> bool {
        self.ledger.associations().any(|each| *each == Association::PackageWithPerson)
    }

    pub fn parcel_deed(&self) -> Option<Inference> {
        [Inference::ParcelTaken, Inference::ParcelLeft]
            .into_iter()
            .find(|&deed| self.kind == Kind::Package && self.infers(deed))
    }

    fn animals(&self) -> usize {
        self.ledger.kinds().into_iter().filter(|kind| kind.subject() == Kind::Animal).count()
    }

    /// Whether its looks and its deeds may belong to different ones.
    fn is_mixed(&self) -> bool {
        let counted = self.detail(|each| matches!(each, Observation::Count(..)).then_some("")).next().is_some();
        let postured = self.detail(|each| matches!(each, Observation::Posture(_)).then_some("")).next().is_some();
        (counted || self.setting.many.contains(&self.kind.subject())) && (!self.story().is_empty() || postured)
    }

    /// None for one. Only one of several people may have fallen, and only one of several animals may be the dog.
    pub fn count(&self) -> Option<&'static str> {
        let counts = self.detail(|each| if let Observation::Count(_, count) = each { Some(count) } else { None });
        let one_told = self.has_fallen()
            || matches!(self.kind, Kind::Dog | Kind::Cat)
            || (self.kind == Kind::Wildlife && self.animals() > 1);
        let count = counts
            .max_by_key(|&count| ["two", "at_least_two", "three", "several"].iter().position(|&each| each == count));
        count.filter(|_| !one_told && self.story().is_empty())
    }

    fn name(&self) -> String {
        let called = self.detail(|each| if let Observation::Called(_, name) = each { Some(name) } else { None }).next();
        let (one, many) = match self.kind {
            Kind::Own(name) => {
                return self.setting.titles.get(&self.kind).cloned().unwrap_or_else(|| name.replace('_', " "));
            }
            Kind::Fire => return "fire or smoke".into(),
            Kind::Person | Kind::Fall => ("person", "people"),
            Kind::Vehicle => ("vehicle", "vehicles"),
            Kind::Wildlife => (called.unwrap_or("wild animal"), "wild animals"),
            Kind::Package => ("package", "packages"),
            Kind::Dog | Kind::Cat | Kind::Animal => (self.kind.name(), "animals"),
        };
        self.count().map_or(one.into(), |count| format!("{} {many}", count.replace('_', " ")))
    }

    /// Such as "a person in a red top".
    pub fn noun(&self, full: bool) -> String {
        let colour =
            self.detail(|each| if let Observation::Colour(_, colour) = each { Some(colour) } else { None }).next();
        match (self.kind, colour.filter(|_| full && !self.is_mixed())) {
            _ if self.count().is_some() => self.name(),
            (Kind::Fire | Kind::Own(_), _) => self.name(),
            (Kind::Person, Some(colour)) => {
                format!("a person in {} top", with_article(if colour == "black" { "dark" } else { colour }))
            }
            (_, Some(colour)) => {
                with_article(&format!("{} {}", if colour == "black" { "dark" } else { colour }, self.name()))
            }
            _ => with_article(&self.name()),
        }
    }

    /// The inferences that are about it, a person's parcel included.
    fn story(&self) -> Vec<Inference> {
        let about = |each: &Inference| match each {
            Inference::Fall | Inference::ParcelLeft | Inference::ParcelTaken => self.kind == Kind::Person,
            _ => each.kind() == self.kind.subject() && (self.kind.subject() != Kind::Animal || self.animals() == 1),
        };
        self.ledger.inferences().filter(about).collect()
    }

    /// The place of the zone that its chief deed was in, or of any that it was in if it did none. Or else the camera's.
    pub fn named_place(&self) -> Option<&'a str> {
        let (kind, story) = (self.kind.subject(), self.story());
        let chief = [Inference::Fall, Inference::Lingering(kind), Inference::Arrived(kind), Inference::Left(kind)]
            .into_iter()
            .find(|each| story.contains(each));
        let names = chief.map_or_else(|| self.ledger.zones(self.kind).collect(), |chief| self.ledger.zones_of(chief));
        let zone = self.setting.zones.iter().find(|zone| names.contains(&&*zone.name));
        zone.map(|zone| &*zone.place).or(self.setting.place)
    }

    /// Where it was when its posture was seen, or else its colour, or else it.
    fn position(&self) -> Option<&'static str> {
        let details = || self.ledger.observations().filter(|each| each.kind() == self.kind);
        let posture = details().find(|each| matches!(each, Observation::Posture(_)));
        let detail = posture.or_else(|| details().find(|each| matches!(each, Observation::Colour(..))));
        let own = Observation::Present(if self.setting.still { self.kind } else { self.kind.subject() });
        let region = self
            .ledger
            .region_of(detail.unwrap_or(own))
            .filter(|region| region.width() <= 0.5 && self.count().is_none())?;
        Some(match region.centre()[0] {
            ..0.33 => "on the left of the picture",
            ..0.42 => "left of centre",
            ..0.58 => "in the middle of the picture",
            ..0.67 => "right of centre",
            _ => "on the right of the picture",
        })
    }

    fn deed_word(&self) -> Option<&'static str> {
        let kind = self.kind.subject();
        match (self.parcel_deed(), self.infers(Inference::Arrived(kind)), self.infers(Inference::Left(kind))) {
            (Some(Inference::ParcelLeft), ..) => Some("left"),
            (Some(_), ..) => Some("taken"),
            _ if self.infers(Inference::Lingering(kind)) && kind != Kind::Fire => Some("lingering"),
            (_, true, false) if kind == Kind::Vehicle => Some("arrived"),
            (_, false, true) if kind == Kind::Vehicle => Some("drove off"),
            (_, false, true) if kind == Kind::Package => Some("gone"),
            _ => None,
        }
    }

    /// Whether its headline is a noun and no more.
    pub fn is_bare(&self) -> bool {
        self.deed_word().is_none() && !self.has_fallen() && !matches!(self.kind, Kind::Own(_))
    }

    pub fn headline(&self, alone: bool) -> String {
        match self.deed_word().filter(|_| alone) {
            _ if self.has_fallen() => if self.is_up_again() { "person up again" } else { "person lying down" }.into(),
            Some(deed) => format!("{} {deed}", self.name()),
            None => self.name(),
        }
    }

    /// The parts of its sentence.
    pub fn clause(&self, full: bool) -> Vec<String> {
        let (story, kind, named) = (self.story(), self.kind.subject(), self.named_place().filter(|_| full));
        let place = named.or(self.position().filter(|_| full));
        let at = |verb: &str, place: Option<&str>| place.map_or(verb.into(), |place| format!("{verb} {place}"));
        let whole = self.setting.place.filter(|_| full);
        let lying = match self.setting.risen {
            _ if self.is_up_again() => "is up again after lying on the ground",
            true => "was lying on the ground",
            false => "is lying on the ground",
        };
        let has = |inference| story.contains(&inference);
        let (is, was) = if self.count().is_some() { ("are", "were") } else { ("is", "was") };
        let mut deeds: Vec<String> = Vec::new();
        match self.kind {
            Kind::Own(_) => return vec![at(&self.name(), named)],
            Kind::Fire => deeds.push(at("is visible", place)),
            _ if self.has_fallen() => deeds.push(at(lying, named)),
            _ if has(Inference::Lingering(kind)) => deeds.push(at("has lingered", named.or(Some("in view")))),
            _ if has(Inference::Arrived(kind)) => {
                deeds.push(at(if kind == Kind::Package { "appeared" } else { "arrived" }, named))
            }
            _ if has(Inference::Left(kind)) && !kind.parks() => deeds.push(at(was, named.or(Some("in view")))),
            _ if has(Inference::Left(kind)) => {}
            _ => deeds.extend(story.iter().find_map(|each| match each {
                Inference::Moved(_, Heading::Nearer) => Some(at("came toward the camera", whole)),
                Inference::Moved(_, Heading::Farther) => Some(at("moved away from the camera", whole)),
                Inference::Moved(_, Heading::Leftward) => Some(at("crossed from right to left", whole)),
                Inference::Moved(_, Heading::Rightward) => Some(at("crossed from left to right", whole)),
                _ => None,
            })),
        }
        for (inference, deed) in [(Inference::ParcelLeft, "left a package"), (Inference::ParcelTaken, "took a package")]
        {
            if has(inference) {
                deeds.push(at(
                    deed,
                    Subject { kind: Kind::Package, ..*self }.named_place().filter(|_| full && deeds.is_empty()),
                ));
            }
        }
        let parcel_told = has(Inference::ParcelLeft) || has(Inference::ParcelTaken);
        if has(Inference::Left(kind)) && !self.has_fallen() && (deeds.is_empty() || !kind.parks()) {
            deeds.push(match kind {
                Kind::Vehicle => "drove off".into(),
                Kind::Package => "is no longer in its place".into(),
                _ => "went away".into(),
            });
        }
        if deeds.is_empty() {
            let posture =
                self.detail(|each| if let Observation::Posture(posture) = each { Some(posture) } else { None }).next();
            deeds.push(match (self.setting.still, posture.filter(|_| full && self.count().is_none())) {
                (true, Some(posture)) => at(&format!("is {posture}"), place),
                (true, None) => at(is, place.or(Some("in view"))),
                (false, Some(posture)) => at(&format!("was seen {posture}"), place),
                (false, None) => at(&format!("{was} seen"), place),
            });
        }
        let carrying =
            if self.kind == Kind::Person && self.is_with_person() && !parcel_told { "with a package" } else { "" };
        vec![self.noun(full), carrying.into(), list(&deeds)]
    }
}
