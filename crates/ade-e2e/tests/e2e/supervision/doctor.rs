//! The health report, of a runtime that is well, ill, hung or gone.

use ade_e2e::{Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::doctor::{EventMode, Report};
use ade_sdk::{ErrorCode, SUPPORTED_RUNTIME_RANGE};
use anyhow::Result;
use serde_json::json;

use super::{expect, fails};
use crate::support::{CURRENT, EVERY_RUNTIME, at_once, held_turn};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, a_hung_runtime_holds_up_neither_doctor_nor_dispose),
        Scenario::new(EVERY_RUNTIME, every_field_is_filled_in),
        Scenario::new(CURRENT, trouble_shows),
    ]
}

fn scopes(report: &Report) -> Vec<&str> {
    report.recent_errors.iter().map(|error| error.scope.as_str()).collect()
}

async fn every_field_is_filled_in(lab: Lab) -> Result<()> {
    let (ade, _thread) = lab.open("open").await?;
    ade.threads().open("archived", lab.options()).await?;
    ade.threads().archive("archived").await?;
    let (process, mut events) = (lab.runtime_process()?, ade.events());
    let (is_real, is_old) = (lab.backend().is_real(), lab.backend().is_old());
    let version = if is_old { "1.2.77" } else { "1.2.123" };
    let binary = if is_real { lab.runtime().join("bin/ade") } else { lab.runtime().into() };
    let root = is_real.then(|| lab.runtime().join("native"));

    // A first probe of the providers can outlast the time that `doctor` gives it.
    ade.providers().status().await?;
    let report = ade.doctor().await?;
    assert!(report.providers[&lab.provider().into()].installed);
    let mut expected = json!({
        "ok": true,
        "sdkVersion": env!("CARGO_PKG_VERSION"),
        "binary": {
            "path": binary, "version": format!("ade {version}"), "source": "option",
            "checksumVerified": false,
        },
        "runtime": {
            "source": "explicit", "binaryPath": binary, "version": format!("ade {version}"),
            "runtimeRoot": root, "nodeModulesPath": root.as_ref().map(|root| root.join("node_modules")),
            "signature": null, "downloadedThisSession": false, "checksumVerified": false,
            "compatibility": {
                "supported": !is_old, "range": SUPPORTED_RUNTIME_RANGE, "version": version,
                "note": null,
            },
        },
        "socket": {
            "path": lab.socket()?, "connected": true, "runtimeVersion": version, "pid": process.pid,
        },
        "events": {"mode": "push", "epoch": report.events.epoch.as_ref().unwrap(), "gapsRecovered": 0},
        "providers": report.providers,
        "logins": "machine",
        "threads": {"tracked": 2, "live": 2},
        "recentErrors": [],
    });
    assert_eq!(json!(report), expected);

    process.kill();
    expect(&mut events, &["closed", "was ended by SIGKILL"]).await;
    let report = ade.doctor().await?;
    assert_eq!(scopes(&report), ["transport", "runtime"]);
    let last = &report.recent_errors[1];
    assert!(last.message.contains("SIGKILL") && last.at.ends_with('Z'), "{last:?}");
    for (field, value) in [
        ("/ok", json!(false)),
        ("/socket/connected", json!(false)),
        ("/socket/pid", json!(null)),
        ("/events/mode", json!("unavailable")),
        ("/providers", json!({})),
        ("/threads/live", json!(0)),
        ("/recentErrors", json!(report.recent_errors)),
    ] {
        *expected.pointer_mut(field).unwrap() = value;
    }
    assert_eq!(json!(report), expected);
    Ok(ade.dispose().await?)
}

async fn trouble_shows(lab: Lab) -> Result<()> {
    let ade = lab.builder().auto_restart(at_once()).start().await?;
    let (first, mut events) = (ade.doctor().await?, ade.events());
    lab.runtime_process()?.kill();
    expect(&mut events, &["closed", "was ended by SIGKILL", "restart 1 ok", "reconnected"]).await;
    let control = lab.control().await?;
    ade.threads().open("kept", lab.options()).await?;
    control.forget(&ade.threads().open("lost", lab.options()).await?.id()).await?;
    let report = ade.doctor().await?;
    assert!(report.ok && report.events.epoch != first.events.epoch);
    assert_eq!(
        (report.events.gaps_recovered, report.socket.pid),
        (1, Some(lab.runtime_process()?.pid))
    );
    assert_eq!((report.threads.tracked, report.threads.live), (2, 1));

    control.answer("modelCatalog", Answer::result(json!({"groups": []}))).await?;
    let report = ade.doctor().await?;
    assert!(!report.ok && report.socket.connected && !report.providers.is_empty());

    for n in 0..22 {
        control.answer("list", Answer::error(format!("Locked {n}"))).await?;
        assert_eq!(ade.doctor().await?.threads.live, 0);
    }
    control.answer("list", Answer::normal()).await?;
    let report = ade.doctor().await?;
    assert_eq!(scopes(&report), ["list"; 20]);
    assert!(report.recent_errors[0].message.ends_with("Locked 2"));
    Ok(ade.dispose().await?)
}

async fn a_hung_runtime_holds_up_neither_doctor_nor_dispose(lab: Lab) -> Result<()> {
    let owner = lab.builder().start().await?;
    let (adopter, thread) = lab.open("a").await?;
    let _turn = held_turn(&thread).await?;
    lab.control().await?.set_reading(false).await?;
    let (report, disposed) = tokio::join!(owner.doctor(), adopter.dispose());
    fails(disposed, ErrorCode::RpcTimeout, &["transcripts"]);
    let report = report?;
    assert_eq!((report.ok, report.events.mode), (false, EventMode::Push));
    assert!(["list", "providers.status"].iter().all(|scope| scopes(&report).contains(scope)));
    lab.control().await?.set_reading(true).await?;
    Ok(owner.dispose().await?)
}
