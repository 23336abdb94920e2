//! The machine: it hands each input to its parts, and lets them move until none can.

use ade_protocol::event::{Done, Gap, SessionMetaUpdated, TurnStatus};
use ade_protocol::input::Request;
use ade_protocol::outcome::StopMode;
use ade_protocol::recap::Mark;
use ade_protocol::transcript::Usage;
use ade_protocol::{Cursor, Envelope, Event, Stitcher};

use crate::fault::{Cause, Class, Fault};
use crate::io::{Answer, CallId, Command, Effect, Lapse, Target, Ticket, TurnNumber};
use crate::line::{Conditions, Line};
use crate::onward::{Leave, Onward};
use crate::profile::{Ledger, Link, Profile};
use crate::queue::Queue;
use crate::quirks::{self, Quirks};
use crate::requests::{Desk, Requests};
use crate::spend::{Saves, Spend};
use crate::stops::{Sight, Stops, keeps_queue};
use crate::sync::{Need, Reading, Setback, Standing, Sync};
use crate::timers::{Out, Time};
use crate::turns::{Turns, failed_status};
use crate::vetting::Vetting;
use crate::waiters::{View, Waiters};
use crate::watchdog::{AfterIdle, Finding, Scene, Watchdog};

/// Every decision about one conversation.
///
/// Give it any inputs, then call [`advance`](Self::advance), carry out what
/// [`next_effect`](Self::next_effect) gives, and advance again at the [`deadline`](Self::deadline).
#[derive(Debug)]
pub struct Machine {
    profile: Profile,
    quirks: Quirks,
    link: Link,
    is_draining: bool,
    closed: Option<Fault>,
    /// Why catching up has just failed. The commands that wait are told at the next advance.
    setback: Option<Standing>,
    sync: Sync,
    stitcher: Stitcher,
    turns: Turns,
    queue: Queue,
    line: Line,
    onward: Onward,
    stops: Stops,
    requests: Requests,
    spend: Spend,
    saves: Saves,
    vetting: Vetting,
    watchdog: Watchdog,
    waiters: Waiters,
    out: Out,
}

/// The inputs.
impl Machine {
    /// A machine that is in step, and has no link yet. `seed` tells its messages from those of any
    /// other machine.
    pub fn new(profile: Profile, ledger: Ledger, seed: u64) -> Self {
        let (quirks, mut queue) = (Quirks::of(&profile.provider), Queue::new(seed));
        ledger.queued.iter().for_each(|id| queue.assume(Some(id), quirks));
        let mut turns = Turns::default();
        turns.storing.unstored = ledger.unstored;
        let mut onward = Onward::default();
        onward.fallbacks = profile.fallbacks;
        Self {
            onward,
            profile,
            quirks,
            link: Link::Recovering,
            is_draining: false,
            closed: None,
            setback: None,
            sync: Sync::new(),
            stitcher: Stitcher::default(),
            turns,
            queue,
            line: Line::default(),
            stops: Stops::default(),
            requests: Requests::default(),
            spend: Spend::new(ledger.usage),
            saves: Saves::default(),
            vetting: Vetting::default(),
            watchdog: Watchdog::default(),
            waiters: Waiters::default(),
            out: Out::default(),
        }
    }

    /// Its ledger is from this client's last machine, which has recorded the calls until then.
    pub fn record_missed_calls(&mut self) {
        self.requests.recorded = Some(self.spend.fold.position());
    }

    /// Sets the time of the inputs that follow.
    pub fn set_time(&mut self, now: Time) {
        self.out.now = now;
    }

    /// Takes the state of the connection.
    pub fn set_link(&mut self, link: Link) {
        self.link = link;
    }

