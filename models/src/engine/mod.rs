//! A loaded model, and what can be asked of it.

mod footprint;
mod generate;
mod grammar;
mod prefill;
mod prompt;
mod questions;
mod recall;
mod sampling;
mod stops;
mod vocabulary;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use footprint::Footprint;
pub use generate::{Completion, Finish, Token, TokenChance};
pub use prompt::{Image, Message, Part, Role};
pub use questions::{Answers, Question};
use recall::Recall;
pub use sampling::{Penalties, Sampling};
pub(crate) use vocabulary::Vocabulary;
use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::View;

use crate::families::Network;
use crate::pack::Weights;
use crate::{Detail, Identity, Pack, Result};

/// Some models offer eight times this, which would take a CPU hours to read.
const MAX_CONTEXT: usize = 32_768;

pub struct Model {
    identity: Identity,
    cpu: Cpu,
    network: Network,
    vocabulary: Vocabulary,
    context: usize,
    recall: Mutex<Recall>,
}

/// How an image was shown to the model.
#[derive(Clone, Debug)]
pub struct Rendering {
    pub detail: Detail,
    pub tiles: Vec<View>,
}

/// The work that a request took.
#[derive(Clone, Debug, Default)]
pub struct Cost {
    /// One for each image, in order.
    pub renderings: Vec<Rendering>,
    pub visual_tokens: usize,
    /// Visual ones included.
    pub input_tokens: usize,
    pub output_tokens: usize,
    pub preprocess: Duration,
    pub encode: Duration,
    pub prefill: Duration,
    pub decode: Duration,
}

impl Model {
    /// Fails if any byte that the model needs is damaged.
    pub fn load(pack: &Pack, cpu: Cpu) -> Result<Self> {
        let _span = tracing::debug_span!("load").entered();
        Self::assemble(pack, &mut &*pack, cpu)
    }

    /// `weights` gives the tensors of `pack`.
    pub(crate) fn assemble(pack: &Pack, weights: &mut (dyn Weights + Send), cpu: Cpu) -> Result<Self> {
        // Checking the weights and parsing the vocabulary take about as long as each other.
        let (network, vocabulary) = std::thread::scope(|scope| {
            let network = scope.spawn(|| Network::assemble(weights));
            let vocabulary = Vocabulary::assemble(&mut &*pack);
            (network.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), vocabulary)
        });
        let (network, vocabulary) = (network?, vocabulary?);
        let context = network.text.layout.context.min(MAX_CONTEXT);
        Ok(Self { identity: pack.identity().clone(), cpu, network, vocabulary, context, recall: Mutex::default() })
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn cpu(&self) -> &Cpu {
        &self.cpu
    }

    /// Special tokens in `text` stay text.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        self.vocabulary.encode(text)
    }

    /// The most tokens in a prompt and its answer together.
    pub fn context(&self) -> usize {
        self.context
    }

    fn recall(&self) -> MutexGuard<'_, Recall> {
        self.recall.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the next request pass whole through every layer.
    pub(crate) fn forget(&self) {
        *self.recall() = Recall::default();
    }

    pub(crate) fn with_context_of_at_most(self, tokens: usize) -> Self {
        Self { context: self.context.min(tokens), ..self }
    }
}
