use std::collections::BTreeSet;

use ade_client::MAX_BACKLOG_EVENTS;

use super::*;

/// What a view shows after these pushes.
fn rows_after(pushes: &[Value]) -> Vec<Value> {
    let mut rows = Vec::new();
    for push in pushes {
        rows = push["rows"].as_array().cloned().unwrap_or(rows);
        for change in push["changes"].as_array().into_iter().flatten() {
            let id = change.get("id").unwrap_or(&change["row"]["id"]);
            match (change["op"].as_str().unwrap(), rows.iter().position(|row| row["id"] == *id)) {
                ("add", None) => rows.push(change["row"].clone()),
                ("replace", Some(at)) => rows[at] = change["row"].clone(),
                ("remove", Some(at)) => drop(rows.remove(at)),
                ("append", Some(at)) => {
                    let parts = [&rows[at]["body"]["text"], &change["text"]];
                    let text = parts.map(|part| part.as_str().unwrap()).concat();
                    rows[at]["body"]["text"] = text.into();
                }
                other => panic!("{other:?} in {change}"),
            }
        }
    }
    rows
}

fn texts(rows: &[Value]) -> Vec<&str> {
    rows.iter().filter_map(|row| row["body"]["text"].as_str()).collect()
}

fn ends_turn(push: &Value) -> bool {
    push["changes"][0]["row"]["body"]["turnStatus"] == "completed"
}

#[tokio::test]
async fn a_view_that_joins_mid_turn_gets_the_rows_and_the_state() {
    let rig = Rig::new().await;
    let mut turn = rig.thread("a").await.send("{{hold}}").await.unwrap();
    while turn.next().await.unwrap().event().as_str() != "text" {}
    let mut view = View::of(&rig.bridge().build());
    view.open("a").await;
    view.subscribe("thread.rows.subscribe", "a").await;
    let mut seen = view.until(|push| push["kind"] == "state").await;
    assert_eq!(texts(&rows_after(&seen)), ["{{hold}}", "holding "]);
    assert_eq!(seen.last().unwrap()["running"], true);

    rig.mock.control().release().await.unwrap();
    while !(seen.iter().any(ends_turn) && seen.iter().any(|push| push["running"] == false)) {
        seen.extend(view.until(|_| true).await);
    }
    assert_eq!(texts(&rows_after(&seen)), ["{{hold}}", "holding released"]);
    let idle = seen.iter().find(|push| push["running"] == false).unwrap();
    assert_eq!(idle["usage"], view.ok("thread.usage", json!(["a"])).await);
    assert_eq!(idle["usage"]["outputTokens"], 10);
}

#[tokio::test]
async fn older_rows_come_on_demand_and_only_for_their_own_thread() {
    let rig = Rig::new().await;
    let thread = rig.thread("a").await;
    for message in ["first", "{{count 300 0}}"] {
        say(&thread, message).await;
    }
    let mut view = View::of(&rig.bridge().build());
    view.open("a").await;
    view.open("b").await;
    let id = view.subscribe("thread.rows.subscribe", "a").await;
    let newest = view.until(|push| push["hasOlder"] == true).await;
    assert_eq!(texts(&rows_after(&newest))[0], "{{count 300 0}}");
    assert_eq!(view.code("thread.rows.older", json!(["b", id])).await, "invalid_option");
    view.ok("thread.rows.older", json!(["a", id])).await;
    let all = view.until(|push| push["hasOlder"] == false).await;
    assert_eq!(texts(&rows_after(&all))[..3], ["first", "You said: first", "{{count 300 0}}"]);
}

#[tokio::test]
async fn a_view_that_reads_nothing_is_bounded_and_holds_up_nobody() {
    let rig = Rig::new().await;
    let bridge = rig.bridge().build();
    let [mut slow, mut slow_rows, mut quick] = [(); 3].map(|()| View::of(&bridge));
    for view in [&slow, &slow_rows, &quick] {
        view.open("a").await;
    }
    slow.subscribe("thread.subscribe", "a").await;
    slow_rows.subscribe("thread.rows.subscribe", "a").await;
    quick.subscribe("thread.subscribe", "a").await;

    let deltas = MAX_BACKLOG_EVENTS + 1000;
    quick.ok("thread.send", json!(["a", format!("{{{{flood {deltas} 1}}}}")])).await;
    quick.until(is_done).await;
    slow.ok("thread.usage", json!(["a"])).await;

    let late = slow.until(is_done).await;
    assert!(late.len() < MAX_BACKLOG_EVENTS + 100, "{} were kept", late.len());
    assert_eq!(late.iter().filter(|push| push["envelope"]["event"]["type"] == "gap").count(), 1);
    // Rows are read from the transcript again, so they lose nothing.
    assert_eq!(texts(&rows_after(&slow_rows.until(ends_turn).await))[1].len(), deltas);
}

#[tokio::test]
async fn pushes_go_only_to_their_subscriber_and_stop_with_the_subscription() {
    let rig = Rig::new().await;
    let bridge = rig.bridge().build();
    let (mut one, mut other) = (View::of(&bridge), View::of(&bridge));
    for (view, key) in [(&one, "a"), (&other, "a"), (&other, "b")] {
        view.open(key).await;
    }
    let ended = one.subscribe("thread.subscribe", "a").await;
    let kept = one.subscribe("thread.subscribe", "a").await;
    // The id is another view's, so it is unknown here.
    other.ok("thread.unsubscribe", json!([kept])).await;
    other.subscribe("thread.subscribe", "b").await;
    say(&rig.thread("a").await, "Hi").await;
    say(&rig.thread("b").await, "Hi").await;
    one.ok("thread.unsubscribe", json!([ended])).await;

    let all = |pushes: Vec<Value>, field: &str| -> BTreeSet<_> {
        pushes.iter().map(|push| push[field].to_string()).collect()
    };
    assert_eq!(all(one.until(is_done).await, "subscriptionId"), [kept.to_string()].into());
    assert_eq!(all(other.until(is_done).await, "key"), [json!("b").to_string()].into());
}