    /// Takes the thread's settings. If they name another session that does not continue this one,
    /// only the spend is carried over.
    pub fn configure(&mut self, profile: Profile) {
        self.onward.fallbacks = profile.fallbacks;
        if profile.session_id != self.profile.session_id && profile.is_continued {
            self.sync.fall_behind(Lapse::Gap);
        } else if profile.session_id != self.profile.session_id {
            self.fail_turns(&Fault::NewSession, true);
            self.queue.clear(&mut self.out);
            self.spend.fold.begin_session();
            self.turns.storing.unstored.clear();
            self.sync.rewind();
        }
        (self.quirks, self.profile) = (Quirks::of(&profile.provider), profile);
        if !self.sync.is_behind() {
            self.check_budget(None);
        }
    }

    /// Takes a command, which gets one [`Effect::Reply`] unless it is abandoned.
    pub fn command(&mut self, ticket: Ticket, command: Command) {
        let spends = match &command {
            Command::Job(job) => job.spends,
            other => matches!(other, Command::Message(_)),
        };
        if spends && self.profile.budget.is_some() && !self.spend.is_whole() {
            self.sync.fall_behind(Lapse::Gap);
        }
        let Self { line, requests, out, .. } = self;
        match command {
            Command::Message(message) => line.push(ticket, *message, &mut self.queue, out),
            Command::Job(job) => line.push_job(ticket, job, out),
            Command::Interrupt(target) => self.stops.begin(Some(ticket), target, out),
            Command::Respond { id, response, takes_questions } => {
                requests.respond(ticket, (id, takes_questions), response, out);
            }
            Command::ListRequests { keeps_settled } => requests.list(ticket, keeps_settled, out),
            Command::Wait(wait) => self.waiters.push(ticket, wait, out),
        }
    }

    /// A command's caller has stopped waiting. It has either not begun, or goes on to its end.
    pub fn abandon(&mut self, ticket: Ticket) {
        self.line.abandon(ticket);
        self.stops.abandon(ticket);
        self.requests.abandon(ticket);
        self.waiters.abandon(ticket);
    }

    /// Takes a live event.
    pub fn event(&mut self, envelope: Envelope) {
        self.watchdog.hear(self.out.now);
        if self.closed.is_none()
            && envelope.session_id() == self.profile.session_id
            && let Some(envelope) = self.sync.admit(envelope)
        {
            if let Some(sequence) = envelope.sequence().filter(|it| self.sync.skips_to(*it)) {
                self.turns.skip_to(sequence);
            }
            self.deliver(envelope, false);
        }
    }

    /// Takes the next page of a [`Read`](crate::Call::Read), and says if more are wanted.
    pub fn stored(&mut self, call: CallId, page: Vec<Envelope>) -> bool {
        let Some(Reading { lapse, is_running, .. }) = self.sync.reading(call) else { return false };
        let (is_past, first_held) = (lapse == Lapse::Closed, self.sync.first_held());
        for envelope in page {
            let at = envelope.cursor();
            if at.zip(first_held).is_some_and(|(at, held)| at.covers(held)) {
                return false;
            }
            if is_past && !is_running {
                self.spend.fold.push(&envelope);
                self.requests.follow_calls(&envelope, is_past, &mut self.out);
                self.queue.inherit(envelope.event(), self.quirks);
            } else if at.is_some_and(|at| self.sync.delivered.covers(at)) {
                self.spend.fold.push(&envelope);
            } else {
                self.watchdog.hear(self.out.now);
                self.deliver(envelope, is_past);
            }
        }
        true
    }

    /// Takes the result of a call.
    pub fn answer(&mut self, id: CallId, answer: &Result<Answer, Cause>) {
        if let Some(lapse) = self.sync.binding(id) {
            return self.after_binding(lapse, answer);
        }
        if let Some(reading) = self.sync.reading(id) {
            return self.after_reading(reading, answer);
        }
        if answer.as_ref().is_err_and(|cause| cause.class == Class::Gone) {
            self.sync.doubt();
        }
        let out = &mut self.out;
        self.line.answer(id, answer, &mut self.turns, out);
        self.onward.answer(id, answer, out);
        self.stops.answer(id, answer, out);
        self.requests.answer(id, answer, out);
        self.vetting.answer(id, answer, out);
        self.spend.answer(id, answer, out);
        self.saves.answer(id, answer, out);
        self.saves.is_due |= self.turns.storing.answer(id, answer, out);
        let scene =
            scene(&self.turns, (&self.line, &self.onward), &self.stops, &self.link, self.quirks);
        let finding = self.watchdog.answer(id, answer, &scene, out);
        self.act_on(finding);
    }

