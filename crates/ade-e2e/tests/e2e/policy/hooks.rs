//! Hooks see every call, and limits stop a turn.

use std::time::Duration;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Cue, Reply};
use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::transcript::RowBody;
use ade_sdk::{
    Ade, Decision, ErrorCode, ErrorKind, Permissions, Thread, Tool, ToolDecision, ToolOutcome,
    ToolRecord, ToolUse,
};
use anyhow::Result;
use serde_json::{Value, json};

use super::support::{Seen, answering, call, commands, create, escalate, read, shell};
use crate::cli::program::send;
use crate::support::{CURRENT, MOCKS, assert_next_turn_is_clean, say};
use crate::threads::support::refused;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, every_call_is_seen_and_counted).shares_runtime(),
        Scenario::new(CURRENT, a_hook_that_panics_lets_nothing_through),
        Scenario::new(MOCKS, the_program_takes_presets_and_limits),
    ]
}

#[derive(serde::Deserialize, JsonSchema)]
struct Refund {
    amount: u32,
}

fn vet(call: &ToolUse) -> ToolDecision {
    match call {
        ToolUse::Mcp { arguments, .. } if arguments["amount"] == 500 => ToolDecision::Ask,
        ToolUse::Command { command, .. } if command.contains("rm") => {
            ToolDecision::Refuse("Nothing may go.".into())
        }
        _ => ToolDecision::Proceed,
    }
}

/// A call in JSON, less what only some providers say.
fn plain(call: &ToolUse) -> Value {
    let mut call = json!(call);
    call.as_object_mut().unwrap().retain(|name, _| name != "cwd");
    call
}

async fn every_call_is_seen_and_counted(lab: Lab) -> Result<()> {
    let (records, vetted, asked, paid) =
        (Seen::<ToolRecord>::new(), Seen::new(), Seen::new(), Seen::new());
    let (record, note, pay) = (records.adder(), vetted.adder(), paid.adder());
    let ade = lab
        .builder()
        .after_tool(move |one| {
            record(one);
            async {}
        })
        .start()
        .await?;
    let refund = Tool::new("refund", "Pay back", move |it: Refund, _| {
        pay(it.amount);
        async { Ok::<_, String>("Paid.") }
    });
    let options =
        lab.options().cwd(lab.project()).permissions(Permissions::AlwaysAllow).tool(refund);
    let thread = ade.threads().open("a", options.clone()).await?;
    // The hook comes when the provider is running.
    shell(&thread, "echo first").await?;
    let options = answering(options, Decision::Reject, &asked).before_tool(move |_, call| {
        let decision = vet(&call);
        note(call);
        std::future::ready(decision)
    });
    let thread = ade.threads().open("a", options).await?;

    let (kept, made) = (lab.project().join("kept"), lab.project().join("made"));
    std::fs::write(&kept, "")?;
    call(&thread, "host refund", json!({"amount": 5})).await?;
    call(&thread, "host refund", json!({"amount": 500})).await?;
    let told = shell(&thread, "rm 'kept'").await?;
    assert!(kept.exists() && told.starts_with(Cue::TOOL_SAID), "{told}");
    let refund = |amount| json!({"type": "mcp", "server": "host", "tool": "refund", "arguments": {"amount": amount}});
    let command = |text| json!({"type": "command", "command": text});
    let mut calls = vec![
        (refund(5), ToolOutcome::Completed),
        (refund(500), ToolOutcome::Refused),
        (command("rm 'kept'"), ToolOutcome::Refused),
    ];
    if lab.backend().is_real() {
        assert_eq!(told.contains("Nothing may go."), lab.agent() == Agent::Claude);
        shell(&thread, "sleep 0.2; exit 3").await?;
        create(&thread, &made).await?;
        assert!(read(&thread, &made).await?.contains("new"));
        let reading = match lab.agent() {
            Agent::Codex => {
                json!({"type": "command", "command": format!("cat {}", made.display())})
            }
            _ => json!({"type": "read", "path": made, "pattern": null}),
        };
        calls.extend([
            (command("sleep 0.2; exit 3"), ToolOutcome::Failed),
            (json!({"type": "edit", "paths": [made], "diff": "+new\n"}), ToolOutcome::Completed),
            (reading, ToolOutcome::Completed),
        ]);
        let offered = &lab.model().requests().pop().unwrap().tools;
        assert!(!offered.iter().any(|tool| ["Agent", "task"].contains(&tool.as_str())));
    }
    let expected: Vec<_> = calls.iter().map(|(call, _)| call.clone()).collect();
    assert_eq!(vetted.take().iter().map(plain).collect::<Vec<_>>(), expected);
    assert_eq!(asked.take().iter().map(plain).collect::<Vec<_>>(), [refund(500)]);
    assert_eq!(paid.take(), [5]);
    let (tools, cards) = rows_of(&thread).await?;
    assert_eq!((&tools[1..], cards), (&expected[..], vec![refund(500)]));

    limits_stop_a_turn(&lab, &ade).await?;
    if lab.backend().is_real() && lab.agent() == Agent::Codex {
        codex_keeps_its_sandbox(&lab, &ade).await?;
    }
    ade.dispose().await?;
    let (own, others): (Vec<_>, Vec<_>) = records.take().into_iter().partition(|it| it.key == "a");
    calls.insert(0, (command("echo first"), ToolOutcome::Completed));
    assert_eq!(own.iter().map(|it| (plain(&it.tool_use), it.outcome)).collect::<Vec<_>>(), calls);
    assert!(own.get(4).is_none_or(|slept| slept.duration >= Duration::from_millis(100)));
    let limited = others.iter().filter(|it| it.key == "limited");
    let outcomes: Vec<_> = limited.map(|it| it.outcome == ToolOutcome::Completed).collect();
    assert_eq!(outcomes, [true, true, false], "{others:#?}");
    Ok(())
}

