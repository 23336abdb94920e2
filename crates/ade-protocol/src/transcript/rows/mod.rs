//! The rows of a chat view.

mod late_ends;
mod list;
mod prose;
mod requests;
mod row;
mod steers;
mod tools;

use std::collections::HashSet;

use self::late_ends::LateEnds;
use self::list::List;
use self::prose::Prose;
use self::requests::Requests;
pub use self::row::*;
use self::steers::Steers;
use self::tools::Tools;
use super::CallFold;
use crate::config::Provider;
use crate::event::{Status, TurnStatus};
use crate::input::Request;
use crate::{Cursor, Envelope, Event, Stitcher};

/// Turns events into the rows of a chat, and tells a view how to keep up.
///
/// An event costs time and output in proportion to its own size, so a long streamed reply is never
/// sent twice. The fold may begin anywhere in a transcript. To show an older page, or after
/// [`history_invalidated`](crate::event::SessionMetaUpdated::history_invalidated), fold again from
/// the start: rows keep their ids.
///
/// ```
/// use ade_protocol::transcript::{RowBody, RowChange, RowFold};
///
/// let delta = r#"{"sessionId":"s","timestamp":"t","event":{"type":"text","text":"ha"}}"#.parse()?;
/// let mut fold = RowFold::default();
/// assert!(matches!(fold.push(&delta)[..], [RowChange::Add { .. }]));
/// assert!(matches!(fold.push(&delta)[..], [RowChange::Append { .. }]));
/// assert!(matches!(&fold.rows()[0].body, RowBody::Text(reply) if reply.text == "haha"));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct RowFold {
    list: List,
    session_id: String,
    seen: HashSet<Cursor>,
    stitcher: Stitcher,
    prose: Prose,
    tools: Tools,
    calls: CallFold,
    requests: Requests,
    steers: Steers,
    late_ends: LateEnds,
    /// The turns whose closing `status` has a row, until their `done`.
    closing: HashSet<Option<String>>,
}

impl RowFold {
    /// Takes the next event, and returns what it changed.
    ///
    /// A stored event counts once, so the newest page of history and the live events held while it
    /// was read may overlap.
    pub fn push(&mut self, envelope: &Envelope) -> Vec<RowChange> {
        self.push_hiding(envelope, &|_| false)
    }

    /// The same, but a request gets no row for as long as it `is_hidden`.
    #[doc(hidden)]
    pub fn push_hiding(
        &mut self,
        envelope: &Envelope,
        is_hidden: &dyn Fn(&Request) -> bool,
    ) -> Vec<RowChange> {
        if self.session_id != envelope.session_id() {
            envelope.session_id().clone_into(&mut self.session_id);
            self.seen.clear();
        }
        if envelope.cursor().is_none_or(|cursor| self.seen.insert(cursor)) {
            self.stitcher.push(envelope.clone()).for_each(|mended| self.fold(&mended, is_hidden));
        }
        self.list.take_changes()
    }

    /// Adds a request that the runtime lists as pending, in case it is older than the events.
    ///
    /// A request that has a row gets no second one, and one that the events have settled stays so.
    pub fn restore(&mut self, request: Request) -> Vec<RowChange> {
        self.requests.restore(&mut self.list, request);
        self.list.take_changes()
    }

    /// Takes the runtime's whole list of pending requests, read after the events so far.
    ///
    /// Each is [restored](Self::restore), and any other that is pending has expired: a runtime that
    /// crashes leaves no word of that in the transcript.
    pub fn set_pending(&mut self, pending: impl IntoIterator<Item = Request>) -> Vec<RowChange> {
        let pending: Vec<_> = pending.into_iter().collect();
        self.requests.expire_all_but(&mut self.list, &pending);
        pending.into_iter().for_each(|request| self.requests.restore(&mut self.list, request));
        self.list.take_changes()
    }

    /// Takes that list but restores none, for a caller that has newer events to push first.
    #[doc(hidden)]
    pub fn expire_all_but(&mut self, pending: &[Request]) -> Vec<RowChange> {
        self.requests.expire_all_but(&mut self.list, pending);
        self.list.take_changes()
    }

    /// The rows, oldest first.
    pub fn rows(&self) -> &[Row] {
        self.list.rows()
    }

    fn fold(&mut self, envelope: &Envelope, is_hidden: &dyn Fn(&Request) -> bool) {
        if !matches!(envelope.event(), Event::ApprovalRequest(_)) {
            self.calls.push(envelope);
        }
        let (list, event) = (&mut self.list, envelope.event());
        self.requests.reveal(list, is_hidden);
        list.set_time(envelope.timestamp());
        let last_before = list.last();
        match event {
            Event::Text(delta) => self.prose.text(list, envelope, delta),
            Event::Reasoning(delta) => self.prose.reasoning(list, envelope, delta),
            Event::TranscriptRetraction(taken) => self.prose.retract(list, &taken.message_ids),
            Event::ApprovalRequest(event) => {
                let mut request = Request::from_event(event, &Provider::default());
                self.calls.ask(&request, envelope.timestamp());
                self.calls.explain(&mut request);
                self.tools.learn(list, &request);
                match is_hidden(&request) {
                    true => {
                        // Its row may yet come, and then it stands between two stretches of prose.
                        self.prose.note(envelope.event(), true);
                        self.requests.hide(request);
                    }
                    false => self.requests.ask(list, event, request),
                }
            }
            Event::PendingInputResolved(resolved) => self.requests.resolve(list, resolved),
            Event::Error(error) => add(list, envelope, RowBody::Error(Box::new(error.clone()))),
            Event::Gap(gap) => add(list, envelope, RowBody::Gap(gap.clone())),
            Event::ThreadContinued(moved) => {
                add(list, envelope, RowBody::Continued(Box::new(moved.clone())));
            }
            Event::Status(status) => {
                if event.ends_turn() {
                    self.closing.insert(status.turn_id.clone());
                }
                add_status(list, envelope, status.clone());
            }
            Event::Done(done) => {
                let was_shown = self.closing.remove(&done.turn_id) || self.closing.remove(&None);
                // A turn that ends badly with `done` alone must not look as if it went well.
                if !was_shown && matches!(done.status, TurnStatus::Failed | TurnStatus::Interrupted)
                {
                    let (turn_status, turn_id) = (done.status.clone(), done.turn_id.clone());
                    let status = Status { turn_status, turn_id, ..Status::default() };
                    add_status(list, envelope, status);
                }
            }
            _ => {
                self.tools.push(list, envelope);
                self.steers.push(list, envelope);
            }
        }
        self.late_ends.push(list, envelope);
        if event.ends_turn() {
            self.requests.end_turn(list, event);
        }
        self.prose.note(event, list.last() > last_before);
    }
}

/// The id of a row that nothing but its first event names.
fn id_of(envelope: &Envelope) -> String {
    let name = envelope.event().as_str();
    match envelope.cursor() {
        Some(cursor) => format!("{name}:{cursor}"),
        None => format!("{name}:{}", envelope.timestamp()),
    }
}

fn add(list: &mut List, envelope: &Envelope, body: RowBody) {
    list.add(id_of(envelope), envelope.event().turn_id(), body);
}

fn add_status(list: &mut List, envelope: &Envelope, status: Status) {
    let body = RowBody::Status(status);
    match list.last().filter(|last| list.get(*last).is_some_and(|row| row.body == body)) {
        Some(repeated) => list.edit(repeated, |_| true),
        None => add(list, envelope, body),
    }
}
