//! The record of a step: every choice that the search made, and every solution that it found.
//!
//! Running the same operations in another scalar, with each solve replaced by its implicit derivative, gives the
//! derivative of the step. No iteration is ever differentiated, and no search is made twice.

use std::ops::Range;

use super::island::Island;
use super::rows::{Duty, Firmness, Purpose, Row, Subject};
use super::stage::Drift;
use crate::math::block::Part;

/// How long a substep lasts.
#[derive(Clone, Debug)]
pub(crate) enum Span {
    /// To the end of the step.
    Rest,
    /// A time (s) that is a fixed share of the rest, and so moves with an earlier impact.
    Share(f64),
    /// The time (s) at which the mean gap of these rows is zero.
    Located(f64, Range<usize>),
}

/// One operation. Ranges index the lists of the [`Trace`].
#[derive(Clone, Debug)]
pub(crate) enum Operation {
    /// The trees that the following drifts move, which have the whole step before them.
    Group(Range<usize>),
    /// The first drift of a substep.
    Lead(Span, Drift),
    Solve(Solved),
    /// The last drift of a substep.
    Trail(Drift),
}

/// An island and its solution.
#[derive(Clone, Debug)]
pub(crate) struct Solved {
    pub purpose: Purpose,
    pub trees: Range<usize>,
    pub rows: Range<usize>,
    pub velocity: Range<usize>,
    pub impulses: Range<usize>,
    /// Whether only a share of the solution was applied.
    pub is_limited: bool,
}

/// The operations of a step, with their data in flat lists.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trace {
    pub operations: Vec<Operation>,
    pub trees: Vec<usize>,
    pub rows: Vec<Row>,
    pub velocities: Vec<Part>,
    pub impulses: Vec<f64>,
    /// Whether its rows have been given other laws than they were solved with.
    pub is_smoothed: bool,
}

/// The lengths of a trace's lists.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark([usize; 5]);

impl Mark {
    /// The index of the first operation after the mark.
    pub fn operation(self) -> usize {
        self.0[0]
    }
}

/// Appends to a list, and returns where the items went.
pub(super) fn append<T: Copy>(list: &mut Vec<T>, items: &[T]) -> Range<usize> {
    list.extend_from_slice(items);
    list.len() - items.len()..list.len()
}

impl Trace {
    pub fn mark(&self) -> Mark {
        Mark([self.operations.len(), self.trees.len(), self.rows.len(), self.velocities.len(), self.impulses.len()])
    }

    /// All its operations.
    pub fn whole(&self) -> Range<usize> {
        0..self.operations.len()
    }

    /// Forgets all that came after `mark`.
    pub fn rewind(&mut self, Mark([operations, trees, rows, velocities, impulses]): Mark) {
        self.operations.truncate(operations);
        self.trees.truncate(trees);
        self.rows.truncate(rows);
        self.velocities.truncate(velocities);
        self.impulses.truncate(impulses);
    }

    /// Appends the operations of `other` with their data, and returns where the operations went.
    pub fn extend(&mut self, other: &Self) -> Range<usize> {
        let Mark([first, trees, rows, velocities, impulses]) = self.mark();
        let moved = |range: &Range<usize>, by: usize| range.start + by..range.end + by;
        self.operations.extend(other.operations.iter().map(|operation| match operation {
            Operation::Group(range) => Operation::Group(moved(range, trees)),
            Operation::Lead(Span::Located(time, hits), drift) => {
                Operation::Lead(Span::Located(*time, moved(hits, rows)), *drift)
            }
            Operation::Lead(..) | Operation::Trail(_) => operation.clone(),
            Operation::Solve(solved) => Operation::Solve(Solved {
                purpose: solved.purpose,
                trees: moved(&solved.trees, trees),
                rows: moved(&solved.rows, rows),
                velocity: moved(&solved.velocity, velocities),
                impulses: moved(&solved.impulses, impulses),
                is_limited: solved.is_limited,
            }),
        }));
        self.trees.extend_from_slice(&other.trees);
        self.rows.extend_from_slice(&other.rows);
        self.velocities.extend_from_slice(&other.velocities);
        self.impulses.extend_from_slice(&other.impulses);
        first..self.operations.len()
    }

    /// The memory that its lists hold, used or not.
    pub fn bytes(&self) -> usize {
        self.operations.capacity() * size_of::<Operation>()
            + self.trees.capacity() * size_of::<usize>()
            + self.rows.capacity() * size_of::<Row>()
            + self.velocities.capacity() * size_of::<Part>()
            + self.impulses.capacity() * size_of::<f64>()
    }

    /// Makes the kicks' contacts and dry friction smoothed, so that their smoothed laws are linearised at the exact
    /// solution. A pair that `slides` has a derivative already, which stays.
    pub fn smooth(&mut self, slides: impl Fn([usize; 2]) -> bool) {
        self.is_smoothed = true;
        for operation in &self.operations {
            let Operation::Solve(Solved { purpose: Purpose::Kick, rows, .. }) = operation else { continue };
            for row in &mut self.rows[rows.clone()] {
                let is_soft = match row.subject {
                    Subject::Contact { geoms, .. } => row.firmness == Firmness::Rigid && !slides(geoms),
                    Subject::Line(_, duty) => matches!(duty, Duty::Friction),
                };
                if is_soft {
                    row.firmness = Firmness::Smoothed;
                }
            }
        }
    }

    pub fn add_solve(&mut self, island: Island, velocity: &[Part], impulses: &[f64], is_limited: bool) {
        self.operations.push(Operation::Solve(Solved {
            purpose: island.purpose,
            trees: append(&mut self.trees, island.trees),
            rows: append(&mut self.rows, island.rows),
            velocity: append(&mut self.velocities, velocity),
            impulses: append(&mut self.impulses, impulses),
            is_limited,
        }));
    }

    /// The trees of the group that has these operations.
    pub fn trees_of(&self, operations: &Range<usize>) -> &[usize] {
        let Operation::Group(trees) = &self.operations[operations.start] else {
            unreachable!("a group begins with its trees")
        };
        &self.trees[trees.clone()]
    }

    pub fn island(&self, solved: &Solved) -> Island<'_> {
        Island {
            purpose: solved.purpose,
            trees: &self.trees[solved.trees.clone()],
            rows: &self.rows[solved.rows.clone()],
        }
    }
}
