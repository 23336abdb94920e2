//! The one line in which everything waits that can begin a turn, or must not cross a message.

mod flight;

use std::collections::VecDeque;
use std::sync::Arc;

use ade_protocol::Event;
use ade_protocol::action::SendMessage;

use self::flight::{Aim, Flight, Landing, Letter, Sender};
use crate::fault::{Cause, Failure, Fault};
use crate::io::{
    Answer, Call, CallId, Effect, Job, Message, Outcome, Ticket, TurnNumber, WhenBusy,
};
use crate::queue::{Displaced, Queue, mark_with, report_dropped};
use crate::quirks::Quirks;
use crate::sync::Standing;
use crate::timers::{Out, PATIENCE, Time};
use crate::turns::{Claim, Moment, Turns};

#[derive(Debug)]
enum Item {
    Letter(Letter),
    Job(Ticket, Job),
}

#[derive(Debug)]
struct Entry {
    item: Item,
    /// When it stops waiting. A displaced message never does.
    until: Option<Time>,
    /// A turn that has to end first.
    after: Option<TurnNumber>,
}

#[derive(Debug)]
struct RunningJob {
    ticket: Option<Ticket>,
    job: Job,
    call: CallId,
    turns_before: u64,
    /// Its runtime has gone, with any turn that its answer may tell of.
    is_orphaned: bool,
}

/// What the line goes by, besides the turns.
pub(crate) struct Conditions<'a> {
    pub(crate) standing: &'a Standing,
    pub(crate) quirks: Quirks,
    /// An interrupt is under way, or its turn is being wound up.
    pub(crate) is_stopping: bool,
    /// Why the model may not be called, if it may not.
    pub(crate) bar: Option<Fault>,
}

enum Verdict {
    Go,
    Wait,
    InterruptFirst,
    Refuse(Fault),
}

#[derive(Debug, Default)]
pub(crate) struct Line {
    waiting: VecDeque<Entry>,
    flights: Vec<Flight>,
    job: Option<RunningJob>,
}

impl Line {
    pub(crate) fn push(&mut self, ticket: Ticket, message: Message, queue: &mut Queue, out: &Out) {
        let item = Item::Letter(letter(Sender::Caller(ticket), message, queue));
        self.waiting.push_back(Entry { item, until: Some(out.after(PATIENCE)), after: None });
    }

    pub(crate) fn push_job(&mut self, ticket: Ticket, job: Job, out: &Out) {
        let (item, until) = (Item::Job(ticket, job), Some(out.after(PATIENCE)));
        self.waiting.push_back(Entry { item, until, after: None });
    }

    /// Sends a message again, before all that came later, and after the turn that took its place.
    /// The runtime takes that turn for ended, and would begin a second one beside it.
    pub(crate) fn push_displaced(
        &mut self,
        (id, steer): Displaced,
        after: Option<TurnNumber>,
        queue: &mut Queue,
    ) {
        let item = Item::Letter(letter(Sender::Client(id), Message::Steer(steer), queue));
        let place = self.waiting.iter().take_while(|entry| entry.until.is_none()).count();
        self.waiting.insert(place, Entry { item, until: None, after });
    }

    /// Writes the message of a turn that is open already, and so has all others waiting.
    pub(crate) fn repeat(
        &mut self,
        turn: TurnNumber,
        (send, claim): (SendMessage, Claim),
        turns: &mut Turns,
        out: &mut Out,
    ) {
        let message = Arc::new(Message::Repeat(send));
        turns.note_message(turn, &message);
        let call = out.call(Call::Write { message: message.clone(), begins_turn: true });
        let letter = Letter { sender: Sender::Turn, message, claim };
        self.flights.push(Flight::new(letter, Aim::NewTurn(turn), call));
    }

    /// Displaced messages are a part of the queue, and go when that does.
    pub(crate) fn drop_displaced(&mut self, out: &mut Out) {
        while let Some(entry) = self.waiting.pop_front_if(|entry| entry.until.is_none()) {
            if let Item::Letter(Letter { sender: Sender::Client(id), .. }) = entry.item {
                report_dropped(id, "the queue was dropped", out);
            }
        }
    }

