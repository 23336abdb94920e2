//! Accounts, API keys and presets. No runtime that runs here has them, so the mock stands in.

mod paying;
mod signing_in;

use ade_e2e::{Agent, Backends, Lab, Runtime, Scenario, suite};
use ade_mock::Answer;
use ade_sdk::account::{ApiProtocol, Isolation, Preset, SignInKind, UsageState};
use ade_sdk::{Ade, ErrorCode, Logins, NewCredential, Provider};
use anyhow::Result;
use serde_json::json;

use crate::cli::program::run;
use crate::safety::support::files_with;
use crate::support::CURRENT;
use crate::threads::support::{calls, refused};

const OLD: Backends = Backends::of(&[Runtime::MockOld, Runtime::Real]).only(&[Agent::Codex]);

pub(crate) fn scenarios() -> Vec<Scenario> {
    let own = vec![
        Scenario::new(CURRENT, accounts_are_managed),
        Scenario::new(CURRENT, a_key_never_comes_back).trace(),
        Scenario::new(CURRENT, presets_are_managed),
        Scenario::new(CURRENT, only_the_runtimes_host_manages_them),
        Scenario::new(OLD, an_old_runtime_says_how_to_sign_in),
    ];
    [own, signing_in::scenarios(), paying::scenarios()].into_iter().flatten().collect()
}

async fn accounts_are_managed(lab: Lab) -> Result<()> {
    let ade = lab.builder().logins(Logins::Isolated).start().await?;
    let (accounts, control) = (ade.accounts(), lab.control().await?);
    let first = accounts.list().await?.remove(1);
    assert_eq!((&*first.id, first.email.as_deref()), ("codex", Some("user@example.com")));
    let usage = first.usage.unwrap();
    assert_eq!((usage.state, usage.windows[1].percent_left), (UsageState::Ok, Some(55.0)));

    let team = accounts.add(Provider::Codex, " Team ").await?;
    assert_eq!((&*team.label, team.signed_in), ("Team", false));
    assert_eq!(accounts.rename(&team.id, "Ours").await?.label, "Ours");
    refused(accounts.rename(&team.id, " ").await, ErrorCode::InvalidOption, "label");
    refused(accounts.add(Provider::Pi, None).await, ErrorCode::RpcError, "several accounts");
    refused(accounts.remove("codex").await, ErrorCode::RpcError, "default");
    accounts.set_default(&team.id).await?;
    accounts.remove("codex").await?;
    accounts.sign_out("claude").await?;
    let all = accounts.refresh().await?;
    let states: Vec<_> = all.iter().map(|it| (&*it.label, it.is_default, it.signed_in)).collect();
    assert_eq!(states, [("Default", true, false), ("Ours", true, false)]);

    // An answer may lack each wrapper, and all but two fields of an account.
    let bare = json!([{"id": "a", "provider": "codex", "plan": "free", "usage": {"windows": 7}}]);
    control.answer("providerAccounts.list", Answer::result(bare).times(1)).await?;
    let only = accounts.list().await?.remove(0);
    assert_eq!((&*only.label, only.plan.as_deref(), only.usage), ("a", Some("free"), None));
    control.answer("providerAccounts.list", Answer::result(json!([{"id": "a"}]))).await?;
    refused(accounts.list().await, ErrorCode::ProtocolError, "instance");

    let can = ade.providers().capabilities(&Provider::Codex).await?;
    assert!(can.multiple_accounts && can.sign_in == SignInKind::CliLogin);
    refused(ade.providers().capabilities(&"x".into()).await, ErrorCode::InvalidOption, "\"x\"");
    let status = ade.providers().status().await?.remove(&Provider::Codex).unwrap();
    assert_eq!((status.isolation, status.capabilities), (Some(Isolation::Isolated), Some(can)));
    Ok(ade.dispose().await?)
}

