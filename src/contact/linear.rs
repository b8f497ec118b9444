//! The linearised solve: one Newton step, and one derivative by the implicit function theorem.
//!
//! With `R` the momentum balance and `F` the laws, both solve
//!
//! ```text
//! H δv - Jᵀ δp = -R        F_p δp + F_u J δv = -F
//! ```
//!
//! Each constraint gives `δp = -E F - G J δv`, which leaves `H + Jᵀ G J` in the velocities alone. Stuck rows have
//! `F_p = 0`, so `E` inverts `F_p + F_u δ` with a tiny `δ`. It acts on the change of impulse only, so it vanishes
//! as the iteration converges and nothing creeps.

use nalgebra::{SMatrix, Vector3};

use super::by_rows::ByRows;
use super::law::{Constraint, Jacobians, Law, Mode, Scales, friction_groups};
use super::problem::{Family, Problem, each_family};
use crate::math::block::{self, Part, Sign, WIDTH};
use crate::math::chains::Chains;
use crate::math::sparse::{BlockMatrix, SparseLu, refill};
use crate::math::wide::widely;
use crate::math::{Linear, nearest_power_of_two};

/// The compliance of rigid rows, as a share of the island's smallest inverse mass. It picks the even load among
/// redundant contacts, and a resting body sinks by about this times `g h²`.
const COMPLIANCE: f64 = 1e-6;

/// The least share of the island's mass that its compliance goes by.
const LEAST_SHARE: f64 = 1e-3;

/// The regularisation of stuck rows, as a share of the compliance. Where friction and normal loads can trade against
/// each other, the iteration contracts by this factor.
const STUCK_SHARE: f64 = 1e-2;

/// The least regularisation of any row, as a share of its own inverse mass. It bounds the condition number.
const LEAST_REGULARISATION: f64 = 1e-13;

/// The same for a row without friction. A limit between a light link and a heavy one acts on a block that is already
/// ill-conditioned, and a stiffer row would leave no digits in its factors.
const LEAST_LONE_REGULARISATION: f64 = 1e-8;

type Square<const D: usize> = [[f64; D]; D];

/// The inverse, which is not finite if there is none.
#[inline(always)]
fn inverted<const D: usize>(mut a: Square<D>) -> Square<D> {
    if D != 3 {
        return SMatrix::<f64, D, D>::from(a).try_inverse().map_or([[f64::NAN; D]; D], |inverse| inverse.data.0);
    }
    // As nalgebra does it, but inlined and with one division.
    let row = |i: usize| Vector3::new(a[i][0], a[i][1 % D], a[i][2 % D]);
    let columns = [row(1).cross(&row(2)), row(2).cross(&row(0)), row(0).cross(&row(1))];
    let scale = 1.0 / row(0).dot(&columns[0]);
    for (i, row) in a.iter_mut().enumerate() {
        for (entry, column) in row.iter_mut().zip(&columns) {
            *entry = column[i] * scale;
        }
    }
    a
}

/// What the solver knows of one constraint.
#[derive(Clone, Debug)]
pub(super) struct Local<const D: usize> {
    pub scales: Scales,
    pub mode: Mode,
    /// What the next linearisation adds to the regularisation of the first row and of each friction group.
    pub proximal: [f64; 4],
    /// At a solution: its mode taken alone, and whether it touches without a load.
    pub settled: Mode,
    pub is_idle: bool,
    /// Whether its first row is dry friction, which has no compliance of its own.
    is_rubbing: bool,
    /// Whether its impulse responds to velocity. If not, `by_impulse` and `inverse` are the identity and are not stored.
    pub active: bool,
    pub by_impulse: Square<D>,
    pub by_velocity: Square<D>,
    /// `E` and `G`.
    pub inverse: Square<D>,
    pub stiffness: Square<D>,
}

impl<const D: usize> Local<D> {
    /// The regularisation of the first row and of each friction group, for base values on normal and friction rows.
    #[inline(always)]
    pub fn regularisation(&self, [normal, friction]: [f64; 2]) -> [f64; 4] {
        let Scales { masses, mobilities, compliance } = self.scales;
        let [normal, compliance] = if self.is_rubbing { [friction, 0.0] } else { [normal, compliance] };
        let mut regularisation = self.proximal;
        let least = if D == 1 && !self.is_rubbing { LEAST_LONE_REGULARISATION } else { LEAST_REGULARISATION };
        regularisation[0] += normal.max(least * mobilities[0] - compliance);
        for (group, _) in friction_groups::<D>() {
            regularisation[group + 1] += (friction * masses[1]).max(LEAST_REGULARISATION) * mobilities[group + 1];
        }
        regularisation
    }

