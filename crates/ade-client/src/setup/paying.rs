//! Has a thread's account, key or preset pay for it, and no other in its place.

use std::time::Duration;

use ade_protocol::ErrorCode;
use ade_protocol::account::ProviderCapabilities;
use ade_protocol::action::{Action, Create, SwitchAccount, UpdateSession};
use ade_protocol::config::Provider;
use ade_protocol::host::{Accounts, Credentials, Domain, Presets, Secret};
use ade_protocol::method::ProbeProviders;
use ade_store::{Payer, Record};
use serde_json::{Value, json};

use super::{Binding, Context, Options};
use crate::connection::Link;
use crate::util::{boxed, not_empty};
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

/// Whether the runtime's list has an entry with this `member`. One that this client may not read
/// is taken to have it.
async fn lists<D: Domain>(
    link: &Link,
    (list, args): (&str, Value),
    (member, id): (&str, &str),
) -> Result<bool> {
    if link.require_hosting::<D>("list").is_err() {
        return Ok(true);
    }
    let all: Vec<Value> = link.host_call::<D, _>(("list", args), list).await?;
    Ok(all.iter().any(|it| it[member] == id))
}

/// Why the runtime would ignore each id of `payer`, if it would.
#[boxed]
async fn faults(context: &Context, payer: &Payer) -> Result<[Option<String>; 3]> {
    let (link, provider) = (&*context.hub.link().await?, &payer.provider);
    let can = capabilities_of(link, provider).await?.unwrap_or_default();
    let lack = |id: &Option<String>, can: bool, what: &str| {
        (id.is_some() && !can).then(|| format!("{provider} takes no {what}"))
    };
    let mut of_account = lack(&payer.account, can.multiple_accounts, "`account`");
    if let (Some(id), None) = (&payer.account, &of_account) {
        let list = ("instances", json!({"provider": provider}));
        let is_there = lists::<Accounts>(link, list, ("id", id)).await?;
        of_account = (!is_there).then(|| format!("{provider} has no account {id:?}"));
    }
    let mut of_key = lack(&payer.credential, can.api_keys, "`credential`");
    if let (Some(id), None) = (&payer.credential, &of_key) {
        of_key = if context.defaults.resolve_secret.is_some() {
            resolved(context, provider, id).await?.is_none().then(|| no_secret(id))
        } else {
            let list = ("credentials", json!({}));
            let is_there = lists::<Credentials>(link, list, ("credentialId", id)).await?;
            (!is_there).then(|| format!("the runtime has no key {id:?}"))
        };
    }
    let mut of_preset = lack(&payer.preset, can.presets, "`preset`");
    if let (Some(id), None) = (&payer.preset, &of_preset) {
        let is_there = lists::<Presets>(link, ("presets", json!({})), ("id", id)).await?;
        of_preset = (!is_there).then(|| format!("the runtime has no preset {id:?}"));
    }
    Ok([of_account, of_key, of_preset])
}

/// The same for a session that exists, which cannot be given a preset.
async fn later_faults(context: &Context, payer: &Payer) -> Result<[Option<String>; 3]> {
    let [of_account, of_key, of_preset] = faults(context, payer).await?;
    let is_late = |id| format!("the preset {id:?} can pay only for a session that begins with it");
    Ok([of_account, of_key, of_preset.or(payer.preset.as_ref().map(is_late))])
}

/// What is left of a stored `payer` without its faulty ids. Any is refused, unless the host has
/// accepted less.
fn usable(
    (key, record): (&str, &Record),
    mut payer: Payer,
    faults: [Option<String>; 3],
) -> Result<Payer> {
    let ids = [&mut payer.account, &mut payer.credential, &mut payer.preset];
    for (id, fault) in ids.into_iter().zip(faults) {
        let Some(fault) = fault else { continue };
        if record.accepts_less != Some(true) {
            let remedy = "open the thread with another `account` or `credential`, or with \
                          `accept_less` to let the default pay";
            return Err(Error::new(ErrorCode::Unsupported, format!("{fault}; {remedy}")));
        }
        tracing::warn!(key, id = id.take(), "{fault}, so the default pays");
    }
    Ok(payer)
}

fn refuse_given(faults: [Option<String>; 3]) -> Result<()> {
    let refusal = |fault| Error::invalid(format!("{fault}; leave it out, or name another"));
    faults.into_iter().flatten().next().map(refusal).map_or(Ok(()), Err)
}

/// Names the record's payer in the call that creates its session. One that the host has `given`
/// takes the place of a stored one that cannot pay.
pub(super) async fn add_payer(
    context: &Context,
    (key, record): (&str, &mut Record),
    given: &Payer,
    create: &mut Create,
) -> Result<()> {
    let Some(mut payer) = record.present_payer().cloned() else { return Ok(()) };
    // The guards refuse that, unless the host has accepted less.
    if !context.hub.link().await?.features.has_accounts && given.is_empty() {
        return Ok(());
    }
    let found = faults(context, &payer).await?;
    if given.is_empty() {
        payer = usable((key, record), payer, found)?;
    } else if found.iter().any(Option::is_some) {
        payer = Payer { provider: payer.provider, ..given.clone() };
        refuse_given(faults(context, &payer).await?)?;
        record.payer = Some(payer.clone());
    }
    let Payer { account, credential, preset, .. } = payer.clone();
    if let Some(id) = &credential {
        create.credential_secret = secret_of(context, &payer.provider, id).await?;
    }
    (create.instance_id, create.credential_id, create.preset_id) = (account, credential, preset);
    Ok(())
}

