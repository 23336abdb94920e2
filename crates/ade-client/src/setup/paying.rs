//! Has a thread's account, key or preset pay for it, and no other in its place.

use std::time::Duration;

use ade_protocol::ErrorCode;
use ade_protocol::account::{Account, ProviderCapabilities};
use ade_protocol::action::{Action, Create, SwitchAccount, UpdateSession};
use ade_protocol::config::Provider;
use ade_protocol::host::{Accounts, Secret};
use ade_protocol::method::ProbeProviders;
use ade_store::{Payer, Record};
use serde_json::json;

use super::{Binding, Context};
use crate::connection::Link;
use crate::{Error, Result};

const SECRET_WAIT: Duration = Duration::from_secs(30);

pub(crate) async fn capabilities_of(
    link: &Link,
    provider: &Provider,
) -> Result<Option<ProviderCapabilities>> {
    if !link.features.has_accounts {
        return Err(link.no_accounts());
    }
    let mut probes = link.request(&ProbeProviders::new(false)).await?.providers;
    Ok(probes.remove(provider.as_str()).and_then(|probe| probe.capabilities))
}

/// Why the runtime would ignore each id of `payer`, if it would.
async fn faults(link: &Link, payer: &Payer) -> Result<[Option<String>; 3]> {
    let provider = &payer.provider;
    let can = capabilities_of(link, provider).await?.unwrap_or_default();
    let lack = |id: &Option<String>, can: bool, what: &str| {
        (id.is_some() && !can).then(|| format!("{provider} takes no {what}"))
    };
    let mut of_account = lack(&payer.account, can.multiple_accounts, "`account`");
    if let (Some(id), None, Ok(())) =
        (&payer.account, &of_account, link.require_hosting::<Accounts>("list"))
    {
        let list = ("list", json!({"provider": provider}));
        let all: Vec<Account> = link.host_call::<Accounts, _>(list, "instances").await?;
        of_account = (!all.iter().any(|it| it.id == *id))
            .then(|| format!("{provider} has no account {id:?}"));
    }
    let of_key = lack(&payer.credential, can.api_keys, "`credential`");
    Ok([of_account, of_key, lack(&payer.preset, can.presets, "`preset`")])
}

/// Names the record's payer in the call that creates its session. What the runtime would ignore is
/// refused if the host `has_given` it now, and left out if it was stored.
pub(super) async fn add_payer(
    context: &Context,
    (key, record): (&str, &Record),
    has_given: bool,
    create: &mut Create,
) -> Result<()> {
    let (Some(payer), link) = (record.present_payer(), context.hub.link().await?) else {
        return Ok(());
    };
    // The guards refuse that, unless the host has accepted less.
    if !link.features.has_accounts && !has_given {
        return Ok(());
    }
    let Payer { mut account, mut credential, mut preset, .. } = payer.clone();
    let ids = [&mut account, &mut credential, &mut preset];
    for (id, fault) in ids.into_iter().zip(faults(&link, payer).await?) {
        match fault {
            Some(fault) if has_given => {
                return Err(Error::invalid(format!("{fault}; leave it out, or name another")));
            }
            Some(fault) => tracing::warn!(key, id = id.take(), "{fault}, so the default pays"),
            None => {}
        }
    }
    if let Some(id) = &credential {
        create.credential_secret = secret_of(context, &payer.provider, id).await?;
    }
    (create.instance_id, create.credential_id, create.preset_id) = (account, credential, preset);
    Ok(())
}

async fn secret_of(context: &Context, provider: &Provider, id: &str) -> Result<Option<Secret>> {
    let Some(resolve) = &context.defaults.resolve_secret else { return Ok(None) };
    let answer = tokio::time::timeout(SECRET_WAIT, resolve(provider.clone(), id.into())).await;
    let failed = |how| Error::invalid(format!("`resolve_secret` gave {how} for {id:?}"));
    let secret = answer.map_err(|_| failed("no answer in 30 s"))?.unwrap_or_default();
    match secret.trim() {
        "" => Err(failed("no key")),
        secret => Ok(Some(Secret(secret.into()))),
    }
}

/// The error of a call that has carried `secret`.
pub(super) fn hiding(secret: Option<&Secret>, error: Error) -> Error {
    secret.into_iter().fold(error, |error, secret| error.without(&secret.0))
}

/// Gives the key that the host holds to a runtime that may not have it.
pub(super) async fn restore_secret(thread: &Binding) -> Result<()> {
    let (record, link) = (thread.record(), thread.context.hub.link().await?);
    let id = record.present_payer().and_then(|payer| payer.credential.clone());
    let Some(id) = id.filter(|_| link.features.has_accounts) else { return Ok(()) };
    match secret_of(&thread.context, &record.provider, &id).await? {
        None => Ok(()),
        secret => give_key(thread, &id, secret).await,
    }
}

async fn give_key(thread: &Binding, id: &str, secret: Option<Secret>) -> Result<()> {
    let mut update = UpdateSession::new();
    (update.credential_id, update.credential_secret) = (Some(id.into()), secret);
    let answer = thread.call(&update).await;
    answer.map(drop).map_err(|error| hiding(update.credential_secret.as_ref(), error))
}

/// Has the payer pay again in a session that has come back to its provider.
pub(super) async fn restore_payer(thread: &Binding) -> Result<()> {
    let (record, link) = (thread.record(), thread.context.hub.link().await?);
    let Some(payer) = record.present_payer().filter(|_| link.features.has_accounts) else {
        return Ok(());
    };
    if let Some(id) = payer.preset.as_ref() {
        tracing::warn!(
            key = thread.key,
            id,
            "a preset pays only from the thread's next session on"
        );
    }
    if let Some(id) = payer.account.as_ref().filter(|_| thread.facts().account != payer.account) {
        move_session(thread, id).await?;
    }
    let Some(id) = &payer.credential else { return Ok(()) };
    give_key(thread, id, secret_of(&thread.context, &record.provider, id).await?).await
}

/// Moves the session to another account, which its later sessions then have too.
pub(crate) async fn switch_account(thread: &Binding, id: &str) -> Result<()> {
    move_session(thread, id).await?;
    let account = Some(id.to_owned());
    let payer = Payer { provider: thread.record().provider, account, ..Payer::default() };
    thread.amend(move |record| record.payer = Some(payer.clone())).await
}

async fn move_session(thread: &Binding, id: &str) -> Result<()> {
    let link = thread.context.hub.link().await?;
    link.require::<SwitchAccount>().map_err(|_| link.no_accounts())?;
    let verdict = thread.call(&SwitchAccount::new(id)).await?;
    let is_busy = verdict.reason.as_deref() == Some("busy");
    Error::from_verdict(SwitchAccount::NAME, verdict).map_err(|error| match is_busy {
        true => Error::new(ErrorCode::TurnInFlight, error.to_string()),
        false => error,
    })?;
    let mut facts = thread.facts();
    (facts.account, facts.last_look) = (Some(id.into()), None);
    Ok(())
}
