//! `ade-chat send`.

use std::fs;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::Reply;
use anyhow::Result;
use serde_json::{Value, json};

use super::program::{run, send, spawn, start_send};
use crate::support::{CURRENT, REAL, times_seen};
use crate::threads::support::stored;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(REAL, a_command_runs_only_if_it_is_called_one),
        Scenario::new(Backends::ALL, a_second_run_resumes),
        Scenario::new(Backends::CURRENT, failures_and_requests_are_told),
        Scenario::new(Backends::CURRENT, a_signal_or_closed_pipe_stops_the_turn),
        Scenario::new(Backends::MOCKS.only(&[Agent::Claude]), options_reach_the_thread),
        Scenario::new(CURRENT, piped_text_is_unchanged),
        Scenario::new(CURRENT, a_model_is_chosen_among_the_installed),
        Scenario::new(CURRENT, a_model_that_never_worked_is_left),
        Scenario::new(CURRENT, events_come_as_they_happen),
        Scenario::new(Backends::MOCKS.only(&[Agent::Claude]), retries_are_told),
        Scenario::new(CURRENT, an_account_pays),
    ]
}

async fn a_second_run_resumes(lab: Lab) -> Result<()> {
    assert_eq!(send(&lab, "k", "My order is 7 {{say Noted}}", &[]).await?.ok(), "Noted");
    lab.no_process_left().await?;
    let second = run(&lab, &["send", "k", "{{recall}}"]).await?;
    assert!(second.ok().starts_with("Earlier: ") && second.stdout.contains("My order is 7"));
    assert_eq!(second.stderr, "");
    if lab.backend().is_real() {
        let request =
            lab.model().wait_for(|request| request.message().contains("{{recall}}")).await;
        assert!(request.contains("My order is 7"));
        // The rest takes three more starts, and differs little between providers.
        if lab.agent() != Agent::Codex {
            return Ok(());
        }
    }

    let usage = run(&lab, &["budget", "k", "--max-tokens", "150", "--json"]).await?.json();
    let a_turn = if lab.agent() == Agent::Codex { 110 } else { 90 };
    assert_eq!(usage["totalTokens"], 2 * a_turn);
    run(&lab, &["send", "k", "one too many"]).await?.fails("invalid_option", "budget");
    assert!(!lab.model().messages().iter().any(|text| text.contains("one too many")));

    let export = run(&lab, &["export", "k"]).await?;
    let rendered = spawn(&lab, &["render", "-"])?.feed(export.ok()).await?;
    let first = "## User\n\nMy order is 7 {{say Noted}}\n\n## Assistant\n\nNoted\n\n";
    assert_eq!(run(&lab, &["history", "k"]).await?.ok(), rendered.ok());
    let reply = second.stdout;
    assert_eq!(
        rendered.ok(),
        format!("{first}## User\n\n{{{{recall}}}}\n\n## Assistant\n\n{reply}\n")
    );
    Ok(())
}

async fn failures_and_requests_are_told(lab: Lab) -> Result<()> {
    let refused = || Reply::text("Left alone");
    lab.script(|script| {
        script
            .on("clean", Reply::new().approval("rm -r build").if_refused(refused()).say("Removed"))
            .on("choose", Reply::new().question("Which?", ["a", "b"]).if_refused(refused()))
            .on("die", Reply::new().say("Half").exit(3, "out of memory"))
    })
    .await?;
    send(&lab, "k", "{{fail 400}}", &[]).await?.fails("rpc_error", "the turn failed");
    for (text, told) in [("clean", "rm -r build"), ("choose", "Which?")] {
        let run = send(&lab, "k", text, &[]).await?;
        assert_eq!(run.ok(), "Left alone");
        assert!(run.stderr.contains("warning: rejected") && run.stderr.contains(told), "{run:?}");
    }
    let died = send(&lab, "k", "die", &[]).await?;
    assert_eq!(died.stdout, "Half");
    died.fails("transport_closed", "");

    // The first turn may or may not be stopped in time. The second never begins.
    send(&lab, "poor", "first", &["--max-tokens", "50"]).await?;
    send(&lab, "poor", "second", &[]).await?.fails("invalid_option", "spent its budget");
    assert_eq!(
        run(&lab, &["budget", "poor", "--clear", "--json"]).await?.json().get("budget"),
        None
    );
    assert_eq!(send(&lab, "poor", "third", &[]).await?.ok(), "You said: third");
    Ok(())
}

