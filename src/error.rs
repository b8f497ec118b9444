//! The crate's error type.

use std::fmt::Display;

/// Why a call failed. The text names the place and, where there is one, the remedy.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, name or value was not acceptable. The command exits with 2.
    #[error("{0}")]
    Input(String),
    /// The input was acceptable but the run failed, as when the state stops being finite. The command exits with 1.
    #[error("{0}")]
    Run(String),
}

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Puts a place, such as `scene.xml:12`, in front of the text.
    pub(crate) fn at(self, place: impl Display) -> Self {
        match self {
            Self::Input(text) => Self::Input(format!("{place}: {text}")),
            Self::Run(text) => Self::Run(format!("{place}: {text}")),
        }
    }
}

/// Builds an [`Error::Input`] from format arguments.
macro_rules! input_error {
    ($($words:tt)*) => { $crate::Error::Input(format!($($words)*)) };
}
pub(crate) use input_error;

/// The end of a message about an unknown name: the closest known one, or else the first few.
pub(crate) fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    /// Similarity, from 0 to 1, below which a suggestion would mislead.
    const CLOSE_ENOUGH: f64 = 0.5;
    /// How many names are listed when none is close.
    const LISTED: usize = 12;

    let known: Vec<&str> = known.into_iter().collect();
    let wanted: String = unknown.chars().take(200).flat_map(char::to_lowercase).collect();
    let scored = known.iter().map(|name| (strsim::normalized_damerau_levenshtein(&wanted, &name.to_lowercase()), name));
    match scored.rev().max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= CLOSE_ENOUGH => format!("did you mean `{name}`?"),
        Some(_) if known.len() > LISTED => format!("the choices include {}", known[..LISTED].join(", ")),
        Some(_) => format!("the choices are {}", known.join(", ")),
        None => "there are none".to_owned(),
    }
}
