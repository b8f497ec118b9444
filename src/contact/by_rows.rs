//! The linearised solve in the impulses, for deep trees with fewer rows than velocities.
//!
//! `H + Jᵀ G J` would be dense there, while `H` alone has a factorisation of linear cost. Eliminating the velocities
//! leaves `I + G J H⁻¹ Jᵀ`.

use super::linear::System;
use super::problem::{Problem, each_family};
use crate::math::Linear;
use crate::math::block::{self, Part, WIDTH, ZERO};
use crate::math::chains::ChainFactors;
use crate::math::sparse::{BlockMatrix, Coupling, refill};
use crate::math::wide::widely;

#[derive(Clone, Debug, Default)]
pub(super) struct ByRows {
    factors: ChainFactors,
    /// Dense, with a node for every six rows.
    matrix: BlockMatrix,
}

/// The entry of a dense matrix, whose couplings are in the order of their later nodes and then of their earlier ones.
fn entry(matrix: &mut BlockMatrix, row: usize, column: usize) -> &mut f64 {
    let (a, b) = (row / WIDTH, column / WIDTH);
    if a == b {
        return &mut matrix.diagonal[a][row % WIDTH][column % WIDTH];
    }
    let coupling = &mut matrix.couplings[a.max(b) * (a.max(b) - 1) / 2 + a.min(b)];
    if a > b {
        &mut coupling.upper[row % WIDTH][column % WIDTH]
    } else {
        &mut coupling.lower[column % WIDTH][row % WIDTH]
    }
}

impl System {
    #[inline(never)]
    pub(super) fn factor_by_rows(&mut self, problem: &Problem<f64>) {
        let (mut matrix, count) = (std::mem::take(&mut self.by_rows.matrix), problem.rows.div_ceil(WIDTH));
        widely!(self.by_rows.factors.factor(&self.jacobian.chains));
        refill(&mut matrix.diagonal, count, ZERO);
        matrix.couplings.clear();
        let pairs = (0..count).flat_map(|a| (0..a).map(move |b| [a, b]));
        matrix.couplings.extend(pairs.map(|nodes| Coupling { nodes, upper: ZERO, lower: ZERO }));
        let (mut nodes, mut column) = (Vec::new(), Vec::new());
        each_family!(let family = (&problem); let locals = (&self.locals); {
            for (constraint, _) in family.constraints.iter().zip(locals).filter(|(_, local)| local.active) {
                for row in 0..family.width() {
                    refill(&mut nodes, self.weights.len(), [0.0; WIDTH]);
                    family.terms(constraint).iter().for_each(|term| nodes[term.node] = term.rows[row]);
                    self.solve_free::<f64, false>(&mut nodes);
                    refill(&mut column, problem.rows, 0.0);
                    self.subtract_response(problem, &nodes, &mut column);
                    column.iter().enumerate().for_each(|(at, x)| *entry(&mut matrix, at, constraint.row + row) = -x);
                }
            }
        });
        (0..count * WIDTH).for_each(|row| *entry(&mut matrix, row, row) += 1.0);
        self.edges.clear();
        self.lu.load(&matrix, &mut self.edges);
        self.lu.factor();
        self.by_rows.matrix = matrix;
    }

    /// `nodes = H⁻¹ nodes`, or `H⁻ᵀ nodes`.
    fn solve_free<L: Linear, const TRANSPOSED: bool>(&self, nodes: &mut [Part<L>]) {
        self.by_rows.factors.solve::<L, TRANSPOSED>(&self.jacobian.chains, nodes.as_flattened_mut());
    }

    /// Solves with `I + G J H⁻¹ Jᵀ`, or its transpose.
    fn solve_rows<L: Linear, const TRANSPOSED: bool>(&self, rows: &mut [L]) {
        let mut parts = vec![[L::zero(); WIDTH]; rows.len().div_ceil(WIDTH)];
        parts.as_flattened_mut()[..rows.len()].copy_from_slice(rows);
        self.lu.solve::<L, TRANSPOSED>(&mut parts);
        rows.copy_from_slice(&parts.as_flattened()[..rows.len()]);
    }

    /// Replaces `r` in `nodes` by `δv` and `q` in `rows` by `δp`, where `H δv - Jᵀ δp = r` and `δp + G J δv = q`.
    #[inline(never)]
    pub(super) fn solve_by_rows<L: Linear>(&self, problem: &Problem<f64>, nodes: &mut [Part<L>], rows: &mut [L]) {
        if !rows.is_empty() {
            let mut free = nodes.to_vec();
            // The rows that are not active know their impulses already, and have no columns.
            each_family!(let family = (&problem); let locals = (&self.locals); {
                for (constraint, _) in family.constraints.iter().zip(locals).filter(|(_, local)| !local.active) {
                    family.spread(constraint, family.rows(constraint, rows), &mut free);
                }
            });
            self.solve_free::<L, false>(&mut free);
            self.subtract_response(problem, &free, rows);
            self.solve_rows::<L, false>(rows);
            each_family!(let family = (&problem); {
                family.constraints.iter().for_each(|own| family.spread(own, family.rows(own, rows), nodes));
            });
        }
        self.solve_free::<L, false>(nodes);
    }

    /// Replaces `nodes` by `x = (H + Jᵀ G J)⁻ᵀ nodes`, and returns `J x` on the active rows, which is far too small to
    /// be found from `x` itself.
    #[inline(never)]
    pub(super) fn solve_transposed_by_rows<L: Linear>(&self, problem: &Problem<f64>, nodes: &mut [Part<L>]) -> Vec<L> {
        let (mut free, mut speeds) = (nodes.to_vec(), vec![L::zero(); problem.rows]);
        self.solve_free::<L, true>(&mut free);
        each_family!(let family = (&problem); let locals = (&self.locals); {
            for (constraint, _) in family.constraints.iter().zip(locals).filter(|(_, local)| local.active) {
                *family.rows_mut(constraint, &mut speeds) = family.gather(constraint, &free);
            }
        });
        self.solve_rows::<L, true>(&mut speeds);
        each_family!(let family = (&problem); let locals = (&self.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals).filter(|(_, local)| local.active) {
                let response = block::transposed_times(&local.stiffness, family.rows(constraint, &speeds));
                family.spread(constraint, &response.map(|x| -x), nodes);
            }
        });
        self.solve_free::<L, true>(nodes);
        speeds
    }
}