async fn a_signal_or_closed_pipe_stops_the_turn(lab: Lab) -> Result<()> {
    // Only a dispose gets the events onto the disk.
    lab.script(|script| script.never_flush()).await?;
    for (ending, code) in [("INT", 130), ("TERM", 143), ("HUP", 129), ("pipe", 141)] {
        let mut running = start_send(&lab, ending, "{{count 100000 5}}", &[])?;
        running.wait_for_output("1 2 ").await?;
        match ending {
            "pipe" => drop(running.child.stdout.take()),
            signal => running.signal(signal).await?,
        }
        let ended = running.finish().await?;
        assert_eq!((ended.code, &*ended.stderr), (Some(code), ""), "{ending}");
        lab.no_process_left().await?;

        let export = run(&lab, &["export", ending]).await?;
        let rendered = spawn(&lab, &["render"])?.feed(export.ok()).await?;
        assert!(rendered.ok().contains(ended.stdout.trim_end()), "{rendered:?}");
        assert!(rendered.stdout.contains("The turn was interrupted"), "{rendered:?}");
    }

    let mut export = spawn(&lab, &["export", "pipe"])?;
    drop(export.child.stdout.take());
    let export = export.finish().await?;
    assert_eq!((export.code, &*export.stderr), (Some(0), ""));
    Ok(())
}