/// What the host's `resolve_secret` gives, if it has one.
#[boxed]
async fn resolved(context: &Context, provider: &Provider, id: &str) -> Result<Option<Secret>> {
    let Some(resolve) = &context.defaults.resolve_secret else { return Ok(None) };
    let answer = tokio::time::timeout(SECRET_WAIT, resolve(provider.clone(), id.into())).await;
    let late = |_| Error::invalid(format!("`resolve_secret` gave no answer in 30 s for {id:?}"));
    Ok(not_empty(answer.map_err(late)?.map(|it| it.trim().into())).map(Secret))
}

fn no_secret(id: &str) -> String {
    format!("`resolve_secret` gave no key for {id:?}")
}

/// `None` if it is the runtime that keeps the keys.
async fn secret_of(context: &Context, provider: &Provider, id: &str) -> Result<Option<Secret>> {
    match resolved(context, provider, id).await? {
        None if context.defaults.resolve_secret.is_some() => Err(Error::invalid(no_secret(id))),
        secret => Ok(secret),
    }
}

/// The error of a call that has carried `secret`.
pub(super) fn hiding(secret: Option<&Secret>, error: Error) -> Error {
    secret.into_iter().fold(error, |error, secret| error.without(&secret.0))
}

/// Gives the key that the host holds to a runtime that may not have it. If the host has it no
/// longer, only the `options` of an `open` can say who pays.
pub(super) async fn restore_secret(thread: &Binding, options: Option<&Options>) -> Result<()> {
    let (context, link) = (&thread.context, thread.context.hub.link().await?);
    if context.defaults.resolve_secret.is_none() || !link.features.has_accounts {
        return Ok(());
    }
    let mut record = thread.record();
    let Some(payer) = record.present_payer().cloned() else { return Ok(()) };
    let Some(id) = payer.credential.clone() else { return Ok(()) };
    if let Some(secret) = resolved(context, &record.provider, &id).await? {
        return give_key(thread, &id, Some(secret)).await;
    }
    if let Some(options) = options {
        replace_payer(thread, &options.payer).await?;
        record.accepts_less = options.accepts_less.or(record.accepts_less);
    }
    if thread.record().payer != record.payer {
        return Ok(());
    }
    usable((&thread.key, &record), payer, [None, Some(no_secret(&id)), None]).map(drop)
}

async fn give_key(thread: &Binding, id: &str, secret: Option<Secret>) -> Result<()> {
    let mut update = UpdateSession::new();
    (update.credential_id, update.credential_secret) = (Some(id.into()), secret);
    let answer = thread.call(&update).await;
    answer.map(drop).map_err(|error| hiding(update.credential_secret.as_ref(), error))
}

/// What of the payer of `record` can pay in a session that comes back to its provider.
pub(super) async fn returning_payer(thread: &Binding, record: &Record) -> Result<Payer> {
    let link = thread.context.hub.link().await?;
    let Some(payer) = record.present_payer().filter(|_| link.features.has_accounts) else {
        return Ok(Payer::default());
    };
    usable((&thread.key, record), payer.clone(), later_faults(&thread.context, payer).await?)
}

/// Has the payer pay again in a session that has come back to its provider.
pub(super) async fn restore_payer(thread: &Binding) -> Result<()> {
    charge(thread, &returning_payer(thread, &thread.record()).await?).await
}

async fn charge(thread: &Binding, payer: &Payer) -> Result<()> {
    if let Some(id) = payer.account.as_ref().filter(|_| thread.facts().account != payer.account) {
        move_session(thread, id).await?;
    }
    let Some(id) = &payer.credential else { return Ok(()) };
    give_key(thread, id, secret_of(&thread.context, &payer.provider, id).await?).await
}

/// Has a `given` payer take the place of a stored one that can no longer pay.
#[boxed]
pub(super) async fn replace_payer(thread: &Binding, given: &Payer) -> Result<()> {
    let (context, record) = (&thread.context, thread.record());
    let Some(stored) = record.payer.as_ref().filter(|_| !given.is_empty()) else { return Ok(()) };
    let given = Payer { provider: stored.provider.clone(), ..given.clone() };
    if given == *stored || !context.hub.link().await?.features.has_accounts {
        return Ok(());
    }
    let is_present = record.present_payer().is_some();
    let found = match is_present {
        true => faults(context, stored).await?,
        false => later_faults(context, stored).await?,
    };
    if found.iter().all(Option::is_none) {
        return Ok(());
    }
    match refuse_given(later_faults(context, &given).await?) {
        // It may be meant for the provider that the thread is on now.
        Err(_) if !is_present => return Ok(()),
        outcome => outcome?,
    }
    if is_present {
        charge(thread, &given).await?;
    }
    thread.amend(move |record| record.payer = Some(given.clone())).await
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
