//! Approvals and questions: sees to it that each gets its answer, or that its turn ends.

mod answering;
mod attended;
mod book;

use std::collections::VecDeque;

use ade_protocol::Event;
use ade_protocol::config::Provider;
use ade_protocol::input::{Request, Response};

use self::answering::{Answering, Author};
use self::attended::{Attended, Step};
use self::book::{Book, Lookup};
use crate::fault::{Cause, Fault};
use crate::io::{Answer, CallId, Outcome, Ticket, TurnNumber};
use crate::profile::Attendance;
use crate::quirks::Features;
use crate::sync::Standing;
use crate::timers::{Out, PATIENCE, Time};
use crate::turns::Gate;

/// What requests go by.
pub(crate) struct Desk<'a> {
    pub(crate) standing: &'a Standing,
    /// The runtime's features if it can be asked now, and the provider.
    pub(crate) runtime: (Option<Features>, &'a Provider),
    pub(crate) attendance: &'a Attendance,
    pub(crate) gate: &'a Gate,
}

#[derive(Debug)]
struct Listing {
    ticket: Ticket,
    keeps_settled: bool,
    lookup: Lookup,
    until: Time,
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    book: Book,
    attended: Vec<Attended>,
    /// One at a time, so that two answers to one request cannot both find it open.
    answers: VecDeque<Answering>,
    listings: Vec<Listing>,
    /// A look for requests whose events were missed.
    search: Option<Lookup>,
}

impl Requests {
    pub(crate) fn observe(&mut self, event: &Event, out: &mut Out) {
        self.book.observe(event);
        if let Event::PendingInputResolved(resolved) = event {
            let settled = self.attended.extract_if(.., |it| it.request.has_id(&resolved.item_id));
            settled.for_each(|attended| attended.stop_deciding(out));
        }
    }

    pub(crate) fn attend(&mut self, request: Request, gate: &Gate, who: &Attendance) {
        if !self.book.is_settled(&request) && !self.attended.iter().any(|it| it.is(&request)) {
            self.attended.push(Attended::new(request, gate.current_turn(), who));
        }
    }

    pub(crate) fn search(&mut self) {
        self.search = Some(Lookup::Due);
    }

    pub(crate) fn respond(
        &mut self,
        ticket: Ticket,
        (id, takes_questions): (String, bool),
        response: Response,
        out: &Out,
    ) {
        let author = Author::Caller { ticket: Some(ticket), id, takes_questions };
        self.answers.push_back(Answering::new(author, response, out));
    }

    pub(crate) fn list(&mut self, ticket: Ticket, keeps_settled: bool, out: &Out) {
        let (lookup, until) = (Lookup::Due, out.after(PATIENCE));
        self.listings.push(Listing { ticket, keeps_settled, lookup, until });
    }

    pub(crate) fn abandon(&mut self, gone: Ticket) {
        self.listings.retain(|listing| listing.ticket != gone);
        for answering in &mut self.answers {
            if let Author::Caller { ticket, .. } = &mut answering.author {
                ticket.take_if(|ticket| *ticket == gone);
            }
        }
    }

    pub(crate) fn has_any(&self) -> bool {
        !self.attended.is_empty()
    }

    pub(crate) fn has_command(&self) -> bool {
        let is_callers = |it: &Answering| matches!(it.author, Author::Caller { .. });
        !self.listings.is_empty() || self.answers.iter().any(is_callers)
    }

    pub(crate) fn is_unattended(&self, who: &Attendance) -> bool {
        !who.is_changing && self.attended.iter().any(|it| it.turn.is_some() && it.is_nobodys(who))
    }

    /// Forgets all that lived only in the runtime's memory.
    pub(crate) fn forget_all(&mut self, out: &mut Out) {
        self.attended.drain(..).for_each(|attended| attended.stop_deciding(out));
        self.answers.retain(|answering| matches!(answering.author, Author::Caller { .. }));
        (self.book, self.search) = (Book::default(), None);
    }

    pub(crate) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>, out: &mut Out) {
        self.attended.iter_mut().for_each(|attended| attended.answer(id, answer, out));
        self.answers.iter_mut().for_each(|answering| answering.answer(id, answer));
        let lookups = self.listings.iter_mut().map(|listing| &mut listing.lookup);
        lookups.chain(&mut self.search).for_each(|lookup| lookup.answer(id, answer));
    }

    /// Returns a turn whose request cannot be answered, and why.
    pub(crate) fn advance(
        &mut self,
        desk: &Desk<'_>,
        out: &mut Out,
    ) -> Option<(TurnNumber, Fault)> {
        self.advance_lookups(desk, out);
        self.attended.retain_mut(|attended| match attended.step(&self.book, desk, out) {
            Step::Stay => true,
            Step::Answer(response) => {
                let author = Author::Client(Box::new(attended.request.clone()));
                self.answers.push_back(Answering::new(author, response, out));
                true
            }
            Step::Forget => {
                attended.stop_deciding(out);
                false
            }
        });
        let result = self.answers.front_mut()?.step(&self.book, desk, out)?;
        let (ticket, turn) = match self.answers.pop_front()?.author {
            Author::Caller { ticket, .. } => (ticket, None),
            Author::Client(request) => {
                (None, self.attended.extract_if(.., |it| it.is(&request)).next())
            }
        };
        out.conclude(ticket, "request", result.clone().map(|()| Outcome::Done).map_err(Into::into));
        match result {
            Err(Fault::Given(cause)) => Some((turn?.turn?, Fault::Unanswerable(cause))),
            _ => None,
        }
    }

    fn advance_lookups(&mut self, desk: &Desk<'_>, out: &mut Out) {
        let who = desk.attendance;
        if let Some(found) =
            self.search.as_mut().and_then(|it| self.book.look(it, desk.runtime, out))
        {
            self.search = None;
            match found {
                Ok(open) => open.into_iter().for_each(|it| self.attend(it, desk.gate, who)),
                Err(cause) => out.report("pendingInputs", cause),
            }
        }
        self.listings.retain_mut(|Listing { ticket, keeps_settled, lookup, until }| {
            let listed =
                self.book.look(lookup, desk.runtime, out).map(|it| it.map_err(Fault::from));
            let Some(listed) = listed.or_else(|| desk.standing.refusal(*until, out).map(Err))
            else {
                return true;
            };
            let is_shown = |it: &Request| {
                !who.is_own(&it.detail, &it.description)
                    && (*keeps_settled || !self.book.is_settled(it))
            };
            let shown = listed.map(|all| all.into_iter().filter(is_shown).collect());
            out.reply(*ticket, shown.map(Outcome::Requests).map_err(Into::into));
            false
        });
    }
}
