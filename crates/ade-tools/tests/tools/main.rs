//! The tool server, over real HTTP on loopback.
#![cfg(test)]

mod admission;
mod arguments;
mod calls;
mod cancellation;
mod client;
mod definitions;
mod images;

use std::convert::Infallible;

use ade_tools::{Tool, ToolContext, ToolServer};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::client::Client;

#[derive(Deserialize, JsonSchema)]
struct NoArgs {}

#[derive(Deserialize, JsonSchema)]
struct Words {
    /// What to say.
    text: String,
}

async fn echo(words: Words, context: ToolContext) -> Result<String, Infallible> {
    Ok(format!("{}: {}", context.thread_key(), words.text))
}

fn echo_named(name: &str) -> Tool {
    Tool::new(name, "Says it back", echo)
}

/// A server with these tools for the thread `main`, and that thread's client.
async fn serving(tools: Vec<Tool>) -> (ToolServer, Client) {
    let server = ToolServer::bind(0).await.unwrap();
    server.serve("main", "main-token", tools, |_| false);
    let client = Client::new(server.port(), "main-token");
    (server, client)
}
