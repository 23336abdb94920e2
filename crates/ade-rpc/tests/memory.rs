//! Alone in its program, since it counts every allocation of the process.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "helpers of tests")]

#[path = "connection/server.rs"]
#[allow(dead_code, reason = "shared with the other tests")]
mod server;

use std::alloc::System;

use ade_rpc::{Connection, Error};
use server::*;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const ROUNDS: usize = 1000;

fn bytes_in_use() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated.saturating_sub(stats.bytes_deallocated)
}

/// Gives up calls at each stage: unwritten, written, and out of time. None is ever answered.
async fn abandon_calls(connection: &Connection, server: &mut Server, rounds: usize) {
    let (call, hasty) = (echo("a"), Echo::<1> { say: "a".into() });
    for _ in 0..rounds {
        tokio::select! {
            biased;
            _ = connection.call(&call) => unreachable!(),
            () = async {} => {}
        }
        tokio::select! {
            _ = connection.call(&call) => unreachable!(),
            _ = server.request() => {}
        }
        let (outcome, _) = tokio::join!(connection.call(&hasty), server.request());
        assert!(matches!(outcome, Err(Error::TimedOut(..))));
    }
    server.round_trip(connection, "").await;
}

// The paused clock moves only when all tasks are idle, so a hasty call is always written first.
#[tokio::test(start_paused = true)]
async fn abandoned_calls_and_long_lines_leave_nothing_behind() {
    let (connection, mut server) = connect(1 << 10);
    abandon_calls(&connection, &mut server, 50).await;
    let before = bytes_in_use();
    abandon_calls(&connection, &mut server, ROUNDS).await;
    server.round_trip(&connection, "x".repeat(4 << 20) + "\n").await;

    // A call that is remembered costs some 300 bytes. jsonrpsee frees them in a task of its own.
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
    while bytes_in_use() > before + 100 * ROUNDS {
        assert!(std::time::Instant::now() < deadline, "{} bytes kept", bytes_in_use() - before);
        server.round_trip(&connection, "").await;
    }
}
