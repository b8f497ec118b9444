//! The constraints of one island, with their block-sparse Jacobian `J`.

use super::law::{Constraint, Law};
use crate::math::Real;
use crate::math::block::{self, Part, WIDTH};

/// The squared length of a row of `J` below which no joint can move it.
const IMMOVABLE: f64 = 1e-18;

/// The columns of one node in the rows of one constraint.
#[derive(Clone, Debug)]
pub(crate) struct Term<T, const D: usize> {
    /// Counted within the island.
    pub node: usize,
    pub rows: [Part<T>; D],
}

/// The constraints that have `D` rows. Keeping each size apart gives every kernel fixed dimensions.
#[derive(Clone, Debug)]
pub(crate) struct Family<T, const D: usize> {
    pub(super) constraints: Vec<Constraint<T>>,
    pub(super) terms: Vec<Term<T, D>>,
}

/// All the constraints of an island.
#[derive(Clone, Debug)]
pub(crate) struct Problem<T> {
    /// Frictionless contacts, and whatever else has one row.
    pub scalars: Family<T, 1>,
    /// Contacts with sliding friction.
    pub points: Family<T, 3>,
    /// Contacts with torsional or rolling friction too.
    pub patches: Family<T, 6>,
    /// The rows so far, numbered in the order that the constraints were added.
    pub rows: usize,
    /// What mocap bodies add to the velocity of each row. Empty if there are none.
    pub offsets: Vec<T>,
}

/// Runs the body once for each family, binding the like-named field of each given value.
macro_rules! each_family {
    ($(let $name:ident = ($($source:tt)+);)+ $body:block) => {
        { $(let $name = $($source)+.scalars;)+ $body }
        { $(let $name = $($source)+.points;)+ $body }
        { $(let $name = $($source)+.patches;)+ $body }
    };
}
pub(super) use each_family;

impl<T, const D: usize> Family<T, D> {
    const fn new() -> Self {
        Self { constraints: Vec::new(), terms: Vec::new() }
    }

    /// The rows of each constraint.
    pub(super) const fn width(&self) -> usize {
        D
    }

    #[inline(always)]
    pub(super) fn terms(&self, constraint: &Constraint<T>) -> &[Term<T, D>] {
        &self.terms[constraint.terms.clone()]
    }

    /// A constraint's part of a vector over all the rows.
    #[inline(always)]
    pub(super) fn rows<'a, L>(&self, constraint: &Constraint<T>, all: &'a [L]) -> &'a [L; D] {
        all[constraint.row..].first_chunk().expect("vectors cover every row")
    }

    #[inline(always)]
    pub(super) fn rows_mut<'a, L>(&self, constraint: &Constraint<T>, all: &'a mut [L]) -> &'a mut [L; D] {
        all[constraint.row..].first_chunk_mut().expect("vectors cover every row")
    }

    /// Where the terms of the constraint that is being built start.
    #[inline(always)]
    fn open(&self) -> usize {
        self.constraints.last().map_or(0, |last| last.terms.end)
    }
}

impl<T: Real, const D: usize> Family<T, D> {
    /// The Jacobian's block for `node` in the constraint that is being built.
    #[inline(always)]
    pub fn block(&mut self, node: usize) -> &mut [Part<T>; D] {
        let at = (self.open()..self.terms.len()).rfind(|&at| self.terms[at].node == node).unwrap_or_else(|| {
            self.terms.push(Term { node, rows: [[T::zero(); WIDTH]; D] });
            self.terms.len() - 1
        });
        &mut self.terms[at].rows
    }

    /// Adds to that block.
    #[inline(always)]
    pub fn add_block(&mut self, node: usize, rows: [Part<T>; D]) {
        let open = self.open();
        match self.terms[open..].iter_mut().rfind(|term| term.node == node) {
            Some(term) => term.rows.iter_mut().zip(&rows).for_each(|(sum, row)| block::add(sum, row)),
            None => self.terms.push(Term { node, rows }),
        }
    }

