//! Keeps what a provider says of a failed MCP server out of the events that are handed out.

use ade_protocol::event::TurnDiagnostics;
use ade_protocol::{Envelope, Event};
use serde_json::{Value, json};

/// The event without what its provider says of failed servers, which can quote their secrets.
pub(crate) fn without_verdicts(envelope: Envelope) -> Envelope {
    let Event::TurnDiagnostics(diagnostics) = envelope.event() else { return envelope };
    let Some(failures) = diagnostics.optional_integration_failures.as_array() else {
        return envelope;
    };
    let rewrite = || {
        let mut whole: Value = serde_json::from_str(envelope.json())?;
        let names = failures.iter().map(|it| json!({"integration": it["integration"]}));
        whole["event"]["optionalIntegrationFailures"] = names.collect();
        whole.to_string().parse()
    };
    // It is nested past the parser's limit.
    rewrite().unwrap_or_else(|_| {
        let empty = Event::TurnDiagnostics(TurnDiagnostics::default());
        Envelope::synthetic(envelope.session_id(), envelope.timestamp(), empty)
    })
}
