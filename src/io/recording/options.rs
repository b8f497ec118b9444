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
}

impl RecordingOptions {
    /// Reads the column headed `theirs` as `ours`, which is `time` or a quantity, perhaps with a unit in brackets.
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
}