    /// Shows each block of the constraint that is being built.
    pub fn open_blocks(&mut self) -> impl Iterator<Item = &mut [Part<T>; D]> {
        let open = self.open();
        self.terms[open..].iter_mut().map(|term| &mut term.rows)
    }

    /// The velocity of the constraint that is being built.
    #[inline(always)]
    pub fn open_velocity(&self, velocity: &[Part<T>]) -> [T; D] {
        times(&self.terms[self.open()..], velocity)
    }

    /// Completes the constraint that is being built, on the next `D` of `rows`. One that nothing can move
    /// carries no impulse.
    #[inline(always)]
    pub fn close(&mut self, rows: &mut usize, mut law: Law<T>, mut friction: [T; 3]) {
        let terms = self.open()..self.terms.len();
        let is_movable =
            self.terms[terms.clone()].iter().flat_map(|term| term.rows[0]).any(|x| x.value().powi(2) > IMMOVABLE);
        if !is_movable {
            (law, friction) = (Law::given(T::zero()), [T::zero(); 3]);
        }
        self.constraints.push(Constraint { law, friction, is_movable, row: *rows, terms });
        *rows += D;
    }
}

/// `J v` for one constraint.
#[inline(always)]
fn times<T: Real, const D: usize>(terms: &[Term<T, D>], velocity: &[Part<T>]) -> [T; D] {
    let mut sum = [T::zero(); D];
    for term in terms {
        let v = &velocity[term.node];
        for (sum, row) in sum.iter_mut().zip(&term.rows) {
            // Pairs first, which two-wide vector instructions can do at once.
            let half = |k: usize| row[k] * v[k] + row[k + 2] * v[k + 2] + row[k + 4] * v[k + 4];
            *sum += half(0) + half(1);
        }
    }
    sum
}

impl<T: Real> Problem<T> {
    pub const fn new() -> Self {
        Self { scalars: Family::new(), points: Family::new(), patches: Family::new(), rows: 0, offsets: Vec::new() }
    }

    /// The number of constraints that have this many rows.
    pub fn count(&self, rows: usize) -> usize {
        match rows {
            1 => self.scalars.constraints.len(),
            3 => self.points.constraints.len(),
            _ => self.patches.constraints.len(),
        }
    }

    pub fn clear(&mut self) {
        each_family!(let family = (&mut self); {
            family.constraints.clear();
            family.terms.clear();
        });
        self.rows = 0;
        self.offsets.clear();
    }

    /// The velocity of every row.
    #[inline(always)]
    pub fn velocities(&self, velocity: &[Part<T>], out: &mut Vec<T>) {
        self.changes(velocity, out);
        out.iter_mut().zip(&self.offsets).for_each(|(speed, offset)| *speed += *offset);
    }

    /// That of the constraint at `index` among those with one row.
    #[inline]
    pub fn scalar_velocity(&self, index: usize, velocity: &[Part<T>]) -> T {
        let constraint = &self.scalars.constraints[index];
        times(self.scalars.terms(constraint), velocity)[0]
            + self.offsets.get(constraint.row).copied().unwrap_or(T::zero())
    }

    /// `out = J velocity`.
    #[inline(always)]
    pub(super) fn changes(&self, velocity: &[Part<T>], out: &mut Vec<T>) {
        out.resize(self.rows, T::zero());
        each_family!(let family = (&self); {
            for constraint in &family.constraints {
                *family.rows_mut(constraint, out) = times(family.terms(constraint), velocity);
            }
        });
    }

    /// `momentum -= Jᵀ impulses`.
    #[inline(always)]
    pub(super) fn subtract_impulses(&self, impulses: &[f64], momentum: &mut [Part<T>]) {
        each_family!(let family = (&self); {
            for constraint in &family.constraints {
                let p = family.rows(constraint, impulses);
                for term in family.terms(constraint).iter().filter(|_| p.iter().any(|&p| p != 0.0)) {
                    let mut part = momentum[term.node];
                    for (row, &p) in term.rows.iter().zip(p) {
                        (0..WIDTH).for_each(|k| part[k] -= row[k] * p);
                    }
                    momentum[term.node] = part;
                }
            }
        });
    }
}
