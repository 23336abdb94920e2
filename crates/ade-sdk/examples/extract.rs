//! Turns a customer's message into a Rust value.
//!
//! ```text
//! cargo run -p ade-sdk --example extract -- "Order 7 came broken, and the wedding is tomorrow!"
//! ```
#![allow(clippy::print_stdout, reason = "a program's own output")]

use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::{Ade, OpenOptions, Provider};
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Topic {
    Delivery,
    Damage,
    Billing,
    Other,
}

#[derive(Deserialize, JsonSchema)]
struct Ticket {
    topic: Topic,
    /// From 1, can wait, to 5, needs an answer within the hour.
    #[schemars(range(min = 1, max = 5))]
    urgency: u8,
    /// The numbers of the orders that the message names.
    orders: Vec<u32>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let message = std::env::args().nth(1).ok_or("give a customer's message")?;

    let ade = Ade::builder("./.ade").start().await?;
    let options = OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5");
    let thread = ade.threads().open("extract", options).await?;
    let answer = thread.ask(format!("File a ticket for this message:\n\n{message}")).await;
    // The next message gets a conversation of its own.
    ade.threads().delete("extract").await?;
    ade.dispose().await?;

    let Ticket { topic, urgency, orders } = answer?;
    println!("{topic:?}, urgency {urgency}, orders {orders:?}");
    Ok(())
}
