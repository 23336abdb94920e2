//! The end-to-end suite. `cargo xtask test-e2e` runs it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod accounts;
mod agent;
mod cli;
mod commands;
mod continuing;
mod conversation;
mod errors;
mod faults;
mod history;
mod launch;
mod newer;
mod page;
mod plain_server;
mod policy;
mod queue;
mod races;
mod release;
mod safety;
mod sandbox;
mod service;
mod smoke;
mod storing;
mod supervision;
mod support;
mod threads;
mod turns;

fn main() -> std::process::ExitCode {
    ade_e2e::suite::main([
        release::scenarios(),
        conversation::scenarios(),
        agent::scenarios(),
        cli::scenarios(),
        service::scenarios(),
        history::scenarios(),
        page::scenarios(),
        supervision::scenarios(),
        threads::scenarios(),
        continuing::scenarios(),
        safety::scenarios(),
        policy::scenarios(),
        accounts::scenarios(),
        newer::scenarios(),
        errors::scenarios(),
        storing::scenarios(),
        faults::scenarios(),
        turns::scenarios(),
        commands::scenarios(),
        queue::scenarios(),
        races::scenarios(),
        launch::scenarios(),
        sandbox::scenarios(),
        smoke::scenarios(),
    ])
}
