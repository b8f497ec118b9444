//! What a page holds, and how that becomes HTML.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::MOST_ROWS;
use super::film::Reel;
use super::plot::Plot;
use super::shapes::Shapes;

/// The version of the data in a page.
const FORMAT_VERSION: u32 = 1;

/// The characters of a name that are shown.
const LONGEST_NAME: usize = 80;

/// The characters of a warning that are shown.
const LONGEST_WARNING: usize = 1000;

const STYLE: &str = concat!(include_str!("vendor/uPlot.min.css"), include_str!("web/page.css"));

/// One scope, in which each file may use those before it.
const SCRIPT: &str = concat!(
    include_str!("web/common.js"),
    include_str!("web/plots.js"),
    include_str!("web/film.js"),
    include_str!("web/shapes.js"),
    include_str!("web/contacts.js"),
    include_str!("web/strips.js"),
    include_str!("web/camera.js"),
    include_str!("web/viewer.js"),
    include_str!("web/player.js"),
    include_str!("web/page.js"),
);

/// Whether a result can be used as it is.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Tone {
    Good,
    Doubtful,
    #[default]
    Bad,
}

/// Everything that the scripts are given.
#[derive(Default, Serialize)]
pub(super) struct Page {
    /// `Simulation`, `Identification` or `Optimisation`.
    pub kind: &'static str,
    /// The model's name, and that of the file which the command was given. Either may be empty.
    pub title: String,
    pub file: String,
    /// How it ended, in words.
    pub verdict: String,
    pub tone: Tone,
    /// The headline figures: a label, a value and a unit.
    pub facts: Vec<(&'static str, Value, &'static str)>,
    pub warnings: Vec<String>,
    /// What the page leaves out to stay small.
    pub notes: Vec<String>,
    pub shapes: Shapes,
    /// What stands above the replay.
    pub summary: Vec<Section>,
    /// The runs, of which one is shown at a time.
    pub views: Vec<View>,
    /// What stands below it.
    pub details: Vec<Section>,
}

/// A replay, with the plots that share its clock.
#[derive(Serialize)]
pub(super) struct View {
    pub name: String,
    pub film: Reel,
    pub plots: Vec<Plot>,
}

#[derive(Default, Serialize)]
pub(super) struct Section {
    pub title: &'static str,
    /// How to read it.
    pub caption: &'static str,
    pub tables: Vec<Table>,
    pub plots: Vec<Plot>,
}

/// Rows of text and numbers. A cell that is a pair of numbers is a range.
#[derive(Serialize)]
pub(super) struct Table {
    headings: Vec<String>,
    rows: Vec<Vec<Value>>,
    left_out: usize,
    /// Whether its numbers, from -1 to 1, colour their cells.
    is_shaded: bool,
    /// For each row, the view that it opens.
    views: Vec<Option<usize>>,
}

impl Table {
    pub fn new<Row: Into<Vec<Value>>>(headings: &[&str], rows: impl IntoIterator<Item = Row>) -> Self {
        let (headings, mut rest) = (headings.iter().map(|text| shown(text)).collect(), rows.into_iter());
        let rows = rest.by_ref().take(MOST_ROWS).map(Into::into).collect();
        Self { headings, rows, left_out: rest.count(), is_shaded: false, views: Vec::new() }
    }

    pub fn opening(self, views: impl Iterator<Item = Option<usize>>) -> Self {
        Self { views: views.take(MOST_ROWS).collect(), ..self }
    }

    pub fn shaded(self) -> Self {
        Self { is_shaded: true, ..self }
    }
}

/// Little-endian numbers, which are written as Base64.
#[derive(Default)]
pub(super) struct Packed(Vec<u8>);

impl<const WIDTH: usize> FromIterator<[u8; WIDTH]> for Packed {
    fn from_iter<Numbers: IntoIterator<Item = [u8; WIDTH]>>(numbers: Numbers) -> Self {
        Self(numbers.into_iter().flatten().collect())
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

/// A name from a user's file, cut in the middle if it is too long to show.
pub(super) fn shown(name: &str) -> String {
    shortened(name, LONGEST_NAME)
}

fn shortened(text: &str, most: usize) -> String {
    let letters = Vec::from_iter(text.chars());
    if letters.len() <= most {
        return text.to_owned();
    }
    letters[..most / 2].iter().chain(&['…']).chain(&letters[letters.len() - most / 2..]).collect()
}

impl Page {
    /// The whole file. Users' text goes only into its JSON, which the scripts never read as markup.
    pub fn into_html(mut self) -> String {
        if self.warnings.len() > MOST_ROWS {
            self.notes.push(format!("{MOST_ROWS} of the {} warnings are shown.", self.warnings.len()));
        }
        self.warnings = self.warnings.iter().take(MOST_ROWS).map(|text| shortened(text, LONGEST_WARNING)).collect();
        (self.title, self.verdict) = (shown(&self.title), shortened(&self.verdict, LONGEST_WARNING));
        self.file = shown(&self.file);
        self.notes.append(&mut self.shapes.notes);
        let mut data = serde_json::json!({"format_version": FORMAT_VERSION, "page": self});
        data["page"]["is_good"] = matches!(self.tone, Tone::Good).into();
        format!(
            include_str!("web/page.html"),
            style = STYLE,
            version = env!("CARGO_PKG_VERSION"),
            three_licence = include_str!("vendor/LICENSE-three"),
            uplot_licence = include_str!("vendor/LICENSE-uplot"),
            // With no `<`, nothing in it can end its element.
            data = data.to_string().replace('<', "\\u003c"),
            libraries = include_str!("vendor/bundle.min.js"),
            script = SCRIPT,
        )
    }
}
