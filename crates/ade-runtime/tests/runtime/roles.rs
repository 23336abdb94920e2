//! The parts that this test binary plays when it is run again as a child.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use ade_paths::Home;
use ade_runtime::{Environment, Resolver, acquire};

use crate::support::ask;

pub(crate) const ARGUMENTS: [&str; 4] = ["--exact", "roles::play", "--ignored", "--nocapture"];

#[test]
#[ignore = "not a test: the entry point of the stand-in processes"]
fn play() {
    // Nothing is left running after a failed test.
    thread::spawn(|| {
        thread::sleep(Duration::from_secs(120));
        process::exit(99);
    });
    if let Ok(socket) = env::var("PLAY_RUNTIME_ON") {
        for connection in UnixListener::bind(socket).unwrap().incoming() {
            thread::spawn(|| serve(&connection?));
        }
    } else if let Ok(home) = env::var("PLAY_HOST_OF") {
        let outcome = host(&Home::new(home).unwrap());
        eprintln!("{}", outcome.map_or_else(|error| error.to_string(), |()| "left".into()));
    }
}

/// A runtime that answers one-word requests. It has no watchdog, so it can go stale.
fn serve(mut connection: &UnixStream) -> io::Result<()> {
    for request in BufReader::new(connection).lines() {
        let reply = match request?.as_str() {
            "pid" => process::id(),
            "provider" => provider(Command::new("/bin/sh").process_group(0)),
            "willing-provider" => willing_provider(),
            "unmarked-provider" => provider(Command::new("/bin/sh").process_group(0).env_clear()),
            "unmarked-helper" => provider(Command::new("/bin/sh").env_clear()),
            "flood" => {
                io::stdout().write_all(&[0xff; 2 << 20])?;
                io::stderr().write_all(&[0xff; 2 << 20])?;
                0
            }
            "fail" => {
                eprint!("out of memory");
                process::exit(3)
            }
            other => panic!("unknown request {other}"),
        };
        writeln!(connection, "{reply}")?;
    }
    Ok(())
}

/// Starts a process that ignores SIGTERM and keeps the runtime's stderr open.
#[allow(clippy::zombie_processes, reason = "it has to outlive its parent")]
fn provider(shell: &mut Command) -> u32 {
    let script = "trap '' TERM; echo ready; /bin/sleep 120; :";
    let mut child = shell.args(["-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    child.id()
}

/// Starts a process that ends on SIGTERM, and that this runtime would leave behind.
#[allow(clippy::zombie_processes, reason = "it has to outlive its parent")]
fn willing_provider() -> u32 {
    Command::new("/bin/sleep").arg("120").process_group(0).spawn().unwrap().id()
}

/// An application that reports on stderr what it got, and leaves when its input closes.
#[tokio::main(flavor = "current_thread")]
async fn host(home: &Home) -> ade_runtime::Result<()> {
    let environment = match env::var("HOST_REMOVES").as_deref() {
        Ok("*") => Environment::new().set("KEPT", "yes").clear(),
        Ok(name) => Environment::new().remove(name),
        Err(_) => Environment::new(),
    };
    let resolver = match env::var("HOST_RELEASE_URL") {
        Ok(url) => Resolver::new().search_from(home.as_path()).release_url(url),
        Err(_) => Resolver::new().runtime(env::var("HOST_RUNTIME").unwrap()),
    };
    let binary = resolver.resolve(home, &environment).await?;
    let mut runtime = acquire(home, &binary, &environment).await?;
    let pid = ask(&mut runtime.stream, "pid").await;
    let role = if runtime.child.is_some() { "owns" } else { "adopted" };
    eprintln!("{role} {pid} {}", binary.source.as_str());
    if env::var_os("HOST_DROPS_AND_EXITS").is_some() {
        eprintln!("{}", ask(&mut runtime.stream, "willing-provider").await);
        drop(runtime);
        process::exit(0);
    }
    io::stdin().lines().for_each(drop);
    if let Some(child) = runtime.child {
        child.stop().await;
    }
    Ok(())
}
