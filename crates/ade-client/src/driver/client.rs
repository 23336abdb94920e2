//! All of a client's conversations, as the connection sees them.

use std::sync::{Arc, Mutex, Weak};

use ade_machine::{Fault, Lapse, Machine, quirks};
use ade_protocol::action::List;
use ade_protocol::event::TurnStatus;
use ade_protocol::recap::Mark;
use ade_protocol::{Envelope, Event};
use ade_store::Store;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio::sync::Semaphore;

use super::leases::Leases;
use super::load::{Load, LoadLimits};
use super::registry::{Owner, Registry};
use super::usage_limits::{UsageLimitPolicy, UsageLimits};
use super::{Audit, Conversation, open};
use crate::connection::{Hub, Sink};
use crate::setup::Context;
use crate::util::lock;
use crate::{Error, Result};

/// How many threads catch up at a time. A flood of calls can block the runtime.
const CATCHING_UP: usize = 8;

pub(crate) struct Client {
    pub(crate) context: Arc<Context>,
    pub(crate) registry: Registry,
    pub(crate) leases: Leases,
    pub(crate) load: Arc<Load>,
    pub(super) usage_limits: UsageLimits,
    pub(super) audit: Option<Audit>,
    pub(super) catching_up: Semaphore,
    /// The conversations that were live when the client began to end, until it has.
    unsaved: Mutex<Vec<Arc<Conversation>>>,
    this: Weak<Self>,
    keeper: Weak<Keeper>,
}

/// Ends the client when the last handle goes. Streams and tasks hold only what is inside.
pub(crate) struct Keeper(pub(crate) Arc<Client>);

impl Drop for Keeper {
    fn drop(&mut self) {
        self.0.hub().abandon();
    }
}

impl Keeper {
    pub(crate) fn new(
        on_usage_limit: UsageLimitPolicy,
        audit: Option<Audit>,
        load: LoadLimits,
        context: impl FnOnce(Weak<dyn Sink>) -> Context,
    ) -> Arc<Self> {
        Arc::new_cyclic(|keeper| {
            Self(Arc::new_cyclic(|this: &Weak<Client>| Client {
                context: Arc::new(with_callbacks(context(this.clone()), this)),
                load: Load::new(load),
                registry: Registry::default(),
                leases: Leases::new(),
                usage_limits: UsageLimits::new(on_usage_limit),
                audit,
                catching_up: Semaphore::new(CATCHING_UP),
                unsaved: Mutex::default(),
                this: this.clone(),
                keeper: keeper.clone(),
            }))
        })
    }
}

/// Has each Rust tool run as a callback of its thread.
#[cfg_attr(not(feature = "tools"), expect(unused_variables))]
fn with_callbacks(context: Context, client: &Weak<Client>) -> Context {
    #[cfg(feature = "tools")]
    context.tools.around.get_or_init(|| {
        let client = client.clone();
        Arc::new(move |key, tool, run| {
            let name = format!("mcp:host:{tool}");
            match client.upgrade().and_then(|client| client.registry.get(key)) {
                Some(thread) => Box::pin(async move { thread.callback(Some(&name), run).await }),
                None => run,
            }
        })
    });
    context
}

impl Client {
    pub(crate) fn hub(&self) -> &Arc<Hub> {
        &self.context.hub
    }

    /// What a handle for a callback is made of, unless the last one has gone.
    pub(crate) fn keeper(&self) -> Option<Arc<Keeper>> {
        self.keeper.upgrade()
    }

    /// Ends a deleted key's conversation, and waits until that can write nothing more.
    pub(crate) async fn retire(&self, key: &str, session_id: &str) {
        self.registry.keep(key, session_id, None);
        #[cfg(feature = "tools")]
        self.context.tools.remove(key);
        if let Some(conversation) = self.registry.get(key) {
            conversation.close(&Error::no_thread(key));
            self.registry.remove(&conversation, &conversation.thread.session_id());
            drop(conversation.saved.lock().await);
        }
    }

    /// Running ones come first, and so catch up first.
    fn tell_all(&self, tell: impl Fn(&mut Machine)) {
        let mut live = self.registry.live();
        live.sort_by_cached_key(|conversation| conversation.peek(Machine::is_idle));
        live.iter().for_each(|conversation| conversation.tell(&tell));
    }

    /// Brings a released thread back, for a turn that somebody else has begun on it.
    fn revive(&self, key: Arc<str>) {
        let Some(this) = self.this.upgrade() else { return };
        self.hub().spawn(async move {
            let _key = this.registry.lock(&key).await;
            if let Err(error) = open(&this, &key, None).await {
                this.hub().report("rebind", &error);
            }
        });
    }