async fn options_reach_the_thread(lab: Lab) -> Result<()> {
    fs::write(lab.dir().join("outside.png"), "a picture")?;
    fs::write(lab.project().join("inside.txt"), "notes")?;
    let crm = json!({"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "s3cret"}});
    let config = json!({"mcpServers": {"crm": crm}});
    fs::write(lab.dir().join("mcp.json"), format!("\u{feff}{config:#}\r\n"))?;
    send(&lab, "k", "hi", &["--attach", "typo.png"]).await?.fails("invalid_option", "typo.png");
    assert_eq!(run(&lab, &["list", "--json"]).await?.json(), json!([]));

    let options = "--cwd project --instructions Brief --replace-instructions --title Plan \
                   --attach outside.png --attach inside.txt --max-tokens 9000 --max-cost 2.5 \
                   --reasoning-effort high --setting-sources project --permissions deny \
                   --allow-tool Read --allow-mcp crm --mcp-config mcp.json --env LATE=1";
    let options: Vec<_> = options.split_whitespace().collect();
    let mut running = start_send(&lab, "k", "{{hold}}", &options)?;
    running.wait_for_output("holding").await?;
    let control = lab.control().await?;
    let create = control.calls_of("create").await?.remove(0);
    let expected = json!({
        "requestedCwd": lab.project(),
        "instructions": {"mode": "replace", "text": "Brief"},
        "title": "Plan",
        "reasoningEffort": "high",
        "settingSources": "project",
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&create[name], value, "{name}");
    }
    assert_eq!(
        crate::threads::support::stored(&lab)?["k"]["permissionPolicy"],
        json!({"fallback": "deny", "allowedTools": ["Read"], "autoApproveMcpServers": ["crm"]})
    );
    assert_eq!(create["mcpServers"]["crm"]["headers"], crm["headers"]);
    let env = control.process().await?.env;
    assert!(env.contains_key("LATE") && env.contains_key("ADE_DISABLE_TOOLS_FETCH"), "{env:?}");

    let files = control.calls_of("send").await?.remove(0)["attachments"].take();
    let path = |file: &Value| lab.project().join(file["path"].as_str().unwrap());
    assert_eq!(
        (fs::read_to_string(path(&files[0]))?, &files[0]["type"]),
        ("a picture".into(), &json!("image"))
    );
    assert_eq!(path(&files[1]), lab.project().join("inside.txt"));
    lab.release().await?;
    running.finish().await?.ok();

    let again = run(&lab, &["send", "k", "hi", "--model", "other", "--max-tokens", "1"]).await?;
    for ignored in ["warning: `model` is ignored", "warning: `budget` is ignored"] {
        assert!(again.stderr.contains(ignored), "{again:?}");
    }
    let budget = run(&lab, &["usage", "k", "--json"]).await?.json()["budget"].take();
    assert_eq!(budget, json!({"maxTokens": 9000, "maxCostUsd": 2.5}));
    run(&lab, &["delete", "k"]).await?.ok();
    assert!(!path(&files[0]).exists() && path(&files[1]).exists());
    Ok(())
}

async fn piped_text_is_unchanged(lab: Lab) -> Result<()> {
    let odd = "\x1b[31mred\x07\r\n\u{202e}é ";
    let reply = Reply::new().think("Hmm").say(odd).fake_tool("look", json!({}), "seen").say("end");
    lab.script(|script| script.on("odd", reply)).await?;
    let run = send(&lab, "k", "odd", &[]).await?;
    assert_eq!((run.ok(), &*run.stderr), (&*format!("{odd}\n\nend"), ""));

    let reply = send(&lab, "k", "odd", &["--json"]).await?.json();
    assert_eq!((&reply["text"], &reply["status"]), (&json!(run.stdout), &json!("completed")));
    assert_eq!(reply["usage"]["outputTokens"], 20);

    let piped = spawn(&lab, &["send", "k"])?.feed("\u{feff}two\nlines").await?;
    assert_eq!(piped.ok(), "You said: two\nlines");
    let lines = spawn(&lab, &["chat", "k"])?.feed("one\r\n\n/attach {{say Text}}\ntwo").await?;
    assert_eq!(lines.ok(), "You said: one\nText\nYou said: two\n");
    Ok(())
}

async fn a_command_runs_only_if_it_is_called_one(lab: Lab) -> Result<()> {
    send(&lab, "k", "Hello", &[]).await?.ok();
    assert_eq!(send(&lab, "k", "/memory status", &["--command"]).await?.ok(), "");
    assert_eq!(times_seen(&lab, "/memory").await?, 0);
    assert!(send(&lab, "k", "/memory status", &[]).await?.ok().ends_with("/memory status"));
    Ok(())
}

async fn a_model_is_chosen_among_the_installed(lab: Lab) -> Result<()> {
    let missing = || json!({"installed": false, "authenticated": false});
    lab.script(|script| script.provider("claude", missing())).await?;
    let choices: [(&str, &[&str], &str); 4] = [
        ("a", &[], "openai/gpt-6-astra"),
        ("b", &["--provider", "OpenCode"], "opencode/ollama/lab-model"),
        ("c", &["--model", "gpt-5.5"], "openai/gpt-5.5"),
        ("a", &[], "openai/gpt-6-astra"),
    ];
    for (key, options, model) in choices {
        run(&lab, &[&["send", key, "hi"], options].concat()).await?.ok();
        let threads = run(&lab, &["list", "--json"]).await?.json();
        let thread = threads.as_array().unwrap().iter().find(|thread| thread["key"] == key);
        assert_eq!(thread.unwrap()["modelSelection"]["modelId"], model);
    }
    run(&lab, &["send", "d", "hi", "--model", "gpt-0"]).await?.fails("invalid_option", "gpt-0");
    lab.script(|script| script.provider("codex", missing()).provider("opencode", missing()))
        .await?;
    run(&lab, &["send", "d", "hi"]).await?.fails("invalid_option", "ade-chat doctor");
    Ok(())
}

async fn a_model_that_never_worked_is_left(lab: Lab) -> Result<()> {
    let model_of = async |key: &str| {
        let threads = run(&lab, &["list", "--json"]).await?.json();
        let thread = threads.as_array().unwrap().iter().find(|thread| thread["key"] == key);
        anyhow::Ok(thread.unwrap()["provider"].as_str().unwrap().to_owned())
    };
    let signed = |is_in| json!({"authenticated": is_in});
    lab.script(|script| {
        script.provider("codex", signed(false)).provider("opencode", signed(false))
    })
    .await?;
    for (key, more) in [("guessed", &[][..]), ("named", &["--provider", "claude"])] {
        run(&lab, &[&["send", key, "{{fail 401}}"], more].concat())
            .await?
            .fails("rpc_error", "failed");
    }
    lab.script(|script| script.provider("codex", signed(true)).provider("claude", signed(false)))
        .await?;
    assert!(run(&lab, &["send", "guessed", "hi"]).await?.stderr.contains("never answered"));
    assert_eq!(model_of("guessed").await?, "codex");
    // A model that was named is left only for another that is.
    run(&lab, &["send", "named", "{{fail 401}}"]).await?;
    assert_eq!(model_of("named").await?, "claude");
    assert_eq!(send(&lab, "named", "hi", &[]).await?.ok(), "You said: hi");
    assert_eq!(model_of("named").await?, "codex");
    let late = run(&lab, &["send", "named", "hi", "--provider", "claude"]).await?;
    assert!(late.stderr.contains("`model` is ignored"), "{late:?}");
    Ok(())
}

async fn events_come_as_they_happen(lab: Lab) -> Result<()> {
    let mut running = start_send(&lab, "k", "{{hold}}", &["--stream-json"])?;
    running.wait_for_output("holding").await?;
    running.signal("INT").await?;
    let ended = running.finish().await?;
    let events =
        ended.stdout.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let last = &events.last().unwrap()["event"];
    assert_eq!(
        (ended.code, &last["type"], &last["status"]),
        (Some(130), &json!("done"), &json!("interrupted"))
    );
    Ok(())
}

async fn retries_are_told(lab: Lab) -> Result<()> {
    let failed = send(&lab, "k", "{{fail 429}}", &[]).await?;
    let is_told = |line: &str| line.contains("trying again") && line.contains("2 of 10");
    assert!(failed.stderr.lines().any(is_told), "{failed:?}");
    Ok(())
}

async fn an_account_pays(lab: Lab) -> Result<()> {
    // Only a runtime's owner can manage accounts, so a kept one has to make way.
    run(&lab, &["list", "--keep-alive=1h"]).await?.ok();
    let login = spawn(&lab, &["login", "claude", "Team", "--json"])?.feed("right\n").await?.json();
    let team = login["id"].as_str().unwrap();
    let payer = || anyhow::Ok(stored(&lab)?["k"]["instanceId"].clone());

    let new = ["send", "k", "Hi", "--provider=claude", "--account"];
    run(&lab, &[&new[..], &["typo"]].concat()).await?.fails("invalid_option", "no account");
    run(&lab, &[&new[..], &[team]].concat()).await?.ok();
    assert_eq!(payer()?, team);
    let chat = spawn(&lab, &["chat", "k", "--account=claude"])?.feed("Hi").await?;
    assert_eq!((chat.ok(), &*chat.stderr, payer()?), ("You said: Hi\n", "", json!("claude")));

    // A guest of the runtime cannot list the accounts, and still no other pays.
    for key in ["k", "new"] {
        let args =
            ["send", key, "Unpaid", "--provider=claude", "--account=typo", "--keep-alive=1h"];
        assert_eq!(run(&lab, &args).await?.code, Some(1));
        assert_eq!(times_seen(&lab, "Unpaid").await?, 0);
    }
    run(&lab, &["accounts"]).await?.ok();
    Ok(())
}
