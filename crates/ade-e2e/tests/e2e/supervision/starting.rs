//! The builder's options take effect, and a start that fails says why.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use ade_e2e::{Lab, Scenario, suite};
use ade_mock::Answer;
use ade_sdk::{
    ErrorCode, Logins, PackagedOptions, RuntimeSource, SUPPORTED_RUNTIME_RANGE,
    resolve_packaged_runtime,
};
use anyhow::Result;
use futures_util::FutureExt;
use serde_json::json;

use super::{builder_at, expect, fails, launcher, searching, target};
use crate::support::{CURRENT, MOCKS, REAL, eventually, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, each_source_of_a_runtime_is_used),
        Scenario::new(REAL, the_real_package_is_found_and_judged),
        Scenario::new(CURRENT, a_failed_start_says_why),
        Scenario::new(CURRENT, the_version_is_judged),
        Scenario::new(MOCKS, switches_reach_the_runtime),
        Scenario::new(CURRENT, a_dropped_start_leaves_nothing),
        Scenario::new(CURRENT, the_runtime_outlives_the_thread_that_started_it),
    ]
}

async fn each_source_of_a_runtime_is_used(lab: Lab) -> Result<()> {
    let at = |path: &str| lab.dir().join(path);
    let package = |dir: &str| {
        launcher(&lab, &format!("{dir}/bin/ade"), "").unwrap();
        fs::create_dir_all(at(dir).join("native/node_modules")).unwrap();
        fs::write(at(dir).join("package.json"), "{}").unwrap();
        Some(at(dir).join("native"))
    };
    let packaged = |dir| resolve_packaged_runtime(at("res"), &PackagedOptions::new().dir(dir));
    let shipped = package("res/whole");
    let installed = package(&format!("app/node_modules/@ade-dev/runtime-{}", target()));
    launcher(&lab, "res/half/bin/ade", "")?;
    fails(packaged("half"), ErrorCode::BinaryNotFound, &["node_modules"]);
    launcher(&lab, "tools/ade", "")?;

    use RuntimeSource::{BundledPackage, Explicit, Packaged, Path};
    let (search, pinned, native) = (searching(&lab), lab.builder(), at("res/whole/native"));
    for (builder, source, root) in [
        (search.clone().packaged(packaged("whole")?), Packaged, &shipped),
        (search.clone().search_from(at("app/src")), BundledPackage, &installed),
        (search.packaged(packaged("absent")?).env("PATH", at("tools")), Path, &None),
        (pinned.clone().runtime_root(&native), Explicit, &shipped),
        (pinned.runtime_node_modules(native.join("node_modules")), Explicit, &shipped),
    ] {
        let ade = builder.start().await?;
        let report = ade.doctor().await?;
        assert_eq!((report.runtime.source, &report.runtime.runtime_root), (source, root));
        assert_eq!(report.binary.source, if source == Path { "path" } else { "option" });
        let env = lab.control().await?.process().await?.env;
        let modules = root.as_ref().map(|root| root.join("node_modules"));
        assert_eq!(env.get("ADE_RUNTIME_ROOT").map(Into::into), *root);
        assert_eq!(env.get("ADE_RUNTIME_NODE_MODULES").map(Into::into), modules);
        assert_eq!(report.runtime.node_modules_path, modules);
        ade.dispose().await?;
    }
    Ok(())
}