    /// Takes up a session in which another client has let a key of ours go on, or in which the runtime
    /// `has_woken` one that nobody has open.
    fn follow(&self, session_id: String, has_woken: bool) {
        let Some(this) = self.this.upgrade() else { return };
        self.hub().spawn(async move {
            let keys = this.context.disk.store(Store::keys_by_session).await;
            let keys = keys.inspect_err(|error| this.hub().report("rebind", error));
            let Some((key, _)) = keys.ok().and_then(|mut keys| keys.remove(&session_id)) else {
                return;
            };
            match this.registry.get(&key) {
                Some(live) => live.tell(|machine| machine.fall_behind(Lapse::Gap)),
                None if has_woken || this.registry.kept(&key).is_some() => this.revive(key.into()),
                None => {}
            }
        });
    }

    /// The same as `revive` for turns whose beginning was among the events that were missed.
    fn revive_running(&self) {
        let Some(this) = self.this.upgrade() else { return };
        self.hub().spawn(async move {
            let sessions = this.hub().read(None, &List::new(true)).await;
            let sessions = sessions.inspect_err(|error| this.hub().report("rebind", error));
            for session in sessions.into_iter().flatten() {
                if (session.is_running() || session.awaiting_input)
                    && let Owner::Released(key) = this.registry.owner_of(&session.session_id)
                {
                    this.revive(key);
                }
            }
        });
    }
}

impl Sink for Client {
    fn receive(&self, session_id: &str, events: Vec<Envelope>) {
        let owner = self.registry.owner_of(session_id);
        let (key, live): (Option<&str>, Option<&Arc<Conversation>>) = match &owner {
            Owner::Live(conversation) => (Some(conversation.key()), Some(conversation)),
            Owner::Released(key) => (Some(key), None),
            Owner::Nobody => (None, None),
        };
        let (mut has_work, mut is_continued, mut limits) = (false, false, Vec::new());
        let mut has_woken = false;
        for envelope in &events {
            match envelope.event() {
                Event::UserMessage(echo) => {
                    (has_work, is_continued) = (true, is_continued || Mark::of(echo).is_some());
                    has_woken |= quirks::wake_of(echo).is_some();
                }
                Event::ApprovalRequest(_) => has_work = true,
                Event::Status(status) => has_work |= status.turn_status == TurnStatus::Started,
                Event::SessionMetaUpdated(meta) => {
                    limits.extend(meta.usage_limit_resume.change().map(Option::<&_>::cloned));
                }
                _ => {}
            }
        }
        match &owner {
            Owner::Live(conversation) => conversation.receive(session_id, events),
            Owner::Released(key) if has_work || !limits.is_empty() => self.revive(key.clone()),
            Owner::Nobody if is_continued || has_woken => {
                self.follow(session_id.to_owned(), has_woken)
            }
            _ => {}
        }
        for limit in limits {
            self.usage_limits.note(self.hub(), (key, live), session_id, limit.as_ref());
        }
    }

    fn fall_behind(&self, lapse: Lapse) {
        self.tell_all(|machine| machine.fall_behind(lapse));
        if lapse == Lapse::Gap && self.registry.has_kept_any() {
            self.revive_running();
        }
    }

    fn follow_link(&self) {
        self.tell_all(|_| {});
    }

    fn lose_runtime(&self, why: &Error) {
        let why = Fault::from(why.to_cause());
        self.tell_all(|machine| machine.lose_runtime(why.clone()));
    }

    fn caught_up(&self) -> BoxFuture<'static, ()> {
        let each = self.registry.live().into_iter().map(|conversation| async move {
            if let Err(error) = conversation.ready().await {
                conversation.client.hub().report("rebind", &error);
            }
        });
        join_all(each).map(drop).boxed()
    }

    fn close(&self, why: &Error) {
        self.registry.close(why);
        let live = self.registry.live();
        live.iter().for_each(|conversation| conversation.close(why));
        lock(&self.unsaved).extend(live);
        self.load.lift();
    }

    fn save(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            let (mut outcomes, unsaved) = (Vec::new(), lock(&self.unsaved).clone());
            for conversation in unsaved {
                outcomes.push(conversation.save().await);
            }
            outcomes.push(self.context.disk.store(|store| store.flush()).await);
            if let Some(audit) = &self.audit {
                outcomes.push(audit.drain().await);
            }
            outcomes.into_iter().collect()
        })
    }

    fn release(&self) {
        let unsaved = std::mem::take(&mut *lock(&self.unsaved));
        drop((unsaved, self.leases.give_up()));
        #[cfg(feature = "tools")]
        self.context.tools.stop();
    }
}
