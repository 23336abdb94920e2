//! One answer on its way. The runtime would take an unknown id, so the request is looked up first.

use std::time::Duration;

use ade_protocol::input::{Request, Response};

use super::Desk;
use super::attended::{Attended, is_same};
use super::book::{Book, Lookup};
use crate::fault::{Cause, Fault};
use crate::io::{Answer, Call, CallId, Ticket};
use crate::timers::{Out, PATIENCE, Time};

const TRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) enum Author {
    /// The host's own call, which is told of a failure.
    Caller { ticket: Option<Ticket>, id: String, takes_questions: bool },
    /// A handler, a time limit or the client, whose answer is tried again.
    Client(Box<Request>),
}

#[derive(Debug)]
enum Stage {
    Looking(Lookup),
    Writing(CallId),
    Written(Result<(), Cause>),
    Pausing(Time),
}

pub(super) enum Progress {
    Ended(Result<(), Fault>),
    /// The host would answer a request that the client has not judged. That comes first.
    Unjudged(Box<Request>),
}

#[derive(Debug)]
pub(super) struct Answering {
    pub(super) author: Author,
    response: Response,
    stage: Stage,
    since: Time,
    failures: u32,
}

impl Answering {
    pub(super) fn new(author: Author, response: Response, out: &Out) -> Self {
        Self { author, response, stage: Stage::Looking(Lookup::Due), since: out.now, failures: 0 }
    }

    pub(super) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>) {
        match &mut self.stage {
            Stage::Looking(lookup) => lookup.answer(id, answer),
            Stage::Writing(call) if *call == id => {
                self.stage = Stage::Written(answer.clone().map(drop));
            }
            _ => {}
        }
    }

    /// Whether it is the host's answer to one of these, and has to wait for the client's verdict.
    pub(super) fn is_held(&self, attended: &[Attended]) -> bool {
        matches!((&self.author, &self.stage), (Author::Caller { id, .. }, Stage::Looking(Lookup::Due))
            if attended.iter().any(|it| it.request.has_id(id) && it.awaits_verdict()))
    }

    pub(super) fn step(
        &mut self,
        (book, attended): (&Book, &[Attended]),
        desk: &Desk<'_>,
        out: &mut Out,
    ) -> Option<Progress> {
        let cause = match &mut self.stage {
            Stage::Writing(_) => return None,
            Stage::Written(Ok(())) => return Some(Progress::Ended(Ok(()))),
            Stage::Written(Err(cause)) => cause.clone(),
            Stage::Pausing(until) if out.has_passed(*until) => {
                self.stage = Stage::Looking(Lookup::Due);
                return self.step((book, attended), desk, out);
            }
            Stage::Pausing(_) => return None,
            Stage::Looking(lookup) => match book.look(lookup, desk.runtime, out) {
                Some(Ok(listed)) => return self.write(listed, (book, attended), out),
                Some(Err(cause)) => cause,
                None if matches!(self.author, Author::Client(_)) => return None,
                None => {
                    return desk
                        .standing
                        .refusal(self.since + PATIENCE, out)
                        .map(Err)
                        .map(Progress::Ended);
                }
            },
        };
        // Answering twice is harmless, since the second finds nothing open.
        self.failures += u32::from(!cause.is_of_link());
        if matches!(self.author, Author::Caller { .. }) || self.failures == TRIES {
            return Some(Progress::Ended(Err(cause.into())));
        }
        let pause = if cause.is_of_link() { RETRY_PAUSE / 20 } else { RETRY_PAUSE };
        self.stage = Stage::Pausing(out.after(pause));
        self.step((book, attended), desk, out)
    }

    fn write(
        &mut self,
        listed: Vec<Request>,
        (book, attended): (&Book, &[Attended]),
        out: &mut Out,
    ) -> Option<Progress> {
        let is_it = |open: &Request| match &self.author {
            Author::Caller { id, .. } => open.has_id(id),
            Author::Client(request) => is_same(request, open),
        };
        let open = listed.into_iter().find(|open| is_it(open) && !book.is_settled(open));
        let known = open.as_ref().and_then(|open| attended.iter().find(|it| it.is(open)));
        let result = match (&self.author, open) {
            (Author::Client(_), None) => Ok(()),
            (Author::Caller { .. }, Some(open)) if known.is_none_or(Attended::awaits_verdict) => {
                return Some(Progress::Unjudged(Box::new(open)));
            }
            (Author::Caller { id, .. }, None) => Err(Fault::NoSuchRequest(id.clone())),
            (Author::Caller { id, .. }, _) if known.is_some_and(|it| !it.is_hosts) => {
                Err(Fault::NoSuchRequest(id.clone()))
            }
            (Author::Caller { id, takes_questions: false, .. }, Some(open))
                if open.request_kind.is_question() =>
            {
                Err(Fault::IsQuestion(id.clone()))
            }
            (_, Some(open)) => {
                let call = Call::Respond(Box::new(open), self.response.clone());
                self.stage = Stage::Writing(out.call(call));
                return None;
            }
        };
        Some(Progress::Ended(result))
    }
}
