//! What the scenarios about threads share.

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use ade_e2e::Lab;
use ade_e2e::raw::RawClient;
use ade_sdk::{ClientEvent, Error, ErrorCode, Subscription, Thread, ThreadChange};
use anyhow::Result;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

/// Asserts that a call failed with this code, and that the message has these words.
#[track_caller]
pub(crate) fn refused<T: Debug>(outcome: Result<T, Error>, code: ErrorCode, words: &str) -> Error {
    let error = outcome.expect_err(words);
    assert!(error.code() == code && error.to_string().contains(words), "{words:?}: {error:?}");
    error
}

/// Makes the runtime lose a session without the client's knowledge.
pub(crate) async fn forget(lab: &Lab, thread: &Thread) -> Result<()> {
    behind_its_back(lab).await?.call("delete", json!({"sessionId": thread.id()})).await.map(drop)
}

pub(crate) async fn behind_its_back(lab: &Lab) -> Result<RawClient> {
    let mut raw = RawClient::connect(&lab.socket()?).await?;
    raw.handshake().await?;
    Ok(raw)
}

/// The arguments of each call of `action` that the running mock has had.
pub(crate) async fn calls(lab: &Lab, action: &str) -> Result<Vec<Value>> {
    Ok(lab.control().await?.calls_of(action).await?)
}

pub(crate) fn store_file(lab: &Lab) -> PathBuf {
    lab.home().join("threads.json")
}

/// The records in the store's file, by key.
pub(crate) fn stored(lab: &Lab) -> Result<Value> {
    Ok(serde_json::from_slice::<Value>(&fs::read(store_file(lab))?)?["threads"].take())
}

/// A new folder in the lab.
pub(crate) fn folder(lab: &Lab, name: &str) -> Result<PathBuf> {
    let path = lab.dir().join(name);
    fs::create_dir(&path)?;
    Ok(path)
}

/// What a subscription holds at this moment.
pub(crate) fn so_far<T>(stream: &mut (impl StreamExt<Item = T> + Unpin)) -> Vec<T> {
    std::iter::from_fn(|| stream.next().now_or_never().flatten()).collect()
}

pub(crate) fn changes(events: &mut Subscription<ClientEvent>) -> Vec<(String, ThreadChange)> {
    let change = |event| match event {
        ClientEvent::ThreadLifecycle { key, change, .. } => Some((key, change)),
        _ => None,
    };
    so_far(events).into_iter().filter_map(change).collect()
}

#[cfg(unix)]
pub(crate) use std::os::unix::fs::symlink;
#[cfg(windows)]
pub(crate) use std::os::windows::fs::symlink_dir as symlink;
