use std::thread;

use ade_runtime::Stream;
use tokio::io::AsyncWriteExt;

use crate::support::{Lab, ask, is_reaped, is_running, kill, wait_until};

const STUBBORN: &str = "trap '' TERM";

async fn start_all(stream: &mut Stream, kinds: &[&str]) -> Vec<u32> {
    let mut pids = Vec::new();
    for kind in kinds {
        pids.push(ask(stream, kind).await);
    }
    assert!(pids.iter().copied().all(is_running));
    pids
}

#[tokio::test]
async fn a_stop_ends_the_whole_tree_and_reaps_it() {
    for (prelude, signal) in [("", "SIGTERM"), (STUBBORN, "SIGKILL")] {
        let lab = Lab::new();
        let (mut stream, child) = lab.spawn(&lab.runtime(prelude).await).await;
        let tree = start_all(&mut stream, &["provider", "unmarked-provider"]).await;
        child.stop().await;
        assert!(is_reaped(child.pid()) && child.has_exited());
        assert!(!tree.into_iter().any(is_running));
        assert!(!lab.pidfile().exists());
        assert_eq!(child.exited().await.signal.as_deref(), Some(signal));
        child.stop().await;
    }
}

#[tokio::test]
async fn a_drop_outside_any_async_runtime_does_the_same() {
    let lab = Lab::new();
    let (mut stream, child) = lab.spawn(&lab.runtime(STUBBORN).await).await;
    let tree = start_all(&mut stream, &["provider", "unmarked-provider"]).await;
    let pid = child.pid();
    thread::spawn(|| drop(child)).join().unwrap();
    wait_until("the tree is gone", || is_reaped(pid) && !lab.pidfile().exists());
    assert!(!tree.into_iter().any(is_running));
}

#[tokio::test]
async fn a_host_that_drops_and_exits_at_once_leaves_no_provider() {
    let lab = Lab::new();
    lab.runtime("").await;
    let mut host = lab.host(&[("HOST_DROPS_AND_EXITS", "1")]);
    let (runtime, provider) = (host.owned_pid(), host.report().parse().unwrap());
    drop(host);
    wait_until("both have ended", || !is_running(runtime) && !is_running(provider));
}

#[tokio::test]
async fn a_stop_whose_future_is_dropped_still_finishes() {
    let lab = Lab::new();
    let (_stream, child) = lab.spawn(&lab.runtime("").await).await;
    tokio::select! {
        biased;
        () = child.stop() => {}
        () = std::future::ready(()) => {}
    }
    wait_until("it is reaped", || is_reaped(child.pid()));
}

#[tokio::test]
async fn a_crash_takes_its_orphans_along_and_no_others() {
    let (lab, other_lab) = (Lab::new(), Lab::new());
    let (mut stream, child) = lab.spawn(&lab.runtime("").await).await;
    let (mut other_stream, other) = other_lab.spawn(&other_lab.runtime("").await).await;
    let orphans = start_all(&mut stream, &["provider", "unmarked-helper"]).await;
    let bystander = ask(&mut other_stream, "provider").await;

    kill(child.pid());
    let exit = child.exited().await;
    assert_eq!((exit.code, exit.signal.as_deref()), (None, Some("SIGKILL")));
    wait_until("it is cleaned up unasked", || is_reaped(child.pid()) && !lab.pidfile().exists());
    assert!(!orphans.into_iter().any(is_running));
    assert!(is_running(bystander) && !other.has_exited());
    other.stop().await;
}

#[tokio::test]
async fn every_waiter_gets_the_exit_with_its_reason() {
    let lab = Lab::new();
    let (mut stream, child) = lab.spawn(&lab.runtime("").await).await;
    let (first, second, sent) =
        tokio::join!(child.exited(), child.exited(), stream.write_all(b"fail\n"));
    sent.unwrap();
    child.stop().await;
    assert_eq!([&first, &second], [&child.exited().await; 2]);
    let json = serde_json::to_string(&first).unwrap();
    assert_eq!(json, r#"{"code":3,"signal":null,"error":"out of memory"}"#);
}
