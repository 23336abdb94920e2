//! One session, and what is kept of it.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::queue::{Cancelled, Input};
use super::requests::Request;
use super::transcript::Transcript;
use super::turn::Turn;
use super::{Engine, Refusal, append_to, log_failure, merged, refuse, text};
use crate::Message;
use crate::reply::Usage;

/// The providers whose events were recorded. All others behave like OpenCode, more or less.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Provider {
    Claude,
    Codex,
    OpenCode,
    Other,
}

/// What survives a restart, apart from the transcript.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Record {
    /// The members of the summary that do not depend on a running turn.
    pub(super) summary: Value,
    pub(super) created_nanos: u64,
    pub(super) manually_named: bool,
    pub(super) attachment_roots: Vec<PathBuf>,
    pub(super) codex_total: Option<Usage>,
    /// Codex's own id for the conversation that `codex_total` counts.
    #[serde(default)]
    pub(super) codex_thread: String,
    pub(super) last_turn: Option<String>,
    /// The message that began the last turn, and the sequence of its echo.
    pub(super) last_input: Option<(Input, u64)>,
    pub(super) history_generation: u64,
    /// Claude's queue. That of any other provider ends with the runtime.
    #[serde(default)]
    pub(super) queue: Vec<Input>,
    #[serde(default)]
    pub(super) is_in_turn: bool,
}

/// What a restart forgets.
#[derive(Default)]
pub(super) struct Live {
    pub(super) turn: Option<Turn>,
    pub(super) has_run: bool,
    pub(super) queue: Vec<Input>,
    pub(super) cancelled: Option<Cancelled>,
    /// Steers that a Codex turn never took, and how each was resolved.
    pub(super) unprocessed: Vec<(Input, Option<Value>)>,
    /// The turn that has just ended, while a queued message is about to start.
    pub(super) gap_after: Option<String>,
    /// The turn that was interrupted, until `interrupt` is answered.
    pub(super) interrupting: Option<String>,
    pub(super) allowed_for_session: HashSet<String>,
    pub(super) background_tasks: Vec<String>,
    pub(super) list_cost: f64,
    /// The input of the last request that the model counted.
    pub(super) context_tokens: Option<u64>,
    pub(super) requests_made: u64,
    pub(super) logged_out: bool,
    /// The `clientSendId` of each message that has been taken.
    pub(super) send_ids: HashSet<String>,
    /// The servers that the session gets when its turn has ended.
    pub(super) pending_servers: Option<Value>,
}

impl Live {
    pub(super) fn request(&self) -> Option<&Request> {
        self.turn.as_ref()?.request.as_ref()
    }
}

/// Emitting borrows only the transcript, so it is safe while `record` or `live` is borrowed.
pub(super) struct Chat {
    pub(super) engine: Rc<Engine>,
    pub(super) id: String,
    pub(super) record: RefCell<Record>,
    pub(super) live: RefCell<Live>,
    pub(super) transcript: RefCell<Transcript>,
    pub(super) flush_due: Cell<bool>,
}

impl Engine {
    pub(super) fn sessions_folder(&self) -> PathBuf {
        self.state_folder().join("sessions")
    }

    /// Where the runtime has it too: a client reads there what is too long for a page.
    fn transcript_file(&self, id: &str) -> io::Result<PathBuf> {
        let folder = self.state_folder().join(".ade/transcripts/chat");
        std::fs::create_dir_all(&folder)?;
        Ok(folder.join(format!("{id}.jsonl")))
    }

    fn session_file(&self, id: &str, extension: &str) -> PathBuf {
        self.sessions_folder().join(format!("{id}.{extension}"))
    }

    pub(super) fn chat(self: &Rc<Self>, id: &str) -> Result<Rc<Chat>, Refusal> {
        if let Some(chat) = self.chats.borrow().get(id) {
            return Ok(chat.clone());
        }
        let file = self.session_file(id, "json");
        if uuid::Uuid::try_parse(id).is_err() || !file.exists() {
            return refuse(format!("Personal chat session '{id}' was not found."));
        }
        let record = serde_json::from_slice(&std::fs::read(file)?).map_err(io::Error::from)?;
        Ok(self.load(id, record)?)
    }

    pub(super) fn load(self: &Rc<Self>, id: &str, record: Record) -> io::Result<Rc<Chat>> {
        let chat = Rc::new(Chat {
            engine: self.clone(),
            id: id.into(),
            live: RefCell::new(Live { queue: record.queue.clone(), ..Live::default() }),
            record: RefCell::new(record),
            transcript: RefCell::new(Transcript::open(self.transcript_file(id)?)?),
            flush_due: Cell::new(false),
        });
        self.chats.borrow_mut().insert(id.into(), chat.clone());
        Ok(chat)
    }

    /// Oldest first.
    pub(super) fn all_chats(self: &Rc<Self>) -> Result<Vec<Rc<Chat>>, Refusal> {
        let mut chats = Vec::new();
        for entry in std::fs::read_dir(self.sessions_folder())? {
            if let Some(id) = entry?.file_name().to_string_lossy().strip_suffix(".json") {
                chats.push(self.chat(id)?);
            }
        }
        chats.sort_by_key(|chat| chat.record.borrow().created_nanos);
        Ok(chats)
    }

