//! `ade-chat doctor`: the client's health, with a remedy for each problem.

use ade_sdk::doctor::Report;
use ade_sdk::{Ade, Error, ErrorCode, Logins, Provider, ProviderStatus};

use crate::failure::Outcome;
use crate::output::{self, BOLD, DIM, GREEN, PLAIN, RED, STDOUT, YELLOW, show};
use crate::providers::{Trouble, lacks_opencode, trouble};

pub(crate) async fn run(ade: &Ade, json: bool) -> Outcome {
    let mut report = ade.doctor().await?;
    if !has_provider(&report) && lacks_opencode(&report.providers) {
        ade.models().refresh().await?;
        report = ade.doctor().await?;
    }
    show(if json { output::json(&report)? } else { describe(ade, &report) }).await?;
    let (code, message) = match (report.socket.connected, has_provider(&report)) {
        (true, true) => return Ok(()),
        (false, _) => (ErrorCode::TransportClosed, "the runtime is down; run again with --verbose"),
        (true, false) => (ErrorCode::Unsupported, "no provider is ready; install one and sign in"),
    };
    Err(Error::new(code, message).into())
}

fn has_provider(report: &Report) -> bool {
    let statuses = || report.providers.values();
    let has_local_model = statuses().any(|status| !status.provider.is_known() && status.available);
    statuses().filter(|status| status.installed && status.provider.is_known()).any(|status| {
        status.available || (status.provider == Provider::OpenCode && has_local_model)
    })
}

fn describe(ade: &Ade, report: &Report) -> String {
    let Report { runtime, socket, events, threads, .. } = report;
    let version = socket.runtime_version.as_ref().or(runtime.version.as_ref());
    let version = version.map_or("of unknown version", String::as_str);
    let checked = if runtime.checksum_verified { ", checksum verified" } else { "" };
    let pid = socket.pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
    let state = if socket.connected { "connected" } else { "down" };
    let signature = runtime.signature.as_ref().map(|signature| match &signature.authority {
        Some(authority) if signature.signed => authority.clone(),
        _ => if signature.signed { "signed" } else { "not signed" }.to_owned(),
    });
    let logins = report.logins.map(|logins| match logins {
        Logins::Machine => "your own".to_owned(),
        _ => "this home's".to_owned(),
    });
    let mode = format!("{:?}", events.mode).to_lowercase();
    let facts = [
        ("Client", Some(report.sdk_version.to_owned())),
        ("Home", Some(ade.home().as_path().display().to_string())),
        ("Runtime", Some(format!("{version} ({}{checked})", runtime.source.as_str()))),
        ("Binary", Some(runtime.binary_path.display().to_string())),
        ("Signature", signature),
        ("Socket", Some(format!("{} ({state}{pid})", socket.path.display()))),
        ("Events", Some(format!("{mode}, {} gaps recovered", events.gaps_recovered))),
        ("Logins", logins),
        ("Threads", Some(format!("{} ({} with a transcript)", threads.tracked, threads.live))),
    ];
    let fact = |(name, fact): (&str, Option<String>)| Some([(DIM, name.into()), (PLAIN, fact?)]);
    let facts: Vec<_> = facts.into_iter().filter_map(fact).collect();

    let provider = |status: &ProviderStatus| {
        let (style, state, more) = match trouble(status) {
            None => (GREEN, "ready", status.auth_method.clone()),
            Some(Trouble { state, remedy }) if status.installed => (YELLOW, state, remedy),
            Some(Trouble { state, remedy }) => (DIM, state, remedy),
        };
        [
            (BOLD, status.provider.to_string()),
            (style, state.into()),
            (PLAIN, more.unwrap_or_default()),
        ]
    };
    // The catalog also has a group for each local server that it might find.
    let providers =
        report.providers.values().filter(|one| one.provider.is_known() || one.available);
    // Newer runtimes know a dozen, which must not bury those that are there.
    let mut providers: Vec<_> = providers.collect();
    providers.sort_by_key(|status| !status.installed);
    let providers: Vec<_> = providers.into_iter().map(provider).collect();
    let mut parts = vec![output::table(&facts), output::table(&providers)];
    let problem = |text: String| {
        format!("{} {}\n", STDOUT.paint(RED, "Problem:"), STDOUT.paint(PLAIN, &text))
    };
    parts.push(problems(report).into_iter().map(problem).collect());
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn problems(Report { runtime, threads, recent_errors, providers, .. }: &Report) -> Vec<String> {
    let mut problems = Vec::new();
    let installed = || providers.values().filter(|it| it.installed && it.provider.is_known());
    if installed().next().is_some() && !installed().any(|status| status.authenticated) {
        problems.push(
            "nobody is signed in to a provider, so only a local model can answer.\n  Sign in with \
             one of the commands above."
                .into(),
        );
    }
    if !runtime.compatibility.supported {
        problems.push(format!(
            "this runtime is outside the supported range, {}, so some features are missing.\n  \
             Install a supported `@ade-dev/runtime`, or name one with --runtime.",
            runtime.compatibility.range
        ));
    }
    if runtime.signature.as_ref().is_some_and(|signature| signature.accepted == Some(false)) {
        problems
            .push("the system does not accept the runtime's signature.\n  Reinstall it.".into());
    }
    if let lost @ 1.. = threads.tracked.saturating_sub(threads.live) {
        problems.push(format!(
            "the runtime does not list {lost} of the threads.\n  A message to such a key begins it \
             anew, and `ade-chat delete KEY` removes it."
        ));
    }
    problems.extend(recent_errors.iter().map(|error| {
        format!("{}: {}\n  Run again with --verbose to see more.", error.scope, error.message)
    }));
    problems
}
