//! Programs as analyzers.

use std::fs;

use serde_json::json;

use super::stand_in::{KEY, PERSON, StandIn, Turn, answers};
use super::{assert_abstains, tool};
use crate::{Site, wait_until};

fn shell(site: &Site, script: &str) -> String {
    let env = format!("PATH = '/usr/bin:/bin', OUT = '{}', TOKEN = '{KEY}'", site.folder.path().display());
    format!("api = 'command'\nmodel = 'seer'\nrun = ['sh', '-c', '{script}']\nenv = {{ {env} }}")
}

#[test]
fn a_command_gets_the_picture_the_prompt_and_only_its_own_environment() {
    let site = Site::new();
    fs::write(site.path("answer"), answers(&["person"], "yes")).unwrap();
    let script = "cat >$OUT/prompt; cp frame.jpg $OUT; env >$OUT/env; pwd >$OUT/folder; cat $OUT/answer";
    site.route(&shell(&site, script), "analyzer = 'far'");
    assert_eq!(site.check_gate(1, &[]).0[0]["kinds"], json!(["person"]));
    let read = |name| fs::read_to_string(site.path(name)).unwrap();
    assert!(read("prompt").contains("Does this image show a person?") && read("prompt").contains("\"required\""));
    assert!(read("env").contains(KEY) && !read("env").contains("STRAY") && !read("env").contains("HOME="));
    assert!(image::open(site.path("frame.jpg")).is_ok() && !fs::exists(read("folder").trim()).unwrap());
}

#[test]
fn a_command_that_fails_floods_or_hangs_abstains_and_is_stopped() {
    let site = Site::new();
    for (script, reason) in [
        ("echo bad $TOKEN >&2; exit 3", "exit status: 3"),
        ("true", "empty"),
        ("head -c 2000000 /dev/zero; sleep 600", "not the JSON"),
        ("sleep 600 & echo $! >$OUT/pid; wait", "by the deadline"),
    ] {
        site.route(&shell(&site, script), "analyzer = 'far'\ndeadline_s = 4");
        assert_abstains(&site.check_gate(1, &["--detector", "none"]).0[0], reason);
    }
    let pid = sysinfo::Pid::from(fs::read_to_string(site.path("pid")).unwrap().trim().parse::<usize>().unwrap());
    wait_until("the end of the command's own child", || {
        let mut system = sysinfo::System::new();
        system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
        system.process(pid).is_none_or(|process| process.status() == sysinfo::ProcessStatus::Zombie).then_some(())
    });
}

#[test]
#[ignore = "needs Gemini CLI; run scripts/test-heavy"]
fn the_real_gemini_cli_is_sent_the_picture_with_no_telemetry_and_no_tool_that_acts() {
    let (site, stand_in) = (Site::new(), StandIn::start(&[Turn::Says("I cannot help with that."), PERSON]));
    let env =
        format!("PATH = {{ env = 'PATH' }}, GEMINI_API_KEY = '{KEY}', GOOGLE_GEMINI_BASE_URL = '{}'", stand_in.url);
    let far = format!(
        "api = 'gemini-cli'\nmodel = 'seer'\nrun = ['{}']\nenv = {{ {env} }}",
        tool("node_modules/.bin/gemini")
    );
    site.route(&far, "analyzer = 'far'\ndeadline_s = 300");
    let ((records, notes), exchanges) = (site.check_gate(2, &[]), stand_in.exchanges());
    assert_eq!(records[1]["kinds"], json!(["person"]), "{notes}");
    assert_abstains(&records[0], "not the JSON");
    let (tokens, answered) = (&records[1]["trail"]["tokens"], exchanges.len() - 1);
    assert_eq!([&tokens["input"], &tokens["output"]], [1000 * answered, 100 * answered]);
    assert_eq!(exchanges[0].picture().dimensions(), (512, 319));
    for each in exchanges {
        let tools = each.body["tools"].as_array().into_iter().flatten();
        let tools = tools.flat_map(|tool| tool["functionDeclarations"].as_array().unwrap());
        assert_eq!(tools.map(|tool| &tool["name"]).collect::<Vec<_>>(), ["list_directory"]);
        assert!(each.body["contents"].to_string().contains("Does this image show a person?"));
        // The CLI adds an id of its installation wherever it also reports its use.
        assert!(each.headers["x-goog-api-key"] == KEY && !each.headers.contains_key("x-gemini-api-privileged-user-id"));
    }
}
