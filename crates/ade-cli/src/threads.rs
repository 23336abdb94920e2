//! The commands on threads that exist. None of them creates one.

use std::time::SystemTime;

use ade_sdk::session::SessionStatus;
use ade_sdk::transcript::RowFold;
use ade_sdk::{
    Ade, Budget, Cursor, Error, ErrorCode, ErrorKind, Thread, ThreadChange, ThreadSummary, Usage,
};
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::open::Limits;
use crate::output::{self, BOLD, DIM, GREEN, PLAIN, STDOUT, YELLOW, show};
use crate::{attach, describe, render};

const EXPORT_CHUNK_BYTES: usize = 64 * 1024;

#[derive(clap::Args)]
pub(crate) struct ForkArgs {
    /// The thread to copy; it does not change
    from: String,
    /// A key that has no thread. It lacks the files of the other's own folder, and has spent nothing
    to: String,
    /// Copy only up to and with the event of this sequence, as `export` gives it
    #[arg(long, value_name = "SEQUENCE")]
    at: Option<u64>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true)
    .args(["max_tokens", "max_cost", "clear"]))]
pub(crate) struct BudgetArgs {
    /// The thread's name
    key: String,
    #[command(flatten)]
    limits: Limits,
    /// Remove the limits that are not given here
    #[arg(long)]
    clear: bool,
}

pub(crate) async fn list(ade: &Ade, json: bool) -> Outcome {
    let threads = ade.threads().list().await?;
    if json {
        return show(output::json(&threads)?).await;
    }
    if threads.is_empty() {
        output::note("there are no threads yet; begin one with `ade-chat chat KEY`");
        return Ok(());
    }
    let row = |thread: ThreadSummary| {
        let (style, state) = match thread.status {
            _ if thread.awaiting_input => (YELLOW, "waiting"),
            SessionStatus::Active => (GREEN, "running"),
            _ if thread.archived => (DIM, "archived"),
            _ => (PLAIN, "idle"),
        };
        [
            (BOLD, thread.key.unwrap_or_else(|| "(no key)".into())),
            (PLAIN, thread.model_selection.map_or(thread.model, |model| model.model_id)),
            (style, state.into()),
            (PLAIN, age(&thread.updated_at)),
            (PLAIN, describe::clip(&thread.title.unwrap_or_default(), 60)),
        ]
    };
    let head = ["KEY", "MODEL", "STATE", "ACTIVE", "TITLE"].map(|name| (DIM, name.into()));
    let rows: Vec<_> = [head].into_iter().chain(threads.into_iter().map(row)).collect();
    show(output::table(&rows)).await
}

