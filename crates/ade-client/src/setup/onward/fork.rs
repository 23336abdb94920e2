//! Makes a new key whose past is another's history.

use std::sync::Arc;

use ade_confine::Folders;
use ade_protocol::Cursor;
use ade_protocol::config::McpServers;
use ade_protocol::event::ContinuationReason;
use ade_store::{Archivist, Record};

use super::carrying::Cargo;
use super::{Step, discard_spare, lock_archive, marker, model_id, servers_of};
use crate::setup::create::{Succession, create};
use crate::setup::headers::{Known, tool_token};
use crate::setup::history::{Reader, Stored};
use crate::setup::title::is_untitled;
use crate::setup::{Binding, Context, Options, TOOL_SERVER};
use crate::{Error, Result};

/// Stores the key `to`, and returns its servers with their header values. The caller holds its lock.
pub(crate) async fn fork(
    (from, unstored): (&Binding, &[Cursor]),
    (to, options): (&str, &Options),
    end: Option<Cursor>,
) -> Result<McpServers> {
    let context = &from.context;
    let archivist = lock_archive(context, to).await?;
    if context.disk.record(to).await?.is_some() {
        return Err(taken(to));
    }
    context.disk.at(to, |store, key| store.note_forking(key, true)).await?;
    let forked = copy((from, unstored), (to, options), end, &archivist).await;
    if let Err(error) = finish(context, to, &archivist).await {
        context.hub.report("delete", &error);
    }
    forked
}

/// Erases what a client has left of a fork that it did not live to finish.
pub(crate) async fn finish_fork(context: &Context, key: &str) -> Result<()> {
    finish(context, key, &lock_archive(context, key).await?).await
}

async fn finish(context: &Context, key: &str, archivist: &Arc<Archivist>) -> Result<()> {
    let present = context.disk.record(key).await?.map(|record| record.session_id);
    discard_spare(context, key, archivist, present.as_deref()).await?;
    if present.is_none() {
        context.disk.at(key, |store, key| store.archive(key).remove()).await?;
    }
    context.disk.at(key, |store, key| store.note_forking(key, false)).await
}

async fn copy(
    (from, unstored): (&Binding, &[Cursor]),
    (to, options): (&str, &Options),
    end: Option<Cursor>,
    archivist: &Arc<Archivist>,
) -> Result<McpServers> {
    let (context, step) = (&from.context, Step::because(ContinuationReason::Fork));
    let mut source = from.source().await?;
    let reader = Reader::open(source.clone(), Cursor::START, unstored).await?;
    source.past = None;
    let mut cargo = Cargo::after(archivist, &source, &step).await?;
    if end != Some(Cursor::START) && !cargo.load(Stored::new(reader), end).await? {
        let message =
            format!("the history of {:?} has no event at that cursor; read it again", from.key);
        return Err(Error::invalid(message));
    }

    from.reload_permissions().await?;
    let mut record = from.record();
    let past = cargo.close(marker(&step, &record, model_id(&record))).await?;
    let new = Record::new("", record.provider.clone(), "");
    (record.session_id, record.created_at) = (new.session_id, new.created_at);
    record.last_opened_at = new.last_opened_at;
    record.cwd.take_if(|cwd| Folders::of(&context.hub.home, &from.key).is_address(cwd));
    if is_untitled(&record) {
        record.title = None;
    }
    let mut earlier = servers_of(from, true).await?;
    // A token admits to one key's tools.
    if tool_token(context, &from.key).await?.is_some() {
        earlier.remove(TOOL_SERVER);
        record.mcp_servers.remove(TOOL_SERVER);
        #[cfg(feature = "tools")]
        crate::setup::tools::add_tool_server(context, to, &mut record).await?;
    }
    let is_fast = context.hub.summary(&from.session_id()).await?.is_some_and(|it| it.fast_mode);
    let succession = Some(Succession { archivist: archivist.clone(), past, is_fast, left: None });
    let known = Known { earlier, ..Known::of(from) };
    let created = create(context, to, record, (options, options.watches), &known, succession);
    created.await?.ours.map(|(_, servers)| servers).ok_or_else(|| taken(to))
}

fn taken(key: &str) -> Error {
    Error::invalid(format!("the key {key:?} has a thread already; delete it, or choose another"))
}
