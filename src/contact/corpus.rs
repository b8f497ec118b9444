//! Stored problems on which Newton's method fails, so that the solver can be tested without taking a step.
//!
//! A build with the feature `corpus` appends each such problem to the file that `STICTION_CORPUS` names. Its balance of
//! momentum is stored as linear about the guess. A compliant, smoothed or geared row is stored as one that
//! carries nothing. The file is a plain list of little-endian doubles.

use super::law::{Constraint, Law};
use super::linear::MomentumJacobian;
use super::problem::{Problem, Term, each_family};
use super::solver::Momentum;
use crate::math::block::{Part, WIDTH, ZERO};
use crate::math::sparse::{BlockMatrix, Coupling};

#[derive(Clone)]
pub(super) struct Case {
    pub problem: Problem<f64>,
    pub momentum: Linearised,
    pub impulses: Vec<f64>,
}

#[derive(Clone, Default)]
pub(super) struct Linearised {
    mass: f64,
    pub velocity: Vec<Part>,
    residual: Vec<Part>,
    /// The symmetric main part, and the whole.
    jacobians: [BlockMatrix; 2],
}

/// Is shown every number of a case in turn, to read or to write it.
type Visit<'a> = &'a mut dyn FnMut(&mut [f64]);

fn visit_index(index: &mut usize, visit: Visit) {
    let mut number = [*index as f64];
    visit(&mut number);
    *index = number[0] as usize;
}

fn visit_list<V: Clone>(list: &mut Vec<V>, blank: V, visit: Visit, each: impl Fn(&mut V, Visit)) {
    let mut length = list.len();
    visit_index(&mut length, visit);
    list.resize(length, blank);
    list.iter_mut().for_each(|item| each(item, visit));
}

fn visit_constraint(own: &mut Constraint<f64>, visit: Visit) {
    let mut numbers = match own.law {
        Law::Rigid { bias, anchor, bounds: [low, high] } => [0.0, bias, anchor, low, high],
        Law::Rubbing { compliance, bounds: [low, high] } => [1.0, compliance, 0.0, low, high],
        Law::Driven { impulse, slope, bounds: [low, high] } => [2.0, impulse, slope, low, high],
        Law::Compliant(_) | Law::Smoothed { .. } | Law::Geared(_) => [2.0, 0.0, 0.0, 0.0, 0.0],
    };
    visit(&mut numbers);
    own.law = match numbers {
        [0.0, bias, anchor, bounds @ ..] => Law::Rigid { bias, anchor, bounds },
        [1.0, compliance, _, bounds @ ..] => Law::Rubbing { compliance, bounds },
        [_, impulse, slope, bounds @ ..] => Law::Driven { impulse, slope, bounds },
    };
    visit(&mut own.friction);
    [&mut own.row, &mut own.terms.start, &mut own.terms.end].into_iter().for_each(|index| visit_index(index, visit));
}

impl Case {
    pub fn blank() -> Self {
        Self { problem: Problem::new(), momentum: Linearised::default(), impulses: Vec::new() }
    }

    pub fn visit(&mut self, visit: Visit) {
        let Self { problem, momentum: Linearised { mass, velocity, residual, jacobians }, impulses } = self;
        visit(std::slice::from_mut(mass));
        for list in [impulses, &mut problem.offsets] {
            visit_list(list, 0.0, visit, |x, visit| visit(std::slice::from_mut(x)));
        }
        for list in [velocity, residual] {
            visit_list(list, [0.0; WIDTH], visit, |part, visit| visit(part));
        }
        for BlockMatrix { diagonal, couplings } in jacobians {
            visit_list(diagonal, ZERO, visit, |block, visit| visit(block.as_flattened_mut()));
            visit_list(couplings, Coupling { nodes: [0; 2], upper: ZERO, lower: ZERO }, visit, |own, visit| {
                own.nodes.iter_mut().for_each(|node| visit_index(node, visit));
                [&mut own.upper, &mut own.lower].into_iter().for_each(|block| visit(block.as_flattened_mut()));
            });
        }
        visit_index(&mut problem.rows, visit);
        each_family!(let family = (&mut problem); {
            let blank = Constraint { law: Law::given(0.0), friction: [0.0; 3], is_movable: true, row: 0, terms: 0..0 };
            visit_list(&mut family.constraints, blank, visit, visit_constraint);
            visit_list(&mut family.terms, Term { node: 0, rows: std::array::from_fn(|_| [0.0; WIDTH]) }, visit, |own, visit| {
                visit_index(&mut own.node, visit);
                visit(own.rows.as_flattened_mut());
            });
        });
    }
}

impl Momentum for Linearised {
    fn mass(&self) -> f64 {
        self.mass
    }

    fn balance(&mut self, velocity: &[Part], out: &mut [Part]) {
        let change = |(new, old): (&Part, &Part)| std::array::from_fn(|k| new[k] - old[k]);
        out.copy_from_slice(&self.residual);
        self.jacobians[1]
            .add_times::<f64, false>(&Vec::from_iter(velocity.iter().zip(&self.velocity).map(change)), out);
    }

    fn jacobian(&mut self, exact: bool, out: &mut MomentumJacobian) {
        out.blocks.clone_from(&self.jacobians[usize::from(exact)]);
    }
}

/// Stores a problem with the solver's guess.
#[cfg(feature = "corpus")]
pub(super) fn record(solver: &super::Solver, problem: &Problem<f64>, momentum: &mut impl Momentum) {
    use std::io::Write;

    let Some(path) = std::env::var_os("STICTION_CORPUS").filter(|_| !solver.system.jacobian.is_chained()) else {
        return;
    };
    let mut case = Case { problem: problem.clone(), ..Case::blank() };
    let Linearised { mass, velocity, residual, jacobians } = &mut case.momentum;
    solver.guess.recall(velocity, &mut case.impulses);
    (*mass, *residual) = (momentum.mass(), vec![[0.0; WIDTH]; velocity.len()]);
    momentum.balance(velocity, residual);
    for (exact, blocks) in [false, true].into_iter().zip(jacobians) {
        let mut jacobian = MomentumJacobian::default();
        momentum.jacobian(exact, &mut jacobian);
        *blocks = jacobian.blocks;
    }
    let mut bytes = Vec::new();
    case.visit(&mut |numbers| bytes.extend(numbers.iter().flat_map(|x| x.to_le_bytes())));
    let file = std::fs::File::options().append(true).create(true).open(path);
    file.and_then(|mut file| file.write_all(&bytes)).expect("the corpus can be written");
}