    /// Events may be missing, so live ones are held until the transcript has been read.
    pub fn fall_behind(&mut self, lapse: Lapse) {
        if lapse == Lapse::Restart && !self.is_idle() {
            self.lose_runtime(Fault::Restarted);
        }
        if lapse == Lapse::Restart {
            self.vetting.forget_all();
        }
        self.sync.fall_behind(lapse);
    }

    /// The runtime may have lost the session, which the next command finds out.
    pub fn doubt(&mut self) {
        self.sync.doubt();
    }

    /// The runtime is gone, which it cannot tell subscribers itself.
    pub fn lose_runtime(&mut self, why: Fault) {
        self.out.announce(failed_status(&why, None), self.turns.numbers());
        if self.line.has_steer_in_the_air() {
            self.queue.assume(None, self.quirks);
        }
        self.fail_turns(&why, false);
        self.stops.restart(&self.out);
    }

    /// Refuses new turns from now on.
    pub fn drain(&mut self) {
        self.is_draining = true;
    }

    /// Ends every turn and command. Later ones fail with the first `why`.
    pub fn close(&mut self, why: Fault) {
        let why = self.closed.get_or_insert(why).clone();
        if self.line.has_steer_in_the_air() {
            self.queue.assume(None, self.quirks);
        }
        self.fail_turns(&why, false);
        self.turns.storing.waive(&mut self.out);
        self.stops.fail_all(&why);
        self.sync.release();
    }
}

/// The outputs.
impl Machine {
    /// Lets every part move as far as the inputs and the time allow.
    pub fn advance(&mut self) {
        loop {
            (self.out.has_moved, self.out.deadline) = (false, None);
            self.advance_parts();
            if !self.out.has_moved {
                // The next round is planned only once those who waited for the last have been told.
                if self.setback.take().is_none() {
                    return;
                }
            }
        }
    }

    /// The next thing for the driver to do.
    pub fn next_effect(&mut self) -> Option<Effect> {
        self.out.effects.pop_front()
    }

    /// When to advance again. With none, and no call unanswered, the machine has no work.
    pub fn deadline(&self) -> Option<Time> {
        self.out.deadline.filter(|_| self.closed.is_none())
    }

    /// Why it was closed, if it was.
    pub fn closed(&self) -> Option<&Fault> {
        self.closed.as_ref()
    }

    /// Whether it holds live events until it has read the transcript.
    pub fn is_behind(&self) -> bool {
        self.sync.is_behind()
    }

    /// Whether it is being bound, or reading the transcript, at this moment.
    pub fn is_catching_up(&self) -> bool {
        self.sync.is_at_work()
    }

    /// Whether it knows of a request that is open, as a plan's approval can be after its turn.
    pub fn has_open_request(&self) -> bool {
        self.requests.has_any()
    }

    /// Whether no turn runs, or can begin with no further command.
    pub fn is_idle(&self) -> bool {
        !self.turns.gate.is_busy() && !self.line.may_begin_turn()
    }

    /// Whether the client has left a request to the host. `None` if it is not a recent one.
    pub fn is_hosts(&self, request: &Request) -> Option<bool> {
        self.requests.is_hosts(request)
    }

    /// Whether a request is open, and neither the client nor the handler is going to decide it.
    pub fn is_left_open(&self, request: &Request) -> bool {
        self.requests.is_left_open(request, &self.profile.attendance)
    }

