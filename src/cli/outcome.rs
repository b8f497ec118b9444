//! What a command found, and how that reaches standard output, standard error and the exit status.

use std::io::{self, ErrorKind, Write};

use serde_json::{Value, json};

use crate::diagnostic::{Diagnostic, messages};
use crate::error::Error;

pub(super) const SUCCESS: u8 = 0;
pub(super) const RUN_FAILED: u8 = 1;
pub(super) const BAD_INPUT: u8 = 2;

/// The result of a command, in both its forms.
pub(super) struct Outcome {
    /// An object, to which `warnings` and `diagnostics` are added.
    pub json: Value,
    /// For a person, ending in a newline.
    pub text: String,
    pub diagnostics: Vec<Diagnostic>,
    /// Why the run counts as failed, although it has a result to show.
    pub failure: Option<String>,
}

impl Outcome {
    /// Prints one form, and returns the exit status.
    pub fn print(mut self, as_json: bool) -> u8 {
        let written = if as_json {
            self.json["warnings"] = messages(&self.diagnostics).into();
            self.json["diagnostics"] = json!(self.diagnostics);
            write_out(&format!("{:#}\n", self.json))
        } else {
            let written = write_out(&printable(&self.text));
            self.diagnostics.iter().for_each(|own| tell("warning", &format!("{} [{}]", own.message, own.code)));
            written
        };
        match written {
            // A reader that has seen enough, such as `head`, is no failure.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                print_error(&Error::Run(format!("cannot write to standard output: {error}")))
            }
            _ => self.failure.map_or(SUCCESS, |failure| print_error(&Error::Run(failure))),
        }
    }
}

/// Prints an error, and returns its exit status.
pub(super) fn print_error(error: &Error) -> u8 {
    tell("error", &error.to_string());
    match error {
        Error::Input(_) => BAD_INPUT,
        Error::Run(_) => RUN_FAILED,
    }
}

fn write_out(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

fn tell(label: &str, message: &str) {
    // `eprintln!` would panic on a closed pipe, and there is nowhere else to report one.
    let _ = writeln!(io::stderr(), "{label}: {}", printable(message));
}

/// Keeps names from a file from steering the terminal.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}