    fn messages_file(&self) -> PathBuf {
        self.state_folder().join("messages.jsonl")
    }

    pub(super) fn messages(&self) -> io::Result<Vec<Message>> {
        append_to(&self.messages_file(), b"")?;
        let bytes = std::fs::read(self.messages_file())?;
        let lines = bytes.split(|&byte| byte == b'\n').map(serde_json::from_slice);
        // A kill in the middle of a write leaves half a line, which the model never got.
        let whole = lines.filter(|line| !line.as_ref().is_err_and(serde_json::Error::is_eof));
        Ok(whole.collect::<Result<_, _>>()?)
    }
}

impl Chat {
    /// A member of the stored summary.
    pub(super) fn setting(&self, name: &str) -> Value {
        self.record.borrow().summary[name].clone()
    }

    pub(super) fn provider(&self) -> Provider {
        match text(&self.record.borrow().summary["provider"]) {
            "claude" => Provider::Claude,
            "codex" => Provider::Codex,
            "opencode" => Provider::OpenCode,
            _ => Provider::Other,
        }
    }

    /// Whether this is OpenCode 2, which keeps the queue itself and answers it in the running turn.
    pub(super) fn has_inbox(&self) -> bool {
        self.provider() == Provider::OpenCode && self.engine.is_current()
    }

    pub(super) fn working_folder(&self) -> PathBuf {
        let scratch = || self.engine.home.join("personal-chats").join("workspaces");
        self.setting("requestedCwd").as_str().map_or_else(scratch, PathBuf::from)
    }

    /// Changes members of the stored summary.
    pub(super) fn set(&self, members: Value) -> io::Result<()> {
        {
            let summary = &mut self.record.borrow_mut().summary;
            *summary = merged(summary.take(), &members);
        }
        self.save()
    }

    pub(super) fn save(&self) -> io::Result<()> {
        let mut record = self.record.borrow().clone();
        self.hide_headers(&mut record.summary);
        let draft = self.engine.session_file(&self.id, "draft");
        std::fs::write(&draft, serde_json::to_vec(&record)?)?;
        std::fs::rename(draft, self.engine.session_file(&self.id, "json"))
    }

    /// Newer runtimes keep header values in memory only.
    fn hide_headers(&self, summary: &mut Value) {
        let servers = summary
            .get_mut("mcpServers")
            .and_then(Value::as_object_mut)
            .filter(|_| self.engine.is_current());
        for server in servers
            .into_iter()
            .flat_map(|servers| servers.values_mut())
            .filter_map(Value::as_object_mut)
        {
            if let Some(Value::Object(headers)) = server.remove("headers") {
                server.insert("headerNames".into(), headers.keys().map(String::as_str).collect());
            }
        }
    }

    pub(super) fn summary(&self) -> Value {
        let mut summary = self.record.borrow().summary.clone();
        self.hide_headers(&mut summary);
        let reports = super::reports::of(&summary);
        let live = self.live.borrow();
        let mut state = json!({
            "sessionId": self.id,
            "status": if live.turn.is_some() { "active" } else { "idle" },
            "currentTurnStartedAt": live.turn.as_ref().map(|turn| &turn.started_at),
            "runtimeAlive": live.has_run,
            "activeBackgroundTaskCount": live.background_tasks.len(),
        });
        if live.pending_servers.is_some() {
            state["mcpServersPending"] = true.into();
        }
        if let Some(request) = live.request() {
            state = merged(
                state,
                &json!({"awaitingInput": true, "pendingInputItemId": request.pending["itemId"]}),
            );
        }
        merged(merged(summary, &reports), &state)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        if let Some(turn) = self.live.take().turn {
            turn.task.abort();
        }
        self.engine.chats.borrow_mut().remove(&self.id);
        std::fs::remove_file(self.engine.session_file(&self.id, "json"))?;
        self.transcript.borrow_mut().remove()
    }

    /// Notes that the model got this message.
    pub(super) fn tell_model(&self, input: &Input) {
        let (recap, text) = crate::split_recap(&input.text);
        let message = Message {
            session_id: self.id.clone(),
            text: text.into(),
            recap,
            attachments: input.attachments.clone(),
            instructions: self.setting("instructions")["text"].as_str().map(Into::into),
            rerun: input.rerun,
        };
        // The line break comes first, to end a half line.
        log_failure(append_to(
            &self.engine.messages_file(),
            format!("\n{}", json!(message)).as_bytes(),
        ));
    }

    /// The messages that the model remembers from before the newest one.
    pub(super) fn earlier_messages(&self) -> io::Result<Vec<String>> {
        let mut texts = Vec::new();
        for message in
            self.engine.messages()?.into_iter().filter(|message| message.session_id == self.id)
        {
            texts.pop_if(|_| message.rerun);
            texts.extend(message.recap.into_iter().chain([message.text]));
        }
        texts.pop();
        Ok(texts)
    }
}
