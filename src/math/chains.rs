//! The matrices of deep trees, in a form whose products and solves take linear time.
//!
//! A long chain's mass matrix is dense, but each entry is a product of a few vectors. Every unknown `x` adds
//! `x motion` to a state that all behind it inherit. Each has a wrench that is linear in its state, and its row is
//! `axis` times the wrenches of itself and all behind it. Eliminating from the leaves keeps that form, as in
//! Featherstone's articulated-body algorithm.

use super::Linear;
use super::block::Sign::Plus;
use super::block::{Part, WIDTH, add_times, add_transposed_times, times, transposed_times};

/// The size of a state: a change of twist, and a twist.
pub(crate) const STATE: usize = 2 * WIDTH;

/// The wrench for each unit of each entry of a state.
pub(crate) type Response = [Part; STATE];

/// One unknown.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    /// Its place in a flattened vector.
    pub at: usize,
    /// An earlier member.
    pub parent: Option<usize>,
    pub axis: Part,
    pub motion: [f64; STATE],
    pub response: Response,
    /// What its diagonal entry has besides.
    pub direct: f64,
}

/// A matrix, which is the identity at places that have no member.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chains {
    pub members: Vec<Member>,
}

/// One member's row and column, once all behind it are eliminated.
#[derive(Clone, Debug)]
struct Pivot {
    wrench: Part,
    by_state: [f64; STATE],
    inverse: f64,
}

/// The factors of [`Chains`].
#[derive(Clone, Debug, Default)]
pub(crate) struct ChainFactors {
    pivots: Vec<Pivot>,
    responses: Vec<Response>,
}

#[inline(always)]
fn dot<L: Linear, const N: usize>(a: &[f64; N], x: &[L; N]) -> L {
    times(&[*a], x)[0]
}

/// `sum + a x`.
#[inline(always)]
fn along<L: Linear, const N: usize>(mut sum: [L; N], a: &[f64; N], x: L) -> [L; N] {
    add_transposed_times(&mut sum, Plus, &[*a], &[x]);
    sum
}

impl Chains {
    /// `y += A x`, or `Aᵀ x` if transposed, at the places of the members.
    #[inline(never)]
    pub fn add_times<L: Linear, const TRANSPOSED: bool>(&self, x: &[L], y: &mut [L]) {
        if TRANSPOSED {
            let respond = |own: &Member, state: &Part<L>| times(&own.response, state);
            self.multiply(|own| (&own.axis, &own.motion), respond, x, y);
        } else {
            let respond = |own: &Member, state: &[L; STATE]| transposed_times(&own.response, state);
            self.multiply(|own| (&own.motion, &own.axis), respond, x, y);
        }
    }

    fn multiply<L: Linear, const DOWN: usize, const UP: usize>(
        &self,
        vectors: impl Fn(&Member) -> (&[f64; DOWN], &[f64; UP]),
        respond: impl Fn(&Member, &[L; DOWN]) -> [L; UP],
        x: &[L],
        y: &mut [L],
    ) {
        let mut states: Vec<[L; DOWN]> = Vec::with_capacity(self.members.len());
        for own in &self.members {
            states.push(along(
                own.parent.map_or([L::zero(); DOWN], |parent| states[parent]),
                vectors(own).0,
                x[own.at],
            ));
        }
        let mut sums = Vec::from_iter(self.members.iter().zip(&states).map(|(own, state)| respond(own, state)));
        for (index, own) in self.members.iter().enumerate().rev() {
            let sum = sums[index];
            y[own.at] += dot(vectors(own).1, &sum) + x[own.at] * own.direct;
            if let Some(parent) = own.parent {
                super::block::add(&mut sums[parent], &sum);
            }
        }
    }
}

impl ChainFactors {
    /// A zero pivot shows as a solution that is not finite.
    #[inline(always)]
    pub fn factor(&mut self, Chains { members }: &Chains) {
        self.responses.clear();
        self.responses.extend(members.iter().map(|own| own.response));
        self.pivots.resize(members.len(), Pivot { wrench: [0.0; WIDTH], by_state: [0.0; STATE], inverse: 0.0 });
        for (index, (own, pivot)) in members.iter().zip(&mut self.pivots).enumerate().rev() {
            let (earlier, rest) = self.responses.split_at_mut(index);
            (pivot.wrench, pivot.by_state) = (transposed_times(&rest[0], &own.motion), [0.0; STATE]);
            add_times(&mut pivot.by_state, Plus, &rest[0], &own.axis);
            pivot.inverse = 1.0 / (dot(&own.axis, &pivot.wrench) + own.direct);
            let Some(parent) = own.parent else { continue };
            for ((sum, row), by_state) in earlier[parent].iter_mut().zip(&rest[0]).zip(pivot.by_state) {
                super::block::add(sum, &along(*row, &pivot.wrench, -by_state * pivot.inverse));
            }
        }
    }

