//! One machine under a mutex, and the way in to it.
//!
//! An input, the machine's decision and the start of its effects happen under that one lock, which
//! is never held across a wait or a callback.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ade_machine::{
    Attendance, Command, Job, Lapse, Ledger, Limits, Machine, Message, Profile, Wait, WhenBusy,
};
use ade_protocol::config::Permissions;
use ade_protocol::event::Patch;
use ade_protocol::input::{Request, Response};
use ade_protocol::{Envelope, Event};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::Instrument;

use super::effects::{Outlets, Pending, Replied, Work};
use super::registry::{Kept, KeptRest};
use super::spans::Occasion;
use super::{Client, Hook};
use crate::connection::{Link, Reach};
use crate::setup::{self, Binding, Options};
use crate::util::{lock, random};
use crate::{Error, ErrorKind, Result, Subscription};

type Decide =
    dyn Fn(Arc<Conversation>, Request) -> BoxFuture<'static, Option<Response>> + Send + Sync;

/// The host's function that decides requests.
#[derive(Clone)]
pub(crate) struct Handler(pub(crate) Arc<Decide>);

/// An `open` or a `resume` that is under way.
pub(super) struct Intent {
    pub(super) options: Option<Arc<Options>>,
    pub(super) has_recreated: bool,
}

/// What the host has said of a thread that is not stored.
#[derive(Default)]
pub(super) struct Host {
    pub(super) handler: Option<Handler>,
    /// How many different handlers there have been.
    handlers: u64,
    pub(super) time_limit: Option<Duration>,
    pub(super) before_tool: Option<Hook>,
    pub(super) limits: Limits,
    pub(super) agent_name: Option<Arc<str>>,
    /// Whether the thread was opened, and not only resumed, so that a lost session is made anew.
    pub(super) may_recreate: bool,
    pub(super) intent: Option<Intent>,
}

impl Host {
    pub(super) fn replace_handler(&mut self, new: Handler) -> Option<Handler> {
        let is_same = self.handler.as_ref().is_some_and(|old| Arc::ptr_eq(&old.0, &new.0));
        self.handlers += u64::from(!is_same);
        self.handler.replace(new)
    }

    /// What has to outlast the thread's release. One that `has_duty` needs to be found again.
    fn kept(&self, facts: &setup::Facts, has_duty: bool) -> Option<Kept> {
        let has_servers = !facts.record.mcp_servers.is_empty();
        let has_key = facts.record.payer.as_ref().is_some_and(|it| it.credential.is_some());
        let rest = KeptRest {
            time_limit: self.time_limit,
            limits: self.limits,
            agent_name: self.agent_name.clone(),
            tools: facts.tools.clone(),
            servers: facts.servers.clone().filter(|_| has_servers),
            given_servers: facts.given_servers.clone(),
            next_servers: facts.next_servers.clone(),
            served_by: facts.served_by.clone().filter(|_| has_servers || has_key),
        };
        let rest = (rest != KeptRest::default()).then(|| Box::new(rest));
        let (handler, before_tool) = (self.handler.clone(), self.before_tool.clone());
        let is_wanted = has_duty || handler.is_some() || before_tool.is_some() || rest.is_some();
        is_wanted.then_some(Kept { handler, before_tool, rest })
    }

    fn profile(&self, context: &setup::Context, facts: &setup::Facts) -> Profile {
        let record = &facts.record;
        let approval_limit = match &record.permissions {
            Some(Permissions::Policy(policy)) => policy.approval_timeout_ms,
            _ => None,
        };
        let attendance = Attendance {
            handler: self.handler.as_ref().map(|_| self.handlers),
            time_limit: self.time_limit,
            approval_limit: approval_limit.map(Duration::from_millis),
            is_changing: self.intent.is_some(),
        };
        let (session_id, provider) = (record.session_id.clone(), record.provider.clone());
        let (costing, limits) = (setup::costing(context, record), self.limits);
        let (is_continued, fallbacks) =
            (facts.past.is_some(), setup::onward::next_models(record).len());
        let budget = record.budget;
        Profile {
            session_id,
            is_continued,
            fallbacks,
            provider,
            may_wake: setup::may_wake(record),
            budget,
            costing,
            attendance,
            limits,
        }
    }
}

