//! The transpose of the linearised solve, which pulls a covector back through it.

use num_dual::Dual64;

use super::law::{Constraint, Law};
use super::linear::Local;
use super::problem::{Family, Problem, each_family};
use super::solver::Solver;
use crate::math::block::{self, Part, Sign};
use crate::math::sparse::refill;
use crate::math::{Linear, Real};

/// The multipliers of a solve's equations, for a covector on the velocity and the impulses that it found.
///
/// That covector's pullback is the derivative of `nodes · (R - Jᵀ p) + rows · F` at a fixed solution.
#[derive(Clone, Debug)]
pub(crate) struct Multipliers<L> {
    /// The covector going in, and the multipliers of the momentum balance coming out.
    pub nodes: Vec<Part<L>>,
    /// The covector on the impulses, or nothing.
    pub on_impulses: Vec<L>,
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
            on_impulses: Vec::new(),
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
        if !out.on_impulses.is_empty() {
            each_active!(self, problem, |family, constraint, local| {
                let own = *family.rows(constraint, &out.on_impulses);
                family.spread(constraint, &block::transposed_times(&local.stiffness, &own).map(|x| -x), &mut out.nodes);
                *family.rows_mut(constraint, &mut out.rows) = own;
            });
        }
        self.solve_transposed(problem, &mut out.nodes, &mut out.rows);
        for _ in 0..passes {
            let (nodes, rows) = &mut out.left;
            nodes.clone_from(&out.given);
            refill(rows, problem.rows, L::zero());
            self.system.jacobian.add_times::<L, true>(&out.nodes, nodes);
            each_active!(self, problem, |family, constraint, local| {
                let own = family.rows(constraint, &out.rows);
                let mut left = block::transposed_times(&local.by_impulse, own);
                block::subtract(&mut left, &family.gather(constraint, &out.nodes));
                if !out.on_impulses.is_empty() {
                    block::add(&mut left, family.rows(constraint, &out.on_impulses));
                }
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
        // A row at a bound that can move, such as a joint that slides, has the law `p = bound`.
        for (constraint, local) in problem.scalars.constraints.iter().zip(&self.system.locals.scalars) {
            if !local.active && matches!(constraint.law, Law::Rubbing { .. } | Law::Driven { .. }) {
                [out.rows[constraint.row]] = problem.scalars.gather(constraint, &out.nodes);
            }
        }
    }

    /// `nodes = -K⁻ᵀ nodes`, and then `rows = Eᵀ (J nodes - rows)`.
    #[inline(always)]
    fn solve_transposed<L: Linear>(&self, problem: &Problem<f64>, nodes: &mut [Part<L>], rows: &mut [L]) {
        for x in nodes.as_flattened_mut() {
            *x = -*x;
        }
        let speeds = self.system.jacobian.is_chained().then(|| self.system.solve_transposed_by_rows(problem, nodes));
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

    /// The Jacobian of each row's residual along the tangents of a constraint's law, and of its friction if that is given.
    /// It is the one at `index` among those that have this many rows.
    #[inline]
    pub fn residual_slopes(
        &self,
        problem: &Problem<f64>,
        rows: usize,
        index: usize,
        law: Law<Dual64>,
        friction: Option<[Dual64; 3]>,
    ) -> [f64; 6] {
        let (locals, mut slopes) = (&self.system.locals, [0.0; 6]);
        match rows {
            1 => slopes[..1].copy_from_slice(&self.slopes_of(&problem.scalars, &locals.scalars, index, law, friction)),
            3 => slopes[..3].copy_from_slice(&self.slopes_of(&problem.points, &locals.points, index, law, friction)),
            _ => slopes = self.slopes_of(&problem.patches, &locals.patches, index, law, friction),
        }
        slopes
    }

    /// The same for a constraint with one row.
    #[inline(always)]
    pub fn scalar_slope(&self, problem: &Problem<f64>, index: usize, law: Law<Dual64>) -> f64 {
        self.slopes_of(&problem.scalars, &self.system.locals.scalars, index, law, None)[0]
    }

    /// The Jacobian of such a constraint's residual by its velocity.
    #[inline]
    pub fn scalar_velocity_slope(&self, index: usize) -> f64 {
        let local = &self.system.locals.scalars[index];
        if local.active { local.by_velocity[0][0] } else { 0.0 }
    }

    #[inline(always)]
    fn slopes_of<const D: usize>(
        &self,
        family: &Family<f64, D>,
        locals: &[Local<D>],
        index: usize,
        law: Law<Dual64>,
        friction: Option<[Dual64; 3]>,
    ) -> [f64; D] {
        let (constraint, local) = (&family.constraints[index], &locals[index]);
        if !constraint.is_movable {
            return [0.0; D];
        }
        let friction = friction.unwrap_or_else(|| constraint.friction.map(Dual64::constant));
        let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.speeds));
        let dual = Constraint { law, friction, is_movable: true, row: 0, terms: 0..0 };
        dual.residual(p, &u.map(Dual64::constant), local.mode, &local.scales).map(|x| x.eps)
    }
}
