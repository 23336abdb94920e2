//! A support bot with one tool, no other rights and a budget. Each customer's conversation goes on from run to run.
//!
//! ```text
//! cargo run -p ade-sdk --features tools --example support_bot -- ana "Where is order 7?"
//! ```
#![allow(clippy::print_stdout, reason = "a program's own output")]

use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::{Ade, Budget, ErrorKind, OpenOptions, Permissions, Provider, Tool, ToolContext};
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Order {
    /// The number on the receipt.
    id: u32,
}

/// The customer comes from the thread's key, so the model cannot ask for another's order.
async fn find_order(order: Order, call: ToolContext) -> Result<&'static str, String> {
    match (call.thread_key(), order.id) {
        ("ana", 7) => Ok("It ships today."),
        (_, id) => Err(format!("this customer has no order {id}")),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (customer, question) = args.next().zip(args.next()).ok_or("give a name and a question")?;

    let ade = Ade::builder("./.ade").start().await?;
    let options = OpenOptions::new()
        .model(Provider::Codex, "openai/gpt-5.5")
        .instructions("You answer questions about the customer's orders. Be brief.")
        .budget(Budget::tokens(80_000))
        .permissions(Permissions::ToolsOnly)
        .tool(Tool::new("find_order", "Look an order up", find_order));
    let thread = ade.threads().open(&customer, options).await?;

    match thread.send(question).await {
        Ok(turn) => println!("{}", turn.finish().await?.text),
        Err(error) if error.kind() == ErrorKind::Budget => println!("A person will take over."),
        Err(error) => return Err(error.into()),
    }
    println!("({} tokens so far)", thread.usage().total_tokens);
    Ok(ade.dispose().await?)
}
