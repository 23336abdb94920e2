use std::sync::{Arc, Mutex};

use ade_mock::{Answer, Reply, Script};
use tokio::sync::Semaphore;

use super::*;

#[tokio::test]
async fn every_method_passes_its_gates_in_order_and_a_refusal_calls_nothing() {
    let rig = Rig::new().await;
    rig.thread("a").await;
    let (asked, refusing) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new("")));
    let gate = |name: &'static str| {
        let (asked, refusing) = (asked.clone(), refusing.clone());
        move || {
            asked.lock().unwrap().push(name);
            std::future::ready(*refusing.lock().unwrap() != name)
        }
    };
    let [authorize, accounts, key, model] = ["authorize", "accounts", "key", "model"].map(gate);
    let bridge = (rig.bridge().authorize(move |_| authorize()))
        .allow_account_management(move |_| accounts())
        .allow_thread_key(move |_| key())
        .allow_model(move |_| model());
    let view = View::of(&bridge.build());
    view.open("a").await;

    let traffic = rig.traffic().await;
    for method in methods() {
        let names_model = ["threads.open", "thread.setModel"].contains(&method);
        let gates = [
            ("authorize", true),
            ("accounts", is_account(method)),
            ("key", is_keyed(method)),
            ("model", names_model),
        ];
        let gates: Vec<_> = gates.into_iter().filter_map(|(gate, on)| on.then_some(gate)).collect();
        for (index, gate) in gates.iter().enumerate() {
            *refusing.lock().unwrap() = gate;
            asked.lock().unwrap().clear();
            let args = match method {
                "threads.open" => json!(["a", { "model": MODEL }]),
                _ => args_for(method, "a"),
            };
            assert_eq!(view.code(method, args).await, "unauthorized", "{method} at {gate}");
            assert_eq!(*asked.lock().unwrap(), gates[..=index], "{method}");
        }
    }
    assert_eq!(rig.traffic().await, traffic);
}

#[tokio::test]
async fn without_hooks_only_accounts_and_unopened_threads_are_refused() {
    let rig = Rig::new().await;
    let bridge = rig.bridge().build();
    View::of(&bridge).open("a").await;
    let (stranger, traffic) = (View::of(&bridge), rig.traffic().await);
    for method in methods().filter(|method| is_account(method) || needs_open(method)) {
        let expected = if is_account(method) { "unauthorized" } else { "thread_not_found" };
        assert_eq!(stranger.code(method, args_for(method, "a")).await, expected, "{method}");
    }
    for method in ["thread.updateMcpServers", "thread.run", "dispose", "Doctor", ""] {
        assert_eq!(stranger.code(method, json!(["a"])).await, "invalid_option", "{method}");
    }
    assert_eq!(rig.traffic().await, traffic);
}

#[tokio::test]
async fn the_key_gate_judges_the_key_that_the_client_would_use() {
    let rig = Rig::new().await;
    rig.thread("secret").await;
    let bridge = rig.bridge().allow_thread_key(async |ask| ask.key != "secret");
    let view = View::of(&bridge.allow_account_management(async |_| true).build());
    for method in methods().filter(|method| is_keyed(method)) {
        for key in ["secret", " secret", "secret\n", "\u{a0}secret\u{2003}"] {
            assert_eq!(view.code(method, args_for(method, key)).await, "unauthorized", "{method}");
        }
        for key in [json!(" "), json!(7), json!(null), json!(["secret"])] {
            assert_eq!(view.code(method, json!([key])).await, "invalid_option", "{method}");
        }
    }
}

#[tokio::test]
async fn no_reply_or_push_shows_a_refused_key() {
    let rig = Rig::new().await;
    let limited = Script::new().on("limit", Reply::new().usage_limit(None));
    rig.mock.control().set_script(limited).await.unwrap();
    let (secret, lost) = (rig.thread("secret").await, rig.thread("secret-lost").await);
    let bridge = rig.bridge().allow_thread_key(async |ask| !ask.key.starts_with("secret")).build();
    let (mut view, mut insider) = (View::of(&bridge), View::of(&rig.bridge().build()));
    for one in [&view, &insider] {
        one.ok("client.subscribe", json!([])).await;
    }

    secret.send("limit").await.unwrap().finish().await.unwrap_err();
    insider.until(|push| push["event"] == "usageLimit" && push["payload"]["key"] == "secret").await;
    rig.ade.threads().archive("secret").await.unwrap();
    rig.mock.control().forget(&lost.id()).await.unwrap();
    // A session with no key, which another client of the runtime has made.
    let elsewhere = Ade::builder(rig.mock.home().join("other")).attach(rig.mock.endpoint());
    let options =
        OpenOptions::new().model(Provider::Claude, MODEL).cwd(env!("CARGO_TARGET_TMPDIR"));
    let keyless = elsewhere.start().await.unwrap().threads().open("b", options).await.unwrap();
    assert!(insider.ok("threads.list", json!([])).await.to_string().contains(&keyless.id()));

    let failure = Answer::error("a failure that names secret").times(1);
    rig.mock.control().answer("providers.status", failure).await.unwrap();
    assert!(insider.ok("doctor", json!([])).await.to_string().contains("secret"));

    let mut seen = Vec::new();
    for method in methods() {
        view.open("mine").await;
        seen.push(view.reply(method, args_for(method, "mine")).await);
    }
    view.open("last").await;
    view.ok("threads.delete", json!(["last"])).await;
    seen.extend(view.until(|push| push["payload"]["key"] == "last").await);
    for message in seen.iter().map(Value::to_string) {
        for hidden in ["secret", &secret.id(), &lost.id(), &keyless.id()] {
            assert!(!message.contains(hidden), "{hidden} is in {message}");
        }
    }
}

#[tokio::test]
async fn a_view_that_goes_while_a_gate_waits_gets_disposed() {
    let rig = Rig::new().await;
    rig.thread("a").await;
    let traffic = rig.traffic().await;
    for (method, closes_bridge) in methods().flat_map(|method| [(method, true), (method, false)]) {
        let waiting = Arc::new(Semaphore::new(0));
        let entered = waiting.clone();
        let bridge = rig.bridge().authorize(move |_| {
            entered.add_permits(1);
            std::future::pending()
        });
        let bridge = bridge.build();
        let View { peer, mut pushes } = View::of(&bridge);
        let call = json!({ "method": method, "args": args_for(method, "a") }).to_string();
        let (early, late) = (tokio::spawn(peer.call(&call)), peer.call(&call));
        waiting.acquire().await.unwrap().forget();
        if closes_bridge {
            bridge.close()
        } else {
            drop(peer)
        }
        for reply in [early.await.unwrap(), late.await] {
            assert!(reply.contains(r#""code":"disposed""#), "{method}: {reply}");
        }
        assert_eq!(pushes.next().await, None);
    }
    assert_eq!(rig.traffic().await, traffic);
}

#[tokio::test]
async fn a_hook_that_panics_lets_nothing_through() {
    let rig = Rig::new().await;
    let gated = View::of(&rig.bridge().allow_thread_key(async |_| panic!("a bug")).build());
    assert_eq!(gated.code("threads.open", json!(["a"])).await, "unauthorized");
    let opening = View::of(&rig.bridge().open_options(async |_| panic!("a bug")).build());
    assert_eq!(opening.code("threads.open", json!(["a"])).await, "rpc_error");
    assert_eq!(opening.ok("threads.list", json!([])).await, json!([]));
}
