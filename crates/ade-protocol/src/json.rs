//! JSON as JavaScript writes it.
//!
//! The runtime cuts strings by UTF-16 length, so half of a surrogate pair can reach the wire as an
//! escape such as `\ud83d`, which serde_json rejects.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use crate::lenient::lenient;

pub(crate) const ESCAPE_LEN: usize = r"\u0000".len();

/// Decodes `json`, reading each lone surrogate as U+FFFD.
///
/// # Errors
///
/// If `json` is not JSON, or is not a `T`.
pub fn from_str<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    // Unrepaired first: an `Envelope` inside `T` has to see its halves to pair them up.
    serde_json::from_str(json).or_else(|error| match repair_surrogates(json) {
        Cow::Owned(repaired) => serde_json::from_str(&repaired),
        Cow::Borrowed(_) => Err(error),
    })
}

/// Replaces the escape of each lone surrogate in JSON text with that of U+FFFD.
pub fn repair_surrogates(json: &str) -> Cow<'_, str> {
    let mut repaired = String::new();
    let mut copied = 0;
    for (at, _) in lone_surrogates(json) {
        repaired.push_str(&json[copied..at]);
        repaired.push_str(r"\ufffd");
        copied = at + ESCAPE_LEN;
    }
    if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(repaired + &json[copied..]) }
}

/// The offset and value of each escape that is half of a pair without its other half.
pub(crate) fn lone_surrogates(json: &str) -> impl Iterator<Item = (usize, u16)> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + ESCAPE_LEN)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut next = 0;
    std::iter::from_fn(move || {
        loop {
            let at = next + memchr::memchr(b'\\', json.as_bytes().get(next..)?)?;
            // Stepping over the escaped character keeps `\\ud83d` plain text.
            next = json.ceil_char_boundary(at + 2);
            match unit_at(at) {
                Some(unit) if is_high(unit) && unit_at(at + ESCAPE_LEN).is_some_and(is_low) => {
                    next = at + 2 * ESCAPE_LEN;
                }
                Some(unit) if is_high(unit) || is_low(unit) => return Some((at, unit)),
                _ => {}
            }
        }
    })
}

/// Where `part`, which was borrowed from `json`, begins in it.
pub(crate) fn offset_of(part: &str, json: &str) -> usize {
    part.as_ptr().addr() - json.as_ptr().addr()
}

pub(crate) fn is_high(unit: u16) -> bool {
    (0xD800..0xDC00).contains(&unit)
}

pub(crate) fn is_low(unit: u16) -> bool {
    (0xDC00..0xE000).contains(&unit)
}

/// Reads a list, less the items that `decode` refuses.
pub(crate) fn readable_items<'de, D: Deserializer<'de>, T>(
    from: D,
    decode: impl Fn(&RawValue) -> serde_json::Result<T>,
) -> Result<Vec<T>, D::Error> {
    let items = Option::<Vec<Box<RawValue>>>::deserialize(from)?.unwrap_or_default();
    Ok(items.iter().filter_map(|item| decode(item).ok()).collect())
}

/// An object's fields, each still as text, which has no limit on nesting or on a number's size.
pub(crate) type RawFields<'a> = BTreeMap<String, &'a RawValue>;

/// Drops the fields that a `Value` cannot hold two levels down, where an event's are.
pub(crate) fn readable_fields(mut fields: RawFields) -> RawFields {
    fields.retain(|_, raw| serde_json::from_str::<Value>(&format!("[[{raw}]]")).is_ok());
    fields
}