    /// All that the thread has spent.
    pub fn usage(&self) -> Usage {
        self.spend.usage()
    }

    /// The session whose events it takes.
    pub fn session_id(&self) -> &str {
        &self.profile.session_id
    }

    /// What a later machine needs to go on with this session.
    pub fn ledger(&self) -> Ledger {
        let (usage, unstored) = (self.spend.whole().clone(), self.unstored().to_vec());
        Ledger { usage, queued: self.queue.ids(), unstored }
    }

    /// Where the turns end that the runtime could not store.
    pub fn unstored(&self) -> &[Cursor] {
        &self.turns.storing.unstored
    }
}

/// What one part's news means for the others.
impl Machine {
    fn standing(&self) -> Standing {
        let closed = self.closed.clone().map(Standing::Failed);
        match (closed.or_else(|| self.setback.clone()), &self.link) {
            (Some(standing), _) => standing,
            (None, Link::Down(cause)) => Standing::Failed(cause.clone().into()),
            (None, Link::Up(_)) if !self.sync.is_behind() => Standing::Ready,
            (None, _) => Standing::Waiting,
        }
    }

    fn advance_parts(&mut self) {
        let (standing, quirks) = (&self.standing(), self.quirks);
        let features = match self.link {
            Link::Up(features) if matches!(standing, Standing::Ready | Standing::Waiting) => {
                Some(features)
            }
            _ => None,
        };
        let need = Need {
            has_command: self.line.is_waiting()
                || self.stops.is_waiting()
                || self.requests.has_command()
                || self.waiters.needs_transcript(),
            has_turn: !self.is_idle() || self.stops.is_under_way(),
            is_uncounted: !self.spend.is_whole(),
        };
        if features.is_some() && self.sync.advance(need, &mut self.out) {
            self.spend.recount();
        }

        let scene = scene(&self.turns, (&self.line, &self.onward), &self.stops, &self.link, quirks);
        let finding = self.watchdog.advance(&scene, &mut self.out);
        self.act_on(finding);
        if !self.turns.gate.is_busy() && self.spend.fold.abandon_turn() && !self.sync.is_behind() {
            self.check_budget(None);
        }
        if self.spend.advance(!self.is_idle(), &self.queue, &mut self.out) {
            self.stops.begin(None, Target::Thread(StopMode::DropQueue), &mut self.out);
        }
        let features = features.filter(|_| standing.is_ready());
        if let Some((turn, why)) = self.vetting.advance(features, &self.turns, &mut self.out) {
            self.stop(turn, why);
        }
        let Profile { provider, attendance, limits, .. } = &self.profile;
        let runtime = (features, provider);
        let desk = Desk { standing, runtime, attendance, limits: *limits, gate: &self.turns.gate };
        if let Some((turn, why)) = self.requests.advance(&desk, &mut self.out) {
            self.stop(turn, why);
        }
        self.advance_messages(standing);

        self.turns.storing.advance(&mut self.out);
        if self.closed.is_none() {
            self.saves.advance(&mut self.out);
        }
        if !self.waiters.is_empty() {
            let view = View {
                standing,
                is_closed: self.closed.is_some(),
                is_idle: self.is_idle(),
                is_unattended: self.requests.is_unattended(&self.profile.attendance),
                queue: self.spend.is_whole().then_some(&self.queue),
            };
            self.waiters.advance(&view, &mut self.turns, &mut self.out);
        }
    }

