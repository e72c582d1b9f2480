use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::{Value, json};

use super::App;

#[derive(Subcommand)]
pub enum Events {
    /// Run an irreversible rule that an event is holding for a person's confirmation
    Confirm {
        /// The event's id
        id: String,
        /// The rule's name in --config
        rule: String,
    },
}

impl Events {
    pub fn run(self, app: &App) -> Result<()> {
        let (Self::Confirm { id, rule: name }, policy, store) = (self, app.config.policy(), app.store()?);
        let rule = policy
            .rules
            .iter()
            .find(|rule| rule.name == name)
            .with_context(|| format!("there is no rule {name:?} in --config"))?;
        let text = store.latest(&id)?.with_context(|| format!("there is no event {id:?}; check --data"))?;
        let record: Value = serde_json::from_str(&text)?;
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let held =
            list(&record["actions"]).into_iter().find(|action| action["rule"] == name && action["state"] == "held");
        let held = held.with_context(|| format!("this event holds no action of rule {name:?}"))?;
        let stands = |id: &Value| {
            list(&record["claims"]).iter().any(|claim| claim["id"] == *id && claim["standing"] == "asserted")
        };
        ensure!(
            list(&held["rests_on"]).iter().all(stands),
            "what this action rested on has been withdrawn, so it was not run"
        );
        // Noted first: what cannot be undone is better missed in a crash than done twice.
        ensure!(store.confirm(&id, &name)?, "this action has been confirmed already, and is not run twice");
        rule.execute(&text)?;
        Ok(app
            .console
            .result(json!({ "id": id, "rule": name, "state": "done" }), format_args!("rule {name} has been run"))?)
    }
}