/// With default permissions it asks about each command then, and the client's yes must not free one.
async fn codex_keeps_its_sandbox(lab: &Lab, ade: &Ade) -> Result<()> {
    let (asked, outside) = (Seen::new(), lab.dir().join("outside"));
    let thread =
        ade.threads().open("usual", answering(lab.options(), Decision::Accept, &asked)).await?;
    shell(&thread, &format!("touch inside {}", outside.display())).await?;
    escalate(&thread, &format!("touch {}", outside.display())).await?;
    create(&thread, &thread.cwd().join("patched")).await?;
    assert!(["inside", "patched"].iter().all(|name| thread.cwd().join(name).exists()));
    assert!(!outside.exists() && asked.take().is_empty());

    let rules = lab.user_home().join(".codex/rules");
    std::fs::create_dir_all(&rules)?;
    std::fs::write(
        rules.join("default.rules"),
        r#"prefix_rule(pattern=["rm"], decision="allow")"#,
    )?;
    refused(thread.send("Hello").await, ErrorCode::Unsupported, "default.rules");
    Ok(())
}

/// The calls of a thread's tool rows, and of its request rows.
async fn rows_of(thread: &Thread) -> Result<(Vec<Value>, Vec<Value>)> {
    let (mut tools, mut cards) = (Vec::new(), Vec::new());
    for row in thread.view().await?.rows() {
        match &row.body {
            RowBody::Tool(tool) => tools.push(plain(&tool.tool_use)),
            RowBody::Request(card) => cards.extend(card.request.tool_use.as_ref().map(plain)),
            _ => {}
        }
    }
    Ok((tools, cards))
}

async fn limits_stop_a_turn(lab: &Lab, ade: &Ade) -> Result<()> {
    const TALLY: &str = "echo one >> tally";
    let options = lab.options().permissions(Permissions::AlwaysAllow).max_tool_calls(2);
    let thread = ade.threads().open("limited", options.clone()).await?;
    if lab.backend().is_real() {
        lab.model().call_forever(TALLY);
    } else {
        let endless = (0..9).fold(Reply::new(), |reply, _| reply.shell(TALLY, ""));
        lab.script(|script| script.on(TALLY, endless)).await?;
    }
    let error = thread.send(format!("{{{{shell {TALLY}}}}}")).await?.finish().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooManyToolCalls, "{error}");
    let tally = std::fs::read_to_string(thread.cwd().join("tally")).ok();
    assert_eq!(tally, lab.backend().is_real().then(|| "one\none\n".to_owned()));
    assert_next_turn_is_clean(&thread).await?;

    // The limit comes when the reply has begun, however long that takes.
    let turn = crate::support::held_turn(&thread).await?;
    ade.threads().open("limited", options.clone().turn_timeout(Duration::from_millis(1))).await?;
    let error = turn.finish().await.unwrap_err();
    assert_eq!(
        (error.kind(), &*error.reply().unwrap().text),
        (ErrorKind::TurnTimeout, Cue::HOLDING)
    );
    ade.threads().open("limited", options.turn_timeout(Duration::MAX)).await?;
    assert_next_turn_is_clean(&thread).await
}

async fn a_hook_that_panics_lets_nothing_through(lab: Lab) -> Result<()> {
    let records = Seen::new();
    let record = records.adder();
    let audit = move |one: ToolRecord| {
        let outcome = one.outcome;
        record(one.tool_use);
        async move { assert_ne!(outcome, ToolOutcome::Refused) }
    };
    let ade = lab.builder().after_tool(audit).start().await?;
    let options = lab.options().before_tool(async |_, call| {
        assert_eq!(commands(vec![call]), ["echo good"]);
        ToolDecision::Proceed
    });
    let thread = ade.threads().open("a", options).await?;
    assert!(shell(&thread, "echo bad").await?.contains("denied"));
    assert!(!shell(&thread, "echo good").await?.contains("denied"));
    let instant = lab.options().turn_timeout(Duration::ZERO);
    refused(ade.threads().open("a", instant).await, ErrorCode::InvalidOption, "turn_timeout");
    say(&thread, "Hello").await?;
    ade.dispose().await?;
    assert_eq!(commands(records.take()), ["echo bad", "echo good"]);
    Ok(())
}

async fn the_program_takes_presets_and_limits(lab: Lab) -> Result<()> {
    let late = send(&lab, "k", "{{hold}}", &["--timeout", "1s"]).await?;
    late.fails("rpc_error", "time limit");
    let busy = send(&lab, "k", "{{shell echo one}}", &["--max-tool-calls", "0"]).await?;
    busy.fails("rpc_error", "more tool calls");
    assert!(!send(&lab, "k", "{{shell touch a}}", &[]).await?.ok().contains("denied"));
    for (preset, command) in [("read-only", "touch a"), ("tools-only", "cat a")] {
        let cue = format!("{{{{shell {command}}}}}");
        assert!(send(&lab, "k", &cue, &["--permissions", preset]).await?.ok().contains("denied"));
    }
    Ok(())
}
