//! The sizes of what is sent and stored.

use ade_protocol::action::UpdateSession;

use crate::{Error, Result};

/// The longest message, in bytes of JSON. The runtime cannot read a longer event back from its
/// transcript. Codex has a lower limit of its own, 1,048,576 UTF-16 units.
pub const MAX_MESSAGE_BYTES: usize = 1_900_000;
/// The longest key, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;
/// The longest title, in bytes.
pub const MAX_TITLE_BYTES: usize = 1024;
/// The longest provider, model, reasoning effort or rule of a policy, in bytes.
pub const MAX_NAME_BYTES: usize = 256;
/// The largest MCP server, in bytes of JSON.
pub(super) const MAX_SERVER_BYTES: usize = 64 << 10;

/// The error does not repeat the text.
pub(crate) fn check_size(what: &str, bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit {
        let message = format!("{what} has {bytes} bytes and the limit is {limit}; shorten it");
        return Err(Error::invalid(message));
    }
    Ok(())
}

pub(crate) fn check_name(what: &str, name: Option<&String>) -> Result<()> {
    check_size(what, name.map_or(0, String::len), MAX_NAME_BYTES)
}

pub(super) fn check_title(title: Option<&String>) -> Result<()> {
    check_size("the title", title.map_or(0, String::len), MAX_TITLE_BYTES)
}

pub(crate) fn check_update(update: &UpdateSession) -> Result<()> {
    check_title(update.title.change().flatten())?;
    check_name("the model", update.model_id.as_ref())?;
    check_name("the reasoning effort", update.reasoning_effort.change().flatten())
}
