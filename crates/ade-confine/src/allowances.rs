//! The calls that a person has allowed for good in one thread.

use std::io;
use std::path::PathBuf;

use ade_paths::Home;
use ade_protocol::ToolUse;
use serde_json::Value;

use crate::{Folders, disk};

/// A thread's file of them, which goes when the thread is deleted.
#[derive(Debug, Clone)]
pub struct Allowances(PathBuf);

impl Allowances {
    /// Those of this key.
    pub fn of(home: &Home, key: &str) -> Self {
        Self(Folders::of(home, key).files().join("always-allowed.json"))
    }

    /// All of them, oldest first. One that only a later release can read allows nothing here.
    pub fn list(&self) -> io::Result<Vec<ToolUse>> {
        Ok(self.read()?.into_iter().filter_map(|one| serde_json::from_value(one).ok()).collect())
    }

    /// Adds a call or takes it out, and says whether that has changed anything.
    pub fn set(&self, tool_use: &ToolUse, is_allowed: bool) -> io::Result<bool> {
        let folder = self.0.parent().unwrap_or(&self.0);
        disk::create_dir(folder)?;
        // Another client must not put back what this one takes out.
        let lock = self.0.with_extension("lock");
        let lock = std::fs::File::create(&lock).map_err(disk::failed("create", &lock))?;
        lock.lock()?;
        let (mut all, one) = (self.read()?, serde_json::to_value(tool_use)?);
        if all.contains(&one) == is_allowed {
            return Ok(false);
        }
        all.retain(|other| *other != one);
        all.extend(is_allowed.then_some(one));
        disk::put(&self.0, &serde_json::to_string(&all)?).map(|()| true)
    }

    fn read(&self) -> io::Result<Vec<Value>> {
        let all = disk::read(&self.0)?.map(|text| serde_json::from_str(&text)).transpose();
        Ok(all.map_err(|error| disk::failed("read", &self.0)(error.into()))?.unwrap_or_default())
    }
}