struct State {
    machine: Machine,
    outlets: Outlets,
    host: Host,
}

pub(crate) struct Conversation {
    pub(crate) client: Arc<Client>,
    pub(crate) thread: Binding,
    pub(crate) page_hint: setup::PageHint,
    /// What the ledger holds. Its lock keeps saves in order.
    pub(super) saved: tokio::sync::Mutex<(String, Ledger)>,
    /// The machine's time counts from here.
    pub(super) born: Instant,
    state: Mutex<State>,
}

impl Conversation {
    pub(super) fn new(
        client: &Arc<Client>,
        thread: Binding,
        ledger: Ledger,
        lapse: Option<Lapse>,
        intent: Option<Intent>,
    ) -> Arc<Self> {
        let (mut host, mut facts) = (Host { intent, ..Host::default() }, thread.facts());
        let kept = client.registry.kept(&thread.key);
        let was_released = kept.is_some();
        if let Some(Kept { handler, before_tool, rest }) = kept {
            let KeptRest {
                time_limit,
                limits,
                agent_name,
                tools,
                servers,
                given_servers,
                next_servers,
                served_by,
            } = *rest.unwrap_or_default();
            (host.handler, host.time_limit, host.agent_name) = (handler, time_limit, agent_name);
            facts.is_watched |= before_tool.is_some() || limits.tool_calls.is_some();
            facts.is_watched |= !setup::tools_with_consent(&client.context, &thread.key).is_empty();
            (host.before_tool, host.limits) = (before_tool, limits);
            (facts.tools, facts.may_have_run) = (tools, true);
            (facts.servers, facts.served_by) = (servers, served_by);
            (facts.given_servers, facts.next_servers) = (given_servers, next_servers);
        }
        let (profile, seed) = (host.profile(&client.context, &facts), random());
        drop(facts);
        let saved = tokio::sync::Mutex::new((profile.session_id.clone(), ledger.clone()));
        let mut machine = Machine::new(profile, ledger, seed);
        if was_released {
            machine.record_missed_calls();
        }
        lapse.into_iter().for_each(|lapse| machine.fall_behind(lapse));
        let state = Mutex::new(State { machine, outlets: Outlets::default(), host });
        let (client, page_hint, born) = (client.clone(), <_>::default(), Instant::now());
        Arc::new(Self { client, thread, page_hint, saved, born, state })
    }

    pub(crate) fn key(&self) -> &str {
        &self.thread.key
    }

    /// Gives the machine the time, the link and an input, and carries out what it decides.
    fn step<T>(self: &Arc<Self>, input: impl FnOnce(&mut State) -> T) -> T {
        let (hub, mut state) = (self.client.hub(), lock(&self.state));
        let reach = hub.reach();
        state.machine.set_time(self.born.elapsed());
        state.machine.set_link(match &reach {
            Reach::Up(link) => ade_machine::Link::Up(link.features),
            Reach::Recovering => ade_machine::Link::Recovering,
            Reach::Down(error) => ade_machine::Link::Down(error.to_cause()),
        });
        if hub.is_draining() {
            state.machine.drain();
        }
        let result = input(&mut state);
        let State { machine, outlets, host } = &mut *state;
        outlets.spans.agent_name.clone_from(&host.agent_name);
        machine.advance();
        outlets.carry_out(self, machine, reach.link());
        result
    }

    pub(super) fn tell<T>(self: &Arc<Self>, input: impl FnOnce(&mut Machine) -> T) -> T {
        self.step(|state| input(&mut state.machine))
    }

    pub(super) fn tell_both<T>(
        self: &Arc<Self>,
        it: impl FnOnce(&mut Machine, &mut Outlets) -> T,
    ) -> T {
        self.step(|state| it(&mut state.machine, &mut state.outlets))
    }