    #[inline(always)]
    pub fn regularisation_by_row(&self, base_regularisation: [f64; 2]) -> [f64; D] {
        let regularisation = self.regularisation(base_regularisation);
        let mut of_row = [regularisation[0]; D];
        friction_groups::<D>().for_each(|(group, rows)| of_row[rows].fill(regularisation[group + 1]));
        of_row
    }

    /// Takes the Jacobians of the constraint's equations, and finds `E` and `G`.
    #[inline(always)]
    pub fn eliminate(&mut self, jacobians: Jacobians<D>, base_regularisation: [f64; 2]) {
        (self.active, [self.by_impulse, self.by_velocity]) = (true, jacobians);
        let of_row = self.regularisation_by_row(base_regularisation);
        let [mut regular, by_velocity] = jacobians;
        for i in 0..D {
            for j in 0..D {
                regular[i][j] += by_velocity[i][j] * of_row[j];
            }
        }
        let inverse = inverted(regular);
        (self.inverse, self.stiffness) = (inverse, block::product(&inverse, &by_velocity));
    }
}

/// A [`Local`] for each constraint of a [`Problem`].
#[derive(Clone, Debug, Default)]
pub(super) struct Locals {
    pub scalars: Vec<Local<1>>,
    pub points: Vec<Local<3>>,
    pub patches: Vec<Local<6>>,
}

/// `H`: the blocks, or else the chains, with only the diagonal of the blocks.
#[derive(Clone, Debug, Default)]
pub(crate) struct MomentumJacobian {
    pub blocks: BlockMatrix,
    pub chains: Chains,
}

impl MomentumJacobian {
    #[inline(always)]
    pub(super) fn is_chained(&self) -> bool {
        !self.chains.members.is_empty()
    }

    /// `y += H x`, or `Hᵀ x` if transposed.
    #[inline(always)]
    pub(super) fn add_times<L: Linear, const TRANSPOSED: bool>(&self, x: &[Part<L>], y: &mut [Part<L>]) {
        if self.is_chained() {
            self.chains.add_times::<L, TRANSPOSED>(x.as_flattened(), y.as_flattened_mut());
        } else {
            self.blocks.add_times::<L, TRANSPOSED>(x, y);
        }
    }
}

/// The matrix of the linearised solve, and its factors.
#[derive(Clone, Debug, Default)]
pub(super) struct System {
    pub jacobian: MomentumJacobian,
    /// The reciprocals of the diagonal of `H`.
    pub weights: Vec<Part>,
    pub locals: Locals,
    /// Of rigid rows (1/kg).
    pub compliance: f64,
    /// The heaviest row's mass over the lightest's. Where it is large, the light rows' regularisation is not negligible.
    unevenness: f64,
    /// Whether unloaded rows are locked against each other. Their friction and normal loads can then trade.
    pub is_locked: bool,
    /// Whether stuck rows have no regularisation beyond the least, and the damped method's.
    pub is_unregularised: bool,
    pub lu: SparseLu,
    pub edges: Vec<[usize; 2]>,
    pub by_rows: ByRows,
}

/// About how far a unit impulse moves each row: the diagonal of `J H⁻¹ Jᵀ`, with `H` cut to its own diagonal.
#[inline(always)]
fn mobilities<const D: usize>(family: &Family<f64, D>, constraint: &Constraint<f64>, weights: &[Part]) -> [f64; D] {
    let mut sums = [[0.0; WIDTH]; D];
    for term in family.terms(constraint) {
        for (sum, row) in sums.iter_mut().zip(&term.rows) {
            (0..WIDTH).for_each(|k| sum[k] += row[k] * row[k] * weights[term.node][k]);
        }
    }
    sums.map(|sum| sum.iter().sum())
}

impl<const D: usize> Local<D> {
    const UNMEASURED: Self = Self {
        scales: Scales { masses: [0.0; 4], mobilities: [0.0; 4], compliance: 0.0 },
        mode: Mode::UNKNOWN,
        proximal: [0.0; 4],
        settled: Mode::UNKNOWN,
        is_idle: false,
        is_rubbing: false,
        active: false,
        by_impulse: [[0.0; D]; D],
        by_velocity: [[0.0; D]; D],
        inverse: [[0.0; D]; D],
        stiffness: [[0.0; D]; D],
    };

    /// Starts on a constraint whose rows have these mobilities. The jacobians are stale until it is active again.
    #[inline(always)]
    fn reset(&mut self, law: &Law<f64>, of_rows: [f64; D]) {
        /// A mobility (1/kg) that stands for none.
        const NONE: f64 = 1e-24;

        let Scales { masses, mobilities, .. } = &mut self.scales;
        *mobilities = [if of_rows[0] > NONE { of_rows[0] } else { 1.0 }; 4];
        *masses = [1.0 / mobilities[0]; 4];
        for (group, rows) in friction_groups::<D>() {
            let mobility = of_rows[rows.clone()].iter().sum::<f64>() / rows.len() as f64;
            if mobility > NONE.max(1e-9 * of_rows[0]) {
                (mobilities[group + 1], masses[group + 1]) = (mobility, 1.0 / mobility);
            }
        }
        (self.mode, self.active, self.is_rubbing) =
            (Mode::UNKNOWN, false, matches!(law, Law::Rubbing { .. } | Law::Geared(_)));
    }
}

