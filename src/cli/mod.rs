//! The command line. Each command is a file with its `Args` and a `run` that returns an [`Outcome`].

mod bench;
mod check;
pub(crate) mod fit_output;
mod grad;
mod identify;
mod info;
mod interrupt;
mod optimize;
mod options;
mod outcome;
mod page;
pub(crate) mod plan_output;
mod progress;
mod simulate;
mod text;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use crate::error::{Error, Result};
use outcome::{BAD_INPUT, Outcome, SUCCESS};

/// More threads than any machine gains from; starting far more would look like a hang.
const MOST_THREADS: i64 = 1024;

const AFTER_HELP: &str = "\
Quantities have names such as block.x, block.vx, block.mass, friction and block+floor.force, in SI units and radians.
The exit status is 0 for success, 1 for a run that failed and 2 for bad input.";

/// A differentiable rigid-body simulator with exact Coulomb contact
#[derive(Parser)]
#[command(name = "stiction", bin_name = "stiction", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print one JSON object, with the warnings in it
    #[arg(long, global = true, help_heading = "General")]
    json: bool,

    /// The number of threads; results do not depend on it [default: one for each core]
    #[arg(long, global = true, value_name = "N", help_heading = "General", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MOST_THREADS))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    /// Describe a scene at its start state
    Info(info::Args),
    /// Run a scene
    Simulate(simulate::Args),
    /// Differentiate quantities at the end of a run by parameters and the start state
    Grad(grad::Args),
    /// Compare derivatives with finite differences
    Check(check::Args),
    /// Fit parameters to recordings
    Identify(identify::Args),
    /// Find the controls and variables that reach a goal
    Optimize(optimize::Args),
    /// Time the step and its derivatives
    Bench(bench::Args),
}

impl Cli {
    fn run(&self) -> Result<Outcome> {
        let run = || match &self.command {
            Command::Info(args) => info::run(args),
            Command::Simulate(args) => simulate::run(args),
            Command::Grad(args) => grad::run(args),
            Command::Check(args) => check::run(args),
            Command::Identify(args) => identify::run(args),
            Command::Optimize(args) => optimize::run(args),
            Command::Bench(args) => bench::run(args),
        };
        let Some(threads) = self.threads else { return run() };
        // A pool of its own, since a program that embeds the command may call it again with another count.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build();
        pool.map_err(|error| Error::Run(format!("--threads: cannot start {threads} threads: {error}")))?.install(run)
    }
}

/// Runs the command with these arguments, the program's name first, and returns its exit status.
#[doc(hidden)]
pub fn run_command(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.run().map_or_else(|error| outcome::print_error(&error), |outcome| outcome.print(cli.json)),
        Err(usage) => {
            // Nobody is left to tell if this fails.
            let _ = usage.print();
            if usage.use_stderr() { BAD_INPUT } else { SUCCESS }
        }
    }
}
