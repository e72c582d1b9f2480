//! Running a rule that was held for a person.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::policy::Policy;
use crate::store::Store;

/// Runs rule `name` for event `id`, once, and waits for it.
pub fn confirm(policy: &Policy, store: &Store, id: &str, name: &str) -> Result<()> {
    let rule = policy.rules.iter().find(|rule| rule.name == name);
    let (rule, text) = (rule.with_context(|| format!("there is no rule {name:?} in --config"))?, store.latest(id)?);
    let record: Value = serde_json::from_str(&text)?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let held = list(&record["actions"]).into_iter().find(|action| action["rule"] == name && action["state"] == "held");
    let held = held.with_context(|| format!("this event holds no action of rule {name:?}"))?;
    let stands =
        |id: &Value| list(&record["claims"]).iter().any(|claim| claim["id"] == *id && claim["standing"] == "asserted");
    ensure!(
        list(&held["rests_on"]).iter().all(stands),
        "what this action rested on has been withdrawn, so it was not run"
    );
    // Noted first: what cannot be undone is better missed in a crash than done twice.
    ensure!(store.confirm(id, name)?, "this action has been confirmed already, and is not run twice");
    rule.execute(&text)
}
