//! The calls of a thread's Rust tools that have consent, and have yet to run. They are in a file,
//! since the client that takes a person's answer need not be the one that serves the tools.

use std::io;

use ade_paths::Home;
use ade_protocol::ToolUse;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::list_file::ListFile;
use crate::{Allowances, Folders};

#[derive(Serialize, Deserialize)]
struct Consent {
    request: String,
    /// `None` once it has run. A second answer to the request then gives no second run.
    call: Option<ToolUse>,
}

/// Those of one thread.
#[derive(Debug, Clone)]
pub struct Consents {
    unspent: ListFile,
    standing: Allowances,
}

impl Consents {
    /// Those of this key.
    pub fn of(home: &Home, key: &str) -> Self {
        let unspent = ListFile(Folders::of(home, key).files().join("consents.json"));
        Self { unspent, standing: Allowances::of(home, key) }
    }

    /// Notes the answer to a request, in place of an earlier one. `accepted` may run once.
    pub fn answer(&self, request: &str, accepted: Option<ToolUse>) -> io::Result<()> {
        let change = self.unspent.change(|all: &mut Vec<Consent>| {
            let had_one =
                all.extract_if(.., |it| it.request == request && it.call.is_some()).count();
            let is_new = accepted.is_some() && all.iter().all(|spent| spent.request != request);
            all.extend(is_new.then(|| Consent { request: request.to_owned(), call: accepted }));
            is_new || had_one > 0
        });
        change.map(drop)
    }

    /// Whether this very call may run. That uses its consent up, unless it is always allowed.
    pub fn spend(&self, server: &str, tool: &str, arguments: &Value) -> io::Result<bool> {
        let is_it = |call: &ToolUse| {
            matches!(call, ToolUse::Mcp { server: its_server, tool: its_tool, arguments: shown, .. }
                if its_server == server && its_tool == tool && is_same(shown, arguments))
        };
        let had_one = self.unspent.change(|all: &mut Vec<Consent>| {
            all.iter_mut().any(|it| it.call.take_if(|call| is_it(call)).is_some())
        })?;
        Ok(had_one || self.standing.list()?.iter().any(is_it))
    }

    /// Takes back those that no call has used.
    pub fn withdraw(&self) -> io::Result<()> {
        crate::disk::remove(&self.unspent.0)
    }
}

/// A request has been through JavaScript, which writes `5.0` as `5`. Codex's call has not.
fn is_same(shown: &Value, given: &Value) -> bool {
    match (shown, given) {
        (Value::Number(shown), Value::Number(given)) if shown.is_f64() || given.is_f64() => {
            shown.as_f64() == given.as_f64()
        }
        (Value::Array(shown), Value::Array(given)) => {
            shown.len() == given.len() && shown.iter().zip(given).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(shown), Value::Object(given)) => {
            shown.len() == given.len()
                && shown.iter().all(|(name, a)| given.get(name).is_some_and(|b| is_same(a, b)))
        }
        _ => shown == given,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refund(arguments: &Value) -> Option<ToolUse> {
        let call =
            json!({"type": "mcp", "server": "host", "tool": "refund", "arguments": arguments});
        Some(serde_json::from_value(call).unwrap())
    }

    #[test]
    fn a_consent_is_for_one_run_of_that_very_call() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path().join("home")).unwrap();
        let consents = Consents::of(&home, "a");
        let spend = |tool, arguments: &Value| consents.spend("host", tool, arguments).unwrap();
        let shown = json!({"sums": [5], "account": 9_007_199_254_740_992_u64});
        // An answer can be written twice.
        consents.answer("1", refund(&shown)).unwrap();
        consents.answer("1", refund(&shown)).unwrap();
        for other in [
            json!({"sums": [5.5], "account": shown["account"]}),
            json!({"sums": [5, 5], "account": shown["account"]}),
            json!({"sums": [5], "account": 9_007_199_254_740_993_u64}),
            json!({"sums": [5], "account": shown["account"], "twice": true}),
        ] {
            assert!(!spend("refund", &other), "{other}");
        }
        assert!(!spend("charge", &shown));
        assert!(!Consents::of(&home, "b").spend("host", "refund", &shown).unwrap());
        assert!(spend("refund", &json!({"sums": [5.0], "account": shown["account"]})));
        consents.answer("1", refund(&shown)).unwrap();
        assert!(!spend("refund", &shown));

        consents.answer("2", refund(&shown)).unwrap();
        consents.answer("2", None).unwrap();
        assert!(!spend("refund", &shown));
        consents.answer("3", refund(&shown)).unwrap();
        consents.withdraw().unwrap();
        assert!(!spend("refund", &shown));
    }
}
