//! A thread as a chat window needs it, so that a view folds no events itself.

use std::future::ready;

use ade_client::{ChatView, ModelSelection, Result, Thread, ViewUpdate};
use ade_protocol::event::ApiRetry;
use ade_protocol::transcript::{Row, RowChange, Usage};
use ade_protocol::{Envelope, Event};
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use crate::wire::{Failure, Push, invalid};

type Done = oneshot::Sender<Result<()>>;

/// Asks a subscription for older rows. They come as a push, in their place among the changes.
#[derive(Clone)]
pub(crate) struct Pager(mpsc::Sender<Done>);

impl Pager {
    pub(crate) async fn load_older(self) -> Result<()> {
        let ended = || invalid("the subscription has ended; subscribe again");
        let (done, outcome) = oneshot::channel();
        self.0.send(done).await.map_err(|_| ended())?;
        outcome.await.map_err(|_| ended())?
    }
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Body<'a> {
    All { rows: &'a [Row], has_older: bool },
    Changed { changes: Vec<RowChange> },
    Failed { error: Failure },
}

impl<'a> Body<'a> {
    fn all(view: &'a ChatView) -> Self {
        Self::All { rows: view.rows(), has_older: view.has_older() }
    }
}

/// What a chat window shows around the rows.
#[derive(Clone, PartialEq, Serialize)]
struct State {
    running: bool,
    title: Option<String>,
    model: ModelSelection,
    usage: Usage,
    /// Set while the provider waits to try its model again. No row tells, since it is never stored.
    retry: Option<Retry>,
}

/// Runtime 1.2.77 gives numbers, and newer ones give words.
#[derive(Serialize, Clone, PartialEq)]
#[serde(untagged)]
enum Retry {
    Counted(ApiRetry),
    Worded { detail: Option<String> },
}

enum News {
    Any,
    Retry(Option<Retry>),
}

/// Whether a retry has begun, or something shows that it is over.
fn retry_news(envelope: &Envelope) -> Option<News> {
    match envelope.event() {
        Event::ApiRetry(retry) => Some(News::Retry(Some(Retry::Counted(retry.clone())))),
        Event::Activity(activity) if activity.provider_retry => {
            Some(News::Retry(Some(Retry::Worded { detail: activity.detail.clone() })))
        }
        Event::Text(_) | Event::Reasoning(_) | Event::ToolCall(_) | Event::Command(_) => {
            Some(News::Retry(None))
        }
        event => event.ends_turn().then_some(News::Retry(None)),
    }
}

pub(crate) async fn follow(
    thread: Thread,
    id: String,
) -> Result<(BoxStream<'static, Push>, Pager)> {
    let view = thread.view().await?;
    let (pager, requests) = mpsc::channel(1);
    let key = thread.key().to_owned();
    let rows = Rows { id: id.clone(), key: key.clone(), view, requests };
    let first = rows.push(Body::all(&rows.view));
    let later = stream::unfold(rows, async |mut rows| Some((rows.next().await?, rows)));
    let states =
        stream::unfold(States::new(thread), async |mut all| Some((all.next().await?, all)));
    let states = states.map(move |state| Push::of_thread("state", &id, &key, state));
    Ok((stream::iter([first]).chain(stream::select(later, states)).boxed(), Pager(pager)))
}

struct Rows {
    id: String,
    key: String,
    view: ChatView,
    requests: mpsc::Receiver<Done>,
}

impl Rows {
    fn push(&self, body: Body) -> Push {
        Push::of_thread("rows", &self.id, &self.key, body)
    }

    async fn next(&mut self) -> Option<Push> {
        loop {
            tokio::select! {
                update = self.view.next() => return Some(self.push(match update? {
                    Ok(ViewUpdate::Changed(changes)) => Body::Changed { changes },
                    Ok(_) => Body::all(&self.view),
                    Err(error) => Body::Failed { error: error.into() },
                })),
                Some(done) = self.requests.recv() => {
                    let outcome = self.view.load_older().await;
                    let push = outcome.is_ok().then(|| self.push(Body::all(&self.view)));
                    // The caller may have gone.
                    done.send(outcome).ok();
                    if push.is_some() {
                        return push;
                    }
                }
            }
        }
    }
}

/// The state now, and each time that it differs.
///
/// Rows cannot tell whether a turn runs: one that died with its runtime has no end in them.
struct States {
    thread: Thread,
    news: BoxStream<'static, News>,
    retry: Option<Retry>,
    /// The running turn, which ends with whether it failed.
    turn: Option<BoxFuture<'static, bool>>,
    last: Option<State>,
}

impl States {
    fn new(thread: Thread) -> Self {
        let events = stream::select(thread.status_events(), thread.usage_events());
        let events = stream::iter([()]).chain(events.ready_chunks(256).map(drop));
        let retries = thread.events().filter_map(|envelope| ready(retry_news(&envelope)));
        let news = stream::select(events.map(|()| News::Any), retries).boxed();
        Self { thread, news, retry: None, turn: None, last: None }
    }

    async fn next(&mut self) -> Option<State> {
        loop {
            // Asking for the next turn would wait for as long as the runtime is down.
            let has_failed = tokio::select! {
                biased;
                Some(has_failed) = OptionFuture::from(self.turn.as_mut()) => {
                    self.turn = None;
                    has_failed
                }
                news = self.news.next() => match news? {
                    News::Retry(retry) if retry == self.retry => continue,
                    News::Retry(retry) => {
                        self.retry = retry;
                        false
                    }
                    News::Any => false,
                },
            };
            let thread = &self.thread;
            if self.turn.is_none() && !has_failed {
                let turn = thread.current_turn().await.unwrap_or_else(|error| {
                    tracing::debug!(%error, "a thread that cannot be reached is shown as idle");
                    None
                });
                self.turn = turn.map(|turn| turn.finish().map(|end| end.is_err()).boxed());
            }
            let (title, model, usage) = (thread.title(), thread.model(), thread.usage());
            let running = self.turn.is_some();
            let retry = self.retry.clone().filter(|_| running);
            let state = State { running, title, model, usage, retry };
            if self.last.replace(state.clone()).as_ref() != Some(&state) {
                return Some(state);
            }
        }
    }
}
