//! Which events a finished turn is checked for. The simulator's runtime skips no sequence.
#![allow(clippy::unwrap_used)]

use std::ops::Range;

use ade_machine::quirks::Features;
use ade_machine::{Call, Command, Effect, Ledger, Link, Machine, Message, Profile, Ticket};
use ade_protocol::action::SendMessage;
use serde_json::{Value, json};

fn checked_after(events: &[(u64, Value)]) -> Vec<Range<u64>> {
    let profile = Profile { session_id: "s".into(), ..Profile::default() };
    let mut machine = Machine::new(profile, Ledger::default(), 0);
    machine.set_link(Link::Up(Features::default()));
    machine.command(Ticket(1), Command::Message(Box::new(Message::Send(SendMessage::new("hi")))));
    machine.advance();
    let start = [
        (1, json!({"type": "user_message", "text": "hi", "turnId": "t"})),
        (2, json!({"type": "status", "turnStatus": "started", "turnId": "t"})),
    ];
    for (sequence, event) in start.iter().chain(events) {
        let line =
            json!({"sessionId": "s", "timestamp": "1", "sequence": sequence, "event": event});
        machine.event(line.to_string().parse().unwrap());
    }
    let flush = |effect| match effect {
        Effect::Call(_, Call::Flush(sequences, _)) => Some(sequences),
        _ => None,
    };
    std::iter::from_fn(|| machine.next_effect()).find_map(flush).unwrap()
}

fn done() -> Value {
    json!({"type": "done", "status": "completed", "turnId": "t"})
}

#[test]
fn sequences_that_the_runtime_skips_are_not_looked_for() {
    let text = json!({"type": "text", "text": "a", "turnId": "t"});
    assert_eq!(checked_after(&[(7, text), (8, done())]), [1..3, 7..9]);
}

#[test]
fn nor_are_those_from_before_a_rewrite() {
    let rewrite = json!({"type": "session_meta_updated", "historyInvalidated": true});
    let checked = checked_after(&[(3, rewrite), (4, done())]);
    assert!(checked.into_iter().flatten().eq([4]));
}
