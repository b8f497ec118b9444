//! The slopes of a kick's local laws, as a sparse map from its multipliers to the entries of a covector.

use super::Slot;
use crate::math::spatial::Spatial;

/// What takes a slope: an entry of the covector, or a component of what a link collects.
#[derive(Clone, Copy, Debug)]
pub(super) enum Sink {
    Slot(Slot),
    /// The link's displacement.
    Place(usize, usize),
    /// Its twist at the mean velocity.
    Mean(usize, usize),
}

/// How a row's law depends on the mean twist of a link, and on its twist after the kick.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowOnLink {
    pub row: usize,
    pub link: usize,
    pub by_mean: Spatial<f64>,
    pub by_after: Spatial<f64>,
}

/// Each term adds a multiplier times a slope to a sink. Slopes of zero are left out.
#[derive(Clone, Debug, Default)]
pub(super) struct Terms {
    /// Of the law of a row.
    pub rows: Vec<(usize, Sink, f64)>,
    /// Of the balance of one velocity, by its place among the island's nodes.
    pub dofs: Vec<(usize, Sink, f64)>,
    /// Of the wrench that a link needs.
    pub links: Vec<(usize, Sink, Spatial<f64>)>,
    pub rows_on_links: Vec<RowOnLink>,
}

impl Terms {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.dofs.clear();
        self.links.clear();
        self.rows_on_links.clear();
    }

    #[inline]
    pub fn add_row(&mut self, row: usize, sink: Sink, slope: f64) {
        self.rows.extend((slope != 0.0).then_some((row, sink, slope)));
    }

    #[inline]
    pub fn add_dof(&mut self, place: usize, sink: Sink, slope: f64) {
        self.dofs.extend((slope != 0.0).then_some((place, sink, slope)));
    }

    #[inline]
    pub fn add_link(&mut self, link: usize, sink: Sink, slope: Spatial<f64>) {
        self.links.extend((slope != Spatial::zero()).then_some((link, sink, slope)));
    }
}

impl Sink {
    #[inline]
    pub fn parameter(column: usize) -> Self {
        Self::Slot(Slot::Parameter(column))
    }
}
