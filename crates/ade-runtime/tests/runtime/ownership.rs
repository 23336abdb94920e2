use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use ade_paths::Home;
use ade_runtime::Endpoint;
use serde_json::json;

use crate::support::{Lab, ask, is_reaped, is_running, kill, wait_until};

fn stamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

/// A runtime whose owner was killed.
fn abandoned_runtime(lab: &Lab) -> u32 {
    let mut host = lab.host(&[]);
    let pid = host.owned_pid();
    host.process.kill().unwrap();
    pid
}

#[tokio::test]
async fn of_processes_that_start_together_one_spawns_and_the_rest_adopt() {
    let lab = Lab::new();
    lab.runtime("echo >> starts").await;
    let mut hosts = [lab.host(&[]), lab.host(&[]), lab.host(&[])];
    let mut reports = hosts.each_mut().map(|host| host.report());
    reports.sort();
    let pid = &lab.record()["pid"];
    let expected = ["adopted", "adopted", "owns"].map(|role| format!("{role} {pid} explicit"));
    assert_eq!(reports, expected);
    assert_eq!(fs::read_to_string(lab.at("starts")).unwrap(), "\n");
}

#[tokio::test]
async fn an_adopter_that_leaves_changes_nothing() {
    let lab = Lab::new();
    let (mut stream, child) = lab.spawn(&lab.runtime("").await).await;
    let record = lab.record();
    assert_eq!(lab.host(&[]).report(), format!("adopted {} explicit", child.pid()));
    assert_eq!(ask(&mut stream, "pid").await, child.pid());
    assert_eq!(lab.record(), record);
    child.stop().await;
}

#[tokio::test]
async fn a_socket_that_answers_is_adopted_whatever_the_pidfile_says() {
    let lab = Lab::new();
    let binary = lab.runtime("").await;
    let (_stream, child) = lab.spawn(&binary).await;
    let mut alias = Lab::new();
    std::os::unix::fs::symlink(&lab.home, alias.at("link")).unwrap();
    alias.home = Home::new(alias.at("link")).unwrap();
    assert!(alias.acquire(&binary).await.unwrap().child.is_none());

    fs::remove_file(lab.pidfile()).unwrap();
    let mut adopted = lab.acquire(&binary).await.unwrap();
    assert_eq!(ask(&mut adopted.stream, "pid").await, child.pid());
    child.stop().await;
}

#[tokio::test]
async fn a_start_right_after_a_drop_never_adopts_the_dying_runtime() {
    for (prelude, rounds) in [("", 20), ("trap '' TERM", 1)] {
        let lab = Lab::new();
        let binary = lab.runtime(prelude).await;
        let (_, mut child) = lab.spawn(&binary).await;
        for _ in 0..rounds {
            let old = child;
            old.signal_stop();
            child = lab.spawn(&binary).await.1;
            assert!(!is_running(old.pid()));
            old.stop().await;
            assert_eq!(lab.record()["pid"], child.pid(), "the old owner took the new pidfile");
        }
        kill(child.pid());
        child.stop().await;
    }
}

#[tokio::test]
async fn a_runtime_whose_owner_died_is_ended_with_its_tree() {
    let lab = Lab::new();
    let binary = lab.runtime("").await;
    let stale = abandoned_runtime(&lab);
    let mut stream = Endpoint::for_home(&lab.home).unwrap().connect().await.unwrap();
    let provider = ask(&mut stream, "provider").await;

    let (_stream, child) = lab.spawn(&binary).await;
    assert!(!is_running(stale) && !is_running(provider));
    child.stop().await;
}

