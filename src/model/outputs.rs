//! What a step puts out besides the next state. Every force and acceleration that can be read is made from these, and they
//! are differentiated as the state is.

use std::ops::Range;

use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use super::{Model, State};
use crate::math::Real;

/// The numbers of an [`Impulse`], and how many of them there are without its moment.
pub(crate) const IMPULSE_NUMBERS: usize = 7;
pub(crate) const FORCE_NUMBERS: usize = 4;

/// What an impulse is summed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Source {
    /// The contacts between two geoms, the lower first.
    Pair([usize; 2]),
    /// The contacts in a touch sensor's zone, or the limits that a sensor watches.
    Sensor {
        sensor: usize,
    },
    Equality {
        equality: usize,
        row: usize,
    },
}

/// What a source passed in the last step, impacts included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Impulse<T: Real> {
    #[serde(rename = "geoms")]
    pub source: Source,
    /// Summed along the normals, or along a line (N s).
    pub normal: T,
    /// For a pair, on its second geom and in the world frame (N s).
    pub total: Vector3<T>,
    /// The moment of that about the world's origin, if a sensor needs it (N m s).
    #[serde(default = "Vector3::zeros")]
    pub moment: Vector3<T>,
}

impl<T: Real> Impulse<T> {
    #[inline]
    pub fn along(source: Source, normal: T) -> Self {
        Self { source, normal, total: Vector3::zeros(), moment: Vector3::zeros() }
    }

    pub fn map<U: Real>(&self, mut f: impl FnMut(T) -> U) -> Impulse<U> {
        Impulse {
            source: self.source,
            normal: f(self.normal),
            total: self.total.map(&mut f),
            moment: self.moment.map(f),
        }
    }

    /// Its geoms, if it is of a pair.
    pub fn geoms(&self) -> Option<[usize; 2]> {
        if let Source::Pair(geoms) = self.source { Some(geoms) } else { None }
    }

    #[inline]
    pub fn numbers(&self) -> [T; IMPULSE_NUMBERS] {
        [self.normal, self.total.x, self.total.y, self.total.z, self.moment.x, self.moment.y, self.moment.z]
    }

    #[inline]
    pub fn numbers_mut(&mut self) -> [&mut T; IMPULSE_NUMBERS] {
        let ([[x, y, z]], [[i, j, k]]) = (&mut self.total.data.0, &mut self.moment.data.0);
        [&mut self.normal, x, y, z, i, j, k]
    }
}

/// Where the parts of [`State::recent`] lie. Its first number is the length of the last step, and zero before any.
pub(crate) struct Recent {
    /// The change of the velocities over that step, and then what it began with.
    pub change: Range<usize>,
    pub act: Range<usize>,
    pub ctrl: Range<usize>,
    pub applied: Range<usize>,
}

impl Recent {
    pub fn of(model: &Model) -> Self {
        let mut end = 1;
        let [change, act, ctrl, applied] = [model.nv(), model.na(), model.nu(), 6 * model.bodies.len()].map(|size| {
            end += size;
            end - size..end
        });
        Self { change, act, ctrl, applied }
    }

    /// How many numbers a state of this model has for them.
    pub fn count(model: &Model) -> usize {
        if model.taps.has_means { Self::of(model).applied.end } else { 0 }
    }
}

impl<T: Real> State<T> {
    /// The impulse of a source along its normals or its line, in the last step.
    pub(crate) fn impulse_of(&self, source: Source) -> T {
        self.impulses.binary_search_by_key(&source, |own| own.source).map_or(T::zero(), |at| self.impulses[at].normal)
    }

    /// One of the numbers that [`Recent`] lays out. A state of format 1 has none until its first step.
    pub(crate) fn recent(&self, index: usize) -> T {
        self.recent.get(index).copied().unwrap_or(T::zero())
    }

    /// Notes what a step begins with. [`end_recent`](Self::end_recent) must follow, once this is its end.
    #[inline]
    pub(crate) fn begin_recent(&mut self, model: &Model, timestep: f64) {
        if model.taps.has_means {
            self.recent.resize(Recent::count(model), T::zero());
            let inputs = self.act.iter().chain(&self.ctrl).chain(self.applied.iter().flatten().flatten()).copied();
            let numbers = [T::constant(timestep)].into_iter().chain(self.qvel.iter().map(|&own| -own)).chain(inputs);
            self.recent.iter_mut().zip(numbers).for_each(|(slot, number)| *slot = number);
        }
    }

    #[inline]
    pub(crate) fn end_recent(&mut self) {
        self.recent.iter_mut().skip(1).zip(&self.qvel).for_each(|(change, &velocity)| *change += velocity);
    }
}
