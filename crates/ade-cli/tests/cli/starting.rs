use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use crate::User;

#[test]
fn a_runtime_that_exits_gives_its_reason() {
    let user = User::new();
    // A shell writes it: a file that this process had open could not be run by another's child.
    let script = r#"printf '#!/bin/sh\necho "the licence has $STATE" >&2\nexit 3\n' > broken"#;
    let mut shell = std::process::Command::new("sh");
    assert!(shell.args(["-c", script]).current_dir(user.0.path()).status().unwrap().success());
    fs::set_permissions(user.0.path().join("broken"), PermissionsExt::from_mode(0o755)).unwrap();

    let run = user.run(&["--env", "STATE=expired", "list", "--runtime", "broken", "--env=A=1"], "");
    run.fails(1, "spawn_failed", "the licence has expired");
    assert!(run.stderr.starts_with("error: ") && run.stdout.is_empty(), "{run:?}");
    assert!(user.0.path().join(".ade-chat").is_dir());
}

#[test]
fn a_missing_runtime_or_a_bad_home_is_explained() {
    let user = User::new();
    user.run(&["doctor", "--no-download"], "").fails(1, "runtime_unavailable", "Looked for");
    user.run(&["--runtime", "nowhere", "list"], "").fails(1, "binary_not_found", "nowhere");
    user.run(&["--home", ".ade", "list"], "").fails(1, "invalid_option", ".ade");
}

#[test]
fn a_download_is_announced_and_checked() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let targets = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];
    let sums = targets.map(|target| {
        let sum = "0".repeat(64);
        format!("{sum}  ade-{target}\n{sum}  ade-{target}.native.tar.gz\n")
    });
    let body = sums.concat();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            head.take_while(|line| !line.is_empty()).for_each(drop);
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}", body.len());
            write!(stream, "{head}\r\nConnection: close\r\n\r\n{body}").unwrap();
        }
    });
    let run = User::new().run(&["list", "--release-url", &url], "");
    assert!(run.stderr.starts_with("note: downloading ade-"), "{run:?}");
    run.fails(1, "checksum_mismatch", "");
}