    fn advance_messages(&mut self, standing: &Standing) {
        let Self { turns, queue, line, onward, stops, out, quirks, .. } = self;
        onward.advance(standing, (turns, line, queue), out);
        if stops.targets().any(|target| !keeps_queue(target)) {
            line.drop_displaced(out);
        }
        let (has_queue, has_steer_in_the_air) = (!queue.is_empty(), line.has_any_in_the_air(turns));
        let quirks = *quirks;
        stops.advance(&Sight { standing, quirks, has_queue, has_steer_in_the_air }, turns, out);

        let bar = self.is_draining.then_some(Fault::Draining);
        let bar = bar.or_else(|| line.is_waiting().then(|| self.spend.bar(&self.profile))?);
        let is_stopping = stops.holds_messages() || onward.is_leaving();
        let now = Conditions { standing, quirks, is_stopping, bar };
        if line.advance(&now, turns, queue, out) {
            // Left to the runtime, the turn would go on, end, or hang with no `done`.
            turns.gate.current_turn().into_iter().for_each(|it| turns.condemn(it, Fault::Switched));
            stops.begin(None, Target::Thread(StopMode::DropQueue), out);
        }
    }

    /// Takes the next event that subscribers have not seen. One of the past calls for no action.
    fn deliver(&mut self, envelope: Envelope, is_past: bool) {
        self.sync.delivered = envelope.cursor().unwrap_or(self.sync.delivered);
        for envelope in self.stitcher.push(envelope) {
            self.apply(envelope, is_past);
        }
    }

    fn apply(&mut self, envelope: Envelope, is_past: bool) {
        let (event, spent) = (envelope.event(), self.spend.fold.push(&envelope));
        let Self { turns, queue, line, out, .. } = self;
        // No event marks the end of a runtime, but a living queue lets no new message go first.
        if matches!(event, Event::UserMessage(echo) if echo.steer_id.is_none() && !queue.is_behind(echo))
            && !turns.gate.is_handing_over()
            && !self.quirks.stores_queue
        {
            queue.clear_unless_held(out);
        }
        queue.note_limit(&envelope);
        let displaced =
            queue.observe(event, (self.stops.keeps_queue(), self.onward.is_leaving()), out);
        let turn = turns.observe(&envelope, !queue.is_empty(), out.now);
        if let Some(displaced) = displaced {
            line.push_displaced(displaced, turns.gate.current_turn(), queue);
        }
        if let (Event::UserMessage(echo), Some(turn)) = (event, turn)
            && queue.is_ours(echo)
        {
            turns.own(turn);
        }
        line.observe(event, turn, turns);
        let asked = match event {
            Event::ApprovalRequest(it) if !is_past => {
                Some(Request::from_event(it, &self.profile.provider))
            }
            _ => None,
        };
        self.requests.observe((&envelope, asked.as_ref()), is_past, out);
        if let Some(turn) = turn {
            let is_live = !self.sync.is_behind();
            self.vetting.observe((turn, turns.is_ours(turn)), event, &self.profile, is_live);
        }

        let reader = self.reader_of(&envelope, turn, spent);
        self.out.emit(Effect::Publish { envelope: envelope.clone(), turn: reader, spent });
        if spent.is_some() && !is_past {
            self.check_budget(turn);
        }
        let Self { turns, out, profile, .. } = self;
        if let Some(request) = asked {
            let event = turn.map(|_| envelope.clone());
            self.requests.attend((request, event), (&turns.gate, profile.limits), out);
        }
        match (event, turn) {
            (Event::Text(_) | Event::Reasoning(_), _) => return,
            (Event::SessionMetaUpdated(meta), _) if meta.history_invalidated => {
                turns.forget_sequences(out);
            }
            (Event::SystemNotice(notice), _) if quirks::is_download(notice) => {
                self.watchdog.await_download();
            }
            (Event::Done(done), Some(turn)) => {
                self.finish(turn, (done, envelope.cursor()), is_past);
            }
            _ => {}
        }
        self.saves.is_due |= matches!(event, Event::Done(_));
        self.turns.end_abandoned(&Fault::Unfinished, &mut self.out);
    }

