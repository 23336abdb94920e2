//! The end-to-end suite. `cargo xtask test-e2e` runs it.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod conversation;
mod launch;
mod release;
mod sandbox;
mod smoke;

fn main() -> std::process::ExitCode {
    ade_e2e::suite::main([
        release::scenarios(),
        conversation::scenarios(),
        launch::scenarios(),
        sandbox::scenarios(),
        smoke::scenarios(),
    ])
}
