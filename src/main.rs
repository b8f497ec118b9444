//! The `stiction` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(stiction::run_command(std::env::args_os()))
}
