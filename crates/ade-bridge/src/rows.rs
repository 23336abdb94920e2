//! A thread as a chat window needs it, so that a view folds no events itself.

use ade_client::{ChatView, ModelSelection, Result, Thread, ViewUpdate};
use ade_protocol::transcript::{Row, RowChange, Usage};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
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
    let states = states(thread).map(move |state| Push::of_thread("state", &id, &key, state));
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
fn states(thread: Thread) -> impl Stream<Item = State> {
    // Rows cannot tell whether a turn runs: one that died with its runtime has no end in them.
    let news = stream::select(thread.status_events(), thread.usage_events());
    let start = (thread, news.ready_chunks(256), None::<State>);
    stream::unfold(start, async |(thread, mut news, last)| {
        loop {
            let turn = thread.current_turn().await.unwrap_or_else(|error| {
                tracing::debug!(%error, "a thread that cannot be reached is shown as idle");
                None
            });
            let (title, model, usage) = (thread.title(), thread.model(), thread.usage());
            let state = State { running: turn.is_some(), title, model, usage };
            if last.as_ref() != Some(&state) {
                return Some((state.clone(), (thread, news, Some(state))));
            }
            tokio::select! {
                more = news.next() => drop(more?),
                Some(_) = async { Some(turn?.finish().await) } => {}
            }
        }
    })
}
