//! Ties a key to its session: the first time, and again whenever that is in doubt.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use ade_machine::Lapse;
use ade_protocol::action::{Action, GetSummary};
use ade_protocol::config::{McpServers, Permissions, Provider};
use ade_protocol::event::ContinuationReason;
use ade_protocol::session::{SessionSummary, UsageLimit};
use ade_store::{Past, Record};

use super::confinement::{Confinement, confine_or_report};
use super::create::{Created, create};
use super::headers::Known;
use super::onward::{self, Step};
use super::paying::restore_secret;
use super::server_failures::ServerFailures;
use super::servers::restore_headers;
use super::title::is_untitled;
use super::{Capabilities, Context, Options, Watch};
use crate::util::{boxed, lock, not_empty};
use crate::{ClientEvent, Error, Result, ThreadChange};

/// What the store and the runtime have said of a thread.
pub(crate) struct Facts {
    pub(crate) record: Record,
    /// How its session follows the earlier ones, if it has had any.
    pub(crate) past: Option<Past>,
    /// When its provider was last seen to have the conversation, and under which id of its own.
    pub(super) last_look: Option<(Instant, Option<String>)>,
    /// The provider's own name for the model, as the runtime last gave it.
    pub(crate) model: String,
    pub(crate) capabilities: Capabilities,
    /// The MCP servers as the runtime was last given them, header values included.
    pub(crate) servers: Option<McpServers>,
    /// Those whose values the host has given in a call, with the last of these. Nobody is asked for them.
    pub(crate) given_servers: McpServers,
    /// Those that an `open` has asked for during a turn. They come with the next.
    pub(crate) next_servers: Option<McpServers>,
    /// The account that the runtime says pays.
    pub(crate) account: Option<String>,
    /// The runtime that has the header values and the key. To give them again would restart the provider.
    pub(crate) served_by: Option<String>,
    /// The names of the host's own tools.
    pub(crate) tools: Vec<String>,
    /// Whether the host has answered a request about one of them since the last turn ended.
    pub(super) has_noted_consent: bool,
    /// What the last summary said of a usage limit, until that has been passed on.
    pub(crate) usage_limit: Option<Option<Box<UsageLimit>>>,
    /// Whether its provider may have started, as far as this client knows.
    pub(crate) may_have_run: bool,
    /// Whether the host has to see each call before it runs.
    pub(crate) is_watched: bool,
    pub(super) confinement: Option<Confinement>,
}

impl Facts {
    pub(super) fn take_record(&mut self, record: Record, past: Option<Past>) {
        (self.record, self.past, self.last_look) = (record, past, None);
    }

    /// What is added to the sequences of its session's events.
    pub(crate) fn last_earlier(&self) -> u64 {
        self.past.as_ref().map_or(0, |past| past.last_sequence)
    }

    /// Whether its provider asks about calls that no host expects to decide.
    pub(crate) fn needs_judge(&self) -> bool {
        let is_free = self.record.permissions == Some(Permissions::AlwaysAllow);
        self.has_rules() || !(is_free || self.record.provider == Provider::Codex)
    }

    /// Whether it has a policy, or a preset that restricts it.
    pub(crate) fn has_rules(&self) -> bool {
        !matches!(
            self.record.permissions,
            None | Some(Permissions::Default | Permissions::AlwaysAllow)
        )
    }
}

/// Whether two records give the agent the same permissions and folders.
pub(super) fn have_same_rules(one: &Record, other: &Record) -> bool {
    one.permissions == other.permissions
        && one.readable_dirs == other.readable_dirs
        && one.writable_dirs == other.writable_dirs
}

/// A key, and the session that it stands for.
pub(crate) struct Binding {
    pub(crate) context: Arc<Context>,
    pub(crate) key: String,
    /// Held while the thread is bound, is given servers or is deleted.
    pub(crate) turn: tokio::sync::Mutex<()>,
    facts: Mutex<Facts>,
    /// Held from reading or writing the stored record until the facts have it too.
    pub(super) recording: tokio::sync::Mutex<()>,
    pub(crate) server_failures: ServerFailures,
}

