//! Approvals and questions: sees to it that each gets its answer, or that its turn ends.

mod answering;
mod attended;
mod book;

use std::collections::VecDeque;
use std::time::Duration;

use ade_protocol::config::Provider;
use ade_protocol::input::{Request, Response};
use ade_protocol::{Cursor, Envelope, Event};

use self::answering::{Answering, Author, Progress};
use self::attended::{Attended, Step};
use self::book::{Book, Lookup, REMEMBERED_ANSWERS};
use crate::fault::{Cause, Fault};
use crate::io::{Answer, CallId, Effect, Outcome, Ticket, TurnNumber};
use crate::limits::{Limits, Meter};
use crate::profile::Attendance;
use crate::quirks::Features;
use crate::sync::Standing;
use crate::timers::{Out, PATIENCE, Time};
use crate::turns::Gate;

/// How long a list of requests waits for the client's verdicts, which a hook can hold up.
const VERDICT_WAIT: Duration = Duration::from_secs(2);

/// What requests go by.
pub(crate) struct Desk<'a> {
    pub(crate) standing: &'a Standing,
    /// The runtime's features if it can be asked now, and the provider.
    pub(crate) runtime: (Option<Features>, &'a Provider),
    pub(crate) attendance: &'a Attendance,
    pub(crate) limits: Limits,
    pub(crate) gate: &'a Gate,
}

#[derive(Debug)]
struct Listing {
    ticket: Ticket,
    keeps_settled: bool,
    lookup: Lookup,
    found: Option<Vec<Request>>,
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
    /// The latest requests that are no longer attended, by id and turn, and whether each was the host's.
    past: VecDeque<(String, Option<String>, bool)>,
    meter: Meter,
    /// How far an earlier machine has recorded the calls.
    pub(crate) recorded: Option<Cursor>,
}

impl Requests {
    /// Of the past, it records only what it is known to have missed.
    pub(crate) fn follow_calls(&mut self, envelope: &Envelope, is_past: bool, out: &mut Out) {
        let is_missed = self.recorded.zip(envelope.cursor()).is_some_and(|(to, at)| !to.covers(at));
        let ended = self.book.calls.push(envelope).into_iter().filter(|_| !is_past || is_missed);
        ended.for_each(|call| out.emit(Effect::Record(Box::new(call))));
    }

    /// `asked` is the request in the event, if that has been read.
    pub(crate) fn observe(
        &mut self,
        (envelope, asked): (&Envelope, Option<&Request>),
        is_past: bool,
        out: &mut Out,
    ) {
        self.book.observe(envelope);
        match asked {
            Some(request) => self.book.calls.ask(request, envelope.timestamp()),
            None => self.follow_calls(envelope, is_past, out),
        }
        if let Event::PendingInputResolved(resolved) = envelope.event() {
            self.dismiss(|it| it.request.has_id(&resolved.item_id), out);
        }
    }

    fn dismiss(
        &mut self,
        is_over: impl Fn(&mut Attended) -> bool,
        out: &mut Out,
    ) -> Option<TurnNumber> {
        let mut turn = None;
        for attended in self.attended.extract_if(.., is_over) {
            attended.stop_deciding(out);
            let Attended { request, is_hosts, .. } = attended;
            turn = turn.or(attended.turn);
            self.past.push_front((request.item_id, request.turn_id, is_hosts));
        }
        self.past.truncate(REMEMBERED_ANSWERS);
        turn
    }

    pub(crate) fn attend(
        &mut self,
        (mut request, event): (Request, Option<Envelope>),
        (gate, limits): (&Gate, Limits),
        out: &mut Out,
    ) {
        if self.book.is_settled(&request) {
            return;
        }
        // A list of requests can overtake the event.
        if let Some(known) = self.attended.iter_mut().find(|it| it.is(&request)) {
            return event.into_iter().for_each(|event| known.take_event(event, out));
        }
        self.book.calls.explain(&mut request);
        let turn = gate.current_turn();
        let mut attended = Attended::new(request, turn, event);
        if attended.request.tool_use.is_some() && !self.meter.admit(turn, limits, out.now) {
            attended.bar();
        }
        // It is large, and there are seldom more.
        self.attended.reserve_exact(1);
        self.attended.push(attended);
        out.has_moved = true;
    }

    /// Whether the client has left a request to the host, if it is a recent one.
    pub(crate) fn is_hosts(&self, request: &Request) -> Option<bool> {
        let open = self.attended.iter().find(|it| it.is(request)).map(|it| it.is_hosts);
        let mut past = self.past.iter();
        open.or_else(|| {
            past.find(|it| request.has_id(&it.0) && request.turn_id == it.1).map(|it| it.2)
        })
    }

