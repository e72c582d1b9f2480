//! A model in another process. Its answers become the same [`Reading`] as the local one's.

mod leaning;
mod spending;
mod stated;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
pub use spending::{Accounts, Prices, this_month};
use watchpost_remote::{Answer, Detail, Failure, Provider, Request};

use super::{Questions, Reading, Topic, Witness};
use crate::geometry::Region;
use crate::kind::Kind;
use crate::lock;
use crate::record::Work;
use crate::validation::CalibrationFile;

/// After an outage, a camera that has a backup goes straight to it for this long.
const REST: Duration = Duration::from_secs(15);

/// What the config says of one analyzer.
pub struct RemoteSettings {
    pub name: &'static str,
    pub api: &'static str,
    pub provider: Provider,
    pub model: String,
    pub detail: Detail,
    /// Whether each question is a request of its own, answered by the chances of its first token.
    pub logprobs: bool,
    /// That of the model which it is said to run.
    pub calibration: Option<CalibrationFile>,
    pub max_tokens: u32,
    pub prices: Option<Prices>,
    /// These two are the user's word, which nothing here can check.
    pub region: Option<String>,
    pub retention: Option<String>,
}

pub struct Remote {
    pub settings: RemoteSettings,
    accounts: Arc<dyn Accounts>,
    /// The last failure and its time, until a picture is answered again.
    trouble: Mutex<Option<(Unanswered, Instant)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unanswered {
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("its spending cap for this month is reached (raise `monthly_cap_usd`)")]
    Capped,
    #[error("its spending cannot be counted, so nothing was sent (run `watchpost doctor`)")]
    Uncounted,
}

/// One picture, and what is to be known of it.
pub struct Inquiry<'a> {
    pub jpeg: &'a [u8],
    pub questions: &'a Questions,
    pub topics: &'a [Topic],
    pub deadline: Instant,
}

impl Remote {
    pub fn new(settings: RemoteSettings, accounts: Arc<dyn Accounts>) -> Self {
        Self { settings, accounts, trouble: Mutex::default() }
    }

    pub fn witness(&self) -> Witness {
        Witness { analyzer: self.settings.name, stated: !self.settings.logprobs }
    }

    /// Whether the service itself has failed just now.
    pub fn is_down(&self) -> bool {
        let trouble = lock(&self.trouble);
        matches!(&*trouble, Some((Unanswered::Failed(failure), at)) if failure.is_outage() && at.elapsed() < REST)
    }

    /// A yes in words stands only if `holds` says so of the region that it cites, which is measured within the picture.
    pub fn ask(
        &self,
        inquiry: &Inquiry,
        holds: impl FnMut(Kind, Option<Region>) -> bool,
        work: &mut Work,
    ) -> Result<Reading, Unanswered> {
        let reading = match self.settings.logprobs {
            true => self.ask_leaning(inquiry, work),
            false => self.ask_stated(inquiry, holds, work),
        };
        let (name, failure) = (self.settings.name, reading.as_ref().err());
        failure.iter().for_each(|failure| work.tally(name).note_error(failure));
        let before = std::mem::replace(&mut *lock(&self.trouble), failure.map(|why| (why.clone(), Instant::now())));
        // The provider's own words may differ each time, and the plain form has none of them.
        match (before.map(|(why, _)| why.to_string()), failure) {
            (before, Some(why)) if before != Some(why.to_string()) => tracing::warn!("analyzer {name}: {why:#}"),
            (Some(_), None) => tracing::warn!("analyzer {name} answers again"),
            _ => {}
        }
        reading
    }

    /// One request, within the spending cap.
    fn send(
        &self,
        inquiry: &Inquiry,
        (prompt, schema): (&str, Option<&Value>),
        work: &mut Work,
    ) -> Result<Answer, Unanswered> {
        let RemoteSettings { name, provider, model, detail, max_tokens, prices, .. } = &self.settings;
        let max_tokens = if schema.is_some() { *max_tokens } else { 1 };
        let request = Request { model, jpeg: inquiry.jpeg, detail: *detail, prompt, schema, max_tokens };
        let deposit = prices.map(|prices| prices.deposit(&*self.accounts, name, &request)).transpose()?;
        let began = Instant::now();
        let (answer, receipt) = provider.ask(&request, inquiry.deadline);
        let time = began.elapsed();
        work.tally(name).add_request(&receipt, time, deposit.map(|deposit| deposit.settle(&receipt)));
        Ok(answer?)
    }
}
