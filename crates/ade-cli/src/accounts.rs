//! `ade-chat accounts` and `ade-chat login`.

use ade_sdk::account::{Account, SignInStatus, UsageWindow};
use ade_sdk::{Ade, Provider, SignIn};

use crate::failure::{Failure, Outcome};
use crate::open;
use crate::output::{self, BOLD, DIM, GREEN, PLAIN, YELLOW, show};
use crate::turn::terminal::read_line;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Have the runtime check each sign-in and read its usage again
    #[arg(long)]
    refresh: bool,
    /// Make this account the one that pays for its provider's new threads
    #[arg(long, value_name = "ID", group = "change")]
    default: Option<String>,
    /// Sign this account out
    #[arg(long, value_name = "ID", group = "change")]
    sign_out: Option<String>,
    /// Remove this account
    #[arg(long, value_name = "ID", group = "change")]
    remove: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct LoginArgs {
    /// claude or codex
    #[arg(value_parser = open::provider)]
    provider: Provider,
    /// The account's id or label; a new label adds an account [default: the provider's default]
    account: Option<String>,
    /// Get a code to type into a browser on any device
    #[arg(long)]
    device_code: bool,
}

pub(crate) async fn run(ade: &Ade, args: Args, json: bool) -> Outcome {
    let accounts = ade.accounts();
    match (&args.default, &args.sign_out, &args.remove) {
        (Some(id), ..) => accounts.set_default(id).await?,
        (_, Some(id), _) => accounts.sign_out(id).await?,
        (.., Some(id)) => accounts.remove(id).await?,
        _ => {}
    }
    let all = if args.refresh { accounts.refresh().await? } else { accounts.list().await? };
    show(if json { output::json(&all)? } else { table(&all) }).await
}

fn table(accounts: &[Account]) -> String {
    let row = |account: &Account| {
        let state = match (&account.email, &account.plan) {
            _ if account.login_broken => (YELLOW, "has to sign in again".into()),
            _ if !account.signed_in => (YELLOW, "signed out".into()),
            (Some(email), Some(plan)) => (PLAIN, format!("{email} ({plan})")),
            (email, plan) => (PLAIN, email.clone().or(plan.clone()).unwrap_or("signed in".into())),
        };
        let windows = account.usage.iter().flat_map(|usage| &usage.windows);
        [
            (BOLD, account.id.clone()),
            (PLAIN, account.provider.to_string()),
            (PLAIN, account.label.clone()),
            state,
            (PLAIN, windows.filter_map(what_is_left).collect::<Vec<_>>().join(", ")),
            (GREEN, if account.is_default { "default" } else { "" }.into()),
        ]
    };
    let head = ["ID", "PROVIDER", "LABEL", "SIGNED IN AS", "LEFT", ""].map(|it| (DIM, it.into()));
    output::table(&[head].into_iter().chain(accounts.iter().map(row)).collect::<Vec<_>>())
}

fn what_is_left(window: &UsageWindow) -> Option<String> {
    let percent = window.percent_left.filter(|_| !window.unlimited)?;
    Some(format!("{}: {percent:.0}%", window.label))
}

pub(crate) async fn login(ade: &Ade, args: LoginArgs, json: bool) -> Outcome {
    let LoginArgs { provider, account: name, device_code } = args;
    let accounts = ade.accounts();
    let is_meant = |it: &Account| match &name {
        Some(name) => it.id == *name || it.label == *name,
        None => it.is_default,
    };
    let mut its_own = accounts.list().await?.into_iter().filter(|it| it.provider == provider);
    let account = match its_own.find(is_meant) {
        Some(account) => account,
        None => accounts.add(provider, name.as_deref()).await?,
    };
    let sign_in = match device_code {
        true => accounts.sign_in_by_device_code(&account.id).await?,
        false => accounts.sign_in(&account.id).await?,
    };
    let account = tokio::select! {
        biased;
        account = sign_in.finish() => account?,
        Err(failure) = guide(&sign_in) => return Err(failure),
    };
    show(if json { output::json(&account)? } else { table(&[account]) }).await
}

/// Tells the user what to do, and passes on the code that the vendor's page has given.
async fn guide(sign_in: &SignIn) -> Outcome {
    let (mut states, mut told) = (sign_in.changes(), SignInStatus::default());
    while let Some(status) = states.next().await {
        if let Some(url) = status.url.as_ref().filter(|_| status.url != told.url) {
            output::note(&format!("to sign in, open {url}"));
        }
        if let Some(code) =
            status.device_code.as_ref().filter(|_| status.device_code != told.device_code)
        {
            output::note(&format!("type this code into that page: {code}"));
        }
        if status.awaiting_code && !told.awaiting_code {
            output::prompt("Paste the code that the page gives you: ");
            let code = read_line(true).await?;
            let code = code.ok_or_else(|| Failure::invalid("no code was given; run it again"))?;
            sign_in.submit_code(&code).await?;
        }
        told = status;
    }
    Ok(())
}
