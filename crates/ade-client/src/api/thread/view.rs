//! A thread as the rows of a chat window, kept up to date.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ade_machine::troubles;
use ade_protocol::input::Request;
use ade_protocol::transcript::{Row, RowChange, RowFold};
use ade_protocol::{Cursor, Envelope, Event};
use futures_core::Stream;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, Peekable};
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;

use super::history::{Follower, page};
use super::{Thread, open_requests};
use crate::connection::{ClientEvent, ThreadChange};
use crate::driver::Conversation;
use crate::setup::Court;
use crate::{Result, Subscription};

/// How many stored events a view begins with, and how many each step back adds, at least.
const PAGE_EVENTS: usize = 200;

/// What has happened to the rows of a [`ChatView`].
///
/// It serializes as `{"type": "changed", "changes": [...]}` or `{"type": "reloaded"}`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", content = "changes", rename_all = "camelCase")]
#[non_exhaustive]
pub enum ViewUpdate {
    /// These changes, in order, turn the rows as they were into the rows as they are.
    Changed(Vec<RowChange>),
    /// Any row may differ, as after a retry. Show [`ChatView::rows`] afresh.
    Reloaded,
}

/// A thread's newest rows, and a stream of their changes. [`Thread::view`] makes one.
///
/// History and live events are joined with no gap or double, and a request that is still open has
/// its row however old it is. Requests that the client answers itself have
/// none. It does not keep the runtime alive, and ends after an error.
#[must_use = "a view is only kept up to date while it is read"]
pub struct ChatView {
    conversation: Arc<Conversation>,
    window: Window,
    /// Tells of each rewrite. It is apart from the events, of which a slow reader misses some.
    rewrites: stream::Fuse<BoxStream<'static, ()>>,
    reloading: Option<BoxFuture<'static, Result<Window>>>,
}

/// The rows from one point of the transcript on.
struct Window {
    fold: RowFold,
    notes: Notes,
    start: Start,
    session_id: String,
    news: stream::Fuse<BoxStream<'static, Result<News>>>,
}

enum News {
    Event(Envelope),
    /// A request that the client has left to the host.
    Referral(Box<Request>),
}

/// What the first event of a row says that the row does not, by the row's id.
#[derive(Default)]
struct Notes {
    message_ids: HashMap<String, String>,
    possible_failures: HashSet<String>,
}

