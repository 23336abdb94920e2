//! `ade-chat serve`: a chat page on loopback, and the reference host of the bridge.

mod assets;
mod guard;
mod prose;
mod socket;

use std::future::ready;
use std::io::{self, Write};
use std::net::Ipv4Addr;

use ade_sdk::bridge::{Bridge, Opening};
use ade_sdk::{Ade, Fallback, OpenOptions, PermissionPolicy, Provider};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use tokio::net::TcpListener;

use self::guard::Guard;
use crate::failure::{Failure, Outcome};
use crate::open::OpenArgs;

#[derive(clap::Args)]
#[command(mut_arg("provider", chosen_in_page::<Provider>))]
#[command(mut_arg("model", chosen_in_page::<String>), mut_arg("title", chosen_in_page::<String>))]
#[command(mut_arg("account", of_one_provider))]
pub(crate) struct Args {
    /// The port to listen on [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    #[command(flatten)]
    open: OpenArgs,
}

fn chosen_in_page<T: Clone + Send + Sync + 'static>(arg: clap::Arg) -> clap::Arg {
    arg.hide(true).value_parser(|_: &str| Err::<T, _>("choose it in the page"))
}

fn of_one_provider(arg: clap::Arg) -> clap::Arg {
    let advice = "the page has every provider; use `ade-chat accounts --default ID`";
    arg.hide(true).value_parser(move |_: &str| Err::<String, _>(advice))
}

/// Serves until the future is dropped, which a signal does. The caller disposes the client.
pub(crate) async fn run(ade: &Ade, Args { port, open }: Args) -> Outcome {
    // Claude asks only where there is a handler. This one leaves each request to the page.
    let options = open.options()?.on_request(|_, _| async { None });
    let has_policy = open.permissions()?.is_some();
    // Whoever has the token is the user, who may use every thread and model.
    let bridge = Bridge::builder(ade.clone())
        .allow_forks(async |_| true)
        .open_options(move |asked| ready(Ok(with_choices(options.clone(), asked, has_policy))))
        .build();
    let port = port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|cause| {
        Failure::invalid(format!("cannot listen on 127.0.0.1:{port}: {cause}; pass another --port"))
    })?;
    serve(listener, bridge).await.map_err(|cause| Failure::io("serve the page", cause))
}

/// The command line's options, and for a new thread what was chosen in the page.
fn with_choices(mut options: OpenOptions, asked: Opening, has_policy: bool) -> OpenOptions {
    let Some((provider, model)) = asked.provider.zip(asked.model) else { return options };
    // By its own rules, Claude asks no question and fetches nothing.
    if provider == Provider::Claude && !has_policy {
        options = options.permissions(PermissionPolicy::new(Fallback::Ask));
    }
    let options = asked.title.into_iter().fold(options.model(provider, model), OpenOptions::title);
    asked.reasoning_effort.into_iter().fold(options, OpenOptions::reasoning_effort)
}

async fn serve(listener: TcpListener, bridge: Bridge) -> io::Result<()> {
    let guard = Guard::new(listener.local_addr()?.port())?;
    let routes = assets::routes(guard.token())
        .merge(Router::new().route("/ws", get(socket::upgrade)).with_state(bridge))
        .merge(prose::routes())
        .layer(middleware::from_fn_with_state(guard.clone(), guard::admit));
    writeln!(io::stdout(), "{}", guard.address())?;
    let listener = listener.tap_io(|stream| {
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%error, "a connection's small messages may be delayed");
        }
    });
    axum::serve(listener, routes).await
}
