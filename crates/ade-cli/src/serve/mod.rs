//! `ade-chat serve`: a chat page on loopback.

use ade_sdk::{Ade, Error, ErrorCode, Result};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port to listen on [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

/// Serves until the future is dropped, which a signal does. The caller disposes the client.
pub(crate) async fn run(_ade: &Ade, Args { port }: Args) -> Result<()> {
    Err(Error::new(ErrorCode::Unsupported, format!("nothing is served yet, on port {port:?}")))
}
