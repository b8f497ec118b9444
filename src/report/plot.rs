//! Plots, and the thinning of their lines.

use serde::Serialize;

use super::PLOT_BYTES;
use super::page::{Packed, shown};
use crate::model::quantity::{Frame, Target};
use crate::{Model, Quantity};

/// The points of one line: several for each pixel, which leaves room to zoom.
const MOST_POINTS: usize = 4000;

/// The quantities that share a plot.
const MOST_IN_A_PLOT: usize = 6;

/// The label of an axis that follows the replay.
pub(super) const TIME: &str = "time (s)";

#[derive(Default, Serialize)]
pub(super) struct Plot {
    pub title: String,
    /// The label of the horizontal axis.
    pub across: String,
    /// Of the vertical axis.
    pub unit: &'static str,
    /// Whether the vertical axis is logarithmic, where the values allow and span enough.
    pub prefers_log: bool,
    pub lines: Vec<Line>,
    pub guides: Vec<Guide>,
    /// Ranges of the horizontal axis to shade.
    pub bands: Vec<[f64; 2]>,
    /// A place on the horizontal axis to mark.
    pub mark: Option<f64>,
}

impl Plot {
    pub fn new(title: &str, across: &str, unit: &'static str, lines: Vec<Line>) -> Self {
        Self { title: shown(title), across: shown(across), unit, lines, ..Self::default() }
    }
}

/// A bound or a target, over a range of the horizontal axis.
#[derive(Serialize)]
pub(super) struct Guide {
    pub value: f64,
    pub span: [f64; 2],
    /// A place in the palette; a bound has none.
    pub colour: Option<usize>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Style {
    Solid,
    /// Each value holds until the next.
    Steps,
    Dots,
}

#[derive(Serialize)]
pub(super) struct Line {
    name: String,
    style: Style,
    /// A place in the palette.
    colour: usize,
    /// `x` and `y` in turn, as `f64`.
    points: Packed,
}

/// The points that each line may have, on a page with this many lines.
pub(super) fn points_for_each(lines: usize) -> usize {
    (PLOT_BYTES / size_of::<[f64; 2]>() / lines.max(1)).min(MOST_POINTS)
}

/// Thins a line as it comes. It keeps both ends, and the lowest and highest point of each stretch, so no peak is lost.
#[derive(Clone)]
pub(super) struct Thinner {
    /// The points in a stretch.
    stretch: usize,
    seen: usize,
    extremes: Option<[[f64; 2]; 2]>,
    last: Option<[f64; 2]>,
    kept: Vec<[f64; 2]>,
}

impl Thinner {
    /// For `count` points, of which about `most` are kept.
    pub fn new(count: usize, most: usize) -> Self {
        let stretch = if count <= most { 1 } else { count.div_ceil((most / 2).max(1)) };
        Self { stretch, seen: 0, extremes: None, last: None, kept: Vec::new() }
    }

    /// Thins points that are all at hand.
    pub fn of(points: impl ExactSizeIterator<Item = [f64; 2]>, most: usize) -> Self {
        let mut thinner = Self::new(points.len(), most);
        points.for_each(|point| thinner.push(point));
        thinner
    }

    /// Takes the next point, in order of `x`. One that is not finite is left out.
    pub fn push(&mut self, point: [f64; 2]) {
        if point.iter().all(|x| x.is_finite()) {
            if self.last.replace(point).is_none() {
                self.kept.push(point);
            }
            let [low, high] = self.extremes.get_or_insert([point; 2]);
            if point[1] < low[1] {
                *low = point;
            } else if point[1] > high[1] {
                *high = point;
            }
        }
        self.seen += 1;
        if self.seen.is_multiple_of(self.stretch) {
            self.end_stretch();
        }
    }

    fn end_stretch(&mut self) {
        if let Some([low, high]) = self.extremes.take() {
            self.kept.extend(if low[0] <= high[0] { [low, high] } else { [high, low] });
        }
        // A stretch of one point gives it twice.
        let tail = self.kept.len().saturating_sub(3);
        let mut newest = self.kept.split_off(tail);
        newest.dedup();
        self.kept.append(&mut newest);
    }

    pub fn into_line(mut self, name: &str, style: Style, colour: usize) -> Line {
        self.end_stretch();
        self.kept.extend(self.last.filter(|last| self.kept.last() != Some(last)));
        Line {
            name: shown(name),
            style,
            colour,
            points: self.kept.into_iter().flatten().map(f64::to_le_bytes).collect(),
        }
    }
}

/// Sorts quantities into plots, each with one unit and at most one body or site. Gives their titles and indices.
pub(super) fn grouped<'a>(model: &Model, quantities: impl IntoIterator<Item = &'a Quantity>) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for (index, quantity) in quantities.into_iter().enumerate() {
        let (unit, frame) = (quantity.unit(model), frame_of(quantity));
        let has_room = |group: &&mut Group| group.members.len() < MOST_IN_A_PLOT;
        match groups.iter_mut().filter(has_room).find(|group| (group.unit, group.frame) == (unit, frame)) {
            Some(group) => {
                group.title += &format!(", {quantity}");
                group.members.push(index);
            }
            None => groups.push(Group { title: quantity.to_string(), unit, frame, members: vec![index] }),
        }
    }
    groups
}

/// The quantities of one plot.
pub(super) struct Group {
    pub title: String,
    pub unit: &'static str,
    pub members: Vec<usize>,
    frame: Option<Frame>,
}

fn frame_of(quantity: &Quantity) -> Option<Frame> {
    if let Target::Frame(frame, _) = quantity.target { Some(frame) } else { None }
}
