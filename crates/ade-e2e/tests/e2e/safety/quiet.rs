//! Nothing goes to the model unasked.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use anyhow::Result;

use crate::support::{eventually, held_turn, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(Backends::REAL, side_requests_are_opt_in)]
}

async fn side_requests_are_opt_in(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("quiet").await?;
    // A side request follows a turn, so each later turn gives it time.
    for text in ["Where is\tmy order?\nIt is late.", "Two", "Three", "Four", "Five", "Six"] {
        say(&thread, text).await?;
    }
    assert_eq!(thread.title().as_deref(), Some("Where is my order?"));
    assert_eq!(ade.threads().list().await?[0].title, thread.title());
    ade.dispose().await?;
    assert_eq!((lab.model().requests().len(), lab.model().side_requests()), (6, 0));

    let ade = lab.builder().side_requests(true).start().await?;
    let thread = ade.threads().open("chatty", lab.options()).await?;
    let is_named = async || thread.title().as_deref() == Some("Scripted conversation");
    let turn = held_turn(&thread).await?;
    if lab.agent() == Agent::OpenCode {
        // The runtime hears of OpenCode's title only while a turn runs.
        eventually(is_named).await;
    }
    lab.release().await?;
    turn.finish().await?;
    eventually(is_named).await;
    assert!(lab.model().side_requests() > 0);
    Ok(ade.dispose().await?)
}