    pub(crate) fn peek<T>(&self, look: impl FnOnce(&Machine) -> T) -> T {
        look(&lock(&self.state).machine)
    }

    pub(super) fn host<T>(&self, use_it: impl FnOnce(&mut Host) -> T) -> T {
        use_it(&mut lock(&self.state).host)
    }

    pub(super) fn receive(self: &Arc<Self>, session_id: &str, events: Vec<Envelope>) {
        let mut facts = self.thread.facts();
        // The key has left that session, and the machine is about to read on in the archive.
        if facts.record.session_id != session_id {
            return;
        }
        facts.may_have_run = true;
        let last = facts.last_earlier();
        drop(facts);
        self.tell(|machine| {
            events.into_iter().for_each(|it| machine.event(it.numbered_after(last)))
        });
    }

    /// Tells the machine and the registry what `change`, and any setup before it, has changed.
    pub(super) fn reconfigure<T>(self: &Arc<Self>, change: impl FnOnce(&mut Host) -> T) -> T {
        let Client { registry, usage_limits, audit, .. } = &*self.client;
        // It may hold a handler, whose drop must not run under the lock.
        let mut _replaced = None;
        let (result, left, limit) = self.step(|State { machine, host, .. }| {
            let (result, mut facts) = (change(host), self.thread.facts());
            let (profile, session_id) =
                (host.profile(&self.client.context, &facts), &facts.record.session_id);
            let left = Some(machine.session_id().to_owned()).filter(|old| old != session_id);
            left.iter().for_each(|old| registry.follow(old, session_id));
            if machine.closed().is_none() {
                let has_limit = profile.budget.is_some() || facts.needs_judge();
                let kept =
                    host.kept(&facts, has_limit || audit.is_some() || usage_limits.fails_over());
                _replaced = registry.keep(self.key(), session_id, kept);
            }
            machine.configure(profile);
            (result, left, facts.usage_limit.take())
        });
        let (hub, owner) = (self.client.hub(), (Some(self.key()), Some(self)));
        left.into_iter().for_each(|old| usage_limits.note(hub, owner, &old, None));
        if let Some(limit) = limit {
            usage_limits.note(hub, owner, &self.thread.session_id(), limit.as_deref());
        }
        result
    }

    /// Ends the thread's turns, calls and streams. Later calls fail with `why`.
    pub(super) fn close(self: &Arc<Self>, why: &Error) {
        // A handler may own a handle, whose drop must not run under the lock.
        let _handler = self.step(|state| {
            state.machine.close(why.to_cause().into());
            (state.host.handler.take(), state.host.before_tool.take())
        });
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        self.peek(|machine| machine.closed().map(Error::of)).map_or(Ok(()), Err)
    }

    /// Writes the ledger, unless it is there already.
    pub(super) async fn save(&self) -> Result<()> {
        let mut saved = self.saved.lock().await;
        let unsaved = || {
            self.peek(|machine| {
                let is_deleted = machine.closed().is_some_and(|why| Error::of(why).is_no_thread());
                let now = (machine.session_id().to_owned(), machine.ledger());
                (!is_deleted && *saved != now).then_some(now)
            })
        };
        if let Some(now) = self.client.context.disk.save_ledger(self.key(), unsaved).await? {
            *saved = now;
        }
        Ok(())
    }

    /// Gives the command at once. Dropping the future abandons it.
    pub(crate) fn command(self: &Arc<Self>, command: Command) -> Pending {
        self.give(command, None, None)
    }

    /// Sends a message. `wants_json` is for its turn's span.
    pub(crate) async fn post(
        self: &Arc<Self>,
        message: Message,
        wants_json: bool,
    ) -> Result<Replied> {
        let effort = match &message {
            Message::Send(send) => send.reasoning_effort.clone(),
            _ => Patch::default(),
        };
        let occasion = Some(Occasion::here(wants_json));
        let replied = self.give(Command::Message(Box::new(message)), None, occasion).await?;
        if let Err(error) = setup::store_effort(&self.thread, &effort).await {
            self.client.hub().report("reasoningEffort", &error);
        }
        Ok(replied)
    }