    /// `x = A⁻¹ x`, or `A⁻ᵀ x` if transposed, for the matrix that was factorised.
    #[inline(never)]
    pub fn solve<L: Linear, const TRANSPOSED: bool>(&self, chains: &Chains, x: &mut [L]) {
        let each = || chains.members.iter().zip(&self.pivots);
        if TRANSPOSED {
            sweep_up(each().map(|(own, pivot)| (own, pivot.inverse, [&own.motion, &pivot.by_state])), x);
            sweep_down(each().map(|(own, pivot)| (own, pivot.inverse, [&pivot.wrench, &own.axis])), x);
        } else {
            sweep_up(each().map(|(own, pivot)| (own, pivot.inverse, [&own.axis, &pivot.wrench])), x);
            sweep_down(each().map(|(own, pivot)| (own, pivot.inverse, [&pivot.by_state, &own.motion])), x);
        }
    }
}

/// A member with the inverse of its pivot, the vector that reads what a sweep carries, and the one that adds to that.
type Stop<'a, const N: usize> = (&'a Member, f64, [&'a [f64; N]; 2]);

fn sweep_up<'a, L: Linear, const N: usize>(
    stops: impl DoubleEndedIterator<Item = Stop<'a, N>> + ExactSizeIterator,
    x: &mut [L],
) {
    let mut sums = vec![[L::zero(); N]; stops.len()];
    for (index, (own, inverse, [reading, adding])) in stops.enumerate().rev() {
        x[own.at] = (x[own.at] - dot(reading, &sums[index])) * inverse;
        if let Some(parent) = own.parent {
            let passed = along(sums[index], adding, x[own.at]);
            super::block::add(&mut sums[parent], &passed);
        }
    }
}

fn sweep_down<'a, L: Linear, const N: usize>(stops: impl ExactSizeIterator<Item = Stop<'a, N>>, x: &mut [L]) {
    let mut states: Vec<[L; N]> = Vec::with_capacity(stops.len());
    for (own, inverse, [reading, adding]) in stops {
        let inherited = own.parent.map_or([L::zero(); N], |parent| states[parent]);
        x[own.at] -= dot(reading, &inherited) * inverse;
        states.push(along(inherited, adding, x[own.at]));
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn products_and_solves_agree_with_the_dense_matrix() {
        let (mut random, size) = (ChaCha8Rng::seed_from_u64(2), 25_usize);
        let parents = Vec::from_iter((0..size).map(|at| random.random_range(0..=at).checked_sub(1)));
        let mut number = |_| random.random_range(-1.0..1.0);
        let members = Vec::from_iter(parents.iter().enumerate().map(|(at, &parent)| {
            let (axis, motion) = (std::array::from_fn(&mut number), std::array::from_fn(&mut number));
            let response = std::array::from_fn(|_| std::array::from_fn(&mut number));
            Member { at, parent, axis, motion, response, direct: 100.0 }
        }));
        let mut dense = DMatrix::from_diagonal_element(size, size, 100.0);
        for (index, own) in members.iter().enumerate() {
            let line = || std::iter::successors(Some(index), |&index| parents[index]);
            for (i, j) in line().flat_map(|i| line().map(move |j| (i, j))) {
                dense[(i, j)] += dot(&members[i].axis, &transposed_times(&own.response, &members[j].motion));
            }
        }
        let (chains, mut factors, x) =
            (Chains { members }, ChainFactors::default(), DVector::from_fn(size, |i, _| number(i)));
        factors.factor(&chains);
        let (mut plain, mut transposed) = (DVector::zeros(size), DVector::zeros(size));
        chains.add_times::<_, false>(x.as_slice(), plain.as_mut_slice());
        chains.add_times::<_, true>(x.as_slice(), transposed.as_mut_slice());
        assert!((&plain - &dense * &x).amax() < 1e-12 && (&transposed - dense.tr_mul(&x)).amax() < 1e-12);
        factors.solve::<_, false>(&chains, plain.as_mut_slice());
        factors.solve::<_, true>(&chains, transposed.as_mut_slice());
        assert!((plain - &x).amax() < 1e-12 && (transposed - &x).amax() < 1e-12);
    }
}