async fn the_real_package_is_found_and_judged(lab: Lab) -> Result<()> {
    let (app, native) = (lab.dir().join("app"), lab.runtime().join("native"));
    let scope = app.join("node_modules/@ade-dev");
    fs::create_dir_all(&scope)?;
    symlink(lab.runtime(), scope.join(format!("runtime-{}", target())))?;
    symlink(lab.runtime(), lab.dir().join("shipped"))?;
    let shipped = resolve_packaged_runtime(lab.dir(), &PackagedOptions::new().dir("shipped"))?;
    // Outside its package, the binary runs only if it is told where its tree is.
    let bare = lab.dir().join("bare-ade");
    fs::copy(lab.runtime().join("bin/ade"), &bare)?;
    let pinned = lab.builder().runtime(bare);
    let path = format!("{}:{}", lab.runtime().join("bin").display(), lab.env()["PATH"]);

    for (builder, source) in [
        (searching(&lab).search_from(app), RuntimeSource::BundledPackage),
        (searching(&lab).env("PATH", path), RuntimeSource::Path),
        (searching(&lab).packaged(shipped), RuntimeSource::Packaged),
        (pinned.clone().runtime_root(&native), RuntimeSource::Explicit),
        (pinned.runtime_node_modules(native.join("node_modules")), RuntimeSource::Explicit),
    ] {
        let ade = builder.start().await?;
        assert_eq!(ade.doctor().await?.runtime.source, source);
        ade.threads().open("a", lab.options()).await?;
        ade.dispose().await?;
    }
    let strict = lab.builder().require_compatible_runtime(true);
    fails(
        strict.start().await,
        ErrorCode::RuntimeIncompatible,
        &["1.2.77", SUPPORTED_RUNTIME_RANGE],
    );
    Ok(())
}

async fn a_failed_start_says_why(lab: Lab) -> Result<()> {
    use ErrorCode::{BinaryNotFound, ConnectFailed, HandshakeFailed, InvalidOption, SpawnFailed};
    let (absent, text) = (lab.dir().join("absent"), lab.dir().join("notes.txt"));
    fs::write(&text, "not a program")?;
    let home = lab.home().display().to_string();
    let places =
        ["node_modules/@ade-dev/runtime-", &home, "PATH (/usr/bin:/bin)", "downloads are off"];
    for (builder, code, words) in [
        (searching(&lab), ErrorCode::RuntimeUnavailable, &places[..]),
        (lab.builder().runtime(&absent), BinaryNotFound, &["absent"]),
        (lab.builder().runtime_root(&absent), BinaryNotFound, &["absent"]),
        (lab.builder().runtime(&text), SpawnFailed, &["notes.txt"]),
        (lab.builder().attach(&absent), ConnectFailed, &["absent"]),
        (lab.builder().env("A=B", "c"), InvalidOption, &["A="]),
        (lab.builder().instructions(" "), InvalidOption, &["instructions"]),
        (searching(&lab).channel("../v1"), InvalidOption, &["channel"]),
        (builder_at(&lab, &text), InvalidOption, &["notes.txt"]),
    ] {
        fails(builder.start().await, code, words);
    }
    let outside_tokio = lab.builder();
    let outcome = std::thread::spawn(|| outside_tokio.start().now_or_never()).join().unwrap();
    fails(outcome.unwrap(), InvalidOption, &["tokio"]);

    for (answer, words) in [
        (Answer::error("Go away."), &["Go away."][..]),
        (Answer::exit(3, "no database"), &["code 3", "no database"]),
    ] {
        lab.script(|script| script.answer("ade/initialize", answer)).await?;
        fails(lab.builder().start().await, HandshakeFailed, words);
        assert!(lab.processes()?.is_empty());
    }
    lab.script(|script| script.exit_at_start(1, "the licence has lapsed")).await?;
    fails(lab.builder().start().await, SpawnFailed, &["code 1", "the licence has lapsed"]);
    assert!(!lab.home().join("runtime.pid").exists());
    Ok(())
}

