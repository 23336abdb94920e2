//! Creates a session from a record, for a new key and for one that leaves its session alike.

use std::sync::Arc;

use ade_machine::quirks::Quirks;
use ade_protocol::action::{Create, ModelCatalog};
use ade_protocol::catalog::CatalogMode;
use ade_protocol::config::{McpServers, Permissions, Provider};
use ade_protocol::session::SessionSummary;
use ade_protocol::{ErrorCode, action};
use ade_store::{Archivist, Past, Record};

use super::draft::Draft;
use super::headers::{Known, lend_headers, with_headers};
use super::history::{LastTurn, Source};
use super::paying::{add_payer, hiding};
use super::servers::{note_servers, recorded};
use super::validate::check_effort;
use super::{Capabilities, Context, Options, Watch};
use crate::util::{blocking, boxed, not_empty, random};
use crate::{Error, Result};

/// A session that is in the store.
pub(super) struct Created {
    pub(super) record: Record,
    /// The session's summary and servers; `None` if another process's session came first.
    pub(super) ours: Option<(SessionSummary, McpServers)>,
}

/// What makes a session go on from earlier ones.
pub(super) struct Succession {
    pub(super) archivist: Arc<Archivist>,
    pub(super) past: Past,
    pub(super) is_fast: bool,
    /// `None` for a new key.
    pub(super) left: Option<Left>,
}

/// What the key had when its events were copied. It stays there if another client has changed that.
pub(super) struct Left {
    pub(super) record: Record,
    /// The session and its last turn, unless the runtime has lost them.
    pub(super) session: Option<(Source, Option<LastTurn>)>,
}

impl Left {
    #[boxed]
    async fn replace_with(self, context: &Context, key: &str, new: Record) -> Result<Record> {
        if let Some((source, then)) = &self.session {
            let is_running = async || {
                let summary = context.hub.summary(&source.session_id).await;
                summary.map(|it| it.is_some_and(|it| it.is_running()))
            };
            let now = source.last_turn().await?;
            if now != *then || (now.is_some_and(|it| !it.is_done) && is_running().await?) {
                return Ok(self.record);
            }
        }
        context.disk.at(key, move |store, key| store.replace(key, &self.record, new)).await
    }
}

impl Succession {
    /// Notes a session before the key has it. Whichever of the two the key does not have is spare.
    #[boxed]
    async fn note(&self, key: &str, old: Option<String>, new: &str) -> Result<()> {
        let (archivist, past) = (self.archivist.clone(), self.past.clone());
        let (key, new) = (key.to_owned(), new.to_owned());
        let note = move || {
            archivist.note(&key, |sessions| {
                sessions.pasts.insert(new.clone(), past);
                sessions.spare.extend(old.into_iter().chain([new]));
            })
        };
        blocking(move || note().map_err(Error::store)).await
    }
}

