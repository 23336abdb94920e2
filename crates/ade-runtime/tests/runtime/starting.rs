use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::{fs, thread};

use ade_paths::Home;
use ade_runtime::{Child, Endpoint, Environment, Error, acquire, probe_version};
use tokio::io::AsyncWriteExt;

use crate::support::{Lab, ask, assert_error, eventually, is_reaped, mode, unix_pid, wait_until};

#[tokio::test]
async fn a_start_runs_the_embedded_profile_in_its_own_group_and_records_it() {
    let lab = Lab::new();
    let (mut stream, child) = lab.spawn(&lab.runtime(r#"echo "$@" > arguments"#).await).await;
    let socket = format!("{}/sock/ade.sock", lab.home);
    let arguments = fs::read_to_string(lab.at("arguments")).unwrap();
    assert_eq!(arguments, format!("runtime run --socket {socket} --profile embedded\n"));
    assert_eq!(ask(&mut stream, "pid").await, child.pid());
    let pid = unix_pid(child.pid());
    assert_eq!(rustix::process::getpgid(Some(pid)), Ok(pid));

    let record = lab.record();
    assert_eq!((&record["version"], &record["pid"]), (&1.into(), &child.pid().into()));
    assert_eq!(record["parentPid"], std::process::id());
    assert_eq!(record["socketPath"], socket);
    humantime::parse_rfc3339(record["startedAt"].as_str().unwrap()).unwrap();
    let modes = [mode(lab.pidfile()), mode(&lab.home), mode(lab.at("home/sock"))];
    assert_eq!(modes, [0o600, 0o700, 0o700]);
    child.stop().await;
}

#[tokio::test]
async fn an_early_exit_gives_its_code_and_reason() {
    let lab = Lab::new();
    for (body, words) in [
        ("echo 'no licence' >&2; exit 1", ["code 1", "no licence"]),
        ("printf 'said on stdout'; exit 0", ["code 0", "said on stdout"]),
        ("kill -9 $$", ["SIGKILL", "printed nothing"]),
        ("/bin/sleep 120 & printf 'pipe held' >&2; exit 7", ["code 7", "pipe held"]),
    ] {
        let error = lab.acquire(&lab.program(body).await).await.unwrap_err();
        assert_error(&error, "spawn_failed", &words);
        assert!(!lab.pidfile().exists());
    }
}

#[tokio::test]
async fn a_binary_that_cannot_run_is_named() {
    let lab = Lab::new();
    let binary = lab.runtime("").await;
    let path = binary.path.to_str().unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
    assert_error(&lab.acquire(&binary).await.unwrap_err(), "spawn_failed", &[path, "denied"]);
    fs::remove_file(path).unwrap();
    assert_error(&lab.acquire(&binary).await.unwrap_err(), "spawn_failed", &[path, "No such"]);
}

#[tokio::test]
async fn floods_of_output_block_nothing_and_leave_a_small_tail() {
    let lab = Lab::new();
    fs::write(lab.at("noise"), vec![0xff; 2 << 20]).unwrap();
    let (mut stream, child) = lab.spawn(&lab.runtime("cat noise; cat noise >&2").await).await;
    ask(&mut stream, "flood").await;
    stream.write_all(b"fail\n").await.unwrap();
    let tail = child.exited().await.error.unwrap();
    assert!(tail.ends_with("out of memory") && tail.len() < 10_000, "{} bytes", tail.len());
    child.stop().await;

    let noisy = lab.program("cat noise >&2; echo the reason >&2; exit 1").await;
    let message = lab.acquire(&noisy).await.unwrap_err().to_string();
    assert!(message.ends_with("the reason") && message.len() < 10_000);
}

#[tokio::test]
async fn a_runtime_that_never_listens_is_ended_at_the_deadline() {
    let lab = Lab::new();
    let binary = lab.program("echo stuck >&2; echo $$ > n; mv n pid; exec /bin/sleep 120").await;
    let (outcome, ()) = tokio::join!(lab.acquire(&binary), async {
        eventually("it runs", || lab.at("pid").exists() && lab.pidfile().exists()).await;
        tokio::time::pause();
    });
    assert_error(&outcome.unwrap_err(), "connect_failed", &["60 s", "stuck"]);
    assert!(is_reaped(fs::read_to_string(lab.at("pid")).unwrap().trim().parse().unwrap()));
}

#[tokio::test]
async fn a_dropped_start_leaves_no_process_and_frees_the_home() {
    let lab = Lab::new();
    let slow = lab.program("trap '' TERM; echo $$ > n; mv n pid; exec /bin/sleep 120").await;
    let (home, environment) = (lab.home.clone(), Environment::new());
    let start = tokio::spawn(async move { acquire(&home, &slow, &environment).await });
    eventually("it runs", || lab.at("pid").exists() && lab.pidfile().exists()).await;
    start.abort();
    assert!(start.await.unwrap_err().is_cancelled());

    let pid = fs::read_to_string(lab.at("pid")).unwrap().trim().parse().unwrap();
    wait_until("it is gone", || is_reaped(pid) && !lab.pidfile().exists());
    lab.spawn(&lab.runtime("").await).await.1.stop().await;
}

#[tokio::test]
async fn the_runtime_outlives_the_thread_and_the_async_runtime_that_started_it() {
    let lab = Lab::new();
    let binary = lab.runtime("").await;
    let child = thread::scope(|scope| {
        let start = || {
            let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build();
            tokio.unwrap().block_on(lab.spawn(&binary)).1
        };
        scope.spawn(start).join().unwrap()
    });
    let mut stream = Endpoint::for_home(&lab.home).unwrap().connect().await.unwrap();
    assert_eq!(ask(&mut stream, "pid").await, child.pid());
    assert!(!child.has_exited());
    child.stop().await;
}

#[tokio::test]
async fn long_homes_get_a_socket_that_fits() {
    for name in ["a".repeat(150), "é".repeat(60)] {
        let mut lab = Lab::new();
        lab.home = Home::new(lab.at(&name)).unwrap();
        lab.runtime("").await;
        let tmp = lab.at("t");
        let mut host = lab.host(&[("TMPDIR", tmp.to_str().unwrap())]);
        host.owned_pid();
        let socket = lab.record()["socketPath"].as_str().unwrap().to_owned();
        assert!(socket.len() <= 103 && socket.starts_with(tmp.to_str().unwrap()), "{socket}");

        // A client with another TMPDIR derives another socket, and must not start a second runtime.
        let other = lab.host(&[("TMPDIR", lab.at("u").to_str().unwrap())]).report();
        assert!(other.starts_with("adopted"), "{other}");
        let refusal = lab.host(&[("TMPDIR", lab.home.as_str())]).report();
        assert!(refusal.contains("shorten the home or TMPDIR"), "{refusal}");
    }
}

#[tokio::test]
async fn a_dead_socket_is_cleared_but_another_file_is_not() {
    let lab = Lab::new();
    let binary = lab.runtime("").await;
    let socket = lab.write("home/sock/ade.sock", "precious");
    assert_eq!(lab.acquire(&binary).await.unwrap_err().code(), "spawn_failed");
    assert_eq!(fs::read_to_string(&socket).unwrap(), "precious");
    assert_eq!(mode(lab.at("home/sock")), 0o700);

    fs::remove_file(&socket).unwrap();
    lab.spawn(&binary).await.1.stop().await;
    assert!(socket.exists(), "the stand-in leaves its socket behind");
    lab.spawn(&binary).await.1.stop().await;
}

#[tokio::test]
async fn attaching_connects_once() {
    let lab = Lab::new();
    let endpoint = Endpoint::at(lab.at("given.sock"));
    assert_error(&endpoint.connect().await.unwrap_err(), "connect_failed", &["given.sock"]);
    let listener = UnixListener::bind(endpoint.as_path()).unwrap();
    let _stream = endpoint.connect().await.unwrap();
    listener.accept().unwrap();
}

#[tokio::test]
async fn the_version_is_the_last_line_of_a_successful_run() {
    let lab = Lab::new();
    for (body, expected) in [
        (r#"echo warning; echo "ade $1 $ADE_CLI_NO_DELEGATE"; echo"#, Some("ade --version 1")),
        ("echo ade 1.2.77; exit 1", None),
        ("true", None),
    ] {
        let version = probe_version(&lab.program(body).await, &Environment::new()).await;
        assert_eq!(version.as_deref(), expected);
    }
}

const _: fn() = || {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<Child>();
    shareable::<Error>();
};
