//! How far the straight drifts of a chain are from its free motion.
//!
//! Every step of a chain asks this at three velocities, so they go through the links side by side, in one register.

use std::hint::black_box;
use std::ops::{Add, AddAssign, Mul, Sub};

use nalgebra::Vector3;

use super::Forces;
use crate::math::spatial::Spatial;
use crate::model::Model;
use crate::model::layout::Tree;

/// How far the straight drifts of a tree are from free motion, at some velocity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bend {
    /// The links' kinetic energy (J).
    pub energy: f64,
    /// The rate at which a drift changes that (W).
    pub power: f64,
    /// The kinetic energy of the error that a drift makes in the links' velocities, over the square of its time (J/s²).
    pub error: f64,
    /// The square of the fastest link's spin (1/s²).
    pub spin: f64,
}

/// A number before a kick, at its mean and after it, and a fourth to fill the register.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
struct Abreast([f64; 4]);

macro_rules! lanewise {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Abreast {
            type Output = Self;
            #[inline(always)]
            fn $method(self, Self([a, b, c, d]): Self) -> Self {
                Self([self.0[0].$method(a), self.0[1].$method(b), self.0[2].$method(c), self.0[3].$method(d)])
            }
        }
    )*};
}
lanewise!(Add add, Sub sub, Mul mul);

impl AddAssign for Abreast {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Triple(Abreast, Abreast, Abreast);

impl Triple {
    #[inline(always)]
    fn constant(x: f64, y: f64, z: f64) -> Self {
        Self(Abreast([x; 4]), Abreast([y; 4]), Abreast([z; 4]))
    }

    /// A mix of two vectors in each lane.
    #[inline(always)]
    fn mix(weights: &[Abreast; 2], a: &Vector3<f64>, b: &Vector3<f64>) -> Self {
        Self::constant(a.x, a.y, a.z).times(weights[0]) + Self::constant(b.x, b.y, b.z).times(weights[1])
    }

    #[inline(always)]
    fn times(self, factor: Abreast) -> Self {
        Self(self.0 * factor, self.1 * factor, self.2 * factor)
    }

    #[inline(always)]
    fn dot(self, other: Self) -> Abreast {
        self.0 * other.0 + self.1 * other.1 + self.2 * other.2
    }

    #[inline(always)]
    fn cross(self, Self(x, y, z): Self) -> Self {
        Self(self.1 * z - self.2 * y, self.2 * x - self.0 * z, self.0 * y - self.1 * x)
    }
}

impl Add for Triple {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1, self.2 + other.2)
    }
}

/// A link's twist, and the rate at which a drift changes it.
#[derive(Clone, Copy, Debug, Default)]
struct Motion {
    spin: Triple,
    velocity: Triple,
    spin_rate: Triple,
    velocity_rate: Triple,
}

/// The scratch for finding bends.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bends(Vec<Motion>);

impl Bends {
    /// The bends of a tree before its kick, at the mean twists that `forces` holds, and at the twists `after` it.
    #[inline(always)]
    pub fn of(&mut self, model: &Model, forces: &Forces<f64>, tree: &Tree, after: &[Spatial<f64>]) -> [Bend; 3] {
        let first = tree.links.start;
        self.0.resize(self.0.len().max(tree.links.len()), Motion::default());
        let [mut energy, mut power, mut error, mut fastest] = [Abreast::default(); 4];
        // These make the twists before, at the mean and after from the last two. A compiler that sees them, or that the
        // last lane is unused, takes the lanes apart.
        let weights = black_box([Abreast([2.0, 1.0, 0.0, 0.0]), Abreast([-1.0, 0.0, 1.0, 0.0])]);
        for index in tree.links.clone() {
            let spin = Triple::mix(&weights, &forces.twists[index].angular, &after[index].angular);
            let velocity = Triple::mix(&weights, &forces.twists[index].linear, &after[index].linear);
            let (spin_rate, velocity_rate) = match model.links[index].parent {
                Some(parent) => {
                    let parent = &self.0[parent - first];
                    let carried = parent.spin.cross(velocity) + parent.velocity.cross(spin);
                    (parent.spin_rate + parent.spin.cross(spin), parent.velocity_rate + carried)
                }
                None => Default::default(),
            };
            self.0[index - first] = Motion { spin, velocity, spin_rate, velocity_rate };
            for (most, own) in fastest.0.iter_mut().zip(spin.dot(spin).0) {
                *most = if own > *most { own } else { *most };
            }
            let inertia = &forces.inertias[index];
            if inertia.mass > 0.0 {
                let (mass, matrix) = (Abreast([inertia.mass; 4]), &inertia.rotational);
                let moment = Triple::constant(inertia.moment.x, inertia.moment.y, inertia.moment.z);
                let row = |i: usize| Triple::constant(matrix[(i, 0)], matrix[(i, 1)], matrix[(i, 2)]).dot(spin);
                let angular = Triple(row(0), row(1), row(2)) + moment.cross(velocity);
                let linear = velocity.times(mass) + spin.cross(moment);
                let force = velocity_rate.times(mass) + spin_rate.cross(moment) + spin.cross(linear);
                energy += spin.dot(angular) + velocity.dot(linear);
                power += spin_rate.dot(angular) + velocity_rate.dot(linear);
                error += force.dot(force) * Abreast([inertia.mass.recip(); 4]);
            }
        }
        let [energy, power, error, fastest] = black_box([energy, power, error, fastest]);
        [0, 1, 2].map(|k| Bend {
            energy: 0.5 * energy.0[k],
            power: power.0[k],
            error: 0.5 * error.0[k],
            spin: fastest.0[k],
        })
    }
}