/// A random UUID.
fn new_session_id() -> String {
    let hex = format!("{:016x}{:016x}", random(), random());
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

/// Creates the session of `record`, which names the last one or none, and stores the result.
#[boxed]
pub(super) async fn create(
    context: &Context,
    key: &str,
    mut record: Record,
    (options, is_watched): (&Options, bool),
    known: &Known,
    succession: Option<Succession>,
) -> Result<Created> {
    let lost = not_empty(Some(record.session_id.clone()));
    // A key that needs a new session gets no further in an `open` without it.
    record.accepts_less = options.accepts_less.or(record.accepts_less);
    check_model(context, key, &record).await?;
    #[cfg(feature = "tools")]
    if !options.tools.is_empty() {
        super::tools::add_tool_server(context, key, &mut record).await?;
    }
    let mut servers = recorded(&record);
    lend_headers(&mut servers, options.given_servers());
    let servers = with_headers(context, key, &record, servers, known).await?;
    let mut create = arguments(&record, servers.clone());
    add_payer(context, (key, &mut record), &options.payer, &mut create).await?;
    if let Some(succession) = &succession {
        create.fast_mode = succession.is_fast;
        // Known beforehand, it is found and deleted if this client dies before the key has it.
        succession.note(key, lost.clone(), create.session_id.insert(new_session_id())).await?;
    }

    let draft = draft_of(context, key, (record, create), is_watched).await?;
    let (draft, reservation) = blocking(move || draft.confined()).await?;
    let created = create_from(context, &draft, (lost, succession), &servers).await;
    let won = created.as_ref().ok().filter(|it| it.ours.is_some()).map(|it| it.record.clone());
    // The key is stored, and its first message makes up for what this leaves undone.
    if let Err(error) = blocking(move || draft.settle(won, reservation).map_err(Error::disk)).await
    {
        context.hub.report("confine", &error);
    }
    created
}

async fn draft_of(
    context: &Context,
    key: &str,
    (record, create): (Record, Create),
    is_watched: bool,
) -> Result<Draft> {
    let link = context.hub.link().await?;
    if !create.mcp_servers.is_empty() && link.features.refuses_servers {
        return Err(link.unsupported("cannot give MCP servers to a thread"));
    }
    let watch = Watch { before: is_watched, after: context.defaults.audits };
    let (key, home, last_address) = (key.to_owned(), context.hub.home.clone(), record.cwd.clone());
    Ok(Draft { key, home, link, watch, record, create, last_address })
}

/// Refuses a record for which no session could be created. Nothing is changed.
pub(super) async fn check_creatable(
    context: &Context,
    key: &str,
    mut record: Record,
    is_watched: bool,
) -> Result<()> {
    record.session_id.clear();
    check_model(context, key, &record).await?;
    let create = arguments(&record, recorded(&record));
    let mut draft = draft_of(context, key, (record, create), is_watched).await?;
    blocking(move || draft.add_guards()).await
}

#[boxed]
async fn create_from(
    context: &Context,
    Draft { key, link, record, create, .. }: &Draft,
    (lost, succession): (Option<String>, Option<Succession>),
    servers: &McpServers,
) -> Result<Created> {
    let summary = link.call(None, create).await;
    let summary = summary.map_err(|error| hiding(create.credential_secret.as_ref(), error))?;
    if summary.session_id.is_empty() {
        let message = "the runtime created a thread but gave no id; check its version";
        return Err(Error::new(ErrorCode::ProtocolError, message));
    }

    if let Some(succession) = &succession
        && create.session_id.as_ref() != Some(&summary.session_id)
    {
        succession.note(key, None, &summary.session_id).await?;
    }

    let mut record = record.clone();
    record.session_id = summary.session_id.clone();
    record.model_id = not_empty(summary.model_id.clone()).or(record.model_id);
    record.title = not_empty(summary.title.clone()).or(record.title);
    record.cwd = not_empty(summary.requested_cwd.clone()).map(Into::into).or(record.cwd);
    record.requested_mcp = Some(asks_about_mcp(&record, servers));
    record.has_pending_servers = false;
    note_servers(&mut record, servers);
    // A key that exists goes on, even on a model that lacks its effort.
    let effort =
        record.reasoning_effort.as_ref().filter(|_| lost.is_none() && succession.is_none());
    let checked = effort.map_or(Ok(()), |asked| check_effort(&record, asked, &summary));
    let stored = match (checked, succession.and_then(|it| it.left)) {
        (Err(refusal), _) => Err(refusal),
        (_, Some(left)) => left.replace_with(context, key, record).await,
        (_, None) => {
            context.disk.at(key, move |store, key| store.insert(key, lost.as_deref(), record)).await
        }
    };
    match stored {
        Ok(record) if record.session_id == summary.session_id => {
            let has_launcher = !link.lacks_launcher(&record.provider);
            Capabilities::of(&summary, &record, has_launcher).warn_of_shortfalls(key, &record);
            Ok(Created { record, ours: Some((summary, servers.clone())) })
        }
        other => {
            // No key leads to this session, so nobody could ever delete it.
            if let Err(error) = link.call(Some(&summary.session_id), &action::Delete::new()).await {
                context.hub.report("delete", &error);
            }
            other.map(|record| Created { record, ours: None })
        }
    }
}

/// The runtime would take an unknown provider, and run the turn on Claude.
#[boxed]
async fn check_model(context: &Context, key: &str, record: &Record) -> Result<()> {
    let provider = &record.provider;
    if provider.as_str().is_empty() || (record.model.is_empty() && record.model_id.is_none()) {
        return Err(Error::invalid(format!(
            "the key {key:?} has no conversation, so it needs a provider and a model"
        )));
    }
    if !Quirks::of(provider).is_new {
        return Ok(());
    }
    let catalog = context.hub.read(None, &ModelCatalog::new(CatalogMode::Cached)).await?;
    // A group such as `ollama` is no provider, so its name alone proves nothing.
    let id = record.model_id.as_ref().unwrap_or(&record.model);
    let mut groups = catalog.groups.iter().filter(|group| group.key == *provider);
    if groups.any(|group| group.models().any(|model| model.id == *id)) {
        return Ok(());
    }
    let remedy = match record.session_id.is_empty() {
        true => "use `claude`, `codex`, `opencode` or a model's provider and id from its catalog",
        false => "use a runtime that has it, or delete the key",
    };
    Err(Error::invalid(format!(
        "the runtime does not know the provider {:?} of {key:?}; {remedy}",
        provider.as_str()
    )))
}

fn asks_about_mcp(record: &Record, servers: &McpServers) -> bool {
    !servers.is_empty() || record.load_user_mcp_servers.is_some()
}

fn arguments(record: &Record, servers: McpServers) -> Create {
    let model = record.model_id.as_ref().unwrap_or(&record.model);
    let text = |path: &std::path::PathBuf| path.to_string_lossy().into_owned();
    let mut create = Create::new(record.provider.clone(), model);
    create.model_id = (record.provider == Provider::OpenCode).then(|| model.clone());
    create.title = record.title.clone();
    create.reasoning_effort = record.reasoning_effort.clone();
    create.instructions = record.instructions.clone();
    create.requested_cwd = record.cwd.as_ref().map(text);
    create.attachment_roots = record.attachment_roots.iter().flatten().map(text).collect();
    create.setting_sources = record.setting_sources.clone();
    create.strict_mcp_config =
        asks_about_mcp(record, &servers).then(|| record.load_user_mcp_servers != Some(true));
    create.mcp_servers = servers;

    create.set_modes(record.permissions == Some(Permissions::AlwaysAllow));
    create
}
