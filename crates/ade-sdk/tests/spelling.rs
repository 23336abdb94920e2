//! What an application prints, parses and stores reads back as it was.
#![cfg(test)]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use ade_mock::{Mock, Reply, Script};
use ade_sdk::serde_json::{self, json};
use ade_sdk::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

fn reads_back<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    assert_eq!(serde_json::from_str::<T>(&json!(value).to_string()).unwrap(), value);
}

fn is_spelt<T>(value: T, word: &str)
where
    T: Display + FromStr<Err: Debug> + Serialize + DeserializeOwned + PartialEq + Debug,
{
    assert_eq!((value.to_string(), json!(value)), (word.into(), json!(word)));
    assert_eq!(word.parse::<T>().unwrap(), value);
    reads_back(value);
}

#[test]
fn an_enum_prints_and_parses_as_its_json_word() {
    is_spelt(Provider::OpenCode, "opencode");
    is_spelt(ErrorCode::TurnInFlight, "turn_in_flight");
    is_spelt(ErrorKind::ContextFull, "context_full");
    is_spelt(Origin::Resumed, "resumed");
    is_spelt(Decision::Accept, "accept");
    is_spelt(Fallback::Deny, "deny");
    is_spelt(ThreadChange::Forked, "forked");
    is_spelt(TransportState::Closed, "closed");
    is_spelt(StatusSource::Probed, "probed");
    is_spelt(ToolOutcome::Refused, "refused");
    is_spelt(ConnectionState::Recovering, "recovering");
    is_spelt(UsageLimitPolicy::Failover, "failover");
    is_spelt(Logins::Isolated, Logins::Isolated.as_str());
    is_spelt(RuntimeSource::CachedDownload, "cached-download");
    is_spelt(RuntimeSource::BundledPackage, RuntimeSource::BundledPackage.as_str());
    is_spelt(doctor::EventMode::Drain, "drain");
    is_spelt(transcript::ToolKind::FileChange, "fileChange");
    is_spelt(transcript::RequestState::Expired, "expired");
    assert_eq!("reject".parse(), Ok(Decision::Reject));
    assert_eq!(format!("{:8}|", Origin::Created), "created |");
    assert!("maybe".parse::<Decision>().unwrap_err().to_string().contains("`accept`"));
    assert!(!"clyde".parse::<Provider>().unwrap().is_known());
}

#[tokio::test]
async fn summaries_events_and_records_read_back() -> Result<(), Box<dyn std::error::Error>> {
    let mock =
        Mock::start(Script::new().on("", Reply::new().shell("echo hi", "hi").say("Done"))).await?;
    let (give, mut records) = tokio::sync::mpsc::unbounded_channel();
    let builder = Ade::builder(mock.home()).attach(mock.endpoint());
    let note = move |record| {
        give.send(record).unwrap();
        async {}
    };
    let ade = builder.after_tool(note).start().await?;
    let options = OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5").instructions("Help.");
    let (thread, mut events) = (ade.threads().open("a", options).await?, ade.events());
    thread.send("Go").await?.finish().await?;
    ade.threads().archive("a").await?;

    let record = json!(records.recv().await.unwrap());
    assert_eq!(json!(serde_json::from_value::<ToolRecord>(record.clone())?), record);
    reads_back(events.next().await.unwrap());
    reads_back(ade.threads().get("a").await?.unwrap());
    reads_back(ade.providers().status().await?);
    reads_back(ade.models().list().await?);
    reads_back(thread.capabilities());
    reads_back(thread.model());
    reads_back(thread.usage());
    reads_back(ade.stats());
    let summary = json!(thread.summary().await?);
    assert_eq!(json!(serde_json::from_value::<session::SessionSummary>(summary.clone())?), summary);
    let page = thread.history_page(None, 2).await?;
    assert!(page.has_more && !page.events.is_empty());
    assert_eq!(serde_json::from_str::<HistoryPage>(&serde_json::to_string(&page)?)?, page);
    Ok(ade.dispose().await?)
}

#[test]
fn a_new_credential_prints_no_secret() {
    let new = NewCredential::new("openai", "Team", "sk-hush").base_url("https://me:hush@llm.test");
    assert_eq!(format!("{new:?}"), r#"NewCredential { vendor: "openai", label: "Team", .. }"#);
}
