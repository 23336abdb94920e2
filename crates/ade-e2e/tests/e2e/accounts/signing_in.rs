//! A sign-in, from its start to each of its ends.

use ade_e2e::{Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::account::SignInState;
use ade_sdk::{ErrorCode, Provider};
use anyhow::Result;
use futures_util::StreamExt;

use crate::cli::program::{run, spawn};
use crate::support::{CURRENT, at_once};
use crate::threads::support::{calls, refused};

const STATUS: &str = "providerAccounts.loginStatus";
const CANCEL: &str = "providerAccounts.loginCancel";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, a_sign_in_streams_its_states),
        Scenario::new(CURRENT, a_sign_in_always_ends),
        Scenario::new(CURRENT, the_command_signs_in),
    ]
}

async fn a_sign_in_streams_its_states(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let (accounts, control) = (ade.accounts(), lab.control().await?);
    refused(accounts.sign_in("nobody").await, ErrorCode::InvalidOption, "no account");

    let codex = accounts.add(Provider::Codex, "Team").await?;
    control.answer(STATUS, Answer::error("Busy.").times(1)).await?;
    let sign_in = accounts.sign_in_by_device_code(&codex.id).await?;
    let mut states = sign_in.changes();
    let first = states.next().await.unwrap();
    assert!(first.url.is_some() && first.device_code.is_some() && !first.awaiting_code);
    lab.release().await?;
    assert_eq!(states.map(|it| it.state).collect::<Vec<_>>().await, [SignInState::Succeeded]);
    let account = sign_in.finish().await?;
    assert!(account.id == codex.id && account.signed_in && account.usage.is_some());
    assert_eq!(calls(&lab, "providerAccounts.refresh").await?[0]["instanceId"], codex.id);
    assert_eq!(sign_in.changes().count().await, 1);

    let sign_in = accounts.sign_in("claude").await?;
    assert!(sign_in.status().awaiting_code);
    refused(sign_in.submit_code(" ").await, ErrorCode::InvalidOption, "blank");
    sign_in.submit_code("right").await?;
    assert!(sign_in.finish().await?.signed_in);
    refused(sign_in.submit_code("late").await, ErrorCode::Disposed, "has ended");
    sign_in.cancel().await;
    assert!(calls(&lab, CANCEL).await?.is_empty() && sign_in.finish().await.is_ok());
    Ok(ade.dispose().await?)
}

async fn a_sign_in_always_ends(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (accounts, control) = (ade.accounts(), lab.control().await?);
    let sign_in = accounts.sign_in("claude").await?;
    sign_in.submit_code("wrong").await?;
    refused(sign_in.finish().await, ErrorCode::SignInFailed, "The code was refused");

    let sign_in = accounts.sign_in("codex").await?;
    sign_in.cancel().await;
    refused(sign_in.finish().await, ErrorCode::SignInFailed, "cancelled");
    drop(accounts.sign_in("codex").await?);
    control.wait_for_calls(CANCEL, 2).await?;

    control.answer(STATUS, Answer::error("Broken.")).await?;
    refused(accounts.sign_in("codex").await?.finish().await, ErrorCode::SignInFailed, "Broken");
    assert_eq!(calls(&lab, CANCEL).await?.len(), 3);

    let sign_in = accounts.sign_in("codex").await?;
    assert!(lab.runtime_process()?.kill());
    refused(sign_in.finish().await, ErrorCode::SignInFailed, "restarted");

    let sign_in = accounts.sign_in("codex").await?;
    let states = sign_in.changes();
    ade.dispose().await?;
    let states: Vec<_> = states.map(|it| it.state).collect().await;
    assert_eq!(states, [SignInState::Running, SignInState::Cancelled]);
    assert_eq!(sign_in.finish().await.unwrap_err().code(), ErrorCode::Disposed);
    Ok(())
}

async fn the_command_signs_in(lab: Lab) -> Result<()> {
    let login = spawn(&lab, &["login", "claude", "Team"])?.feed("right\r\n").await?;
    assert!(login.ok().contains("Team") && login.stderr.contains("https://example.com/sign-in/"));
    let wrong = spawn(&lab, &["login", "claude", "Team"])?.feed("wrong\n").await?;
    wrong.fails("sign_in_failed", "The code was refused");
    run(&lab, &["login", "claude"]).await?.fails("invalid_option", "no code was given");

    let id = run(&lab, &["accounts", "--json"]).await?.json()[2]["id"].take();
    let listed = run(&lab, &["accounts", "--default", id.as_str().unwrap()]).await?;
    let row = listed.ok().lines().last().unwrap();
    assert!(row.ends_with("user@example.com (pro)  5 hours: 80%, Week: 55%  default"), "{row}");
    let listed = run(&lab, &["accounts", "--sign-out", "codex", "--refresh"]).await?;
    assert!(listed.ok().contains("signed out"));
    let left = run(&lab, &["accounts", "--remove", "claude", "--json"]).await?.json();
    assert_eq!(left.as_array().unwrap().len(), 2);
    Ok(())
}
