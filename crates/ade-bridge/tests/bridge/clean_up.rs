use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ade_protocol::event::TurnStatus;

use super::*;

async fn assert_released(view: &View, key: &str) {
    for method in methods().filter(|method| needs_open(method) && !is_account(method)) {
        assert_eq!(view.code(method, args_for(method, key)).await, "thread_not_found", "{method}");
    }
}

/// Runs a turn on each thread, `b` last, and checks that the view hears only of that one.
async fn assert_hears_only_b(rig: &Rig, view: &mut View) {
    say(&rig.thread("a").await, "unheard").await;
    say(&rig.thread("b").await, "heard").await;
    let pushes = view.until(|push| is_done(push) && push["key"] == "b").await;
    assert!(!Value::from(pushes).to_string().contains("unheard"));
}

async fn watching_a_and_b(bridge: &Bridge) -> View {
    let view = View::of(bridge);
    for key in ["a", "b"] {
        view.open(key).await;
        view.subscribe("thread.subscribe", key).await;
    }
    view.subscribe("thread.rows.subscribe", "a").await;
    view
}

#[tokio::test]
async fn a_delete_or_a_forget_releases_a_key_on_every_view_and_an_archive_does_not() {
    for is_deleted in [true, false] {
        let rig = Rig::new().await;
        let bridge = rig.bridge().build();
        let mut views = [watching_a_and_b(&bridge).await, watching_a_and_b(&bridge).await];
        rig.ade.threads().archive("b").await.unwrap();
        match is_deleted {
            true => rig.ade.threads().delete("a").await.unwrap(),
            false => bridge.forget(" a "),
        }
        for view in &mut views {
            assert_released(view, "a").await;
            assert_hears_only_b(&rig, view).await;
            view.ok("thread.usage", json!(["b"])).await;
        }
        views[0].open("a").await;
        views[0].ok("thread.send", json!(["a", "Again"])).await;
    }
}

#[tokio::test]
async fn a_key_that_the_host_takes_back_gets_no_more_pushes() {
    let rig = Rig::new().await;
    let revoked = Arc::new(AtomicBool::new(false));
    let seen = revoked.clone();
    let allow = move |ask: ade_bridge::KeyAccess| {
        std::future::ready(ask.key == "b" || !seen.load(Ordering::SeqCst))
    };
    let mut view = watching_a_and_b(&rig.bridge().allow_thread_key(allow).build()).await;
    revoked.store(true, Ordering::SeqCst);
    assert_hears_only_b(&rig, &mut view).await;
    revoked.store(false, Ordering::SeqCst);
    assert_released(&view, "a").await;
}

#[tokio::test]
async fn a_conversation_outlives_its_view_and_a_closed_bridge_holds_no_client() {
    let Rig { mock, ade } = Rig::new().await;
    let bridge = Bridge::builder(ade.clone()).build();
    let (gone, staying) = (watching_a_and_b(&bridge).await, watching_a_and_b(&bridge).await);
    gone.ok("thread.send", json!(["a", "{{hold}}"])).await;
    mock.control().wait_for_hold().await.unwrap();
    drop(gone);
    bridge.close();
    let turn = ade.threads().resume("a").await.unwrap().current_turn().await.unwrap().unwrap();
    mock.control().release().await.unwrap();
    assert_eq!(turn.finish().await.unwrap().status, TurnStatus::Completed);

    let mut events = ade.events();
    drop(ade);
    let ended = async { while events.next().await.is_some() {} };
    tokio::time::timeout(PATIENCE, ended).await.expect("the bridge keeps the client alive");
    assert_eq!(staying.code("doctor", json!([])).await, "disposed");
}

#[tokio::test]
async fn views_follow_a_replaced_client_with_the_keys_that_still_pass() {
    let mut rig = Rig::new().await;
    let replaced = Arc::new(AtomicBool::new(false));
    let seen = replaced.clone();
    let allow = move |ask: ade_bridge::KeyAccess| {
        std::future::ready(ask.key != "a" || !seen.load(Ordering::SeqCst))
    };
    let bridge = rig.bridge().allow_thread_key(allow).build();
    let mut view = watching_a_and_b(&bridge).await;
    view.open("deleted").await;
    rig.ade.dispose().await.unwrap();
    assert_eq!(view.code("threads.list", json!([])).await, "disposed");

    rig.ade = Rig::client(&rig.mock).await;
    rig.ade.threads().delete("deleted").await.unwrap();
    replaced.store(true, Ordering::SeqCst);
    bridge.replace_client(rig.ade.clone());
    view.ok("thread.send", json!(["b", "Hi"])).await;
    assert_eq!(view.until(is_done).await.pop().unwrap()["subscriptionId"], "s2");
    replaced.store(false, Ordering::SeqCst);
    assert_released(&view, "a").await;
    assert_released(&view, "deleted").await;
}
