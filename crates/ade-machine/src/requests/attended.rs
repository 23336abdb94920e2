//! One open request, until somebody has decided it.

use std::time::Duration;

use ade_protocol::Envelope;
use ade_protocol::input::{Decision, Request, Response};

use super::Desk;
use super::book::{Book, Lookup};
use crate::fault::Cause;
use crate::io::{Answer, Call, CallId, Effect, TurnNumber};
use crate::limits::Meter;
use crate::profile::Attendance;
use crate::timers::{Out, Time};

#[derive(Debug)]
enum Stage {
    /// The client has yet to judge it.
    New,
    Judging(CallId),
    /// It is one call too many, and is left for its turn's end to withdraw.
    Barred,
    Open,
    Deciding(CallId),
    Decided(Response),
    /// Its answer is being given.
    Answering,
}

#[derive(Debug)]
pub(super) struct Attended {
    pub(super) request: Request,
    pub(super) turn: Option<TurnNumber>,
    stage: Stage,
    /// Whether the client has left it to the host.
    pub(super) is_hosts: bool,
    /// Its event, which its turn's readers get only then.
    withheld: Option<Envelope>,
    /// Whether it is still open. Under a policy of its own, the runtime raises a request and refuses
    /// it in the same breath; and at a turn's end no event settles its requests, but a plan's outlives it.
    check: Option<Lookup>,
    /// The handler that has been asked, and is not asked again.
    asked: Option<u64>,
    /// Whether a handler has left it open. That stands while another is asked in its place.
    was_deferred: bool,
    /// Since when it has had a time limit.
    since: Option<Time>,
}

pub(super) enum Step {
    Stay,
    Answer(Response),
    Forget,
}

impl Attended {
    pub(super) fn new(request: Request, turn: Option<TurnNumber>, event: Option<Envelope>) -> Self {
        let (stage, withheld) = (Stage::New, event);
        Self {
            request,
            turn,
            stage,
            is_hosts: false,
            withheld,
            check: None,
            asked: None,
            was_deferred: false,
            since: None,
        }
    }

    pub(super) fn take_event(&mut self, event: Envelope, out: &mut Out) {
        self.withheld = Some(event);
        if self.is_hosts {
            self.refer(out);
        }
    }

    fn refer(&mut self, out: &mut Out) {
        let shown = self.withheld.take().zip(self.turn);
        out.emit(Effect::Refer(Box::new(self.request.clone()), shown));
    }

    pub(super) fn bar(&mut self) {
        self.stage = Stage::Barred;
    }

    pub(super) fn awaits_verdict(&self) -> bool {
        matches!(self.stage, Stage::New | Stage::Judging(_))
    }

    fn time_limit(&self, who: &Attendance) -> Option<Duration> {
        let of_policy = who.approval_limit.filter(|_| !self.request.request_kind.is_question());
        who.time_limit.into_iter().chain(of_policy).min()
    }

    /// Whether it is the host's, and the handler has had its say, if there is one.
    pub(super) fn is_left_open(&self, who: &Attendance) -> bool {
        matches!((&self.stage, &self.check), (Stage::Open | Stage::Deciding(_), None))
            && (self.was_deferred || who.handler.is_none())
    }

    /// Whether only a call from the host will settle it.
    pub(super) fn is_nobodys(&self, who: &Attendance) -> bool {
        matches!((&self.stage, &self.check), (Stage::Open, None))
            && who.handler.is_none()
            && self.time_limit(who).is_none()
    }

    pub(super) fn stop_deciding(&self, out: &mut Out) {
        if let Stage::Judging(call) | Stage::Deciding(call) = self.stage {
            out.emit(Effect::Cancel(call));
        }
    }

    pub(super) fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>, out: &mut Out) {
        self.check.iter_mut().for_each(|check| check.answer(id, answer));
        if matches!(self.stage, Stage::Judging(call) | Stage::Deciding(call) if call == id) {
            self.stage = match answer {
                Ok(Answer::Decided(response)) => Stage::Decided(response.clone()),
                // Its turn has ended meanwhile, and nobody is to be asked unless it is still open.
                Ok(_) if !self.is_hosts && self.check.is_some() => Stage::New,
                Ok(_) if !self.is_hosts => {
                    (self.is_hosts, self.check) = (true, Some(Lookup::Due));
                    self.refer(out);
                    Stage::Open
                }
                Ok(_) => {
                    self.was_deferred = true;
                    Stage::Open
                }
                Err(cause) => {
                    out.report("request", cause.clone());
                    Stage::Decided(rejection("The host failed to decide this request."))
                }
            };
        }
    }

    pub(super) fn step(
        &mut self,
        (book, meter): (&Book, &Meter),
        desk: &Desk<'_>,
        out: &mut Out,
    ) -> Step {
        if self.turn.take_if(|turn| !desk.gate.is_open(*turn)).is_some() {
            self.check = Some(Lookup::Due);
        }
        if let Some(listed) = self.check.as_mut().and_then(|it| book.look(it, desk.runtime, out)) {
            self.check = None;
            match listed.map(|all| all.into_iter().find(|it| self.is(it) && !book.is_settled(it))) {
                Ok(Some(open)) => self.request = open,
                Ok(None) => return Step::Forget,
                // One that may be open, is.
                Err(cause) => out.report("pendingInputs", cause),
            }
        }
        let who = desk.attendance;
        let limit = self
            .time_limit(who)
            .filter(|_| self.is_hosts && !matches!(self.stage, Stage::Answering));
        let end = limit.map(|limit| self.since.get_or_insert(out.now).saturating_add(limit));
        let response = match &self.stage {
            Stage::Decided(_) if meter.has_stopped(self.turn) => rejection("The turn is over."),
            Stage::Decided(response) => response.clone(),
            // Its turn has ended, and yet it is open.
            Stage::Barred if self.turn.is_none() && self.check.is_none() => {
                rejection("The turn is over.")
            }
            _ if end.is_some_and(|end| out.has_passed(end)) => {
                self.stop_deciding(out);
                rejection("Nobody answered this request in time.")
            }
            Stage::New if self.check.is_none() && !who.is_changing => {
                self.stage = Stage::Judging(out.call(Call::Judge(Box::new(self.request.clone()))));
                return Step::Stay;
            }
            Stage::Open
                if self.check.is_none() && who.handler.is_some_and(|it| Some(it) != self.asked) =>
            {
                self.stage =
                    Stage::Deciding(out.call(Call::Consult(Box::new(self.request.clone()))));
                self.asked = who.handler;
                return Step::Stay;
            }
            _ => return Step::Stay,
        };
        self.stage = Stage::Answering;
        Step::Answer(response)
    }

    /// Codex counts requests from 0 again whenever it restarts, so the turn is a part of the name.
    pub(super) fn is(&self, other: &Request) -> bool {
        is_same(&self.request, other)
    }
}

pub(super) fn is_same(one: &Request, other: &Request) -> bool {
    other.has_id(&one.item_id)
        && one.turn_id.as_ref().zip(other.turn_id.as_ref()).is_none_or(|(a, b)| a == b)
}

fn rejection(why: &str) -> Response {
    Response::new(Decision::Reject).text(why)
}
