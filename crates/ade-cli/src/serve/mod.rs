//! `ade-chat serve`: a chat page on loopback, and the reference host of the bridge.

mod assets;
mod guard;
mod socket;

use std::io::{self, Write};
use std::net::Ipv4Addr;

use ade_sdk::bridge::Bridge;
use ade_sdk::{Ade, Error, ErrorCode, Result};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use tokio::net::TcpListener;

use self::guard::Guard;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port to listen on [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

/// Serves until the future is dropped, which a signal does. The caller disposes the client.
pub(crate) async fn run(ade: &Ade, Args { port }: Args) -> Result<()> {
    let port = port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|cause| {
        let message = format!("cannot listen on 127.0.0.1:{port}: {cause}; pass another --port");
        Error::new(ErrorCode::InvalidOption, message)
    })?;
    // Whoever has the token is the user, who may use every thread and model.
    serve(listener, Bridge::builder(ade.clone()).build())
        .await
        .map_err(|cause| Error::new(ErrorCode::TransportClosed, format!("cannot serve: {cause}")))
}

async fn serve(listener: TcpListener, bridge: Bridge) -> io::Result<()> {
    let guard = Guard::new(listener.local_addr()?.port())?;
    let routes = assets::routes(guard.token())
        .merge(Router::new().route("/ws", get(socket::upgrade)).with_state(bridge))
        .layer(middleware::from_fn_with_state(guard.clone(), guard::admit));
    writeln!(io::stdout(), "{}", guard.address())?;
    let listener = listener.tap_io(|stream| {
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%error, "a connection's small messages may be delayed");
        }
    });
    axum::serve(listener, routes).await
}
