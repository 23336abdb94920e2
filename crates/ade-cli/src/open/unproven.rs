//! A thread keeps its model only once that has worked.

use std::fs;
use std::path::PathBuf;

use ade_sdk::transcript::{Row, RowBody};
use ade_sdk::{Ade, ModelSelection, Provider, Thread, TurnStatus};

use super::model;
use crate::failure::Outcome;
use crate::{attach, output};

/// Holds the model that this program chose. A model that the user named is never left unasked.
fn guess_path(ade: &Ade, thread: &Thread) -> PathBuf {
    attach::folder(ade.home(), thread.key()).join("guessed-model")
}

fn guess_of(thread: &Thread) -> String {
    format!("{} {}", thread.id(), thread.model().model_id)
}

pub(super) fn note_guess(ade: &Ade, thread: &Thread) {
    let noted = fs::create_dir_all(attach::folder(ade.home(), thread.key()))
        .and_then(|()| fs::write(guess_path(ade, thread), guess_of(thread)));
    if let Err(error) = noted {
        tracing::debug!(%error, "only --model can move this thread if its first turn fails");
    }
}

/// Moves a thread whose every turn has failed to the model that a new one would get.
pub(super) async fn reconsider(
    ade: &Ade,
    thread: &Thread,
    provider: &Option<Provider>,
    name: &Option<String>,
) -> Outcome {
    let ModelSelection { provider: own, model, model_id, .. } = thread.model();
    let is_named = provider.is_some() || name.is_some();
    let differs = provider.as_ref().is_some_and(|it| *it != own)
        || name.as_ref().is_some_and(|it| ![&model, &model_id].contains(&it));
    let is_guess =
        || fs::read_to_string(guess_path(ade, thread)).is_ok_and(|it| it == guess_of(thread));
    if (differs || (!is_named && is_guess())) && has_only_failed(thread).await? {
        // A switch takes the catalog's id, where there is one.
        let listed = match name {
            Some(name) => model::choose(ade, None, Some(name.clone())).await.ok(),
            None => None,
        };
        let (_, id) = match listed.filter(|(of, _)| provider.as_ref().is_none_or(|it| it == of)) {
            Some(listed) => listed,
            None => model::choose(ade, provider.clone(), name.clone()).await?,
        };
        if id != model_id {
            thread.set_model(id.as_str()).await?;
            output::note(&format!(
                "{model_id} never answered here, so the thread goes on with {id}"
            ));
            if !is_named {
                note_guess(ade, thread);
            }
        }
    } else if differs {
        output::warning(&format!(
            "`model` is ignored: the thread is on {model_id}; /model in `ade-chat chat` moves it"
        ));
    }
    Ok(())
}

async fn has_only_failed(thread: &Thread) -> Outcome<bool> {
    if thread.usage().total_tokens > 0 || thread.current_turn().await?.is_some() {
        return Ok(false);
    }
    let has_worked = |row: &Row| match &row.body {
        RowBody::Status(status) => status.turn_status == TurnStatus::Completed,
        body => matches!(body, RowBody::Tool(_) | RowBody::Request(_)),
    };
    let view = thread.view().await?;
    Ok(!view.has_older() && !view.rows().iter().any(has_worked))
}