    /// Runs the host's code for the running turn, or for its call with this name.
    pub(super) async fn callback<F: Future>(&self, call_name: Option<&str>, run: F) -> F::Output {
        let span = lock(&self.state).outlets.spans.around(call_name);
        self.client.load.callback(self.key(), run.instrument(span)).await
    }

    fn give(
        self: &Arc<Self>,
        command: Command,
        work: Option<Work>,
        occasion: Option<Occasion>,
    ) -> Pending {
        self.tell_both(|machine, outlets| {
            let (ticket, pending) = outlets.expect(self, work, occasion);
            machine.command(ticket, command);
            pending
        })
    }

    /// Runs `work` at its turn in the line of messages, and to its end. With its result, it says
    /// whether it has begun a turn.
    pub(crate) async fn job<T, F>(
        self: &Arc<Self>,
        job: Job,
        work: impl FnOnce(Arc<Self>) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<(T, bool)>> + Send + 'static,
    {
        let (give, given) = oneshot::channel();
        let work = move |this: Arc<Self>| {
            async move {
                if job.spends {
                    setup::check_confined(&this.thread, true).await?;
                }
                if job.begins_turn && job.when_busy == WhenBusy::Refuse {
                    setup::renew_servers(&this.thread, false).await?;
                }
                let (value, has_begun_turn) = work(this).await?;
                // Its caller may have gone.
                give.send(value).ok();
                Ok(has_begun_turn)
            }
            .boxed()
        };
        let _place = match job.begins_turn {
            true => {
                Some(self.client.load.enter(self.key(), job.when_busy != WhenBusy::Refuse).await?)
            }
            false => None,
        };
        let occasion = job.begins_turn.then(|| Occasion::here(false));
        self.give(Command::Job(job), Some(Box::new(work)), occasion).await?;
        given.await.map_err(|_| Error::disposed())
    }

    /// The connection, once the thread is bound to its session and has missed nothing.
    pub(crate) async fn ready(self: &Arc<Self>) -> Result<Arc<Link>> {
        let hub = self.client.hub();
        let is_in_step = self.peek(|machine| !machine.is_behind() && machine.closed().is_none());
        if let Some(link) = hub.link_now().filter(|_| is_in_step) {
            return Ok(link);
        }
        self.wait(Wait::InStep).await?;
        hub.link().await
    }

    pub(crate) async fn wait(self: &Arc<Self>, wait: Wait) -> Result<Replied> {
        self.command(Command::Wait(wait)).await
    }

    /// Runs `work` once the thread is in step. It may not change the thread's settings.
    pub(crate) async fn when_ready<T>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.ready().await?;
        work.await.map_err(|error| self.thread.explain(error)).inspect_err(|error| {
            if error.kind() == ErrorKind::LostSession {
                self.tell(Machine::doubt);
            }
        })
    }

    /// Runs `work`, which changes the thread's settings, to its end even if the caller goes.
    pub(crate) async fn change<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.check_open()?;
        let (this, work) = (self.clone(), work(self.clone()));
        let changing = async move {
            let outcome = work.await;
            this.reconfigure(|_| {});
            outcome
        };
        self.client.hub().uninterrupted(changing).await
    }

    /// The events from now on that `wants` picks. They keep the thread live, but not the runtime.
    pub(crate) fn subscribe(
        self: &Arc<Self>,
        wants: fn(&Envelope) -> bool,
    ) -> Subscription<Envelope> {
        lock(&self.state).outlets.feed.subscribe(wants).holding(self.clone())
    }

    /// The requests that the client leaves to the host from now on.
    pub(crate) fn referrals(&self) -> Subscription<Request> {
        lock(&self.state).outlets.referrals.subscribe(|_| true)
    }

    /// Gives subscribers an event of the client's own.
    pub(crate) fn announce(self: &Arc<Self>, event: Event) {
        self.tell_both(|machine, outlets| outlets.announce(self, machine, event, &[]));
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        self.client.registry.remove(self, lock(&self.state).machine.session_id());
    }
}