impl Binding {
    pub(crate) fn facts(&self) -> MutexGuard<'_, Facts> {
        lock(&self.facts)
    }

    pub(crate) fn record(&self) -> Record {
        self.facts().record.clone()
    }

    pub(crate) fn session_id(&self) -> String {
        self.facts().record.session_id.clone()
    }

    pub(crate) fn watch(&self) -> Watch {
        Watch { before: self.facts().is_watched, after: self.context.defaults.audits }
    }

    /// Takes over the permissions and folders that another client has set, and says whether it has set any.
    #[boxed]
    pub(super) async fn reload_permissions(&self) -> Result<bool> {
        let _turn = self.recording.lock().await;
        let stored = self.context.disk.record(&self.key).await?;
        let (stored, record) =
            (stored.ok_or_else(|| Error::no_thread(&self.key))?, &mut self.facts().record);
        let is_same = have_same_rules(record, &stored);
        (record.readable_dirs, record.writable_dirs) = (stored.readable_dirs, stored.writable_dirs);
        record.permissions = stored.permissions;
        Ok(!is_same)
    }

    /// The thread's working directory.
    pub(crate) fn cwd(&self) -> PathBuf {
        let facts = self.facts();
        let found = facts.confinement.as_ref().map(|it| it.reach.cwd().to_owned());
        found.or(facts.record.cwd.clone()).unwrap_or_else(|| self.context.hub.home.workspaces_dir())
    }

    /// Calls an action on the session.
    pub(crate) async fn call<A: Action>(&self, action: &A) -> Result<A::Output> {
        let link = self.context.hub.link().await?;
        link.call(Some(&self.session_id()), action).await.map_err(|error| self.explain(error))
    }

    /// The same for an action that not every runtime has.
    pub(crate) async fn call_listed<A: Action>(&self, action: &A) -> Result<A::Output> {
        self.context.hub.link().await?.require::<A>()?;
        self.call(action).await
    }

    /// The same for an action that changes nothing, and so outlives a cut connection.
    pub(crate) async fn read<A: Action>(&self, action: &A) -> Result<A::Output> {
        let answer = self.context.hub.read(Some(&self.session_id()), action).await;
        answer.map_err(|error| self.explain(error))
    }

    /// Words the runtime's refusal as the loss of the session, if it is that.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match error.is_absence_of(&self.session_id()) {
            true => Error::lost_session(&self.key).caused_by(error),
            false => error,
        }
    }

    /// Changes the thread's record, in the store first.
    pub(crate) async fn amend(
        &self,
        change: impl Fn(&mut Record) + Clone + Send + 'static,
    ) -> Result<()> {
        let (its_change, _turn) = (change.clone(), self.recording.lock().await);
        let stored = self.context.disk.at(&self.key, |store, key| store.update(key, its_change));
        stored.await?.ok_or_else(|| Error::no_thread(&self.key))?;
        change(&mut self.facts().record);
        Ok(())
    }

    /// Takes over what the runtime says of the session, which wins over the record.
    fn take_summary(&self, summary: &SessionSummary) {
        let link = self.context.hub.link_now();
        let has_launcher = link.is_some_and(|it| !it.lacks_launcher(&summary.provider));
        let mut facts = self.facts();
        let record = &mut facts.record;
        record.title = not_empty(summary.title.clone()).or(record.title.take());
        if !summary.provider.as_str().is_empty() && !summary.model.is_empty() {
            let model_id = not_empty(summary.model_id.clone());
            if summary.provider != record.provider || model_id != record.model_id {
                (record.provider, record.model) = (summary.provider.clone(), summary.model.clone());
                record.model_id = model_id;
            }
        }
        (facts.model, facts.account) = (summary.model.clone(), summary.instance_id.clone());
        facts.usage_limit = Some(summary.usage_limit_resume.clone().map(Box::new));
        let permissions = facts.capabilities.permissions.take();
        facts.capabilities =
            Capabilities { permissions, ..Capabilities::of(summary, &facts.record, has_launcher) };
    }

    #[boxed]
    pub(super) async fn refresh_summary(&self) -> Result<SessionSummary> {
        self.read(&GetSummary::new()).await.inspect(|summary| self.take_summary(summary))
    }

    /// Stores the title and the model, if they are no longer those of `stored`.
    pub(super) async fn store_summary(&self, stored: &Record) -> Result<()> {
        let part =
            |r: &Record| (r.title.clone(), r.provider.clone(), r.model.clone(), r.model_id.clone());
        let now = part(&self.facts().record);
        if now == part(stored) {
            return Ok(());
        }
        self.amend(move |r| (r.title, r.provider, r.model, r.model_id) = now.clone()).await
    }

    pub(super) async fn take_new_session(&self, summary: &SessionSummary, servers: McpServers) {
        let epoch = self.context.hub.epoch();
        self.facts().servers = Some(servers);
        self.facts().served_by = epoch;
        self.take_summary(summary);
        confine_or_report(self, summary).await;
    }
}

