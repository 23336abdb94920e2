//! A thread as a list shows it.

use ade_paths::Home;
use ade_protocol::config::Provider;
use ade_protocol::session::{SessionStatus, SessionSummary};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::api::ModelSelection;
use crate::setup::{CatalogCache, last_said_at};
use crate::util::{blocking, not_empty};

/// A thread as a list shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ThreadSummary {
    /// Its key, or `None` for a session that was not created through a key.
    pub key: Option<String>,
    /// The runtime's id for its conversation.
    pub session_id: String,
    /// Its provider.
    pub provider: Provider,
    /// The provider's name for its model.
    pub model: String,
    /// Its title, which may be a placeholder such as `Claude Chat`.
    pub title: Option<String>,
    /// Whether a turn is running.
    pub status: SessionStatus,
    /// Whether an approval or a question waits for its answer.
    pub awaiting_input: bool,
    /// When it was created.
    pub started_at: String,
    /// When something last happened.
    pub last_activity_at: String,
    /// The same time, under the name that lists sort by.
    pub updated_at: String,
    /// Whether it is archived.
    pub archived: bool,
    /// Its model in full, if the runtime names one.
    pub model_selection: Option<ModelSelection>,
}

impl ThreadSummary {
    pub(super) fn new(
        names: &CatalogCache,
        stored: Option<(String, Option<String>)>,
        session: SessionSummary,
    ) -> Self {
        let (key, created_at) = stored.unzip();
        // The key may have had earlier sessions. A record with no time has the start of 1970.
        let created_at =
            created_at.flatten().filter(|at| *at < session.started_at && !at.starts_with("1970"));
        let model_id = not_empty(session.model_id.clone());
        let selection = ModelSelection::new(names, &session.provider, &session.model, model_id);
        Self {
            key,
            archived: session.is_archived(),
            session_id: session.session_id,
            provider: session.provider,
            model: session.model,
            title: not_empty(session.title),
            status: session.status,
            awaiting_input: session.awaiting_input,
            started_at: created_at.unwrap_or(session.started_at),
            updated_at: session.last_activity_at.clone(),
            last_activity_at: session.last_activity_at,
            model_selection: Some(selection).filter(|selection| !selection.model_id.is_empty()),
        }
    }
}

/// A runtime that stops counts that as an activity of each chat, so the transcript is asked.
pub(super) async fn with_true_times(
    home: &Home,
    mut rows: Vec<ThreadSummary>,
) -> Result<Vec<ThreadSummary>> {
    let home = home.clone();
    blocking(move || {
        for row in rows.iter_mut().filter(|row| row.status != SessionStatus::Active) {
            if let Some(time) = last_said_at(&home, &row.session_id) {
                (row.last_activity_at, row.updated_at) = (time.clone(), time);
            }
        }
        Ok(rows)
    })
    .await
}
