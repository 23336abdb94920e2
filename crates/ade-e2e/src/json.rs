use anyhow::Result;
use serde_json::Value;

/// Reads JSON written by JavaScript, whose strings may hold half a surrogate pair.
pub(crate) fn parse(bytes: &[u8]) -> Result<Value> {
    Ok(ade_protocol::json::from_str(str::from_utf8(bytes)?)?)
}
