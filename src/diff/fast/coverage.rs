//! Which groups of a step take the fast path. Every `match` here lists what that knows, with no wildcard, so that a new
//! kind of operation or constraint does not compile until it has been given a side.

use std::ops::Range;

use crate::model::Model;
use crate::sim::{Drift, Duty, Firmness, Operation, Purpose, Row, Solved, Span, Subject, Trace};

fn covers_row(row: &Row) -> bool {
    let has_law = match row.firmness {
        Firmness::Rigid | Firmness::Smoothed | Firmness::Bilateral | Firmness::Compliant => true,
        Firmness::Elastic | Firmness::Yielding(_) => true,
    };
    has_law
        && match row.subject {
            Subject::Contact { .. } => true,
            Subject::Line(_, Duty::Limit(_) | Duty::Elastic(_) | Duty::Tie | Duty::Friction | Duty::Drive) => true,
        }
}

fn covers(trace: &Trace, operation: &Operation) -> bool {
    match operation {
        Operation::Group(_) => true,
        Operation::Lead(Span::Rest | Span::Share(_) | Span::Located(..), drift) | Operation::Trail(drift) => {
            match drift {
                Drift::Straight => true,
                Drift::Transported => false,
            }
        }
        Operation::Solve(solved) => match solved.purpose {
            Purpose::Kick | Purpose::Project | Purpose::Rehearse | Purpose::Compress | Purpose::Expand => {
                !solved.is_limited && trace.island(solved).rows.iter().all(covers_row)
            }
            Purpose::Bend | Purpose::Transport => false,
        },
    }
}

/// The groups of one step, by the way that their derivatives take.
#[derive(Clone, Debug, Default)]
pub(crate) struct Coverage {
    /// The kick of each island of the ordinary groups: those that only drift, kick and drift once.
    pub kicks: Vec<Solved>,
    /// The operations of each group that has more to its step than that.
    pub eventful: Vec<Range<usize>>,
    /// The operations of the other groups, which are replayed, and their trees.
    pub replayed: Vec<Range<usize>>,
    pub replayed_trees: Vec<usize>,
}

impl Coverage {
    /// Sorts the groups of a step. One that needs a Jacobian of more than `most_dofs` velocities is replayed too.
    pub fn find(&mut self, model: &Model, trace: &Trace, step: Range<usize>, most_dofs: usize) {
        self.kicks.clear();
        self.eventful.clear();
        self.replayed.clear();
        self.replayed_trees.clear();
        let mut first = step.start;
        for group in trace.operations[step.clone()].chunk_by(|_, next| !matches!(next, Operation::Group(_))) {
            let Operation::Group(trees) = &group[0] else {
                // The start was moved out of overlap, before there were groups.
                self.replayed.push(step);
                return self.replayed_trees.extend(0..model.trees.len());
            };
            let kicks = group.iter().filter_map(|own| if let Operation::Solve(kick) = own { Some(kick) } else { None });
            let is_small =
                |trees: &[usize]| trees.iter().map(|&tree| model.trees[tree].dofs.len()).sum::<usize>() <= most_dofs;
            let is_ordinary =
                kicks.clone().count() + 3 == group.len() && kicks.clone().all(|own| own.purpose == Purpose::Kick);
            let is_covered = group.iter().all(|own| covers(trace, own));
            if is_covered && is_ordinary && kicks.clone().all(|kick| is_small(trace.island(kick).trees)) {
                self.kicks.extend(kicks.cloned());
            } else if is_covered && is_small(&trace.trees[trees.clone()]) {
                self.eventful.push(first..first + group.len());
            } else {
                self.replayed.push(first..first + group.len());
                self.replayed_trees.extend(&trace.trees[trees.clone()]);
            }
            first += group.len();
        }
    }

    /// Whether the whole step takes the fast path.
    pub fn is_whole(&self) -> bool {
        self.replayed.is_empty()
    }
}