impl System {
    /// Scales the constraints by the matrix that is in place. `mass` is that of the whole island.
    #[inline(always)]
    pub fn measure(&mut self, problem: &Problem<f64>, mass: f64) {
        self.weights.clear();
        self.weights
            .extend(self.jacobian.blocks.diagonal.iter().map(|block| std::array::from_fn(|k| 1.0 / block[k][k].abs())));
        let (mut lightest, mut heaviest) = (f64::INFINITY, 0.0_f64);
        each_family!(let family = (&problem); let locals = (&mut self.locals); {
            locals.resize(family.constraints.len(), Local::UNMEASURED);
            for (constraint, local) in family.constraints.iter().zip(locals) {
                local.reset(&constraint.law, mobilities(family, constraint, &self.weights));
                (lightest, heaviest) = (lightest.min(local.scales.masses[0]), heaviest.max(local.scales.masses[0]));
            }
        });
        // A row that can hardly move would otherwise take the compliance of all the others to zero.
        let heaviest = heaviest.min(mass.max(lightest));
        // Light rows may bear a heavy body, which would sink into them.
        let heaviest = heaviest.max(LEAST_SHARE * mass);
        // The compliance has no derivative, yet it sets a load that friction has locked in. So it must not follow the
        // pose, and goes by the nearest power of two.
        self.compliance = if problem.rows == 0 { 0.0 } else { COMPLIANCE / nearest_power_of_two(heaviest) };
        (self.unevenness, self.is_unregularised, self.is_locked) = (heaviest / lightest, false, false);
        each_family!(let locals = (&mut self.locals); {
            locals.iter_mut().for_each(|local| local.scales.compliance = self.compliance);
        });
    }

    /// How often the solve of a derivative is refined: twice more for each factor of the stuck rows' share that uneven
    /// masses take back.
    pub fn refinements(&self) -> usize {
        let lost = std::iter::successors(Some(self.unevenness * STUCK_SHARE), |left| Some(left * STUCK_SHARE));
        1 + 2 * lost.take_while(|&left| (1.0..f64::INFINITY).contains(&left)).count().max(usize::from(self.is_locked))
    }

    /// The regularisation of normal rows, and of friction rows.
    pub fn base_regularisation(&self) -> [f64; 2] {
        [0.0, if self.is_unregularised { 0.0 } else { STUCK_SHARE * self.compliance }]
    }

    /// Linearises every constraint in its present mode, and factorises.
    pub fn linearize(&mut self, problem: &Problem<f64>, impulses: &[f64], speeds: &[f64], is_firm: bool) {
        widely!(self.eliminate_laws(problem, impulses, speeds, is_firm));
        self.factor(problem);
    }