    pub(crate) fn is_left_open(&self, request: &Request, who: &Attendance) -> bool {
        self.attended.iter().any(|it| it.is(request) && it.is_left_open(who))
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
        self.listings.push(Listing { ticket, keeps_settled, lookup, found: None, until });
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
        self.dismiss(|_| true, out);
        self.abandon_calls(out);
        self.answers.retain(|answering| matches!(answering.author, Author::Caller { .. }));
        (self.book, self.search) = (Book::default(), None);
    }

    /// A transcript can end in calls whose turn died long ago.
    pub(crate) fn forget_past_calls(&mut self) {
        if self.recorded.is_none() {
            self.book.calls.abandon();
        }
    }

    fn abandon_calls(&mut self, out: &mut Out) {
        self.book.calls.abandon().into_iter().for_each(|it| out.emit(Effect::Record(Box::new(it))));
    }

    pub(crate) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>, out: &mut Out) {
        self.attended.iter_mut().for_each(|attended| attended.answer(id, answer, out));
        self.answers.iter_mut().for_each(|answering| answering.answer(id, answer));
        let lookups = self.listings.iter_mut().map(|listing| &mut listing.lookup);
        lookups.chain(&mut self.search).for_each(|lookup| lookup.answer(id, answer));
    }

    /// Returns a turn that is to be stopped, and why.
    pub(crate) fn advance(
        &mut self,
        desk: &Desk<'_>,
        out: &mut Out,
    ) -> Option<(TurnNumber, Fault)> {
        if let Some(excess) = self.meter.advance(desk.gate.current_turn(), desk.limits, out) {
            return Some(excess);
        }
        if desk.standing.is_ready() && !desk.gate.is_busy() {
            self.abandon_calls(out);
        }
        self.advance_lookups(desk, out);
        self.attended.retain_mut(|attended| {
            match attended.step((&self.book, &self.meter), desk, out) {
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
            }
        });
        let next = self.answers.iter().position(|it| !it.is_held(&self.attended))?;
        let result = match self.answers[next].step((&self.book, &self.attended), desk, out)? {
            Progress::Ended(result) => result,
            Progress::Unjudged(request) => {
                self.attend((*request, None), (desk.gate, desk.limits), out);
                out.has_moved = true;
                return None;
            }
        };
        let (ticket, turn) = match self.answers.remove(next)?.author {
            Author::Caller { ticket, .. } => (ticket, None),
            Author::Client(request) => (None, self.dismiss(|it| it.is(&request), out)),
        };
        out.conclude(ticket, "request", result.clone().map(|()| Outcome::Done).map_err(Into::into));
        match result {
            Err(Fault::Given(cause)) => Some((turn?, Fault::Unanswerable(cause))),
            _ => None,
        }
    }

    fn advance_lookups(&mut self, desk: &Desk<'_>, out: &mut Out) {
        if let Some(found) =
            self.search.as_mut().and_then(|it| self.book.look(it, desk.runtime, out))
        {
            self.search = None;
            match found {
                Ok(open) => self.attend_all(&open, desk, out),
                Err(cause) => out.report("pendingInputs", cause),
            }
        }
        let mut listings = std::mem::take(&mut self.listings);
        listings.retain_mut(|listing| {
            let Some(shown) = self.advance_listing(listing, desk, out) else { return true };
            out.reply(listing.ticket, shown.map(Outcome::Requests).map_err(Into::into));
            false
        });
        self.listings = listings;
    }

    fn attend_all(&mut self, open: &[Request], desk: &Desk<'_>, out: &mut Out) {
        open.iter().for_each(|it| self.attend((it.clone(), None), (desk.gate, desk.limits), out));
    }

    fn advance_listing(
        &mut self,
        listing: &mut Listing,
        desk: &Desk<'_>,
        out: &mut Out,
    ) -> Option<Result<Vec<Request>, Fault>> {
        if listing.found.is_none() {
            let found = match self.book.look(&mut listing.lookup, desk.runtime, out) {
                Some(Ok(found)) => found,
                Some(Err(cause)) => return Some(Err(cause.into())),
                None => return desk.standing.refusal(listing.until, out).map(Err),
            };
            self.attend_all(&found, desk, out);
            (listing.found, listing.until) = (Some(found), out.after(VERDICT_WAIT));
        }
        if self.attended.iter().any(Attended::awaits_verdict) && !out.has_passed(listing.until) {
            return None;
        }
        let is_shown = |it: &Request| {
            self.is_hosts(it) == Some(true) && (listing.keeps_settled || !self.book.is_settled(it))
        };
        Some(Ok(listing.found.iter().flatten().filter(|it| is_shown(it)).cloned().collect()))
    }
}