#[tokio::test]
async fn what_outlives_both_owner_and_runtime_is_ended_by_its_own_home() {
    let (lab, copy) = (Lab::new(), Lab::new());
    let binary = lab.runtime("").await;
    let stale = abandoned_runtime(&lab);
    let mut stream = Endpoint::for_home(&lab.home).unwrap().connect().await.unwrap();
    let provider = ask(&mut stream, "willing-provider").await;
    kill(stale);
    wait_until("the runtime has ended", || !is_running(stale));
    let mut stranger =
        Command::new("/bin/sleep").arg("120").env("ADE_HOME", lab.home.as_path()).spawn().unwrap();

    copy.write("home/runtime.pid", &lab.record().to_string());
    copy.spawn(&binary).await.1.stop().await;
    assert!(is_running(provider));
    lab.spawn(&binary).await.1.stop().await;
    assert!(!is_running(provider));
    assert_eq!(stranger.try_wait().unwrap(), None);
    stranger.kill().unwrap();
    stranger.wait().unwrap();
}

#[tokio::test]
async fn a_runtime_that_no_longer_listens_is_replaced() {
    let lab = Lab::new();
    let binary = lab.runtime("").await;
    let (_stream, deaf) = lab.spawn(&binary).await;
    fs::remove_file(lab.at("home/sock/ade.sock")).unwrap();
    let (_stream, child) = lab.spawn(&binary).await;
    assert_eq!(deaf.exited().await.signal.as_deref(), Some("SIGTERM"));
    child.stop().await;
}

#[tokio::test]
async fn a_record_that_proves_nothing_is_replaced_and_nobody_is_signalled() {
    let lab = Lab::new();
    let binary = lab.runtime("").await;
    let mut ended = Command::new("/bin/sh").args(["-c", ":"]).spawn().unwrap();
    ended.wait().unwrap();
    let mut stranger = Command::new("/bin/sleep").arg("120").spawn().unwrap();
    let record = |pid: i64| {
        let socket = lab.at("home/sock/ade.sock");
        let now = stamp(SystemTime::now());
        json!({ "pid": pid, "socketPath": socket, "parentPid": ended.id(), "startedAt": now })
    };
    let pids = [ended.id().into(), stranger.id().into(), std::process::id().into(), 1 << 40];
    let damaged = ["", "{", "[]", r#"{"pid":"7"}"#].map(str::to_owned);
    for content in pids.map(|pid| record(pid).to_string()).into_iter().chain(damaged) {
        lab.write("home/runtime.pid", &content);
        let (_stream, child) = lab.spawn(&binary).await;
        assert_eq!(lab.record()["pid"], child.pid(), "{content}");
        child.stop().await;
    }
    assert_eq!(stranger.try_wait().unwrap(), None);
    stranger.kill().unwrap();
    stranger.wait().unwrap();
}

#[tokio::test]
async fn a_process_that_did_not_start_when_the_record_says_is_left_alone() {
    let lab = Lab::new();
    let binary = lab.runtime("").await;
    let suspect = abandoned_runtime(&lab);
    let mut record = lab.record();
    fs::remove_file(lab.at("home/sock/ade.sock")).unwrap();
    let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
    for started_at in [stamp(now - hour), stamp(now + hour), "soon".into()] {
        record["startedAt"] = started_at.into();
        lab.write("home/runtime.pid", &record.to_string());
        lab.spawn(&binary).await.1.stop().await;
        assert!(is_running(suspect), "{record}");
    }

    // The same process is ended once the time agrees, however the file was saved.
    record["startedAt"] = stamp(now).into();
    lab.write("home/runtime.pid", &format!("\u{feff}{record:#}\n").replace('\n', "\r\n"));
    lab.spawn(&binary).await.1.stop().await;
    assert!(!is_running(suspect));
}

#[tokio::test]
async fn a_copied_home_starts_its_own_runtime_and_spares_the_originals() {
    let (original, copy) = (Lab::new(), Lab::new());
    let binary = original.runtime("").await;
    let (mut stream, first) = original.spawn(&binary).await;
    copy.write("home/runtime.pid", &original.record().to_string());
    let (_stream, second) = copy.spawn(&binary).await;
    assert_eq!(ask(&mut stream, "pid").await, first.pid());
    let pids = [first.pid(), second.pid()];
    drop((first, second));
    wait_until("both are reaped", || pids.into_iter().all(is_reaped));
}
