use std::error::Error as _;
use std::sync::Arc;

use ade_protocol::ErrorCode;
use ade_rpc::{Connection, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::server::*;

#[tokio::test]
async fn closing_either_end_fails_every_call() {
    for by_runtime in [true, false] {
        // More calls than the socket and the queue before it hold.
        let (connection, mut server) = connect(64);
        let connection = Arc::new(connection);
        let mut calls = JoinSet::new();
        for number in 0..600 {
            let connection = connection.clone();
            calls.spawn(async move { connection.call(&echo(number)).await });
        }
        server.request().await.unwrap();
        if by_runtime {
            drop(server)
        } else {
            connection.close()
        }
        for outcome in soon(calls.join_all()).await {
            assert_eq!(outcome.unwrap_err().code(), ErrorCode::TransportClosed);
        }
        assert!(connection.is_closed());
        assert!(matches!(soon(connection.call(&echo("late"))).await, Err(Error::Closed(_))));
    }
}

#[tokio::test]
async fn closing_or_dropping_hangs_up() {
    let (connection, mut server) = connect(1 << 16);
    connection.close();
    assert_eq!(soon(server.request()).await, None);

    let (connection, mut server) = connect(1 << 16);
    drop(connection);
    assert_eq!(soon(server.request()).await, None);
    assert_eq!(soon(server.delivered.recv()).await, None);
}

#[tokio::test]
async fn the_last_reply_before_the_end_counts_and_a_cut_line_does_not() {
    let (connection, mut server) = connect(1 << 16);
    let serve = async {
        let request = server.request().await.unwrap();
        server.write(reply(&request) + &delta("cut")[..40]).await;
        server.socket.shutdown().await.unwrap();
    };
    let call = echo("last");
    assert_eq!(tokio::join!(connection.call(&call), serve).0.unwrap(), "last");
    assert!(matches!(soon(connection.closed()).await, Error::Closed(None)));
    assert_eq!(server.delivered.recv().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_loses_none_of_the_events_that_were_already_sent() {
    let (connection, mut server) = connect(1 << 20);
    server.write(delta("a").repeat(3000)).await;
    drop(server.socket);
    assert!(matches!(soon(connection.call(&echo("a"))).await, Err(Error::Closed(_))));
    assert_eq!(server.delivered.len(), 3000);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_ends_a_connection_that_stays_readable() {
    let (silent, _kept_open) = tokio::io::duplex(1);
    let (broken, _) = tokio::io::duplex(1);
    let connection = Connection::open(tokio::io::join(silent, broken), drop);
    let error = soon(connection.call(&echo("a"))).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::TransportClosed);
    assert_eq!(error.source().unwrap().to_string(), "broken pipe");
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_event_handler_leaves_no_call_hanging() {
    let (near, mut far) = tokio::io::duplex(1 << 16);
    let (handled, mut was_handled) = mpsc::unbounded_channel();
    let connection = Connection::open(near, move |_| {
        handled.send(()).unwrap();
        panic!("a fault in the handler");
    });
    let serve = async {
        far.read_u8().await.unwrap();
        far.write_all(delta("a").as_bytes()).await.unwrap();
        was_handled.recv().await.unwrap();
    };
    let call = echo("a");
    let outcome = soon(async { tokio::join!(connection.call(&call), serve) }).await.0;
    assert!(matches!(outcome, Err(Error::Closed(_))));
}
