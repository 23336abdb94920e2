//! Tells a new session the conversation so far: the newest part that its model has room for.

use std::collections::HashSet;

use ade_machine::troubles;
use ade_protocol::action::SendMessage;
use ade_protocol::event::{ContinuationReason, DeliveryState, TurnStatus};
use ade_protocol::recap::{self, ENTRY_BYTES, MARK_FIELD, Mark, Speaker};
use ade_protocol::transcript::{Row, RowBody, RowFold};
use ade_protocol::{Envelope, Event, literal};

use super::model_id;
use crate::setup::Binding;
use crate::setup::history::Source;
use crate::util::{blocking, random};
use crate::{Error, Result};

/// Codex takes no more than 2^20 characters at once.
const MOST_BYTES: usize = 1_000_000;
/// For a model whose context no provider has reported. If it has less, its refusal halves the recap.
const USUAL_WINDOW: u64 = 200_000;
/// About three fifths of the context, which leaves room for the provider's prompt and the turn.
const BYTES_FOR_TWO_TOKENS: u64 = 5;
const FRAME_BYTES: usize = 512;
const LONGEST_TOOL_PART: usize = 16 << 10;
/// What is kept of a message that the model has refused as too long. Less of any entry is no use.
const SHORTEST_PART: usize = 1 << 10;

/// The conversation as a model would be told it.
pub(super) struct Record {
    /// Oldest first.
    entries: Vec<(Speaker, String)>,
    is_whole: bool,
    /// The bytes that the model is taken to have room for, with the message.
    pub(super) room: usize,
}

impl Record {
    /// It leaves out the events from the sequence `end` on.
    pub(super) async fn read(source: &Source, model_id: &str, end: Option<u64>) -> Result<Self> {
        let (mut events, mut bytes) = (Vec::new(), 0);
        let (mut window, mut is_its_turn) = (None, false);
        let take = |envelope: Envelope| {
            match envelope.event() {
                Event::ConversationReset(_) => return Some(true),
                Event::Done(done) => is_its_turn = done.model_id.as_deref() == Some(model_id),
                _ => {}
            }
            window = window.or(window_in(envelope.event()).filter(|_| is_its_turn));
            let is_left_out = envelope.sequence().zip(end).is_some_and(|(at, end)| at >= end);
            if let Some(weight) = weight(&envelope).filter(|_| !is_left_out) {
                // One entry that is too long must not keep all older ones out.
                bytes += weight.min(MOST_BYTES / 2);
                events.push(as_the_model_got(envelope));
            }
            (bytes > 2 * MOST_BYTES).then_some(false)
        };
        let is_whole = source.find_back(take).await?.unwrap_or(true);
        let by_window = window.unwrap_or(USUAL_WINDOW).saturating_mul(BYTES_FOR_TWO_TOKENS) / 2;
        let refusal = source.past.as_ref().and_then(|past| past.room.as_ref());
        let by_refusal = refusal.filter(|(by, _)| by == model_id).map_or(MOST_BYTES, |it| it.1);
        let room = usize::try_from(by_window).unwrap_or(MOST_BYTES).min(by_refusal).min(MOST_BYTES);
        let entries = blocking(move || Ok(entries_of(events.into_iter().rev()))).await?;
        Ok(Self { entries, is_whole, room })
    }

    /// The text for the front of a message of this size, unless there is nothing to tell.
    pub(super) fn text(mut self, message_bytes: usize, tag: &str) -> Option<String> {
        let (mut room, mut kept) =
            (self.room.saturating_sub(message_bytes + FRAME_BYTES), Vec::new());
        let has_any = !self.entries.is_empty();
        while let Some((speaker, entry)) = self.entries.pop() {
            let size = |entry: &str| literal::escape(entry).len() + ENTRY_BYTES;
            if let Some(rest) = room.checked_sub(size(&entry)) {
                room = rest;
                kept.push((speaker, entry));
                continue;
            }
            let part = shortened(&entry, room.saturating_sub(SHORTEST_PART));
            kept.extend(
                (room >= 2 * SHORTEST_PART && size(&part) <= room).then_some((speaker, part)),
            );
            self.is_whole = false;
            break;
        }
        kept.reverse();
        has_any.then(|| recap::write(&kept, self.is_whole, tag))
    }
}

