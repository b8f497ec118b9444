//! What a caller says about the columns of a recording.

/// How to read recordings and files of controls.
///
/// ```
/// let options = stiction::RecordingOptions::default().column("Pos X", "block.x [mm]").skip("trigger.x");
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RecordingOptions {
    /// Each header, and what to read it as; nothing, for a column to skip.
    pub(super) columns: Vec<(String, String)>,
    pub(super) rate: Option<f64>,
    pub(super) span: Option<[f64; 2]>,
}

impl RecordingOptions {
    /// Reads the column headed `theirs` as `ours`, which is `time`, `frame` or a quantity, perhaps with a unit in
    /// brackets. A minus before a quantity negates the column.
    ///
    /// `theirs` may be in any letter case and leave out the header's unit. `#3` is the third column.
    #[must_use]
    pub fn column(mut self, theirs: &str, ours: &str) -> Self {
        self.columns.push((theirs.trim().to_owned(), ours.trim().to_owned()));
        self
    }

    /// Leaves out the column headed `theirs`, with no warning.
    #[must_use]
    pub fn skip(self, theirs: &str) -> Self {
        self.column(theirs, "")
    }

    /// With whichever of a rate and a span is given.
    pub(crate) fn timed(rate: Option<f64>, span: Option<[f64; 2]>) -> Self {
        Self { rate, span, ..Self::default() }
    }

    /// Takes the times from a rate (Hz). A column `frame` numbers the rows, and without one they are evenly spaced.
    #[must_use]
    pub fn rate(self, hertz: f64) -> Self {
        Self { rate: Some(hertz), ..self }
    }

    /// Keeps only the rows from one time to another (s). Either may be infinite.
    #[must_use]
    pub fn span(self, from: f64, to: f64) -> Self {
        Self { span: Some([from, to]), ..self }
    }
}
