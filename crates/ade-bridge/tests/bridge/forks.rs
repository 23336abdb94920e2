use super::*;

#[tokio::test]
async fn a_fork_needs_the_hosts_word_for_it_and_for_both_keys() {
    let rig = Rig::new().await;
    let forking = || rig.bridge().allow_forks(async |_| true);
    for bridge in [rig.bridge(), forking().allow_thread_key(async |ask| ask.key != "b")] {
        let view = View::of(&bridge.build());
        view.open("a").await;
        assert_eq!(view.code("thread.fork", json!(["a", " b"])).await, "unauthorized");
    }
    assert_eq!(rig.ade.threads().get("b").await.unwrap(), None);
}

#[tokio::test]
async fn a_fork_ends_with_the_turn_that_is_named() {
    let rig = Rig::new().await;
    let thread = rig.thread("a").await;
    let first = thread.send("One").await.unwrap().finish().await.unwrap().turn_id;
    say(&thread, "Two").await;
    let view = View::of(&rig.bridge().allow_forks(async |_| true).build());
    view.open("a").await;
    for (key, options, has_both) in
        [("b", json!({ "throughTurnId": first }), false), ("c", json!({}), true)]
    {
        view.ok("thread.fork", json!(["a", key, options])).await;
        let events = view.ok("thread.export", json!([key])).await.to_string();
        assert!(events.contains("You said: One"));
        assert_eq!(events.contains("Two"), has_both);
    }
    for turn in [json!("none"), json!(7)] {
        let args = json!(["a", "d", { "throughTurnId": turn }]);
        assert_eq!(view.code("thread.fork", args).await, "invalid_option");
    }
}
