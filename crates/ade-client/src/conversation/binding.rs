//! Ties a key to its session: the first time, and again whenever that is in doubt.

use std::sync::Arc;

use ade_protocol::config::{McpServers, Provider};
use ade_protocol::session::SessionSummary;
use ade_protocol::transcript::UsageFold;
use ade_protocol::{Cursor, ErrorCode};
use ade_store::{LedgerEntry, Record, Store};

use super::create::Created;
use super::title::is_untitled;
use super::{Conversation, Lapse};
use crate::client::Shared;
use crate::util::{lock, not_empty};
use crate::{Capabilities, ClientEvent, Error, OpenOptions, Origin, Result, ThreadChange};

impl Conversation {
    /// Finds or makes the conversation of `key`. Without `options` it never creates a session.
    ///
    /// The caller holds the key's lock.
    pub(crate) async fn open(
        shared: &Arc<Shared>,
        key: &str,
        options: Option<&OpenOptions>,
    ) -> Result<(Arc<Self>, Origin)> {
        let known = match shared.registry.get(key) {
            Some(known) => match known.reopen(options).await {
                Err(error) if error.is_no_thread() => None,
                origin => Some((known, origin?)),
            },
            None => None,
        };
        let (this, origin) = match known {
            Some(known) => known,
            None => Self::load(shared, key, options).await?,
        };
        let its_key = key.to_owned();
        let touch = move |store: &Store| {
            store.touch(&its_key);
            Ok(())
        };
        shared.store(touch).await?;
        if let Some(options) = options {
            this.state().may_recreate = true;
            this.adopt(options, origin).await?;
        }
        Ok((this, origin))
    }

    /// The session may have gone since the thread was last used.
    async fn reopen(self: &Arc<Self>, options: Option<&OpenOptions>) -> Result<Origin> {
        if !self.is_behind() && self.shared.summary(&self.session_id()).await?.is_none() {
            self.fall_behind(Lapse::Gap);
        }
        self.catch_up(options).await
    }

    async fn load(
        shared: &Arc<Shared>,
        key: &str,
        options: Option<&OpenOptions>,
    ) -> Result<(Arc<Self>, Origin)> {
        let its_key = key.to_owned();
        let record = match (shared.store(move |store| store.get(&its_key)).await?, options) {
            (Some(record), _) => record,
            (None, None) => return Err(Error::no_thread(key)),
            (None, Some(options)) => {
                let link = shared.link().await?;
                let draft = Record::new("", Provider::default(), "");
                let Created { record, ours } =
                    shared.create(key, draft, options, &McpServers::new()).await?;
                let Some((summary, servers)) = ours else {
                    return Self::resume(shared, key, record, Some(options)).await;
                };
                let this = Self::new(shared, key, record, UsageFold::default());
                this.state().servers = Some(servers);
                this.take_summary(&summary);
                this.confine_or_report(&summary).await;
                shared.registry.insert(&this)?;
                if link.is_closed() {
                    this.fall_behind(Lapse::Restart);
                }
                return Ok((this, Origin::Created));
            }
        };
        Self::resume(shared, key, record, options).await
    }

    async fn resume(
        shared: &Arc<Shared>,
        key: &str,
        record: Record,
        options: Option<&OpenOptions>,
    ) -> Result<(Arc<Self>, Origin)> {
        let its_key = key.to_owned();
        let saved = shared.store(move |store| store.usage(&its_key)).await?;
        let (usage, queued) = match saved.clone() {
            Some(entry) if entry.session_id == record.session_id => (entry.usage, entry.queued),
            Some(LedgerEntry { mut usage, .. }) => {
                usage.begin_session();
                (usage, Vec::new())
            }
            None => Default::default(),
        };
        let this = Self::new(shared, key, record, usage);
        queued.iter().for_each(|id| this.state().note_queued(id));
        *this.saved.lock().await = saved;
        this.fall_behind(Lapse::Closed);
        shared.registry.insert(&this)?;
        match this.catch_up(options).await {
            Ok(origin) => Ok((this, origin)),
            Err(error) => {
                // Its background work must not go on beside that of a later open.
                this.close(&error);
                shared.registry.remove(&this);
                Err(error)
            }
        }
    }

    /// Checks the thread against the store and the runtime, and returns its session's summary.
    pub(super) async fn bind(
        self: &Arc<Self>,
        lapse: Lapse,
        options: Option<&OpenOptions>,
        origin: &mut Origin,
    ) -> Result<SessionSummary> {
        loop {
            // Another process may have changed, deleted or recreated it.
            let (key, recording) = (self.key.clone(), self.recording.lock().await);
            let Some(record) = self.shared.store(move |store| store.get(&key)).await? else {
                self.retire().await;
                return Err(Error::no_thread(&self.key));
            };
            self.move_to(record.clone());
            drop(recording);
            if let Some(summary) = self.shared.summary(&record.session_id).await? {
                self.take_summary(&summary);
                self.store_summary(&record).await?;
                self.confine_or_report(&summary).await;
                if lapse > Lapse::Gap {
                    match self.restore_headers(options).await {
                        Err(cut) if cut.is_cut() => return Err(cut),
                        Err(error) => self.shared.report("mcpServers", &error),
                        Ok(()) => {}
                    }
                }
                return Ok(summary);
            }
            let options = options.ok_or_else(|| Error::lost_session(&self.key))?;
            if let Some(summary) = self.recreate(record, options).await? {
                *origin = Origin::Recreated;
                return Ok(summary);
            }
        }
    }