async fn a_key_never_comes_back(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let (keys, control) = (ade.credentials(), lab.control().await?);
    let new = NewCredential::new("openai", "Mine", "hush-key-1234\r\n").id("mine");
    let new = new.base_url("http://127.0.0.1:1").protocol(ApiProtocol::Anthropic).models(["m"]);
    assert!(!keys.verify("openai").await?.ok);
    let added = keys.add(new.clone().env_var("MY_KEY")).await?;
    assert_eq!(
        (added.masked_tail.as_deref(), added.env_var.as_deref()),
        (Some("1234"), Some("MY_KEY"))
    );
    let sent = calls(&lab, "credentials.store").await?.remove(0);
    assert_eq!((&sent["key"], &sent["deviceOnly"]), (&json!("hush-key-1234"), &json!(true)));
    assert_eq!(keys.list().await?, [added]);
    assert!(keys.verify("openai").await?.ok);
    assert_eq!(
        [keys.remove("openai", "mine").await?, keys.remove("openai", "mine").await?],
        [true, false]
    );
    let blank = keys.add(NewCredential::new("openai", "Mine", " ")).await;
    refused(blank, ErrorCode::InvalidOption, "the key is blank");

    // A careless runtime quotes it.
    control.answer("credentials.store", Answer::error("hush-key-1234 is no key").times(1)).await?;
    let refusal = refused(keys.add(new.clone()).await, ErrorCode::RpcError, "is no key");
    let row = json!({"credential": {"credentialId": "mine", "key": "hush-key-1234"}});
    control.answer("credentials.store", Answer::result(row)).await?;
    let echoed = keys.add(new.clone()).await?;
    let shown = format!("{new:?} {:?} {echoed:?} {}", anyhow::anyhow!(refusal), json!(echoed));
    ade.dispose().await?;
    assert!(!shown.contains("hush") && !suite::log().contains("hush"), "{shown}");
    assert_eq!(files_with("hush", lab.dir()).await?, "");
    Ok(())
}

async fn presets_are_managed(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let (presets, account) = (ade.presets(), ade.accounts().list().await?.remove(1));
    let draft = Preset::new("Quick", Provider::Codex, lab.model_id(), (&account).into());
    let mut preset = presets.add(&draft).await?;
    let source = json!({"kind": "account", "provider": "codex", "instanceId": "codex"});
    let sent =
        json!({"name": "Quick", "harness": "codex", "model": lab.model_id(), "source": source});
    assert_eq!(calls(&lab, "presets.create").await?, [sent]);
    preset.reasoning_effort = Some("high".into());
    assert_eq!(presets.update(&preset).await?, preset);
    assert_eq!(presets.list().await?, [preset.clone()]);
    refused(presets.update(&draft).await, ErrorCode::InvalidOption, "id");
    assert_eq!(
        [presets.remove(&preset.id).await?, presets.remove(&preset.id).await?],
        [true, false]
    );
    Ok(ade.dispose().await?)
}

async fn only_the_runtimes_host_manages_them(lab: Lab) -> Result<()> {
    lab.script(|script| script.without_action("credentials.verify")).await?;
    let (host, guest) = (lab.builder().start().await?, lab.builder().start().await?);
    refused(guest.accounts().list().await, ErrorCode::Unsupported, "has started the runtime");
    refused(host.credentials().verify("openai").await, ErrorCode::Unsupported, "`verify`");
    assert!(calls(&lab, "providerAccounts.list").await?.is_empty());
    assert_eq!(host.accounts().list().await?.len(), 2);
    guest.dispose().await?;
    Ok(host.dispose().await?)
}

async fn refusals(lab: &Lab, ade: &Ade) -> Result<Vec<Option<ade_sdk::Error>>> {
    let (accounts, keys, presets) = (ade.accounts(), ade.credentials(), ade.presets());
    let thread = ade.threads().open("a", lab.options()).await?;
    assert_eq!(thread.account(), None);
    Ok(vec![
        accounts.list().await.err(),
        accounts.refresh().await.err(),
        accounts.add(Provider::Codex, None).await.err(),
        accounts.sign_in("codex").await.err(),
        keys.list().await.err(),
        keys.add(NewCredential::new("openai", "Mine", "key")).await.err(),
        presets.list().await.err(),
        ade.providers().capabilities(&Provider::Codex).await.err(),
        thread.switch_account("codex").await.err(),
        ade.threads().open("b", lab.options().account("codex")).await.err(),
    ])
}

async fn an_old_runtime_says_how_to_sign_in(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    for refusal in refusals(&lab, &ade).await? {
        refused(refusal.map_or(Ok(()), Err), ErrorCode::Unsupported, "`codex login`");
    }
    ade.dispose().await?;
    run(&lab, &["login", "codex"]).await?.fails("unsupported", "`codex login`");
    Ok(())
}
