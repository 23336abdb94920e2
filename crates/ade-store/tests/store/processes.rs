//! Other processes on the same home. Each is this test program, running [`writer`].

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use ade_paths::Home;
use ade_store::Store;

use crate::{SAMPLE, Site, record};

const AS_WRITER: [&str; 4] = ["--exact", "processes::writer", "--ignored", "--nocapture"];

/// Once its input is closed, inserts keys, counts each in `plain`, and reports it on stderr.
#[test]
#[ignore = "not a test: the other tests in this file run it as a child process"]
fn writer() {
    let Ok(home) = env::var("WRITER_HOME") else { return };
    let store = Store::open(&Home::new(home).unwrap()).unwrap();
    eprintln!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    for n in 0..env::var("WRITER_KEYS").unwrap().parse().unwrap() {
        let key = format!("{}-{n}", std::process::id());
        let counted = store.update("plain", |record| record.model.push('+'));
        if let Err(error) = counted.and_then(|_| store.insert(&key, None, record(&key))) {
            return eprintln!("{error}");
        }
        eprintln!("{key}");
    }
}

fn spawn(
    mut command: Command,
    site: &Site,
    keys: u32,
) -> (Child, impl Iterator<Item = String> + use<>) {
    command.args(AS_WRITER).env("WRITER_HOME", site.home.as_str());
    command.env("WRITER_KEYS", keys.to_string());
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    (child, lines)
}

fn this_program() -> Command {
    Command::new(env::current_exe().unwrap())
}

#[test]
fn two_processes_lose_no_key_and_no_update() {
    let site = Site::with(SAMPLE);
    let mut writers = [(); 2].map(|()| spawn(this_program(), &site, 40));
    writers.iter_mut().for_each(|(child, _)| drop(child.stdin.take()));
    let store = site.open();
    for (child, written) in &mut writers {
        for key in written {
            assert!(store.get(&key).unwrap().is_some(), "{key}");
        }
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(site.keys().len(), 82);
    assert_eq!(store.get("plain").unwrap().unwrap().model.matches('+').count(), 80);
}

#[test]
fn a_kill_during_a_write_loses_no_key_and_leaves_no_lock() {
    let site = Site::with(SAMPLE);
    let draft = site.path("threads.json.new");
    let mut acknowledged = site.keys();
    let mut caught_writing = 0;
    // A draft that is left shows that the kill came in the middle of a write.
    for _ in 0..500 {
        let (mut child, mut written) = spawn(this_program(), &site, 100);
        drop(child.stdin.take());
        acknowledged.extend(written.next());
        while !draft.exists() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();
        caught_writing += usize::from(draft.exists());
        let stored = site.keys();
        acknowledged.extend(written);
        for key in &acknowledged {
            assert!(stored.contains(key), "lost {key}");
        }
        if caught_writing == 5 {
            break;
        }
    }
    assert_eq!(caught_writing, 5);
    site.open().insert("after", None, record("after")).unwrap();
    assert_eq!(fs::read_dir(&site.home).unwrap().count(), 2, "only the store and its lock");
}

#[cfg(unix)]
#[test]
fn a_disk_that_fills_in_the_middle_of_a_write_loses_nothing() {
    let site = Site::with(SAMPLE);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 8; exec "$@""#, "sh"]);
    limited.arg(env::current_exe().unwrap());
    let (mut child, lines) = spawn(limited, &site, 1000);
    drop(child.stdin.take());
    let mut written: Vec<_> = lines.collect();
    child.wait().unwrap();
    let error = written.pop().unwrap();
    assert!(error.starts_with("could not write") && error.contains("threads.json"), "{error}");
    assert!(!written.is_empty());
    assert_eq!(site.keys().len(), 2 + written.len());
    assert!(!site.path("threads.json.new").exists());
}