    #[inline(always)]
    fn eliminate_laws(&mut self, problem: &Problem<f64>, impulses: &[f64], speeds: &[f64], is_firm: bool) {
        let regularisation = self.base_regularisation();
        each_family!(let family = (&problem); let locals = (&mut self.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                let (p, u) = (family.rows(constraint, impulses), family.rows(constraint, speeds));
                local.active = constraint.law.is_active(local.mode);
                if local.active {
                    local.eliminate(constraint.jacobians(p, u, local.mode, &local.scales, is_firm), regularisation);
                    local.proximal = [0.0; 4];
                }
            }
        });
    }

    /// Factorises `H + Jᵀ G J` over the active constraints.
    pub fn factor(&mut self, problem: &Problem<f64>) {
        if self.jacobian.is_chained() {
            return self.factor_by_rows(problem);
        }
        self.edges.clear();
        each_family!(let family = (&problem); let locals = (&self.locals); {
            for (constraint, _) in family.constraints.iter().zip(locals).filter(|(_, local)| local.active) {
                let terms = family.terms(constraint);
                for (a, b) in terms.iter().enumerate().flat_map(|(i, a)| terms[..i].iter().map(move |b| (a.node, b.node))) {
                    let edge = [a.min(b), a.max(b)];
                    if self.edges.last() != Some(&edge) {
                        self.edges.push(edge);
                    }
                }
            }
        });
        self.lu.load(&self.jacobian.blocks, &mut self.edges);
        widely!(|fused| self.assemble(fused, problem));
        self.lu.factor();
    }

    /// Adds `Jᵀ G J` to the matrix that is about to be factorised.
    #[inline(always)]
    fn assemble(&mut self, fused: bool, problem: &Problem<f64>) {
        each_family!(let family = (&problem); let locals = (&self.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals).filter(|(_, local)| local.active) {
                for right in family.terms(constraint) {
                    let response = block::product(&local.stiffness, &right.rows);
                    for left in family.terms(constraint) {
                        self.lu.add_product(fused, [left.node, right.node], &left.rows, &response);
                    }
                }
            }
        });
    }

    /// Replaces `R` in `nodes` by `δv`, and `F` in `rows` by `δp`.
    pub fn correct<L: Linear>(&self, problem: &Problem<f64>, nodes: &mut [Part<L>], rows: &mut [L]) {
        widely!(self.substitute(problem, nodes, rows));
    }

    #[inline(always)]
    fn substitute<L: Linear>(&self, problem: &Problem<f64>, nodes: &mut [Part<L>], rows: &mut [L]) {
        nodes.as_flattened_mut().iter_mut().for_each(|x| *x = -*x);
        each_family!(let family = (&problem); let locals = (&self.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                let own = family.rows_mut(constraint, rows);
                if local.active {
                    *own = block::times(&local.inverse, own);
                }
                own.iter_mut().for_each(|x| *x = -*x);
                if !self.jacobian.is_chained() {
                    family.spread(constraint, own, nodes);
                }
            }
        });
        if self.jacobian.is_chained() {
            return self.solve_by_rows(problem, nodes, rows);
        }
        self.lu.solve::<L, false>(nodes);
        self.subtract_response(problem, nodes, rows);
    }

    /// `nodes = (H + Jᵀ G J)⁻¹ nodes`.
    pub fn solve_velocities(&self, problem: &Problem<f64>, nodes: &mut [Part]) {
        if self.jacobian.is_chained() {
            self.solve_by_rows(problem, nodes, &mut vec![0.0; problem.rows]);
        } else {
            self.lu.solve::<f64, false>(nodes);
        }
    }

    /// `rows -= G J nodes`.
    #[inline(always)]
    pub fn subtract_response<L: Linear>(&self, problem: &Problem<f64>, nodes: &[Part<L>], rows: &mut [L]) {
        each_family!(let family = (&problem); let locals = (&self.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals).filter(|(_, local)| local.active) {
                let response = block::times(&local.stiffness, &family.gather(constraint, nodes));
                block::subtract(family.rows_mut(constraint, rows), &response);
            }
        });
    }

    /// As [`correct`](Self::correct), and then refined until the regularisation and rounding have left no trace.
    pub fn correct_exactly<L: Linear>(&self, problem: &Problem<f64>, nodes: &mut [Part<L>], rows: &mut [L]) {
        if problem.rows == 0 {
            return self.correct(problem, nodes, rows);
        }
        let (given_nodes, given_rows) = (nodes.to_vec(), rows.to_vec());
        let (mut left_nodes, mut left_rows) = (Vec::new(), Vec::new());
        self.correct(problem, nodes, rows);
        for _ in 0..self.refinements() {
            left_nodes.clone_from(&given_nodes);
            refill(&mut left_rows, rows.len(), L::zero());
            self.jacobian.add_times::<L, false>(nodes, &mut left_nodes);
            each_family!(let family = (&problem); let locals = (&self.locals); {
                for (constraint, local) in family.constraints.iter().zip(locals) {
                    let (change, left) = (family.rows(constraint, rows), family.rows_mut(constraint, &mut left_rows));
                    family.spread(constraint, &change.map(|x| -x), &mut left_nodes);
                    *left = *change;
                    if local.active {
                        *left = block::times(&local.by_impulse, change);
                        block::add(left, &block::times(&local.by_velocity, &family.gather(constraint, nodes)));
                    }
                    block::add(left, family.rows(constraint, &given_rows));
                }
            });
            self.correct(problem, &mut left_nodes, &mut left_rows);
            nodes.iter_mut().zip(&left_nodes).for_each(|(sum, more)| block::add(sum, more));
            rows.iter_mut().zip(&left_rows).for_each(|(sum, more)| *sum += *more);
        }
    }
}

impl<const D: usize> Family<f64, D> {
    /// `J x` for one constraint.
    #[inline(always)]
    pub(super) fn gather<L: Linear>(&self, constraint: &Constraint<f64>, nodes: &[Part<L>]) -> [L; D] {
        let mut sum = [L::zero(); D];
        for term in self.terms(constraint) {
            block::add(&mut sum, &block::times(&term.rows, &nodes[term.node]));
        }
        sum
    }

    /// `nodes += Jᵀ x` for one constraint.
    #[inline(always)]
    pub(super) fn spread<L: Linear>(&self, constraint: &Constraint<f64>, x: &[L; D], nodes: &mut [Part<L>]) {
        for term in self.terms(constraint) {
            block::add_transposed_times(&mut nodes[term.node], Sign::Plus, &term.rows, x);
        }
    }
}
