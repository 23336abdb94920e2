//! Answers in a Rust type.

use ade_e2e::{Backends, Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::{ErrorKind, Event, Thread, TurnStatus};
use anyhow::Result;
use serde::Deserialize;

use crate::support::{REAL, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::MOCKS, gives_up_fails_and_stops),
        Scenario::new(REAL, gives_up_fails_and_stops).shares_runtime(),
    ]
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Triage {
    /// From 1 to 5.
    #[schemars(range(min = 1, max = 5))]
    urgency: u8,
}

pub(super) const CORRECTED: &str = "Sorry:\n```json\n{\"urgency\": 4}\n```";

pub(super) async fn corrects_a_wrong_answer(lab: &Lab, thread: &Thread) -> Result<()> {
    lab.reply_to("How urgent?", &[r#"{"urgency": 99}"#]).await?;
    lab.reply_to("could not be used", &[CORRECTED]).await?;
    assert_eq!(thread.ask::<Triage>("How urgent?").await?, Triage { urgency: 4 });

    let seen = lab.messages_seen_by_model().await?;
    let [.., question, correction] = &seen[..] else { panic!("{seen:?}") };
    assert!(question.starts_with("How urgent?") && question.contains("From 1 to 5."), "{question}");
    assert!(correction.contains("maximum of 5"), "{correction}");
    let shown = thread.history().await?.into_iter().any(|stored| {
        matches!(stored.event(), Event::UserMessage(m) if m.display_text.as_deref() == Some("How urgent?"))
    });
    assert!(shown, "the transcript shows the question without the schema");
    Ok(())
}

async fn gives_up_fails_and_stops(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    lab.reply_to("could not be used", &["Rather.", "Very."]).await?;
    let error = thread.ask::<Triage>("{{say Quite.}}").await.unwrap_err();
    assert_eq!((error.kind(), &*error.reply().unwrap().text), (ErrorKind::InvalidAnswer, "Very."));
    assert_eq!(lab.messages_seen_by_model().await?.len(), 3);

    let failed = thread.ask::<Triage>("{{fail 400}}").await.unwrap_err();
    assert_eq!(failed.kind(), ErrorKind::FailedTurn);

    // It is dropped mid-turn, and on a mock before the message is even acknowledged.
    let (is_mock, mut events) = (!lab.backend().is_real(), thread.events());
    if is_mock {
        lab.control().await?.answer("send", Answer::hold().times(1)).await?;
    }
    tokio::select! {
        answer = thread.ask::<Triage>("{{hold}}") => panic!("{answer:?}"),
        held = lab.wait_for_hold() => held?,
    }
    if is_mock {
        lab.release().await?;
    }
    while !matches!(events.next().await.unwrap().event(), Event::Done(_)) {}
    assert_eq!(say(&thread, "{{say After}}").await?, "After");

    let interrupt = async {
        lab.wait_for_hold().await?;
        anyhow::Ok(thread.interrupt().await?)
    };
    let (answer, interrupted) = tokio::join!(thread.ask::<Triage>("{{hold}}"), interrupt);
    interrupted?;
    assert_eq!(answer.unwrap_err().reply().unwrap().status, TurnStatus::Interrupted);
    Ok(ade.dispose().await?)
}
