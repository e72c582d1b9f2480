//! The model's prose cannot be trusted, but how far it leans toward one word can. So every question is a closed one,
//! and no text in a picture can give it anything to say.

use std::collections::BTreeMap;

use watchpost_models::{Cost, Image, Model, Question};

use super::{Reading, Witness};
use crate::kind::Kind;

/// Changes with any question or word, since calibrations are fitted to them.
pub const PROMPT_REVISION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Is(Kind),
    /// Flames with no smoke get only a weak yes to the question for fire.
    Burning,
    Species,
    Posture,
    /// What a person is lying on.
    Surface,
    /// The colour of a person's top.
    Clothes,
    /// The colour of a vehicle.
    Paint,
}

/// What may come next in an answer: each meaning, with the words that have it.
pub(super) type Choices = &'static [(&'static str, &'static [&'static str])];

const YES_NO: Choices = &[("yes", &["Yes"]), ("no", &["No"])];
const ANIMALS: Choices = &[
    ("dog", &["dog", "puppy", "German", "golden", "Labrador"]),
    ("cat", &["cat", "kitten"]),
    ("livestock", &["cow", "horse", "sheep", "goat", "chicken", "pig"]),
    ("insect", &["insect", "ant", "spider", "bug", "fly", "bee", "moth", "beetle"]),
    ("deer", &["deer", "elk", "moose"]),
    ("bird", &["bird", "duck", "owl", "crow", "eagle", "heron", "turkey"]),
    ("fox", &["fox"]),
    ("bear", &["bear"]),
    ("raccoon", &["raccoon"]),
    ("rabbit", &["rabbit"]),
    ("squirrel", &["squirrel"]),
    (
        "wild",
        &[
            "coyote", "wolf", "boar", "skunk", "opossum", "possum", "badger", "rat", "mouse", "monkey", "leopard",
            "lion", "elephant", "hedgehog",
        ],
    ),
];
const POSTURES: Choices = &[
    ("lying", &["lying", "laying", "sleeping", "crawling"]),
    ("standing", &["standing"]),
    ("walking", &["walking"]),
    ("sitting", &["sitting"]),
    ("other", &["bending", "kneeling", "holding"]),
];
const SURFACES: Choices = &[
    ("ground", &["floor", "ground", "mat", "carpet", "rug", "grass", "road", "street", "sidewalk", "stairs"]),
    ("furniture", &["bed", "couch", "sofa", "chair", "bench"]),
];
const COLOURS: Choices = &[
    ("black", &["black", "dark"]),
    ("white", &["white"]),
    ("grey", &["grey", "gray", "silver"]),
    ("red", &["red"]),
    ("orange", &["orange"]),
    ("yellow", &["yellow"]),
    ("green", &["green"]),
    ("blue", &["blue"]),
    ("purple", &["purple"]),
    ("pink", &["pink"]),
    ("brown", &["brown"]),
];

impl Topic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Is(kind) => kind.name(),
            Self::Burning => "fire.burning",
            Self::Species => "animal.species",
            Self::Posture => "person.posture",
            Self::Surface => "person.surface",
            Self::Clothes => "person.colour",
            Self::Paint => "vehicle.colour",
        }
    }

    /// The one of this [`Topic::name`], among the built-in ones and those of `own` kinds.
    pub fn named(name: &str, own: impl Iterator<Item = Kind>) -> Option<Self> {
        let details = [Self::Burning, Self::Species, Self::Posture, Self::Surface, Self::Clothes, Self::Paint];
        Kind::BUILT_IN.into_iter().chain(own).map(Self::Is).chain(details).find(|topic| topic.name() == name)
    }

    pub(super) fn choices(self) -> Choices {
        match self {
            Self::Is(_) | Self::Burning => YES_NO,
            Self::Species => ANIMALS,
            Self::Posture => POSTURES,
            Self::Surface => SURFACES,
            Self::Clothes | Self::Paint => COLOURS,
        }
    }

    /// Those of each meaning in turn.
    pub(super) fn words(self) -> impl Iterator<Item = &'static str> {
        self.choices().iter().flat_map(|(_, words)| *words).copied()
    }

    /// All that the judgement of `kind` needs.
    pub fn about(kind: Kind) -> Vec<Self> {
        match kind {
            Kind::Fire => vec![Self::Is(kind), Self::Burning],
            Kind::Fall => vec![Self::Is(kind), Self::Posture, Self::Surface],
            Kind::Dog | Kind::Cat | Kind::Wildlife => vec![Self::Species],
            _ => vec![Self::Is(kind)],
        }
    }
}

/// The built-in questions, and those of the user's own kinds.
#[derive(Clone, Debug, Default)]
pub struct Questions {
    own: BTreeMap<Kind, String>,
}

impl Questions {
    pub fn new(own: BTreeMap<Kind, String>) -> Self {
        // A bare question gets a weaker yes, even to what is plainly there.
        Self { own: own.into_iter().map(|(kind, question)| (kind, question + " Answer yes or no.")).collect() }
    }

    pub fn own(&self) -> &BTreeMap<Kind, String> {
        &self.own
    }

    /// A question, and how its answer is begun.
    pub fn text(&self, topic: Topic) -> (&str, &'static str) {
        match topic {
            Topic::Is(Kind::Fire) => ("Does this image show fire or smoke?", ""),
            Topic::Burning => ("Does this image show something burning?", ""),
            Topic::Is(Kind::Fall) => ("Does this image show a person lying on the floor?", ""),
            Topic::Is(Kind::Person) => ("Does this image show a person?", ""),
            Topic::Is(Kind::Package) => ("Does this image show a delivery package or a cardboard box?", ""),
            Topic::Is(Kind::Vehicle) => ("Does this image show a vehicle?", ""),
            Topic::Is(Kind::Animal | Kind::Dog | Kind::Cat | Kind::Wildlife) => ("Does this image show an animal?", ""),
            Topic::Is(own) => (self.own.get(&own).map_or("", String::as_str), ""),
            Topic::Species => ("What animal is in this image?", "The animal is a"),
            Topic::Posture => ("What is the person doing?", "The person is"),
            Topic::Surface => ("What is the person lying on?", "The person is lying on the"),
            Topic::Clothes => ("What color is the person's top?", "The top is"),
            Topic::Paint => ("What color is the vehicle?", "The vehicle is"),
        }
    }

    pub fn ask(&self, model: &Model, image: Image, topics: &[Topic]) -> watchpost_models::Result<(Reading, Cost)> {
        let words: Vec<Vec<&str>> = topics.iter().map(|topic| topic.words().collect()).collect();
        let texts = topics.iter().map(|&topic| self.text(topic));
        let questions: Vec<_> =
            texts.zip(&words).map(|((text, opening), words)| Question { text, opening, words }).collect();
        let answers = model.weigh(&[image], &questions)?;
        Ok((Reading::new(Witness::LOCAL, topics, answers.logprobs), answers.cost))
    }
}