    /// What has not gone out never will. What has goes on.
    pub(crate) fn abandon(&mut self, ticket: Ticket) {
        self.waiting.retain(|entry| match &entry.item {
            Item::Letter(Letter { sender: Sender::Caller(its), .. }) | Item::Job(its, _) => {
                *its != ticket
            }
            Item::Letter(_) => true,
        });
        for Flight { letter, .. } in &mut self.flights {
            if matches!(letter.sender, Sender::Caller(its) if its == ticket) {
                letter.sender = Sender::Nobody;
            }
        }
        if let Some(job) = &mut self.job {
            job.ticket.take_if(|its| *its == ticket);
        }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether a turn can begin with no further call from the host.
    pub(crate) fn may_begin_turn(&self) -> bool {
        !self.flights.is_empty()
            || self.job.as_ref().is_some_and(|it| it.job.begins_turn)
            || self.waiting.front().is_some_and(|entry| entry.until.is_none())
    }

    /// Whether the runtime has a message or a job that it has not answered.
    pub(crate) fn is_writing(&self) -> bool {
        self.flights.iter().any(Flight::is_writing) || self.job.is_some()
    }

    /// Whether a steer is on its way, so that it is not known what the queue holds.
    pub(crate) fn has_steer_in_the_air(&self) -> bool {
        self.flights.iter().any(|it| it.letter.is_steer() && !it.has_arrived())
    }

    pub(crate) fn has_job(&self) -> bool {
        self.job.is_some()
    }

    /// Whether a job may yet begin a turn or fill the queue, unseen.
    fn has_job_in_the_air(&self, turns: &Turns) -> bool {
        let has_begun =
            |it: &RunningJob| it.job.begins_turn && turns.gate.count() > it.turns_before;
        self.job.as_ref().is_some_and(|it| !has_begun(it))
    }

    /// Either of the two.
    pub(crate) fn has_any_in_the_air(&self, turns: &Turns) -> bool {
        self.has_steer_in_the_air() || self.has_job_in_the_air(turns)
    }

    pub(crate) fn observe(&mut self, event: &Event, turn: Option<TurnNumber>, turns: &Turns) {
        self.flights.iter_mut().for_each(|flight| flight.observe(event, turn, turns));
    }

    pub(crate) fn answer(
        &mut self,
        id: CallId,
        answer: &Result<Answer, Cause>,
        turns: &mut Turns,
        out: &mut Out,
    ) {
        if let Some(flight) = self.flights.iter_mut().find(|flight| flight.call == id) {
            flight.answer(answer.clone(), out);
        }
        let Some(job) = self.job.take_if(|job| job.call == id) else { return };
        // Its turn's first event can come after its answer.
        let is_unseen = !job.is_orphaned && turns.gate.count() == job.turns_before;
        if matches!(answer, Ok(Answer::Yes)) && is_unseen {
            turns.claim(Claim::AnyTurn);
        }
        let result = answer.clone().map(|_| Outcome::Done).map_err(Failure::from);
        out.conclude(job.ticket, "call", result);
    }

    /// Ends every message on its way, for when no answer or echo will come.
    pub(crate) fn ground(&mut self, why: &Fault, turns: &mut Turns, out: &mut Out) {
        for flight in std::mem::take(&mut self.flights) {
            let landing = flight.give_up(why);
            self.land(flight, landing, turns, out);
        }
        if let Some(it) = &mut self.job {
            (it.is_orphaned, it.job.begins_turn) = (true, false);
        }
        self.drop_displaced(out);
    }

    /// Lets go, refuses or keeps each entry. Returns whether the first needs the turn interrupted.
    pub(crate) fn advance(
        &mut self,
        now: &Conditions<'_>,
        turns: &mut Turns,
        queue: &mut Queue,
        out: &mut Out,
    ) -> bool {
        for mut flight in std::mem::take(&mut self.flights) {
            let Some(landing) = flight.landing(now.standing, out) else {
                self.flights.push(flight);
                continue;
            };
            if let Landing::Taken(Outcome::Steered(receipt)) = &landing
                && receipt.queued
            {
                queue.assume(Some(&receipt.steer_id), now.quirks);
            }
            self.land(flight, landing, turns, out);
        }
        let mut needs_interrupt = false;
        for entry in std::mem::take(&mut self.waiting) {
            let (verdict, is_first) = (self.verdict(&entry, now, turns), self.waiting.is_empty());
            match verdict {
                Verdict::Go if is_first => self.begin(entry.item, turns, out),
                Verdict::Refuse(why) => entry.refuse(why, out),
                _ if entry.until.is_some_and(|until| out.has_passed(until)) => {
                    let is_ready = now.standing.is_ready();
                    entry.refuse(if is_ready { Fault::TurnInFlight } else { Fault::Offline }, out);
                }
                _ => {
                    needs_interrupt |= is_first && matches!(verdict, Verdict::InterruptFirst);
                    self.waiting.push_back(entry);
                }
            }
        }
        needs_interrupt
    }

    /// May this go now? Nothing else decides that.
    fn verdict(&self, entry: &Entry, now: &Conditions<'_>, turns: &Turns) -> Verdict {
        let (spends, when_busy) = match &entry.item {
            Item::Letter(letter) if letter.is_steer() => (true, WhenBusy::Proceed),
            Item::Letter(_) => (true, WhenBusy::Refuse),
            Item::Job(_, job) => (job.spends, job.when_busy),
        };
        match (now.standing, now.bar.as_ref().filter(|_| spends)) {
            (Standing::SetBack(_), _) if entry.until.is_none() => return Verdict::Wait,
            (Standing::SetBack(why) | Standing::Failed(why), _) | (Standing::Ready, Some(why)) => {
                return Verdict::Refuse(why.clone());
            }
            (Standing::Waiting, _) => return Verdict::Wait,
            (Standing::Ready, None) => {}
        }
        if now.is_stopping || entry.after.is_some_and(|turn| turns.gate.is_open(turn)) {
            return Verdict::Wait;
        }
        let moment = match (&self.job, turns.gate.moment()) {
            // Its turn can be over before its answer comes.
            (Some(_), Moment::Idle | Moment::Unsettled) if !self.has_job_in_the_air(turns) => {
                Moment::Unsettled
            }
            (Some(it), _) if it.job.begins_turn && when_busy == WhenBusy::Refuse => {
                Moment::Starting
            }
            (Some(_), _) => Moment::Unsettled,
            // A steer whose turn has just ended begins the next.
            (None, Moment::Idle) if !self.flights.is_empty() => Moment::Unsettled,
            (None, moment) => moment,
        };
        match (moment, when_busy) {
            (Moment::Idle, _) => Verdict::Go,
            (Moment::Starting | Moment::Running(_), WhenBusy::Refuse) => {
                Verdict::Refuse(Fault::TurnInFlight)
            }
            (Moment::Starting | Moment::Running(_), WhenBusy::Interrupt) => Verdict::InterruptFirst,
            // One at a time, so that they reach the queue in the order of their calls.
            (Moment::Running(_), WhenBusy::Proceed) if !self.has_steer_in_the_air() => Verdict::Go,
            _ => Verdict::Wait,
        }
    }

    fn begin(&mut self, item: Item, turns: &mut Turns, out: &mut Out) {
        let letter = match item {
            Item::Letter(letter) => letter,
            Item::Job(ticket, job) => {
                let (call, turns_before) = (out.call(Call::Run(ticket)), turns.gate.count());
                self.job = Some(RunningJob {
                    ticket: Some(ticket),
                    job,
                    call,
                    turns_before,
                    is_orphaned: false,
                });
                return;
            }
        };
        let aim = match turns.gate.moment() {
            Moment::Running(turn) => Aim::Running(turn),
            // Its events come before the answer, so the turn has to be known first.
            _ => Aim::NewTurn(turns.claim(letter.claim.clone())),
        };
        if let Aim::NewTurn(turn) = aim {
            turns.note_message(turn, &letter.message);
        }
        if let (Aim::NewTurn(turn), Sender::Caller(ticket)) = (aim, &letter.sender)
            && !letter.is_steer()
        {
            out.emit(Effect::Attach(*ticket, turn));
        }
        let (message, begins_turn) = (letter.message.clone(), matches!(aim, Aim::NewTurn(_)));
        self.flights.push(Flight::new(letter, aim, out.call(Call::Write { message, begins_turn })));
    }

    fn land(&mut self, flight: Flight, landing: Landing, turns: &mut Turns, out: &mut Out) {
        if flight.is_writing() {
            out.emit(Effect::Cancel(flight.call));
        }
        let landing = match (landing, flight.aim, &flight.letter.sender) {
            // An open request or a full queue passes, and nobody else would try again.
            (Landing::Failed(it), Aim::Running(turn), Sender::Client(_)) if it.is_unsent => {
                Landing::Returned(Some(turn))
            }
            // Its turn ends here, and its readers must not be wrong in thinking that it is not sent.
            (Landing::Returned(_), _, Sender::Turn) => Landing::Failed(Fault::Offline.into()),
            (landing, ..) => landing,
        };
        let begins_none = match &landing {
            Landing::Taken(Outcome::Steered(it)) if it.queued => Some(&Fault::TurnInFlight),
            Landing::Taken(_) => None,
            Landing::Failed(failure) => Some(&failure.fault),
            Landing::Returned(_) => Some(&Fault::Offline),
        };
        if let (Aim::NewTurn(turn), Some(why)) = (flight.aim, begins_none) {
            turns.withdraw(turn, why, out);
        }
        // A steer that has missed its turn has begun the next, which OpenCode may echo much later.
        if let (Aim::Running(turn), None) = (flight.aim, begins_none)
            && !flight.has_arrived()
            && !turns.gate.is_open(turn)
        {
            turns.claim(flight.letter.claim.clone());
        }
        match landing {
            Landing::Taken(outcome) => tell(flight.letter.sender, Ok(outcome), out),
            Landing::Failed(failure) => tell(flight.letter.sender, Err(failure), out),
            Landing::Returned(after) => {
                let is_displaced = matches!(flight.letter.sender, Sender::Client(_));
                let until = (!is_displaced).then(|| out.after(PATIENCE));
                let ahead = |entry: &&Entry| !is_displaced && entry.until.is_none();
                let place = self.waiting.iter().take_while(ahead).count();
                self.waiting
                    .insert(place, Entry { item: Item::Letter(flight.letter), until, after });
            }
        }
    }
}

impl Entry {
    fn refuse(self, fault: Fault, out: &mut Out) {
        match self.item {
            Item::Letter(it) => tell(it.sender, Err(Failure { fault, is_unsent: true }), out),
            Item::Job(ticket, _) => out.reply(ticket, Err(fault.into())),
        }
    }
}

fn letter(sender: Sender, mut message: Message, queue: &mut Queue) -> Letter {
    let claim = match &mut message {
        // The runtime may drop it as a repeat, and then the earlier try's echo is the only one.
        Message::Send(SendMessage { client_send_id: Some(id), text, metadata, .. }) => {
            mark_with(id.clone(), text, metadata)
        }
        Message::Send(send) | Message::Repeat(send) => queue.mark(&send.text, &mut send.metadata),
        Message::Steer(steer) => queue.mark(&steer.text, &mut steer.metadata),
        Message::Rerun(_) => Claim::AnyTurn,
    };
    Letter { sender, message: Arc::new(message), claim }
}

fn tell(sender: Sender, result: Result<Outcome, Failure>, out: &mut Out) {
    match (sender, result) {
        (Sender::Caller(ticket), result) => out.reply(ticket, result),
        (Sender::Client(id), Err(failure)) => {
            report_dropped(id, "the runtime dropped it, and it was not sent again", out);
            out.report("requeue", failure.fault);
        }
        (Sender::Turn, _) => out.has_moved = true,
        (_, result) => out.conclude(None, "send", result),
    }
}
