//! The trait bounds that applications rely on. The compiler does the checking: nothing here runs.
#![cfg(test)]
#![allow(dead_code, reason = "these functions only have to compile")]

use std::fmt::Debug;
use std::hash::Hash;
use std::time::Duration;

use ade_mock::{Answer, Control, Mock, Script};
use ade_sdk::outcome::{RecoveryAction, UnprocessedAction};
use ade_sdk::serde_json::Value;
use ade_sdk::*;
use futures_core::Stream;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Fails to compile unless each type has the bounds.
macro_rules! all {
    ([$($bounds:tt)*]: $($type:ty),* $(,)?) => {
        const _: () = {
            const fn check<T: $($bounds)*>() {}
            $(check::<$type>();)*
        };
    };
}

/// Fails to compile unless each call can be awaited in a spawned task. That asks more than a `Send`
/// future does: the compiler has to prove it for every lifetime.
macro_rules! spawn {
    ($($call:expr;)*) => {
        tokio::spawn(async move { $(let _ = $call.await;)* });
    };
}

all!([Clone + Debug + Send + Sync + 'static]:
    Ade, Threads, Thread, Queue, Models, Providers, Control,
    Accounts, Credentials, Presets, SignIn, NewCredential,
    AdeBuilder, OpenOptions, Message, ModelChange, ModelFilter, Update, AutoRestart, Permissions,
    PackagedOptions, PackagedRuntime, Home, McpServer, Script, Error, PathError,
    AskOptions<u8>, Answered<u8>, Attachment,
);
all!([Debug + Send + Sync + 'static]: Turn, Subscription<Envelope>, Mock);
all!([Stream + Debug + Send + Unpin + 'static]:
    Turn, TextStream, Transcript, ChatView, Subscription<Envelope>, Subscription<ClientEvent>,
    Subscription<Vec<Model>>, Subscription<ProviderStatuses>,
);
all!([std::error::Error + Send + Sync + 'static]:
    Error, PathError, ParseCursorError, jsonl::ReadError, ade_mock::Error,
);
all!([Clone + Eq + Hash + Serialize]: ErrorCode, ErrorKind, Provider, Cursor, Origin, TurnStatus);
all!([Copy + Eq + Serialize + DeserializeOwned]: Stats, ConnectionState);

// What crosses to a view, and what comes back from one.
all!([Serialize]: Error);
all!([Clone + Debug + PartialEq + Serialize + Send + Sync + 'static]:
    Envelope, Event, ClientEvent, Reply, Usage, Request, HistoryPage, ThreadSummary, ViewUpdate,
    Capabilities, Model, ModelSelection, ProviderStatus, DownloadProgress, Exit, doctor::Report,
    event::Patch<String>, input::PendingInput, transcript::Row, transcript::RowChange,
    transcript::QueuedMessage, session::SessionSummary, session::UsageLimit,
    session::McpCapability, session::PermissionCapability, session::InstructionsCapability,
    session::SettingSourcesCapability, session::Enforcement, session::Application,
    outcome::SteerReceipt, outcome::Interruption, outcome::Rollback, outcome::Recovery,
    outcome::SlashCommand, outcome::UnprocessedResolution,
);
all!([DeserializeOwned]: Envelope, Cursor, Decision, Response, Provider, Budget, Attachment);

fn client(builder: AdeBuilder, ade: Ade, key: String) {
    spawn! {
        builder.start();
        ade.doctor();
        ade.events().next();
        ade.models().list();
        ade.models().refresh();
        ade.models().default_model(&ModelFilter::new());
        ade.models().changes().next();
        ade.providers().status();
        ade.providers().refresh();
        ade.providers().changes().next();
        ade.providers().capabilities(&Provider::Codex);
        ade.accounts().refresh();
        ade.accounts().add(Provider::Codex, key.as_str());
        ade.accounts().rename(&key, &key);
        async { ade.accounts().sign_in(&key).await?.submit_code(&key).await };
        ade.credentials().add(NewCredential::new("", "", ""));
        ade.credentials().remove(&key, &key);
        ade.presets().update(&account::Preset::default());
        ade.threads().open(&key, OpenOptions::new());
        ade.threads().resume(&key);
        ade.threads().fork(&key, &key);
        ade.threads().list();
        ade.threads().get(&key);
        ade.threads().export(&key);
        ade.threads().archive(&key);
        ade.threads().unarchive(&key);
        ade.threads().delete(&key);
        ade.shutdown(Duration::ZERO);
        ade.dispose();
    }
}

fn thread(thread: Thread, text: String) {
    spawn! {
        thread.send(&text);
        thread.steer(text.as_str());
        thread.ask::<Vec<String>>(&text);
        thread.ask_with(&text, AskOptions::new().check(async |it: u8| Ok::<_, String>(it)));
        thread.interrupt();
        thread.interrupt_with(StopMode::KeepQueue);
        thread.current_turn();
        thread.retry();
        thread.edit_last(&text);
        thread.pending_approvals();
        thread.approve(&text, Decision::Accept);
        thread.respond(&text, Response::new(Decision::Accept));
        thread.summary();
        thread.history();
        thread.history_page(None, 1);
        thread.events().next();
        thread.events_after(Cursor::START).next();
        thread.view();
        thread.set_model(&text);
        thread.update(Update::new());
        thread.update_mcp_servers(McpServers::new());
        thread.refresh_mcp_headers();
        thread.switch_account(&text);
        thread.set_budget(None);
        thread.stop_task(&text);
        thread.slash_commands();
        thread.recover(RecoveryAction::Wait, Some(&text));
        thread.resolve_unprocessed(&text, UnprocessedAction::Dismiss);
        thread.resume_now();
        thread.continue_on_alternate();
        thread.queue().list();
        thread.queue().cancel(&text);
        thread.queue().edit(&text, &text);
        thread.queue().move_to(&text, 0);
        thread.queue().dispatch(&text);
        thread.queue().cancel_dispatched(&text);
        thread.queue().restore();
    }
}

/// `ask` gives a real future, which is `Send` whatever the answer's type.
fn asks<T: DeserializeOwned + schemars::JsonSchema>(thread: &Thread) -> impl Future + Send {
    thread.ask::<T>("")
}

fn streams(mut turn: Turn, mut view: ChatView) {
    tokio::spawn(turn.interrupt());
    spawn! {
        turn.text().next();
        turn.next();
        turn.finish();
        view.next();
        view.load_older();
    }
}

fn mock(control: Control, text: String) {
    spawn! {
        Mock::start(Script::new());
        Control::connect(&text);
        control.wait_for_hold();
        control.release();
        control.release_session(&text);
        control.cut();
        control.cut_mid_frame();
        control.refuse(None);
        control.accept();
        control.set_reading(true);
        control.crash();
        control.forget(&text);
        control.emit(&text, &text);
        control.emit_live(&text, &text);
        control.publish(&text);
        control.raw(text.as_str());
        control.set_script(Script::new());
        control.answer(&text, Answer::normal());
        control.provider(&text, Value::Null);
        control.model(&text, &text, Value::Null);
        control.seed(&text, 1);
        control.seed_events(&text, [&text]);
        control.flush();
        control.stored(&text);
        control.sessions();
        control.calls();
        control.calls_of(&text);
        control.wait_for_calls(&text, 1);
        control.messages();
        control.process();
    }
}

#[cfg(feature = "tools")]
fn tools() {
    all!([Clone + Debug + Send + Sync + 'static]: Tool, ToolContext);
    spawn! {
        ToolContext::new("key").cancelled();
    }
}

#[cfg(feature = "ai-sdk")]
fn ai_sdk(thread: Thread, request: ai_sdk::ChatRequest) {
    all!([Stream + Debug + Send + Unpin + 'static]: ai_sdk::MessageStream);
    spawn! {
        ai_sdk::respond(&thread, request);
        ai_sdk::resume(&thread);
        ai_sdk::messages(&thread, 1);
    }
}

#[cfg(feature = "bridge")]
fn bridge(bridge: bridge::Bridge, mut pushes: bridge::Pushes, peer: bridge::Peer) {
    all!([Clone + Debug + Send + Sync + 'static]: bridge::Bridge);
    all!([Debug + Send + Sync + 'static]: bridge::Peer, bridge::BridgeBuilder);
    all!([Stream + Debug + Send + Unpin + 'static]: bridge::Pushes);
    fn stream(_: impl Stream + Send + Unpin + 'static) {}

    stream(bridge.serve("name", bridge.connect("name").1));
    tokio::spawn(peer.call("{}"));
    spawn! {
        pushes.next();
    }
}
