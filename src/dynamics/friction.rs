//! How friction depends on the speed, the direction and the load.
//!
//! A level is taken at the speed before a solve. Each solve is then plain Coulomb friction, which sticks exactly and adds no
//! energy.

use super::Direct;
use crate::math::Real;
use crate::model::joint::JointParams;
use crate::model::surface::Property;

/// The share of its excess over kinetic friction that static friction keeps at a speed: the Stribeck curve.
#[inline]
fn stribeck<T: Real>(speed: T, scale: T) -> T {
    let ratio = speed / scale;
    (-ratio * ratio).exp()
}

/// The dry friction of one velocity of a joint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dry<T> {
    /// Against moving forwards, and backwards.
    pub kinetic: [T; 2],
    /// What it has besides at rest, and the speed over which that falls away, if it has any.
    pub excess: Option<[T; 2]>,
    /// The share of the load that adds to it.
    pub share: T,
}

impl<T: Real> Dry<T> {
    /// The same force either way, at any speed and load.
    #[inline]
    pub fn steady(force: T) -> Self {
        Self { kinetic: [force; 2], excess: None, share: T::zero() }
    }

    #[inline]
    pub fn of_joint(own: &JointParams<T>) -> Self {
        let Some(laws) = &own.laws else { return Self::steady(own.frictionloss) };
        let [forwards, at_rest, backwards, share] = own.frictions();
        Self { kinetic: [forwards, backwards], excess: Some([at_rest - forwards, laws.frictionloss_speed]), share }
    }

    #[inline]
    pub fn map<U>(&self, mut f: impl FnMut(T) -> U) -> Dry<U> {
        Dry { kinetic: self.kinetic.map(&mut f), excess: self.excess.map(|own| own.map(&mut f)), share: f(self.share) }
    }

    /// The most that it resists moving forwards, and backwards, without a load.
    #[inline]
    pub fn levels(&self, speed: T) -> [T; 2] {
        let Some([excess, scale]) = self.excess else { return self.kinetic };
        let extra = excess * stribeck(speed, scale);
        self.kinetic.map(|own| own + extra)
    }

    /// The impulse that it takes to go from `before` to `after` against a friction of zero, which has no row of the solve
    /// but may have a derivative. `drive` is all else that acts in the joint.
    pub fn idle_impulse(&self, drive: &Direct<f64>, [before, after]: [f64; 2], duration: f64) -> T {
        let (level, load) =
            (self.levels(T::constant(before))[usize::from(after < 0.0)], drive.impulse(before, after, Some(duration)));
        if after == 0.0 { T::zero() } else { (level * duration + self.share * load.abs()) * after.signum() }
    }
}

/// The sliding friction of one contact point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sliding<T> {
    /// The greatest coefficient, over the headings.
    pub coefficient: T,
    /// Unless the cone is round, the entries `xx`, `xy` and `yy` of the symmetric matrix that maps it to the elliptic one, in the
    /// tangent axes. A solve scales the tangent rows by it, which keeps power, and so the most dissipation too.
    pub ellipse: Option<[T; 3]>,
}

impl<T: Real> Sliding<T> {
    /// Along the geom's axis and across it, at this speed of slip.
    pub fn coefficients(get: impl Fn(Property) -> T, slip: T) -> [T; 2] {
        let kinetic = get(Property::Friction);
        let extra = (get(Property::StaticFriction) - kinetic) * stribeck(slip, get(Property::StribeckSpeed))
            + get(Property::ViscousFriction) * slip;
        [kinetic + extra, get(Property::CrossFriction) + extra]
    }

    /// At this speed of slip. `axis` gives the components of the geom's axis along the two tangents.
    ///
    /// The coefficient along a unit heading `d` is `sqrt(along² (a·d)² + across² (1 - (a·d)²))`, so an axis that stands on the
    /// surface leaves only the one across it.
    pub fn new(get: impl Fn(Property) -> T, slip: T, axis: impl FnOnce() -> [T; 2]) -> Self {
        let [along, across] = Self::coefficients(get, slip);
        let coefficient = along.larger(across);
        if (along - across).is_nothing() || coefficient.value() <= 0.0 {
            return Self { coefficient, ellipse: None };
        }
        let ([x, y], along, across) = (axis(), along / coefficient, across / coefficient);
        let excess = along * along - across * across;
        let sum = (across * across + excess * (x * x + y * y)).larger(T::zero()).sqrt() + across;
        let factor = if sum.value() > 0.0 { excess / sum } else { T::zero() };
        Self { coefficient, ellipse: Some([across + factor * x * x, factor * x * y, across + factor * y * y]) }
    }
}

/// An ellipse's matrix times a pair of numbers or vectors.
#[inline(always)]
pub(crate) fn stretched<T: Real, V>([xx, xy, yy]: [T; 3], [x, y]: [V; 2]) -> [V; 2]
where
    V: Copy + std::ops::Mul<T, Output = V> + std::ops::Add<Output = V>,
{
    [x * xx + y * xy, x * xy + y * yy]
}