/// The first message of a new session. It `replaces` the turn that the session was made to retract.
pub(crate) async fn with_recap(
    thread: &Binding,
    mut message: SendMessage,
    replaces: bool,
) -> Result<SendMessage> {
    let (source, mut mark) = (thread.source().await?, Mark::default());
    let past = source.past.clone().unwrap_or_default();
    let end = past.retracting.first().map(|[from, _]| *from).filter(|_| replaces);
    (mark.epoch, mark.generation) = (thread.context.hub.epoch(), end.map(|_| past.generation + 1));
    // A command has to come first, so the next message begins yet another session.
    if !literal::is_command(&message.text) {
        if message.text.trim().is_empty() {
            "Please look at the attached files.".clone_into(&mut message.text);
        }
        let record = Record::read(&source, &model_id(&thread.record()), end).await?;
        let tag = format!("{:08x}", random() >> 32);
        let recap = record.text(message.text.len(), &tag);
        mark.bytes = Some(recap.as_ref().map_or(0, String::len));
        if let Some(recap) = recap {
            let shown = message.display_text.take().filter(|shown| !shown.trim().is_empty());
            message.display_text = Some(shown.unwrap_or_else(|| message.text.trim().to_owned()));
            (message.text, mark.tag) = (recap + &message.text, tag.clone());
            let link = thread.context.hub.link().await?;
            blocking(move || link.site.note_recap(&source.session_id, &tag).map_err(Error::disk))
                .await?;
        }
    }
    message.metadata[MARK_FIELD] =
        serde_json::to_value(mark).map_err(|error| Error::invalid(error.to_string()))?;
    Ok(message)
}

fn window_in(event: &Event) -> Option<u64> {
    let window = match event {
        Event::CodexTokenUsage(report) => report.usage.model_context_window,
        Event::ContextUsage(context) => Some(context.usage.max_tokens),
        Event::Tokens(tokens) => tokens.context_window,
        Event::Done(done) => done.usage.as_ref()?.context_window,
        _ => None,
    };
    window.filter(|tokens| *tokens > 0)
}

/// The least that an event adds to a recap, or `None` if it has no part in one.
fn weight(envelope: &Envelope) -> Option<usize> {
    match envelope.event() {
        Event::UserMessage(echo) => Some(echo.text.len() + ENTRY_BYTES),
        Event::Text(said) => Some(said.text.len()),
        // One call can have several events, each with all its input and output.
        Event::ToolCall(_) | Event::ToolResult(_) | Event::Command(_) | Event::FileChange(_) => {
            Some(envelope.json().len().min(2 * LONGEST_TOOL_PART) / 4)
        }
        Event::Reasoning(_) | Event::Activity(_) | Event::ContextUsage(_) => None,
        _ => Some(1),
    }
}

/// A row has what was shown in a message's place.
fn as_the_model_got(envelope: Envelope) -> Envelope {
    match envelope.event() {
        Event::UserMessage(echo) if echo.display_text.is_some() => {
            let mut echo = echo.clone();
            echo.display_text = None;
            Envelope::synthetic(
                envelope.session_id(),
                envelope.timestamp(),
                Event::UserMessage(echo),
            )
        }
        _ => envelope,
    }
}

fn entries_of(events: impl Iterator<Item = Envelope>) -> Vec<(Speaker, String)> {
    let (mut fold, mut too_long) = (RowFold::default(), HashSet::new());
    for envelope in events {
        fold.push(&envelope);
        if troubles::of(&envelope) == Some(ContinuationReason::ContextFull) {
            let mut turn = fold.rows().iter().rev();
            let cause = turn.find(|row| matches!(row.body, RowBody::User(_) | RowBody::Tool(_)));
            too_long.extend(cause.map(|row| row.id.clone()));
        }
    }
    let entry = |row: &Row| match entry_of(row)? {
        (speaker, text) if too_long.contains(&row.id) => {
            Some((speaker, shortened(&text, SHORTEST_PART)))
        }
        entry => Some(entry),
    };
    fold.rows().iter().filter_map(entry).collect()
}

fn entry_of(row: &Row) -> Option<(Speaker, String)> {
    use DeliveryState::{Failed, Queued, Unprocessed};
    Some(match &row.body {
        RowBody::User(it) if !matches!(it.delivery_state, Some(Queued | Unprocessed | Failed)) => {
            let files =
                it.attachments.iter().map(|it| format!("\n(attached: {})", it.path.display()));
            (Speaker::User, files.fold(it.text.clone(), |text, file| text + &file))
        }
        RowBody::Text(it) => (Speaker::Assistant, it.text.clone()),
        RowBody::Tool(it) => {
            let call = serde_json::to_string(&it.tool_use).unwrap_or_else(|_| it.name.clone());
            let output = match &it.result {
                result if result.is_null() || !it.text.is_empty() => it.text.clone(),
                result => result.as_str().map_or_else(|| result.to_string(), str::to_owned),
            };
            let [call, output] = [call, output].map(|part| shortened(&part, LONGEST_TOOL_PART));
            (Speaker::Tool, format!("{call}\n{}: {output}", it.status))
        }
        RowBody::Status(it) if it.turn_status == TurnStatus::Failed => {
            (Speaker::Note, "This turn failed.".to_owned())
        }
        RowBody::Status(it) if it.turn_status == TurnStatus::Interrupted => {
            (Speaker::Note, "This turn was interrupted.".to_owned())
        }
        RowBody::Gap(_) => (Speaker::Note, "A part is missing here.".to_owned()),
        _ => return None,
    })
}

/// The beginning and the end of `text`, of about `bytes` together.
fn shortened(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let (head, tail) =
        (text.floor_char_boundary(bytes / 2), text.ceil_char_boundary(text.len() - bytes / 2));
    format!("{}\n(… {} bytes are left out …)\n{}", &text[..head], tail - head, &text[tail..])
}