async fn the_version_is_judged(lab: Lab) -> Result<()> {
    let strict = lab.builder().auto_restart(true).require_compatible_runtime(true);
    let warnings = || suite::log().matches("outside the supported range").count();
    for (version, supported, has_note) in [
        ("1.2.82", true, false),
        ("0.0.0", true, true),
        ("1.2.81", false, false),
        ("2.0.0", false, false),
        ("nightly", false, true),
    ] {
        lab.script(|script| script.version(version)).await?;
        if !supported {
            let words = [version, SUPPORTED_RUNTIME_RANGE];
            fails(strict.clone().start().await, ErrorCode::RuntimeIncompatible, &words);
            assert!(lab.processes()?.is_empty());
        }
        let before = warnings();
        let ade = strict.clone().require_compatible_runtime(supported).start().await?;
        let found = ade.doctor().await?.runtime.compatibility;
        assert_eq!((found.supported, found.note.is_some()), (supported, has_note), "{version}");
        assert_eq!(found.version.as_deref(), Some(version));
        let mut events = ade.events();
        lab.control().await?.cut().await?;
        expect(&mut events, &["closed", "reconnected"]).await;
        assert_eq!(warnings() - before, usize::from(!supported));
        ade.dispose().await?;
    }
    Ok(())
}

async fn switches_reach_the_runtime(lab: Lab) -> Result<()> {
    let switches = [
        "ADE_DISABLE_TOOLS_FETCH",
        "ADE_DISABLE_PRODUCT_ANALYTICS",
        "ADE_CURSOR_RELAY_API_BASE_URL",
        "ADE_EMBEDDED_PROVIDER_LOGINS",
    ];
    let plain = switches.iter().fold(lab.builder(), |builder, name| builder.env_remove(name));
    let offline = plain.clone().allow_download(false);
    let open = offline.clone().provider_downloads(true).analytics(true).relay(true);
    let isolated = offline.logins(Logins::Isolated);
    for (builder, values, logins) in [
        (plain, json!([null, "1", "off://relay", "machine"]), Logins::Machine),
        (open, json!([null, null, null, "machine"]), Logins::Machine),
        (isolated, json!(["1", "1", "off://relay", "isolated"]), Logins::Isolated),
    ] {
        let ade = builder.start().await?;
        let env = lab.control().await?.process().await?.env;
        assert_eq!(json!(switches.map(|name| env.get(name))), values);
        assert_eq!(ade.doctor().await?.logins, Some(logins));
        ade.dispose().await?;
    }

    let ade = lab.builder().instructions("Be brief.").start().await?;
    for (key, options) in [("a", lab.options()), ("b", lab.options().instructions("Be kind."))] {
        say(&ade.threads().open(key, options).await?, "Hello").await?;
    }
    let messages = lab.control().await?.messages().await?;
    let instructions: Vec<_> = messages.iter().map(|sent| sent.instructions.as_deref()).collect();
    assert_eq!(instructions, [Some("Be brief."), Some("Be kind.")]);
    Ok(ade.dispose().await?)
}

/// Once before the runtime listens, and once in the middle of the handshake.
async fn a_dropped_start_leaves_nothing(lab: Lab) -> Result<()> {
    lab.script(|script| script.start_delay(Duration::from_secs(600))).await?;
    tokio::select! {
        outcome = lab.builder().start() => panic!("{outcome:?}"),
        () = eventually(async || lab.runtime_process().is_ok()) => {}
    }
    lab.no_process_left().await?;

    let held = Answer::hold();
    lab.script(|script| script.start_delay(Duration::ZERO).answer("ade/initialize", held)).await?;
    tokio::select! {
        outcome = lab.builder().start() => panic!("{outcome:?}"),
        () = eventually(async || lab.wait_for_hold().await.is_ok()) => {}
    }
    lab.no_process_left().await?;

    lab.script(|script| script.answer("ade/initialize", Answer::normal())).await?;
    let (ade, thread) = lab.open("a").await?;
    assert_eq!(say(&thread, "{{say Up}}").await?, "Up");
    Ok(ade.dispose().await?)
}

async fn the_runtime_outlives_the_thread_that_started_it(lab: Lab) -> Result<()> {
    let (tokio, builder) = (tokio::runtime::Handle::current(), lab.builder());
    let ade = std::thread::spawn(move || tokio.block_on(builder.start())).join().unwrap()?;
    let thread = ade.threads().open("a", lab.options()).await?;
    assert_eq!(say(&thread, "{{say Alive}}").await?, "Alive");
    Ok(ade.dispose().await?)
}