fn age(time: &str) -> String {
    let Ok(then) = humantime::parse_rfc3339(time) else { return time.to_owned() };
    match SystemTime::now().duration_since(then).unwrap_or_default().as_secs() / 60 {
        0 => "just now".into(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

pub(crate) async fn export(ade: &Ade, key: &str) -> Outcome {
    let mut transcript = ade.threads().export(key).await.map_err(reworded(key))?;
    let mut lines = String::new();
    while let Some(envelope) = transcript.next().await {
        lines.extend([envelope?.json(), "\n"]);
        if lines.len() >= EXPORT_CHUNK_BYTES {
            show(STDOUT.verbatim(std::mem::take(&mut lines))).await?;
        }
    }
    show(STDOUT.verbatim(lines)).await
}

pub(crate) async fn history(ade: &Ade, key: &str, json: bool) -> Outcome {
    let mut transcript = ade.threads().export(key).await.map_err(reworded(key))?;
    let mut fold = RowFold::default();
    while let Some(envelope) = transcript.next().await {
        fold.push(&envelope?);
    }
    if fold.rows().is_empty() {
        output::note("the thread has no messages yet");
    }
    show(render::conversation(fold.rows(), json)?).await
}

pub(crate) async fn usage(ade: &Ade, key: &str, json: bool) -> Outcome {
    show_usage(&ade.threads().resume(key).await.map_err(reworded(key))?, json).await
}

pub(crate) async fn budget(ade: &Ade, args: BudgetArgs, json: bool) -> Outcome {
    let thread = ade.threads().resume(&args.key).await.map_err(reworded(&args.key))?;
    thread.set_budget(args.limits.over(thread.budget().filter(|_| !args.clear))).await?;
    show_usage(&thread, json).await
}

pub(crate) async fn show_usage(thread: &Thread, json: bool) -> Outcome {
    #[derive(Serialize)]
    struct Report {
        #[serde(flatten)]
        usage: Usage,
        #[serde(skip_serializing_if = "Option::is_none")]
        budget: Option<Budget>,
    }
    let (usage, budget) = (thread.usage(), thread.budget());
    if json {
        return show(output::json(&Report { usage, budget })?).await;
    }
    if !usage.complete {
        output::warning("part of the transcript could not be read, so the figures may be too low");
    }
    let limits = budget.map(|budget| {
        let tokens = budget.max_tokens.map(|max| format!("{max} tokens"));
        let cost = budget.max_cost_usd.map(|max| format!("${max}"));
        let limits = tokens.into_iter().chain(cost).collect::<Vec<_>>().join(" or ");
        if budget.is_exhausted_by(&usage) { limits + ", spent" } else { limits }
    });
    let facts = [
        ("Used", Some(describe::usage(&usage))),
        ("Context", usage.context_window.map(|size| format!("up to {size} tokens"))),
        ("Budget", limits),
    ];
    let row = |(name, fact): (&str, Option<String>)| Some([(DIM, name.into()), (PLAIN, fact?)]);
    show(output::table(&facts.into_iter().filter_map(row).collect::<Vec<_>>())).await
}

pub(crate) async fn change(ade: &Ade, key: &str, change: ThreadChange, json: bool) -> Outcome {
    let threads = ade.threads();
    let changed = match change {
        ThreadChange::Archived => threads.archive(key).await,
        ThreadChange::Unarchived => threads.unarchive(key).await,
        _ => threads.delete(key).await,
    };
    changed.map_err(reworded(key))?;
    if change == ThreadChange::Deleted {
        attach::remove_copies(ade.home(), key)?;
    }
    tell_of(key, change, json).await
}

pub(crate) async fn fork(ade: &Ade, ForkArgs { from, to, at }: ForkArgs, json: bool) -> Outcome {
    let threads = ade.threads();
    let forked = match at {
        Some(sequence) => threads.fork_at(&from, &to, cursor_of(ade, &from, sequence).await?).await,
        None => threads.fork(&from, &to).await,
    };
    forked.map_err(reworded(&from))?;
    tell_of(&to, ThreadChange::Forked, json).await
}

async fn cursor_of(ade: &Ade, key: &str, sequence: u64) -> Outcome<Cursor> {
    let thread = ade.threads().resume(key).await.map_err(reworded(key))?;
    let page = thread.history_page(Some(sequence.saturating_add(1)), 1).await?;
    let event = page.events.iter().find(|event| event.sequence() == Some(sequence));
    event.and_then(|event| event.cursor()).ok_or_else(|| {
        Failure::invalid(format!("{key:?} has no event {sequence}; `ade-chat export` shows them"))
    })
}

async fn tell_of(key: &str, change: ThreadChange, json: bool) -> Outcome {
    match json {
        true => {
            show(output::json(&serde_json::json!({"key": key.trim(), "change": change}))?).await
        }
        false => Ok(()),
    }
}

/// The library's advice for an unknown key is meant for a programmer.
fn reworded(key: &str) -> impl FnOnce(Error) -> Failure {
    move |error| match (error.code(), error.kind()) {
        (code @ ErrorCode::ThreadNotFound, ErrorKind::Other) => {
            let message = format!("no thread has the key {key:?}; `ade-chat list` shows the keys");
            Error::new(code, message).into()
        }
        _ => error.into(),
    }
}