    /// The turn whose readers get an event now. What has to come before the event is given first.
    fn reader_of(
        &mut self,
        envelope: &Envelope,
        turn: Option<TurnNumber>,
        spent: Option<Usage>,
    ) -> Option<TurnNumber> {
        let Self { turns, onward, out, .. } = self;
        if let Event::UserMessage(echo) = envelope.event()
            && let Some(generation) = Mark::of(echo).and_then(|mark| mark.generation)
        {
            let mut meta = SessionMetaUpdated::default();
            (meta.history_invalidated, meta.history_generation) = (true, Some(generation));
            out.announce(Event::SessionMetaUpdated(meta), Vec::new());
        }
        let is_shown = |turn: &TurnNumber| {
            !turns.is_ours(*turn) || onward.observe(*turn, (envelope, spent), out)
        };
        let reader = turn.filter(is_shown);
        match envelope.event() {
            // A request is the turn's business only once the client has left it to the host.
            Event::ApprovalRequest(_) => None,
            Event::ThreadContinued(_) => turns.gate.current_turn(),
            _ => reader,
        }
    }

    fn finish(&mut self, turn: TurnNumber, (done, at): (&Done, Option<Cursor>), is_past: bool) {
        let is_aimed_at =
            |target: &Target| !matches!(target, Target::Turn(other) if *other != turn);
        let is_free = || {
            // This turn may be that of a late message, with the job's own still to come.
            let is_writing = self.line.has_steer_in_the_air() || self.line.has_job();
            !(self.is_draining || is_writing) && self.spend.bar(&self.profile).is_none()
        };
        let leave = match done.status {
            TurnStatus::Completed => Leave::Unwanted,
            _ if self.stops.targets().any(is_aimed_at) => Leave::Unwanted,
            _ if is_free() => Leave::Given,
            _ => Leave::Denied,
        };
        let Self { turns, queue, onward, out, .. } = self;
        if let Some(closed) = turns.close(turn, (done, at), self.quirks) {
            onward.finish(closed, (done, leave), (turns, queue), out);
        }
        queue.close_turn();
        if self.quirks.winds_up && done.status == TurnStatus::Interrupted && !is_past {
            self.stops.wind_up(out);
        }
    }

    fn check_budget(&mut self, turn: Option<TurnNumber>) {
        if let Some(mut exceeded) = self.spend.check(&self.profile) {
            exceeded.turn_id = turn.and_then(|turn| self.turns.id_of(turn));
            self.out.announce(Event::BudgetExceeded(exceeded), self.turns.numbers());
        }
    }

    fn stop(&mut self, turn: TurnNumber, why: Fault) {
        self.turns.condemn(turn, why);
        self.stops.begin(None, Target::Turn(turn), &mut self.out);
    }

    /// Fails every turn, and forgets all that lived only in the runtime's memory.
    fn fail_turns(&mut self, why: &Fault, tells_subscribers: bool) {
        let Self { turns, out, .. } = self;
        if tells_subscribers && turns.gate.is_busy() {
            out.announce(failed_status(why, None), turns.numbers());
        }
        turns.fail_all(why, out);
        self.line.ground(why, turns, out);
        self.queue.lose(self.quirks, out);
        self.requests.forget_all(out);
        self.vetting.forget_all();
        self.saves.is_due = true;
    }

    fn act_on(&mut self, finding: Option<Finding>) {
        let Some(finding) = finding else { return };
        // With events missing, the turn that seems to run may have ended well.
        let turn = self.turns.gate.current_turn().filter(|_| self.standing().is_ready());
        let Self { turns, queue, out, .. } = self;
        match (finding, turn) {
            // What the held events say comes first.
            (Finding::Idle { .. }, _) if self.sync.is_behind() => {}
            (Finding::Idle { next }, _) => {
                if turns.gate.is_handing_over() {
                    queue.clear_unless_held(out);
                }
                turns.gate.stop_expecting();
                if next == AfterIdle::GiveUp {
                    turns.gate.abandon_all();
                }
                if !turns.gate.is_busy() {
                    queue.lose_turn(self.quirks, out);
                } else if next == AfterIdle::ReadTranscript {
                    self.sync.fall_behind(Lapse::Gap);
                }
                turns.end_abandoned(&Fault::Unfinished, out);
            }
            (Finding::FrozenProvider, turn) => {
                out.report("provider", Fault::FrozenProvider);
                turn.into_iter().for_each(|turn| turns.condemn(turn, Fault::FrozenProvider));
            }
            (Finding::Undead, Some(turn)) => self.stop(turn, Fault::FrozenProvider),
            (Finding::StuckSubagent, Some(turn)) => self.stop(turn, Fault::StuckSubagent),
            (_, None) => {}
        }
    }

