//! The transpose of the linearised solve, which pulls a covector back through it.

use num_dual::Dual64;

use super::law::{Constraint, Law};
use super::problem::{Problem, each_family};
use super::solver::Solver;
use crate::math::block::{self, Part, Sign};
use crate::math::sparse::refill;
use crate::math::{Linear, Real};

/// The multipliers of a solve's equations, for a covector on the velocity that it found.
///
/// That covector's pullback is the derivative of `nodes · (R - Jᵀ p) + rows · F` at a fixed solution.
#[derive(Clone, Debug)]
pub(crate) struct Multipliers<L> {
    /// The covector going in, and the multipliers of the momentum balance coming out.
    pub nodes: Vec<Part<L>>,
    /// Those of the laws, and the weight that they put on each row's velocity.
    pub rows: Vec<L>,
    pub weights: Vec<L>,
    given: Vec<Part<L>>,
    left: (Vec<Part<L>>, Vec<L>),
}

impl<L> Default for Multipliers<L> {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            rows: Vec::new(),
            weights: Vec::new(),
            given: Vec::new(),
            left: (Vec::new(), Vec::new()),
        }
    }
}

/// Runs the body for each constraint whose impulse responds to velocity.
macro_rules! each_active {
    ($solver:ident, $problem:ident, |$family:ident, $constraint:ident, $local:ident| $body:block) => {
        each_family!(let $family = (&$problem); let locals = (&$solver.system.locals); {
            for ($constraint, $local) in $family.constraints.iter().zip(locals).filter(|(_, local)| local.active) $body
        });
    };
}

impl Solver {
    /// Finds the multipliers at a solution that has been linearised.
    #[inline(always)]
    pub fn pull_back<L: Linear>(&self, problem: &Problem<f64>, out: &mut Multipliers<L>) {
        let passes = if problem.rows == 0 { 0 } else { self.system.refinements() };
        if passes > 0 {
            out.given.clone_from(&out.nodes);
        }
        refill(&mut out.rows, problem.rows, L::zero());
        refill(&mut out.weights, problem.rows, L::zero());
        self.solve_transposed(problem, &mut out.nodes, &mut out.rows);
        for _ in 0..passes {
            let (nodes, rows) = &mut out.left;
            nodes.clone_from(&out.given);
            refill(rows, problem.rows, L::zero());
            self.system.slope.add_times::<L, true>(&out.nodes, nodes);
            each_active!(self, problem, |family, constraint, local| {
                let own = family.rows(constraint, &out.rows);
                let mut left = block::transposed_times(&local.by_impulse, own);
                block::subtract(&mut left, &family.gather(constraint, &out.nodes));
                let mut weight = block::transposed_times(&local.by_velocity, own);
                block::add_transposed_times(&mut weight, Sign::Minus, &local.stiffness, &left);
                family.spread(constraint, &weight, nodes);
                *family.rows_mut(constraint, rows) = left;
            });
            self.solve_transposed(problem, nodes, rows);
            for (sum, more) in out.nodes.iter_mut().zip(&*nodes) {
                block::add(sum, more);
            }
            for (sum, more) in out.rows.iter_mut().zip(&*rows) {
                *sum += *more;
            }
        }
        each_active!(self, problem, |family, constraint, local| {
            *family.rows_mut(constraint, &mut out.weights) =
                block::transposed_times(&local.by_velocity, family.rows(constraint, &out.rows));
        });
    }

    /// `nodes = -K⁻ᵀ nodes`, and then `rows = Eᵀ (J nodes - rows)`.
    #[inline(always)]
    fn solve_transposed<L: Linear>(&self, problem: &Problem<f64>, nodes: &mut [Part<L>], rows: &mut [L]) {
        for x in nodes.as_flattened_mut() {
            *x = -*x;
        }
        let speeds = self.system.slope.is_chained().then(|| self.system.solve_transposed_by_rows(problem, nodes));
        if speeds.is_none() {
            self.system.lu.solve::<L, true>(nodes);
        }
        each_active!(self, problem, |family, constraint, local| {
            let mut response = match &speeds {
                Some(speeds) => *family.rows(constraint, speeds),
                None => family.gather(constraint, nodes),
            };
            let own = family.rows_mut(constraint, rows);
            block::subtract(&mut response, own);
            *own = block::transposed_times(&local.inverse, &response);
        });
    }

    /// Writes the slope of each row's law by that law's own datum: the `impulse` of a driven row, or the logarithm
    /// of a smoothed contact's `softness`. Other rows get zero.
    pub fn datum_slopes(&self, problem: &Problem<f64>, out: &mut Vec<f64>) {
        refill(out, problem.rows, 0.0);
        each_active!(self, problem, |family, constraint, local| {
            match constraint.law {
                Law::Driven { .. } => out[constraint.row] = -local.by_impulse[0][0],
                Law::Smoothed { bias, mass, softness, creep } => {
                    let law = Law::Smoothed {
                        bias: bias.into(),
                        mass: mass.into(),
                        softness: Dual64::new(softness, softness),
                        creep,
                    };
                    let dual =
                        Constraint { law, friction: constraint.friction.map(Dual64::constant), row: 0, terms: 0..0 };
                    let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.speeds));
                    let mismatch = dual.mismatch(p, &u.map(Dual64::constant), local.mode, &local.scales);
                    *family.rows_mut(constraint, out) = mismatch.map(|x| x.eps);
                }
                _ => {}
            }
        });
    }
}
