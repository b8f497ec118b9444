//! Which groups of a step are ordinary. Every `match` here lists what the fast path knows, with no wildcard, so that a
//! new kind of operation or constraint does not compile until it has been given a side.

use std::ops::Range;

use crate::model::Model;
use crate::sim::{Drift, Duty, Firmness, Operation, Purpose, Row, Solved, Span, Subject, Trace};

fn covers_row(row: &Row) -> bool {
    let has_kick_law = match row.firmness {
        Firmness::Rigid | Firmness::Smoothed | Firmness::Bilateral | Firmness::Compliant | Firmness::Yielding(_) => {
            true
        }
        Firmness::Elastic => false,
    };
    has_kick_law
        && match row.subject {
            Subject::Contact { .. } => true,
            Subject::Line(_, Duty::Limit(_) | Duty::Elastic(_) | Duty::Tie | Duty::Friction | Duty::Drive) => true,
        }
}

fn covers(trace: &Trace, operation: &Operation) -> bool {
    match operation {
        Operation::Group(_) => true,
        Operation::Lead(Span::Rest, drift) | Operation::Trail(drift) => *drift == Drift::Straight,
        Operation::Lead(Span::Share(_) | Span::Located(..), _) => false,
        Operation::Solve(solved) => match solved.purpose {
            Purpose::Kick => trace.island(solved).rows.iter().all(covers_row),
            Purpose::Project | Purpose::Bend | Purpose::Transport => false,
            Purpose::Rehearse | Purpose::Compress | Purpose::Expand => false,
        },
    }
}

/// The groups of one step, by the way that their derivatives take.
#[derive(Clone, Debug, Default)]
pub(crate) struct Coverage {
    /// The kick of each island of the ordinary groups.
    pub kicks: Vec<Solved>,
    /// The operations of the other groups, which are replayed, and their trees.
    pub replayed: Vec<Range<usize>>,
    pub replayed_trees: Vec<usize>,
}

impl Coverage {
    /// Sorts the groups of a step. One with an island of more than `most_dofs` velocities is replayed too.
    pub fn find(&mut self, model: &Model, trace: &Trace, step: Range<usize>, most_dofs: usize) {
        self.kicks.clear();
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
            let dofs = |kick| trace.island(kick).trees.iter().map(|&tree| model.trees[tree].dofs.len()).sum::<usize>();
            if group.iter().all(|own| covers(trace, own)) && kicks.clone().all(|kick| dofs(kick) <= most_dofs) {
                self.kicks.extend(kicks.cloned());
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
