//! Where a key's history lies: in the runtime's session, and before that in the key's archive.

use std::sync::Arc;

use ade_machine::troubles;
use ade_protocol::event::TurnStatus;
use ade_protocol::recap::Mark;
use ade_protocol::{Envelope, Event};
use ade_store::Past;

use super::pages::Pages;
use crate::setup::{Binding, Context};
use crate::util::boxed;
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) context: Arc<Context>,
    pub(crate) key: String,
    pub(crate) session_id: String,
    pub(crate) past: Option<Past>,
    /// Whether only the session's own events are read.
    pub(super) omits_past: bool,
    /// Whether the reader itself takes out what [`without_verdicts`](super::without_verdicts) does.
    pub(crate) keeps_verdicts: bool,
}

/// How a session has begun.
#[derive(Default)]
pub(crate) struct Beginning {
    /// How many turns it has had.
    pub(crate) turns: usize,
    /// What its first message says of a recap.
    pub(crate) mark: Option<Mark>,
    /// Whether the model has answered that message.
    pub(crate) is_answered: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct LastTurn {
    /// The sequence of its message.
    echo: Option<u64>,
    pub(crate) is_done: bool,
}

impl Binding {
    pub(crate) async fn source(&self) -> Result<Source> {
        let (session_id, past) = {
            let facts = self.facts();
            (facts.record.session_id.clone(), facts.past.clone())
        };
        Source::new(&self.context, &self.key, session_id, past).await
    }
}

impl Source {
    /// The history of a key that need not be open, and whose session the runtime may have lost.
    #[boxed]
    pub(crate) async fn of_key(context: &Arc<Context>, key: &str) -> Result<Self> {
        let (record, past) = context.disk.record_and_past(key).await?;
        Self::new(context, key, record.session_id, past).await
    }

    #[boxed]
    async fn new(
        context: &Arc<Context>,
        key: &str,
        session_id: String,
        past: Option<Past>,
    ) -> Result<Self> {
        let (context, key) = (context.clone(), key.to_owned());
        let mut source =
            Self { context, key, session_id, past, omits_past: false, keeps_verdicts: false };
        // A turn leaves the history with the echo of the message that takes its place, and no sooner.
        if source.past.as_ref().is_some_and(|past| !past.retracting.is_empty()) {
            let mark = match source.beginning().await {
                Err(error) if error.is_absence_of(&source.session_id) => None,
                beginning => beginning?.mark,
            };
            if let Some((past, generation)) =
                source.past.as_mut().zip(mark.and_then(|mark| mark.generation))
            {
                past.retracted.append(&mut past.retracting);
                past.generation = generation;
            }
        }
        Ok(source)
    }

    /// What is added to the session's own sequences.
    pub(crate) fn last_earlier(&self) -> u64 {
        self.past.as_ref().map_or(0, |past| past.last_sequence)
    }

    pub(crate) fn own_part(&self) -> Self {
        Self { omits_past: true, ..self.clone() }
    }

    /// The source that the key has gone on in, if that explains `error`.
    #[boxed]
    pub(crate) async fn successor(&self, error: Error) -> Result<Self> {
        match Self::of_key(&self.context, &self.key).await {
            Ok(next) if next.session_id != self.session_id && next.past.is_some() => Ok(next),
            _ => Err(error),
        }
    }

    /// Gives `look` each event, newest first, until it finds something.
    pub(crate) async fn find_back<T>(
        &self,
        mut look: impl FnMut(Envelope) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut pages = Pages::of(self.clone());
        pages.newest().await?;
        while let Some((_, events)) = pages.next().await? {
            if let Some(found) = events.into_iter().rev().find_map(&mut look) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The echo that began the last turn.
    pub(crate) async fn last_message(&self) -> Result<Option<Envelope>> {
        let begins_turn =
            |it: &Envelope| matches!(it.event(), Event::UserMessage(echo) if echo.begins_turn());
        self.find_back(|envelope| Some(envelope).filter(begins_turn)).await
    }

    pub(crate) async fn last_turn(&self) -> Result<Option<LastTurn>> {
        let mut is_done = false;
        let look = |envelope: Envelope| {
            is_done |= matches!(envelope.event(), Event::Done(_));
            matches!(envelope.event(), Event::UserMessage(echo) if echo.begins_turn())
                .then(|| LastTurn { echo: envelope.sequence(), is_done })
        };
        self.own_part().find_back(look).await
    }

    /// Whether the model has said anything in this session.
    pub(crate) async fn has_answer(&self) -> Result<bool> {
        let found = self.own_part().find_back(|it| is_answer(it.event()).then_some(())).await;
        Ok(found?.is_some())
    }

    pub(crate) async fn beginning(&self) -> Result<Beginning> {
        let (mut oldest, mut is_answered) = (Beginning::default(), false);
        let note = |envelope: Envelope| {
            is_answered |= is_answer(envelope.event());
            if let Event::UserMessage(echo) = envelope.event()
                && echo.begins_turn()
            {
                let (turns, is_answered) = (oldest.turns + 1, std::mem::take(&mut is_answered));
                oldest = Beginning { turns, mark: Mark::of(echo), is_answered };
            }
            None::<()>
        };
        self.own_part().find_back(note).await?;
        Ok(oldest)
    }
}

fn is_answer(event: &Event) -> bool {
    match event {
        Event::Text(said) => !troubles::may_be_failure(said),
        Event::Reasoning(_) => true,
        Event::Done(done) => done.status == TurnStatus::Completed,
        _ => troubles::is_action(event),
    }
}