/// The binding of a stored key, which has yet to be [bound](bind), or with `options` that of a new
/// one. It also says whether the session is new.
pub(crate) async fn load(
    context: &Arc<Context>,
    key: &str,
    options: Option<&Options>,
) -> Result<(Binding, bool)> {
    let (Created { record, ours }, past) = match (context.disk.record_and_past(key).await, options)
    {
        (Err(error), Some(options)) if error.is_no_thread() => {
            super::budget::check_first_budget(context, key, options)?;
            let mut draft = Record::new("", Provider::default(), "");
            options.fill(&mut draft, context.defaults.instructions.as_ref());
            onward::check_fallbacks(context, key, &draft, options.watches).await?;
            let options = (options, options.watches);
            (create(context, key, draft, options, &Known::default(), None).await?, None)
        }
        (stored, _) => stored.map(|(record, past)| (Created { record, ours: None }, past))?,
    };
    let facts = Facts {
        model: record.model.clone(),
        record,
        past,
        last_look: None,
        capabilities: Capabilities::default(),
        servers: None,
        given_servers: McpServers::new(),
        next_servers: None,
        account: None,
        served_by: None,
        tools: Vec::new(),
        has_noted_consent: false,
        usage_limit: None,
        may_have_run: false,
        is_watched: ours.is_some() && options.is_some_and(|it| it.watches),
        confinement: None,
    };
    let (context, key, facts) = (context.clone(), key.to_owned(), Mutex::new(facts));
    let (turn, recording, server_failures) = Default::default();
    let thread = Binding { context, key, facts, turn, recording, server_failures };
    let Some((summary, servers)) = ours else { return Ok((thread, false)) };
    thread.take_new_session(&summary, servers).await;
    Ok((thread, true))
}

/// Checks the thread against the store and the runtime. With `options`, a lost session is created
/// again. Returns the session's summary, and whether it was. The caller holds the thread's turn.
#[boxed]
pub(crate) async fn bind(
    thread: &Binding,
    lapse: Lapse,
    options: Option<&Options>,
) -> Result<(SessionSummary, bool)> {
    let (Binding { context, key, .. }, mut has_recreated) = (thread, false);
    loop {
        // Another process may have changed, deleted or recreated it.
        let recording = thread.recording.lock().await;
        let (record, past) = context.disk.record_and_past(key).await?;
        thread.facts().take_record(record.clone(), past.clone());
        drop(recording);
        if let Some(summary) = context.hub.summary(&record.session_id).await? {
            if onward::is_of_other_home(context, &summary).await? {
                let step = Step::because(ContinuationReason::Moved);
                onward::go_on(thread, &step, options.unwrap_or(&Options::default())).await?;
                continue;
            }
            if lapse == Lapse::Closed
                && let Err(error) = onward::tidy(context, key).await
            {
                context.hub.report("delete", &error);
            }
            thread.take_summary(&summary);
            thread.store_summary(&record).await?;
            confine_or_report(thread, &summary).await;
            let epoch = context.hub.epoch();
            if lapse > Lapse::Gap && (epoch.is_none() || thread.facts().served_by != epoch) {
                restore_secret(thread, options).await?;
                match restore_headers(thread, options).await {
                    Err(cut) if cut.is_cut() => return Err(cut),
                    Err(error) => context.hub.report("mcpServers", &error),
                    Ok(()) => thread.facts().served_by = epoch,
                }
            }
            return Ok((summary, has_recreated));
        }
        if context.disk.record(key).await?.is_none_or(|it| it.session_id != record.session_id) {
            continue;
        }
        let options = options.ok_or_else(|| Error::lost_session(key))?;
        options.check_not_narrower(&record)?;
        if past.is_some() {
            let seen = context.disk.ledger(key, &record.session_id).await?.usage.position();
            let step = Step { seen: Some(seen), ..Step::because(ContinuationReason::SessionLost) };
            has_recreated = onward::go_on(thread, &step, options).await?;
            has_recreated.then(|| tell_of_recreate(thread));
        } else if let Some(summary) = recreate(thread, record, options).await? {
            return Ok((summary, true));
        }
    }
}

/// `None` if another process has done it first.
async fn recreate(
    thread: &Binding,
    mut record: Record,
    options: &Options,
) -> Result<Option<SessionSummary>> {
    let Binding { context, key, .. } = thread;
    // Sent as a title, the runtime's placeholder would keep it from naming the thread.
    if is_untitled(&record) {
        record.title = None;
    }
    let known = Known::of(thread);
    options.fill(&mut record, context.defaults.instructions.as_ref());
    let is_watched = options.watches || thread.watch().before;
    let created = create(context, key, record, (options, is_watched), &known, None).await?;
    let Some((summary, servers)) = created.ours else { return Ok(None) };
    options.warn_of_ignored(key, &created.record);
    thread.facts().take_record(created.record, None);
    thread.take_new_session(&summary, servers).await;
    tell_of_recreate(thread);
    Ok(Some(summary))
}

fn tell_of_recreate(Binding { context, key, .. }: &Binding) {
    tracing::warn!(key, "the runtime had lost this thread; it begins again without what that held");
    let (key, change) = (key.clone(), ThreadChange::Recreated);
    context.hub.emit(ClientEvent::ThreadLifecycle { key, change });
}