impl Notes {
    fn take(&mut self, envelope: &Envelope, changes: &[RowChange]) {
        let Some(RowChange::Add { row, .. }) = changes.last() else { return };
        match envelope.event() {
            Event::UserMessage(echo) => {
                self.message_ids.extend(echo.given_id().map(|id| (row.id.clone(), id.to_owned())));
            }
            Event::Text(said) if troubles::may_be_failure(said) => {
                self.possible_failures.insert(row.id.clone());
            }
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
struct Start {
    after: Cursor,
    /// The first sequence shown, if there are events before it.
    sequence: Option<u64>,
}

impl Thread {
    /// The thread as chat rows: its newest turns, and then every change.
    pub async fn view(&self) -> Result<ChatView> {
        let conversation = self.conversation.clone();
        let rewrites = self.rewrites().fuse();
        let window = Window::newest(conversation.clone()).await?;
        Ok(ChatView { conversation, window, rewrites, reloading: None })
    }

    fn rewrites(&self) -> BoxStream<'static, ()> {
        let retries = self.conversation.subscribe(|envelope| {
            matches!(envelope.event(), Event::SessionMetaUpdated(meta) if meta.history_invalidated)
        });
        let own_key = self.key().to_owned();
        let recreates = self.ade.events().filter(move |event| {
            future::ready(matches!(
                event,
                ClientEvent::ThreadLifecycle { key, change: ThreadChange::Recreated } if *key == own_key
            ))
        });
        stream::select(retries.map(drop), recreates.map(drop)).boxed()
    }
}

impl Start {
    /// At least a page back, at a message of the user's, so that no reply is cut in two.
    async fn before(conversation: &Arc<Conversation>, mut sequence: Option<u64>) -> Result<Self> {
        let begins_turn = |envelope: &Envelope| match envelope.event() {
            Event::UserMessage(message) => message.steer_id.is_none(),
            _ => false,
        };
        let mut newer: Option<Envelope> = None;
        let mut passed = 0;
        loop {
            let page = page(conversation, sequence, PAGE_EVENTS * 2).await?;
            for envelope in page.events.into_iter().rev() {
                if let (Some(first), Some(after)) = (&newer, envelope.cursor())
                    && passed >= PAGE_EVENTS
                    && begins_turn(first)
                {
                    return Ok(Self { after, sequence: first.sequence() });
                }
                (newer, passed) = (Some(envelope), passed + 1);
            }
            sequence = page.next_before_sequence;
            if sequence.is_none() {
                return Ok(Self { after: Cursor::START, sequence: None });
            }
        }
    }
}

impl Window {
    async fn newest(conversation: Arc<Conversation>) -> Result<Self> {
        let start = Start::before(&conversation, None).await?;
        Self::load(&conversation, start).await
    }

    async fn load(conversation: &Arc<Conversation>, start: Start) -> Result<Self> {
        let session_id = conversation.thread.session_id();
        let referrals = conversation.referrals();
        let mut follower = Follower::new(conversation, start.after);
        let (mut fold, mut notes) = (RowFold::default(), Notes::default());
        while let Some(envelope) = follower.next_stored().await? {
            notes.take(&envelope, &push(conversation, &mut fold, &envelope));
        }
        let open = open_requests(conversation, true).await?;
        fold.expire_all_but(&open);
        // The list is newer than the stored events, and a request's row comes after that of its call.
        while let Some(envelope) = follower.next_before(future::ready(())).await? {
            notes.take(&envelope, &push(conversation, &mut fold, &envelope));
        }
        open.into_iter().for_each(|request| drop(fold.restore(request)));
        let next = |(mut follower, mut referrals): (Follower, Peekable<Subscription<_>>)| async move {
            let news = match follower.next_before(Pin::new(&mut referrals).peek()).await? {
                Some(envelope) => Some(News::Event(envelope)),
                None => referrals.next().await.map(|request| News::Referral(Box::new(request))),
            };
            Ok(news.map(|news| (news, (follower, referrals))))
        };
        let news = stream::try_unfold((follower, referrals.peekable()), next).boxed().fuse();
        Ok(Self { fold, notes, start, session_id, news })
    }
}

/// A request has no row while the client judges it, nor if the client has answered it. No
/// transcript says who has answered an older one, so that goes by the thread's permissions.
fn push(conversation: &Conversation, fold: &mut RowFold, envelope: &Envelope) -> Vec<RowChange> {
    fold.push_hiding(envelope, &|request| match conversation.peek(|it| it.is_hosts(request)) {
        Some(is_hosts) => !is_hosts,
        None if crate::setup::needs_consent(&conversation.thread, request, &[]) => false,
        None => {
            Court::of(&conversation.thread.facts()).is_some_and(|it| it.seems_to_settle(request))
        }
    })
}

impl ChatView {
    inherent_next!(Result<ViewUpdate>);

    /// The rows, oldest first, with every update so far applied.
    pub fn rows(&self) -> &[Row] {
        self.window.fold.rows()
    }

    /// The [id](crate::Message::id) with which a row's message was sent, if it had one.
    pub fn given_id(&self, row: &Row) -> Option<&str> {
        self.window.notes.message_ids.get(&row.id).map(String::as_str)
    }

    /// Whether a row's text may be the provider's words for a failure, and not the model's.
    #[doc(hidden)]
    pub fn may_be_failure(&self, row: &Row) -> bool {
        self.window.notes.possible_failures.contains(&row.id)
    }

    /// Whether a request is open, and neither the client nor the handler is going to decide it.
    #[doc(hidden)]
    pub fn is_left_open(&self, request: &Request) -> bool {
        self.conversation.peek(|machine| machine.is_left_open(request))
    }

    /// Whether there is history before the first row.
    pub fn has_older(&self) -> bool {
        self.window.start.sequence.is_some()
    }

    /// Adds some older turns. Show [`rows`](Self::rows) afresh afterwards.
    ///
    /// # Errors
    ///
    /// Those of [`Thread`]. The view is then as it was, as it is if the future is dropped.
    pub async fn load_older(&mut self) -> Result<()> {
        if let Some(sequence) = self.window.start.sequence {
            let start = Start::before(&self.conversation, Some(sequence)).await?;
            self.window = Window::load(&self.conversation, start).await?;
        }
        Ok(())
    }

    fn reload(&mut self) {
        self.reloading = Some(Window::newest(self.conversation.clone()).boxed());
    }

    fn end(&mut self) {
        self.rewrites = stream::empty().boxed().fuse();
        self.window.news = stream::empty().boxed().fuse();
    }
}

impl Stream for ChatView {
    type Item = Result<ViewUpdate>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            while self.rewrites.poll_next_unpin(cx) == Poll::Ready(Some(())) {
                self.reload();
            }
            if let Some(reloading) = &mut self.reloading {
                let reloaded = ready!(reloading.poll_unpin(cx));
                self.reloading = None;
                self.window = reloaded.inspect_err(|_| self.end())?;
                return Poll::Ready(Some(Ok(ViewUpdate::Reloaded)));
            }
            let news = ready!(self.window.news.poll_next_unpin(cx));
            let envelope = match news.transpose().inspect_err(|_| self.end())? {
                None => return Poll::Ready(None),
                Some(News::Event(envelope)) => envelope,
                Some(News::Referral(request)) => match self.window.fold.restore(*request) {
                    changes if changes.is_empty() => continue,
                    changes => return Poll::Ready(Some(Ok(ViewUpdate::Changed(changes)))),
                },
            };
            if envelope.session_id() != self.window.session_id
                && self.conversation.thread.facts().past.is_none()
            {
                self.reload();
            } else {
                let Self { conversation, window, .. } = &mut *self;
                let changes = push(conversation, &mut window.fold, &envelope);
                window.notes.take(&envelope, &changes);
                if !changes.is_empty() {
                    return Poll::Ready(Some(Ok(ViewUpdate::Changed(changes))));
                }
            }
        }
    }
}

impl fmt::Debug for ChatView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatView")
            .field("thread", &self.conversation.key())
            .field("rows", &self.rows().len())
            .finish_non_exhaustive()
    }
}
