//! The port and token by which a provider reaches a thread's tools.
//!
//! The runtime keeps both from a session's creation, so they must outlive the host's process.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::object::Object;
use crate::table::Table;
use crate::{Error, Result};

/// Where a thread's tools are served, and the bearer token for them. `Debug` hides the token.
#[derive(Debug, Clone)]
pub struct ToolAccess {
    /// The port on 127.0.0.1.
    pub port: u16,
    token: SecretString,
}

impl ToolAccess {
    /// The bearer token.
    pub fn token(&self) -> &str {
        self.token.expose_secret()
    }

    fn read(stored: &Object) -> Option<Self> {
        let token = stored.get::<String>("token").filter(|token| !token.is_empty())?;
        Some(Self { port: stored.get("port").filter(|port| *port != 0)?, token: token.into() })
    }
}

pub(crate) struct Grants(Table);

impl Grants {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self(Table::new(path))
    }

    /// The port of the oldest grant.
    pub(crate) fn port(&self) -> Result<Option<u16>> {
        let grants = self.0.first()?;
        let Some(oldest) = grants.names().next() else { return Ok(None) };
        Ok(self.find(&grants, oldest)?.map(|access| access.port))
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<ToolAccess>> {
        self.find(&self.0.get(key)?, key)
    }

    pub(crate) fn grant(&self, key: &str, port: u16) -> Result<ToolAccess> {
        if let Some(access) = self.get(key)? {
            return Ok(access);
        }
        if port == 0 {
            return Err(Error::invalid("its tools cannot be reached on port 0"));
        }
        let mut edit = self.0.edit(Some(key))?;
        if let Some(access) = self.find(&edit.entries, key)? {
            return Ok(access);
        }
        let mut random = [0; 32];
        getrandom::fill(&mut random)
            .map_err(|error| Error::io("make a token for", self.0.path())(error.into()))?;
        let token = hex::encode(random);
        edit.entries.set(key, &json!({ "port": port, "token": token }));
        edit.commit()?;
        Ok(ToolAccess { port, token: token.into() })
    }

    pub(crate) fn remove(&self, key: &str) -> Result<()> {
        if self.0.get(key)?.json(key).is_none() {
            return Ok(());
        }
        let mut edit = self.0.edit(Some(key))?;
        edit.entries.remove(key);
        edit.commit()
    }

    /// Leaves them all in one file.
    pub(crate) fn merge(&self) -> Result<()> {
        if self.0.has_recent() { self.0.edit(None)?.commit() } else { Ok(()) }
    }

    /// A grant that cannot be read is an error: a new token would not be the one the session has.
    fn find(&self, grants: &Object, key: &str) -> Result<Option<ToolAccess>> {
        let read = |json| {
            Object::parse(json).ok().as_ref().and_then(ToolAccess::read).ok_or_else(|| {
                Error::damaged(self.0.path(), format!("the port or token of {key:?} is not valid"))
            })
        };
        grants.json(key).map(read).transpose()
    }
}
