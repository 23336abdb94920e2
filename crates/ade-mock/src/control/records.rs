//! What a mock has seen.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A call that a client made.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// The action of a `personalChats.call`; a name such as `credentials.store` for a call about
    /// accounts; else the method. `malformed` for any other line.
    pub action: String,
    /// The action's arguments or the method's parameters.
    pub args: Value,
}

/// A message that reached the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// The session that it was sent to.
    pub session_id: String,
    /// Its text.
    pub text: String,
    /// Its attachments, as the client gave them.
    pub attachments: Vec<Value>,
    /// The session's instructions.
    pub instructions: Option<String>,
    /// Whether it took the place of the message before it, in a retry or an edit.
    pub rerun: bool,
    /// The earlier messages that came with it, if its thread has gone on in a new session.
    #[serde(default)]
    pub recap: Vec<String>,
}

/// The process that a mock runs in.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// The id of the child that a [stubborn](crate::Script::stubborn) mock started.
    pub grandchild: Option<u32>,
    /// Its environment.
    pub env: BTreeMap<String, String>,
    /// How many clients are connected, not counting any [`Control`](crate::Control).
    pub clients: usize,
}

// Arguments and variables may hold secrets.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("action", &self.action).finish_non_exhaustive()
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("pid", &self.pid).finish_non_exhaustive()
    }
}