    /// `None` if another process has done it first.
    async fn recreate(
        self: &Arc<Self>,
        mut record: Record,
        options: &OpenOptions,
    ) -> Result<Option<SessionSummary>> {
        // Sent as a title, the runtime's placeholder would keep it from naming the thread.
        if is_untitled(&record) {
            record.title = None;
        }
        let earlier = self.state().servers.clone().unwrap_or_default();
        let created = self.shared.create(&self.key, record, options, &earlier).await?;
        let Some((summary, servers)) = created.ours else { return Ok(None) };
        tracing::warn!(key = self.key, "the runtime had lost this thread; it begins again, empty");
        options.warn_of_ignored(&self.key, &created.record);
        self.move_to(created.record);
        self.state().servers = Some(servers);
        self.take_summary(&summary);
        self.confine_or_report(&summary).await;
        let (key, change) = (self.key.clone(), ThreadChange::Recreated);
        self.shared.emit(ClientEvent::ThreadLifecycle { key, change });
        Ok(Some(summary))
    }

    /// Takes the stored record, and follows it if it names another session. Spend is carried over.
    fn move_to(self: &Arc<Self>, record: Record) {
        let old_session = self.change(|state| {
            let old = std::mem::replace(&mut state.record, record).session_id;
            (old != state.record.session_id).then(|| {
                state.fail_turns(&Error::lost_session(&self.key));
                state.queue = Default::default();
                state.usage.begin_session();
                (state.delivered, state.caught_up) = (Cursor::START, Cursor::START);
                old
            })
        });
        if let Some(old_session) = old_session {
            self.shared.registry.follow(self, &old_session);
            *lock(&self.page_hint) = None;
        }
    }

    /// Takes over what the runtime says of the session, which wins over the record.
    pub(super) fn take_summary(self: &Arc<Self>, summary: &SessionSummary) {
        let mut state = self.state();
        let record = &mut state.record;
        record.title = not_empty(summary.title.clone()).or(record.title.take());
        if !summary.provider.as_str().is_empty() && !summary.model.is_empty() {
            let model_id = not_empty(summary.model_id.clone());
            if summary.provider != record.provider || model_id != record.model_id {
                (record.provider, record.model) = (summary.provider.clone(), summary.model.clone());
                record.model_id = model_id;
            }
        }
        state.model = summary.model.clone();
        state.is_awaiting_input = summary.awaiting_input;
        state.capabilities = Capabilities::of(summary, &state.record);
        drop(state);
        let limit = summary.usage_limit_resume.as_ref();
        self.shared.note_usage_limit(Some(&self.key), &summary.session_id, limit);
    }

    /// Stores the title and the model, if they are no longer those of `stored`.
    pub(super) async fn store_summary(self: &Arc<Self>, stored: &Record) -> Result<()> {
        let part =
            |r: &Record| (r.title.clone(), r.provider.clone(), r.model.clone(), r.model_id.clone());
        let now = part(&self.state().record);
        if now == part(stored) {
            return Ok(());
        }
        self.amend(move |r| (r.title, r.provider, r.model, r.model_id) = now.clone()).await
    }

    /// Applies the options that count for a thread that exists.
    async fn adopt(self: &Arc<Self>, options: &OpenOptions, origin: Origin) -> Result<()> {
        if origin == Origin::Resumed {
            let record = self.state().record.clone();
            let mut filled = record.clone();
            options.fill_reach(&mut filled);
            if filled != record {
                let options = options.clone();
                self.amend(move |record| options.fill_reach(record)).await?;
                self.confine_anew().await?;
            }
            options.warn_of_ignored(&self.key, &filled);
            if let (None, Some(budget)) = (record.budget, options.budget) {
                self.set_budget(Some(budget)).await?;
            }
            if let Some(roots) = &options.refresh_attachment_roots {
                self.replace_attachment_roots(roots).await?;
            }
            if let Some(servers) = &options.refresh_mcp_servers {
                // A thread that runs a turn must still open, if only to be interrupted.
                let is_not_now = [ErrorCode::Unsupported, ErrorCode::TurnInFlight];
                match self.replace_servers(servers.clone()).await {
                    Err(error) if is_not_now.contains(&error.code()) => {
                        tracing::warn!(key = self.key, "`refresh_mcp_servers` is ignored: {error}");
                    }
                    outcome => outcome?,
                }
            }
        }
        self.check_confined().await?;
        #[cfg(feature = "tools")]
        if !options.tools.is_empty() {
            self.serve_tools(&options.tools).await?;
        }
        if options.on_request.is_some() || options.request_timeout.is_some() {
            // The old handler may own a handle, whose drop must not run under the lock.
            let _old = self.change(|state| {
                state.requests.time_limit = options.request_timeout.or(state.requests.time_limit);
                options.on_request.clone().and_then(|new| state.requests.handler.replace(new))
            });
        }
        if options.attends_requests() {
            self.attend_pending();
        }
        Ok(())
    }
}
