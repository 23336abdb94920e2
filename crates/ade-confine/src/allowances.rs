//! The calls that a person has allowed for good in one thread.

use std::io;

use ade_paths::Home;
use ade_protocol::ToolUse;
use serde_json::Value;

use crate::Folders;
use crate::list_file::ListFile;

/// A thread's file of them, which goes when the thread is deleted.
#[derive(Debug, Clone)]
pub struct Allowances(ListFile);

impl Allowances {
    /// Those of this key.
    pub fn of(home: &Home, key: &str) -> Self {
        Self(ListFile(Folders::of(home, key).files().join("always-allowed.json")))
    }

    /// All of them, oldest first. One that only a later release can read allows nothing here.
    pub fn list(&self) -> io::Result<Vec<ToolUse>> {
        Ok(self.0.read()?.into_iter().filter_map(|one| serde_json::from_value(one).ok()).collect())
    }

    /// Adds a call or takes it out, and says whether that has changed anything.
    pub fn set(&self, tool_use: &ToolUse, is_allowed: bool) -> io::Result<bool> {
        let one = serde_json::to_value(tool_use)?;
        self.0.change(|all: &mut Vec<Value>| {
            let was_allowed = all.contains(&one);
            all.retain(|other| *other != one);
            all.extend(is_allowed.then_some(one));
            was_allowed != is_allowed
        })
    }
}
