//! The monthly cap. The most that a request should cost is entered before it is sent, so that neither a kill nor
//! several cameras at once can spend what was not counted.

use watchpost_remote::{Receipt, Request, Usage};

use super::Unanswered;

/// More than most providers count for a picture of the sizes that are sent.
const PICTURE_TOKENS: u32 = 3000;

/// Where spending is kept across restarts.
pub trait Accounts: Send + Sync {
    /// Adds `usd`, which may be negative, unless the month's total would then pass `cap`. Says whether it did.
    fn charge(&self, analyzer: &str, month: &str, usd: f64, cap: Option<f64>) -> anyhow::Result<bool>;
}

/// In UTC, as `2027-01`.
pub fn this_month() -> String {
    jiff::Timestamp::now().strftime("%Y-%m").to_string()
}

/// In US dollars.
#[derive(Clone, Copy, Debug)]
pub struct Prices {
    pub million_input: f64,
    pub million_output: f64,
    pub monthly_cap: Option<f64>,
}

pub(super) struct Deposit<'a> {
    prices: Prices,
    accounts: &'a dyn Accounts,
    analyzer: &'a str,
    month: String,
    usd: f64,
}

impl Prices {
    fn of(self, usage: Usage) -> f64 {
        (f64::from(usage.input) * self.million_input + f64::from(usage.output) * self.million_output) / 1e6
    }

    pub(super) fn deposit<'a>(
        self,
        accounts: &'a dyn Accounts,
        analyzer: &'a str,
        request: &Request,
    ) -> Result<Deposit<'a>, Unanswered> {
        let bytes = request.prompt.len() + request.schema.map_or(0, |schema| schema.to_string().len());
        let most = Usage { visual: 0, input: PICTURE_TOKENS + bytes as u32 / 3, output: request.max_tokens };
        let (usd, month) = (self.of(most), this_month());
        match accounts.charge(analyzer, &month, usd, self.monthly_cap) {
            Ok(true) => Ok(Deposit { prices: self, accounts, analyzer, month, usd }),
            Ok(false) => Err(Unanswered::Capped),
            Err(error) => {
                tracing::debug!("cannot count the spending: {error:#}");
                Err(Unanswered::Uncounted)
            }
        }
    }
}

impl Deposit<'_> {
    /// Gives what the request cost. One that may be billed, and did not say for what, keeps the whole deposit.
    pub(super) fn settle(self, receipt: &Receipt) -> f64 {
        let unknown = if receipt.billable { self.usd } else { 0.0 };
        let usd = receipt.usage.filter(|usage| usage.input > 0).map_or(unknown, |usage| self.prices.of(usage));
        if let Err(error) = self.accounts.charge(self.analyzer, &self.month, usd - self.usd, None) {
            tracing::warn!("analyzer {}: a request stays counted at its estimate: {error:#}", self.analyzer);
        }
        usd
    }
}