    fn after_binding(&mut self, lapse: Lapse, answer: &Result<Answer, Cause>) {
        let (is_running, is_awaiting_input) = match answer {
            Ok(Answer::Bound { is_running, is_awaiting_input }) => {
                (*is_running, *is_awaiting_input)
            }
            Ok(_) => (false, false),
            Err(cause) => return self.fail_round(cause),
        };
        // A turn that began before the thread was opened is followed from its start, and the ledger
        // has only the ids of queued messages.
        let needs_past = lapse == Lapse::Closed && (is_running || !self.queue.is_empty());
        let after = if needs_past { self.sync.delivered } else { self.spend.fold.position() };
        self.sync.read(after, Reading { lapse, is_running, is_awaiting_input }, &mut self.out);
    }

    fn after_reading(&mut self, reading: Reading, answer: &Result<Answer, Cause>) {
        let Self { turns, spend, sync, out, .. } = self;
        match answer {
            Err(cause) if cause.is_of_link() => return self.fail_round(cause),
            Err(cause) => {
                out.report("getEventHistory", cause.clone());
                spend.note_hole();
                out.announce(Event::Gap(Gap::default()), turns.numbers());
            }
            Ok(_) => {}
        }
        if reading.lapse == Lapse::Closed && !reading.is_running {
            self.requests.forget_past_calls();
        }
        if reading.lapse > Lapse::Gap && !reading.is_running {
            turns.gate.abandon_shown();
            turns.end_abandoned(&Fault::Unfinished, out);
            self.queue.lose(self.quirks, out);
        }
        if spend.is_whole() && !sync.delivered.covers(spend.fold.position()) {
            sync.delivered = spend.fold.position();
        }
        if !reading.is_running && !turns.gate.is_busy() {
            spend.fold.abandon_turn();
        }
        self.saves.is_due = true;
        let held = sync.release();
        self.check_budget(None);
        held.into_iter().for_each(|envelope| self.event(envelope));
        if self.turns.gate.is_busy() || reading.is_awaiting_input {
            self.requests.search();
        }
    }

    fn fail_round(&mut self, cause: &Cause) {
        let Some(setback) = self.sync.fail(cause) else { return };
        let why = Fault::from(cause.clone());
        if !self.waiters.needs_transcript() && !self.line.is_waiting() {
            self.out.report("rebind", why.clone());
        }
        if setback == Setback::Turns {
            self.fail_turns(&why, true);
        }
        self.setback = Some(match setback {
            Setback::Commands => Standing::SetBack(why),
            Setback::Turns => Standing::Failed(why),
        });
    }
}

fn scene<'a>(
    turns: &'a Turns,
    (line, onward): (&Line, &Onward),
    stops: &Stops,
    link: &Link,
    quirks: Quirks,
) -> Scene<'a> {
    Scene {
        is_busy: turns.gate.is_busy() || line.may_begin_turn(),
        is_stopping: stops.holds_messages(),
        is_connected: matches!(link, Link::Up(_)),
        is_writing: line.is_writing() || onward.is_moving(),
        is_echoed: turns.gate.current_turn().is_none_or(|turn| turns.gate.has_arrived(turn)),
        ghosts: if quirks.has_steps { turns.ghosts() } else { &[] },
    }
}
