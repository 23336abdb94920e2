use serde_json::{Value, json};

use super::Moment::{Idle, Running, Starting, Unsettled};
use super::*;

fn event(json: Value) -> Event {
    serde_json::from_value(json).unwrap()
}

fn echo(token: &str, id: Option<&str>) -> Event {
    let metadata = json!({ CLAIM_FIELD: token });
    event(json!({"type": "user_message", "text": "hi", "turnId": id, "metadata": metadata}))
}

fn status(status: &str, id: Option<&str>) -> Event {
    event(json!({"type": "status", "turnStatus": status, "turnId": id}))
}

fn done(status: &str, id: &str) -> Event {
    event(json!({"type": "done", "status": status, "turnId": id}))
}

fn error(message: &str, id: &str) -> Event {
    event(json!({"type": "error", "message": message, "turnId": id}))
}

fn steer(state: &str, id: &str) -> Event {
    let (kind, text) = ("user_message", "hi");
    event(json!({"type": kind, "text": text, "steerId": "s", "deliveryState": state, "turnId": id}))
}

fn notice(message: &str) -> Event {
    event(json!({"type": "system_notice", "message": message, "steerId": "s"}))
}

impl Gate {
    fn send(&mut self, token: &str) -> TurnNumber {
        self.claim(Claim::Message { token: token.into(), text: "hi".into() })
    }

    fn see(&mut self, event: Event) -> Option<TurnNumber> {
        self.observe(&event, false)
    }

    fn running(id: &str) -> (Self, TurnNumber) {
        let mut gate = Self::default();
        let turn = gate.send(id);
        gate.see(echo(id, Some(id)));
        gate.see(status("started", Some(id)));
        (gate, turn)
    }
}

#[test]
fn a_codex_turn_can_be_interrupted_only_once_it_is_named() {
    let mut gate = Gate::default();
    let turn = gate.send("ours");
    assert!(!gate.has_arrived(turn));
    assert_eq!(gate.see(echo("ours", None)), Some(turn));
    assert_eq!(gate.see(status("started", None)), Some(turn));
    assert_eq!((gate.moment(), gate.has_arrived(turn)), (Starting, true));
    assert_eq!(gate.see(status("started", Some("a"))), Some(turn));
    assert_eq!(gate.moment(), Running(turn));
    gate.see(status("completed", Some("a")));
    assert_eq!(gate.moment(), Unsettled);
    assert_eq!(gate.see(done("completed", "a")), Some(turn));
    assert_eq!(gate.moment(), Idle);
}

#[test]
fn claude_works_on_a_turn_only_once_it_has_reported_on_that_turn() {
    let report = |id| event(json!({"type": "context_usage", "turnId": id}));
    let (mut gate, _) = Gate::running("a");
    gate.see(done("completed", "a"));
    let turn = gate.send("next");
    let activity = event(json!({"type": "activity", "turnId": "b"}));
    for early in [echo("next", Some("b")), status("started", Some("b")), activity, report("a")] {
        gate.see(early);
        assert!(!gate.is_working_on(turn));
    }
    gate.see(report("b"));
    assert_eq!((gate.is_working_on(turn), gate.moment()), (true, Running(turn)));
}

#[test]
fn of_two_codex_echoes_the_later_is_refused_and_the_earlier_starts() {
    for we_win in [true, false] {
        let mut gate = Gate::default();
        let ours = gate.send("ours");
        let order = if we_win { ["ours", "theirs"] } else { ["theirs", "ours"] };
        let [winner, loser] = order.map(|token| gate.see(echo(token, None)));
        assert_eq!(gate.see(error("A turn is already active.", "x")), loser);
        assert_eq!(gate.see(done("failed", "x")), loser);
        assert_eq!(gate.see(status("started", Some("a"))), winner);
        assert_eq!(gate.is_open(ours), we_win);
    }
}

#[test]
fn a_refusal_of_somebody_elses_message_leaves_our_turn_running() {
    let (mut gate, turn) = Gate::running("a");
    assert_eq!(gate.see(error("Turn already active", "x")), None);
    assert_eq!(gate.see(done("failed", "x")), None);
    assert_eq!(gate.moment(), Running(turn));
}

#[test]
fn a_failure_before_the_start_ends_the_turn() {
    let mut gate = Gate::default();
    let turn = gate.send("ours");
    assert_eq!(gate.see(error("no disk space", "x")), Some(turn));
    assert_eq!(gate.see(done("failed", "x")), Some(turn));
    assert_eq!(gate.moment(), Idle);
}

#[test]
fn a_stale_done_does_not_end_the_next_turn() {
    let (mut gate, _) = Gate::running("a");
    gate.see(done("completed", "a"));
    let next = gate.send("next");
    assert_eq!(gate.see(done("failed", "a")), None);
    assert_eq!(gate.see(done("interrupted", "from before a crash")), None);
    assert_eq!(gate.see(echo("next", Some("b"))), Some(next));
}

#[test]
fn nothing_goes_out_between_a_done_and_the_queued_turn() {
    let (mut gate, first) = Gate::running("a");
    assert_eq!(gate.observe(&steer("queued", "a"), true), Some(first));
    gate.observe(&done("completed", "a"), true);
    gate.see(notice("Delivering your queued message..."));
    assert_eq!(gate.moment(), Unsettled);
    let second = gate.see(steer("delivered", "b")).unwrap();
    assert_eq!(gate.moment(), Starting);
    gate.see(status("started", Some("b")));
    assert_eq!(gate.moment(), Running(second));
}

#[test]
fn a_cancelled_queue_ends_the_wait_for_it() {
    let (mut gate, _) = Gate::running("a");
    gate.observe(&done("failed", "a"), true);
    gate.see(notice("Queued message cancelled."));
    assert_eq!(gate.moment(), Idle);
}

#[test]
fn a_steer_that_meets_another_turn_claims_none() {
    let mut gate = Gate::default();
    let claimed = gate.send("ours");
    let theirs = gate.see(echo("theirs", Some("a")));
    assert_eq!(gate.observe(&steer("queued", "a"), true), theirs);
    assert!(!gate.is_open(claimed));
}

#[test]
fn a_start_before_the_echo_is_still_our_turn() {
    let mut gate = Gate::default();
    let turn = gate.send("ours");
    gate.see(status("started", Some("a")));
    assert_eq!(gate.see(echo("ours", Some("a"))), Some(turn));
    assert_eq!(gate.moment(), Running(turn));
    gate.see(done("completed", "a"));
    assert_eq!(gate.moment(), Idle);
}

#[test]
fn a_new_turn_ends_one_that_got_no_done_but_a_leftover_does_not() {
    let (mut gate, first) = Gate::running("a");
    gate.see(status("started", Some("claude-idle-1")));
    assert_eq!(gate.moment(), Running(first));
    let second = gate.see(status("started", Some("b"))).unwrap();
    assert!(!gate.is_open(first));
    assert_eq!(gate.moment(), Running(second));
}
