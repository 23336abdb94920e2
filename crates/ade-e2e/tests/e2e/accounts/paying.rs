//! Which account or key pays for a thread, in each of its sessions.

use ade_e2e::{Agent, Lab, Scenario, suite};
use ade_mock::{Answer, Profile, Reply};
use ade_sdk::account::Preset;
use ade_sdk::{Ade, Budget, ErrorCode, OpenOptions, Permissions, Provider, UsageLimitPolicy};
use anyhow::Result;
use serde_json::json;

use crate::safety::support::files_with;
use crate::support::{
    CURRENT, at_once, eventually, held_turn, restarted, say, until_idle, warnings,
};
use crate::threads::support::{calls, forget, refused, stored};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, a_thread_keeps_its_account),
        Scenario::new(CURRENT, no_other_account_pays_unannounced),
        Scenario::new(CURRENT, the_hosts_key_is_given_to_each_runtime).trace(),
        Scenario::new(CURRENT, a_limit_moves_the_thread_itself),
    ]
}

async fn second_account(lab: &Lab, ade: &Ade) -> Result<String> {
    let account = ade.accounts().add(Provider::Codex, "Team").await?;
    let sign_in = ade.accounts().sign_in(&account.id).await?;
    lab.release().await?;
    Ok(sign_in.finish().await?.id)
}

async fn a_thread_keeps_its_account(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let team = second_account(&lab, &ade).await?;
    let thread = ade.threads().open("a", lab.options().account(&team)).await?;
    assert_eq!(
        (thread.account(), &stored(&lab)?["a"]["instanceId"]),
        (Some(team.clone()), &json!(team))
    );
    say(&thread, "One").await?;
    assert_eq!(ade.threads().fork("a", "b").await?.account(), Some(team.clone()));
    ade.threads().open("a", OpenOptions::new().account("codex")).await?;
    assert_eq!(warnings(&["`account` is ignored"]), 1);

    let thread = ade.threads().open("c", lab.options()).await?;
    assert_eq!(thread.account().as_deref(), Some("codex"));
    let turn = held_turn(&thread).await?;
    refused(thread.switch_account(&team).await, ErrorCode::TurnInFlight, "turn");
    turn.interrupt().await?;
    thread.switch_account(&team).await?;
    forget(&lab, &thread).await?;
    assert_eq!(ade.threads().open("c", lab.options()).await?.account(), Some(team.clone()));
    ade.accounts().sign_out("codex").await?;
    refused(thread.switch_account("codex").await, ErrorCode::RpcError, "signed_out");

    // Its id means nothing to another provider.
    thread.set_model(Agent::Claude.model_id()).await?;
    let fork = ade.threads().fork("c", "d").await?;
    assert_eq!(calls(&lab, "create").await?.pop().unwrap().get("instanceId"), None);
    fork.set_model(lab.model_id()).await?;
    assert_eq!(fork.summary().await?.instance_id, Some(team));
    Ok(ade.dispose().await?)
}

async fn no_other_account_pays_unannounced(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let open = async |key, options| ade.threads().open(key, options).await;
    refused(open("a", lab.options().account("typo")).await, ErrorCode::InvalidOption, "no account");
    let opencode = OpenOptions::new().model(Provider::OpenCode, Agent::OpenCode.model_id());
    refused(open("a", opencode.clone().account("x")).await, ErrorCode::InvalidOption, "`account`");
    refused(open("a", opencode.credential("x")).await, ErrorCode::InvalidOption, "`credential`");
    refused(open("a", lab.options().preset("typo")).await, ErrorCode::InvalidOption, "no preset");
    refused(open("a", lab.options().credential("x")).await, ErrorCode::InvalidOption, "no key");

    let team = second_account(&lab, &ade).await?;
    let source = (&ade.accounts().list().await?.remove(1)).into();
    let quick = Preset::new("Quick", Provider::Codex, lab.model_id(), source);
    let quick = ade.presets().add(&quick).await?.id;
    let thread = open("a", lab.options().preset(&quick)).await?;
    assert_eq!(calls(&lab, "create").await?[0]["presetId"], quick);

    // A session cannot get its preset back, nor an account that has been signed out.
    let away = open("away", lab.options().preset(&quick)).await?;
    away.set_model(Agent::Claude.model_id()).await?;
    open("away", lab.options().account("claude")).await?;
    refused(away.set_model(lab.model_id()).await, ErrorCode::Unsupported, "preset");
    open("away", lab.options().account(&team)).await?.set_model(lab.model_id()).await?;
    assert_eq!(away.account(), Some(team.clone()));
    away.set_model(Agent::Claude.model_id()).await?;
    let away = ade.threads().fork("away", "begun away").await?;
    let refusal = Answer::result(json!({"ok": false, "reason": "signed_out"}));
    lab.control().await?.answer("switchAccount", refusal.times(1)).await?;
    refused(away.set_model(lab.model_id()).await, ErrorCode::RpcError, "signed_out");
    assert_eq!(away.model().provider, Provider::Claude);

    let lost = open("lost", lab.options().account(&team)).await?;
    say(&lost, "One").await?;
    let fork = ade.threads().fork("lost", "fork").await?;
    ade.accounts().remove(&team).await?;
    for thread in [&lost, &fork] {
        forget(&lab, thread).await?;
        let reopened = ade.threads().open(thread.key(), lab.options()).await;
        refused(reopened, ErrorCode::Unsupported, "no account");
    }
    open("lost", lab.options().account("codex")).await?;
    assert_eq!(stored(&lab)?["lost"]["instanceId"], "codex");
    say(&open("fork", lab.options().accept_less(true)).await?, "Two").await?;

    ade.presets().remove(&quick).await?;
    forget(&lab, &thread).await?;
    refused(open("a", lab.options()).await, ErrorCode::Unsupported, "no preset");
    open("a", lab.options().accept_less(true)).await?;
    assert_eq!(calls(&lab, "create").await?.pop().unwrap().get("presetId"), None);
    assert_eq!(warnings(&[&quick, "the default pays"]), 1);
    open("a", lab.options().accept_less(false)).await?;
    ade.dispose().await?;

    lab.script(|script| script.profile(Profile::V1_2_77)).await?;
    let ade = lab.builder().start().await?;
    refused(ade.threads().open("a", lab.options()).await, ErrorCode::Unsupported, "own account");
    say(&ade.threads().open("a", lab.options().accept_less(true)).await?, "Hi").await?;
    Ok(ade.dispose().await?)
}

