use super::*;

fn managing(rig: &Rig) -> Bridge {
    rig.bridge().allow_account_management(async |_| true).build()
}

async fn end_of(view: &View, login: &Value) -> Value {
    loop {
        let progress = view.ok("accounts.signInStatus", json!([login])).await;
        if progress.get("account").or(progress.get("error")).is_some() {
            return progress;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_view_signs_an_account_in_and_moves_a_thread_to_it() {
    let rig = Rig::new().await;
    let bridge = managing(&rig);
    let (view, other) = (View::of(&bridge), View::of(&bridge));
    assert_eq!(
        view.ok("providers.capabilities", json!(["claude"])).await["multipleAccounts"],
        true
    );
    let id = view.ok("accounts.add", json!(["claude", {"label": "Team"}])).await["id"].take();
    assert_eq!(view.ok("accounts.rename", json!([id, "Ours"])).await["label"], "Ours");

    let login = view.ok("accounts.signIn", json!([id])).await["loginId"].take();
    for method in ["accounts.signInStatus", "accounts.signInSubmitCode"] {
        assert_eq!(other.code(method, json!([login, "code"])).await, "invalid_option");
    }
    other.ok("accounts.signInCancel", json!([login])).await;
    view.ok("accounts.signInSubmitCode", json!([login, "code"])).await;
    let end = end_of(&view, &login).await;
    assert_eq!((&end["account"]["signedIn"], end["status"].get("output")), (&json!(true), None));
    assert_eq!(view.code("accounts.signInStatus", json!([login])).await, "invalid_option");

    view.open("a").await;
    assert_eq!(view.ok("thread.switchAccount", json!(["a", id])).await["instanceId"], id);
    assert_eq!(json!(rig.thread("a").await.account()), id);
    view.ok("accounts.setDefault", json!([id])).await;
    view.ok("accounts.signOut", json!([id])).await;
    view.ok("accounts.remove", json!(["claude"])).await;
    let left = view.ok("accounts.list", json!(["claude"])).await;
    let states = [&left[0]["id"], &left[0]["signedIn"], &left[0]["isDefault"], &left[1]];
    assert_eq!(json!(states), json!([id, false, true, null]));
    assert_eq!(view.ok("accounts.refresh", json!([])).await.as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_sign_in_ends_with_its_failure_its_cancel_or_its_view() {
    let rig = Rig::new().await;
    let view = View::of(&managing(&rig));
    let begin = async |args| view.ok("accounts.signIn", args).await;
    let login = begin(json!(["claude"])).await["loginId"].take();
    view.ok("accounts.signInSubmitCode", json!([login, "wrong"])).await;
    assert_eq!(end_of(&view, &login).await["error"]["code"], "sign_in_failed");

    let begun = begin(json!(["codex", {"deviceAuth": true}])).await;
    assert!(begun["status"]["deviceCode"].is_string());
    view.ok("accounts.signInCancel", json!([begun["loginId"]])).await;
    assert_eq!(rig.last_call("providerAccounts.loginCancel").await["loginId"], begun["loginId"]);
    begin(json!(["codex"])).await;
    drop(view);
    let cancels = rig.mock.control().wait_for_calls("providerAccounts.loginCancel", 2);
    tokio::time::timeout(PATIENCE, cancels).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_view_manages_keys_and_presets_and_sets_no_variable() {
    let rig = Rig::new().await;
    let view = View::of(&managing(&rig));
    let new = json!({"provider": "openai", "label": "Mine", "key": "hush-1234", "envVar": "PATH"});
    let id = view.ok("credentials.add", json!([new])).await["credentialId"].take();
    assert_eq!(rig.last_call("credentials.store").await.get("envVar"), None);
    let listed = view.ok("credentials.list", json!([])).await;
    assert!(listed[0]["credentialId"] == id && !listed.to_string().contains("hush"));
    assert_eq!(view.ok("credentials.list", json!(["anthropic"])).await, json!([]));
    assert_eq!(view.ok("credentials.verify", json!(["openai"])).await["ok"], true);

    let source = json!({"kind": "key", "provider": "openai", "credentialId": id, "label": "Mine"});
    let draft =
        json!({"name": "Quick", "harness": "codex", "model": OTHER_MODEL, "source": source});
    let preset = view.ok("presets.add", json!([draft])).await["id"].take();
    view.ok("presets.update", json!([preset, {"name": "Slow"}])).await;
    let listed = view.ok("presets.list", json!([])).await;
    assert_eq!((&listed[0]["name"], &listed[0]["source"]), (&json!("Slow"), &source));
    assert_eq!(view.ok("presets.remove", json!([preset])).await["removed"], true);
    assert_eq!(view.ok("credentials.remove", json!([id])).await["removed"], true);
}
