//! A runtime that fetches a provider says that no turn runs, for minutes.
#![allow(clippy::unwrap_used)]

use ade_machine::quirks::Features;
use ade_machine::{Answer, Command, Effect, Ledger, Link, Machine, Message, Profile, Ticket};
use ade_protocol::action::SendMessage;
use serde_json::json;

fn seconds_until_given_up(status: &str) -> u64 {
    let profile = Profile { session_id: "s".into(), ..Profile::default() };
    let mut machine = Machine::new(profile, Ledger::default(), 0);
    machine.set_link(Link::Up(Features::default()));
    machine.command(Ticket(1), Command::Message(Box::new(Message::Send(SendMessage::new("hi")))));
    machine.advance();
    let echo = json!({"type": "user_message", "text": "hi"});
    for event in [echo, json!({"type": "system_notice", "message": "", "status": status})] {
        let line = json!({"sessionId": "s", "timestamp": "1", "event": event});
        machine.event(line.to_string().parse().unwrap());
    }
    let mut now = ade_machine::Time::ZERO;
    loop {
        machine.advance();
        match machine.next_effect() {
            Some(Effect::End(..)) => return now.as_secs(),
            Some(Effect::Call(id, _)) => machine.answer(id, &Ok(Answer::Done)),
            Some(_) => {}
            None => now = machine.deadline().unwrap(),
        }
        machine.set_time(now);
    }
}

#[test]
fn a_turn_waits_for_a_download_but_not_for_good() {
    assert!(seconds_until_given_up("other") < 60);
    assert_eq!(seconds_until_given_up("agent_download"), 30 * 60);
}
