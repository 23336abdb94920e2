//! The mock runtime as a program.

fn main() -> std::process::ExitCode {
    ade_mock::run()
}