async fn the_hosts_key_is_given_to_each_runtime(lab: Lab) -> Result<()> {
    let builder = lab.builder().auto_restart(at_once());
    let vault = async |provider, id: String| (id == "ours").then(|| format!("hush-{provider}"));
    let ade = builder.resolve_secret(vault).start().await?;
    let open = async |id| ade.threads().open("a", lab.options().credential(id)).await;
    refused(open("theirs").await, ErrorCode::InvalidOption, "no key for \"theirs\"");
    lab.control().await?.answer("create", Answer::error("Bad hush-codex").times(1)).await?;
    refused(open("ours").await, ErrorCode::RpcError, "Bad [hidden]");
    let (thread, mut events) = (open("ours").await?, ade.events());
    assert_eq!(calls(&lab, "create").await?[1]["credentialSecret"], "hush-codex");

    assert!(lab.runtime_process()?.kill());
    restarted(&mut events).await?;
    say(&thread, "Hi").await?;
    let mut updates = calls(&lab, "updateSession").await?;
    updates.retain(|args| args.get("credentialId").is_some());
    let given =
        json!({"sessionId": thread.id(), "credentialId": "ours", "credentialSecret": "hush-codex"});
    assert_eq!(updates, [given]);
    ade.dispose().await?;

    // The host has withdrawn that key.
    let vault = async |_, id: String| (id == "next").then(|| "hush-next".to_owned());
    let ade = lab.builder().resolve_secret(vault).start().await?;
    refused(ade.threads().open("a", lab.options()).await, ErrorCode::Unsupported, "no key");
    say(&ade.threads().open("a", lab.options().credential("next")).await?, "Hi").await?;
    let updates = calls(&lab, "updateSession").await?;
    assert!(updates.iter().any(|args| args["credentialSecret"] == "hush-next"));
    ade.dispose().await?;
    assert!(!suite::log().contains("hush"));
    assert_eq!(files_with("hush", lab.dir()).await?, "");
    Ok(())
}

async fn a_limit_moves_the_thread_itself(lab: Lab) -> Result<()> {
    lab.script(|script| script.on("Too much", Reply::new().usage_limit(Some("spare")))).await?;
    let options = lab.options().permissions(Permissions::ReadOnly).budget(Budget::tokens(9_000));
    for (key, policy) in [("a", UsageLimitPolicy::Wait), ("b", UsageLimitPolicy::Failover)] {
        let ade = lab.builder().on_usage_limit(policy).start().await?;
        let (thread, control) =
            (ade.threads().open(key, options.clone()).await?, lab.control().await?);
        let (id, sessions) = (thread.id(), control.sessions().await?);
        refused(thread.continue_on_alternate().await, ErrorCode::RpcError, "no_live_usage_limit");
        say(&thread, "Too much").await.unwrap_err();
        if policy == UsageLimitPolicy::Wait {
            assert_eq!(thread.continue_on_alternate().await?, id);
        }
        eventually(async || {
            control.messages().await.unwrap().pop().unwrap().text.contains("Go on")
        })
        .await;
        until_idle(&thread).await?;
        assert_eq!((thread.id(), control.sessions().await?), (id, sessions));
        assert_eq!(
            (thread.account().as_deref(), &stored(&lab)?[key]["instanceId"]),
            (Some("spare"), &json!("spare"))
        );
        ade.dispose().await?;
    }
    Ok(())
}
