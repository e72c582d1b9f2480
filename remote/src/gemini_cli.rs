//! The recipe for Gemini CLI: one turn about one picture, with no telemetry and no tool that can act.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use serde_json::{Value, json};

use crate::api::{count, label};
use crate::command::{PICTURE, PROMPT};
use crate::{Answer, Failure, Receipt, Request, Usage};

/// In place of the CLI's own, which is thousands of tokens about programming.
const SYSTEM_PROMPT: &str = "You answer questions about one picture, in JSON and nothing else.";

pub fn prepare(command: &mut Command, folder: &Path, request: &Request) -> io::Result<()> {
    let settings = json!({
        "telemetry": { "enabled": false },
        "privacy": { "usageStatisticsEnabled": false },
        "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 3 },
        // Writing in a picture must not be able to run anything. With no tool at all the CLI sends an empty list of
        // them, which the API is known to refuse, so it keeps one that can only name the files in its own folder.
        "tools": { "core": ["list_directory"], "useRipgrep": false },
        "model": { "maxSessionTurns": 1 },
        "context": { "includeDirectoryTree": false },
        "experimental": { "enableAgents": false },
        "skills": { "enabled": false },
        "advanced": { "ignoreLocalEnv": true },
        "security": { "auth": { "selectedType": "gemini-api-key" }, "folderTrust": { "enabled": false } },
    });
    let (own, system_prompt) = (folder.join(".gemini"), folder.join(".gemini/system.md"));
    fs::create_dir_all(own.join("commands"))?;
    // A plain `@frame.jpg` in the prompt is dropped without a word by version 0.72. A command's own is not.
    fs::write(own.join("commands/look.toml"), format!("prompt = '@{{{PICTURE}}} @{{{PROMPT}}}'"))?;
    fs::write(own.join("settings.json"), settings.to_string())?;
    fs::write(&system_prompt, SYSTEM_PROMPT)?;
    // It looks for keys in each folder above, until it finds such a file.
    fs::write(own.join(".env"), "")?;
    command.args(["--model", request.model, "--output-format", "json", "--prompt", "/look"]).stdin(Stdio::null());
    // It keeps each chat, with its picture, in its home.
    command.env("HOME", folder).env("TMPDIR", folder).env("GEMINI_SYSTEM_MD", system_prompt);
    Ok(())
}

pub fn read(output: &str, receipt: &mut Receipt) -> Result<Answer, Failure> {
    let reply: Value = serde_json::from_str(output).map_err(|_| Failure::Malformed)?;
    if let Some(models) = reply["stats"]["models"].as_object().filter(|models| !models.is_empty()) {
        let total = |group: &str, name: &str| count(models.values().map(|model| &model[group][name]));
        let output = total("tokens", "candidates").saturating_add(total("tokens", "thoughts"));
        receipt.usage = Some(Usage { visual: 0, input: total("tokens", "prompt"), output });
        receipt.tries = total("api", "totalRequests").max(1);
        receipt.model = label(&json!(models.keys().cloned().collect::<Vec<_>>().join(", ")));
    }
    let text = reply["response"].as_str().ok_or(Failure::Malformed)?;
    Ok(Answer { text: text.into(), ..Answer::default() })
}
