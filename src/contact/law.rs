//! How one constraint's impulse `p` and velocity `u` are related, as an equation `F(p, u) = 0`.
//!
//! A constraint has one row along its normal. With three rows the next two are sliding friction, and with six the
//! last three are torsional and rolling friction. Each group of friction rows keeps to a disc whose radius is its
//! coefficient times the normal impulse, and dissipates as much as it can.

use std::ops::Range;

use nalgebra::Vector3;
use num_dual::Dual64;

use super::cone;
use crate::math::{Lanes, Real};

/// Where the rows of sliding, torsional and rolling friction start and end.
const FRICTION_ROWS: [usize; 4] = [1, 3, 4, 6];

/// Slip (m/s or rad/s) that the solve's tolerance cannot tell from none.
pub(super) const NO_SLIP: f64 = 1e-9;

/// Impulse for each kilogram (m/s) that rounding cannot tell from none.
pub(super) const NO_LOAD: f64 = 1e-12;

/// The friction groups of a constraint with `D` rows.
#[inline(always)]
pub(super) fn friction_groups<const D: usize>() -> impl Iterator<Item = (usize, Range<usize>)> {
    (0..D / 2).map(|group| (group, FRICTION_ROWS[group]..FRICTION_ROWS[group + 1]))
}

/// What the first row obeys.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Law<T> {
    /// `u + bias + ε (p - anchor)` is zero, or else `p` is at the bound that it pushes against. `ε` is the island's
    /// tiny compliance, which shares a load evenly between redundant rows.
    Rigid { bias: T, anchor: T, bounds: [T; 2] },
    /// Dry friction within these bounds. It sticks with no compliance but its own, which only smoothing makes other than zero.
    Rubbing { compliance: T, bounds: [T; 2] },
    /// The same, where the bounds grow with the load.
    Geared(Gear<T>),
    /// `p = impulse - slope u`, clamped to the bounds.
    Driven { impulse: T, slope: T, bounds: [T; 2] },
    /// A one-sided spring and damper.
    Compliant(Spring<T>),
    /// The smoothed cone, which covers sliding friction too.
    Smoothed {
        /// The gap over the timestep (m/s).
        bias: T,
        /// The `r` of the projection (kg).
        mass: T,
        /// The `k` of the projection (N² s²).
        softness: T,
        /// The speed that rounds off the slip (m/s).
        creep: f64,
    },
}

/// A joint's dry friction `p`, of at most a level and a share of the load `p + drive + slope u` that the joint passes on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gear<T> {
    pub compliance: T,
    /// Against moving forwards, and backwards.
    pub levels: [T; 2],
    /// Below one.
    pub share: T,
    pub drive: [T; 2],
}

impl<T: Real> Gear<T> {
    /// The bounds on `p`, from solving for it. Friction takes from a load that the drive makes, and adds to one that it resists.
    #[inline(never)]
    fn bounds(&self, u: T) -> [T; 2] {
        let Self { levels: [forwards, backwards], share, drive: [constant, slope], .. } = *self;
        let most = |level: T, drive: T| {
            if (level + drive).value() > 0.0 {
                (level + share * drive) / (-share + 1.0)
            } else {
                (level - share * drive) / (share + 1.0)
            }
        };
        [-most(forwards, -constant - slope * u), most(backwards, constant + slope * u)]
    }
}

/// A compliant contact over one kick.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spring<T> {
    pub stiffness: T,
    pub damping: T,
    pub duration: T,
    /// The gap at the kick (m), and how fast it opens before that (m/s).
    pub gap: T,
    pub speed: T,
}

impl<T: Real> Spring<T> {
    /// The impulse at a normal velocity after the kick, and its derivative by that.
    ///
    /// It is the integral of a force that is linear in time, over the time for which that pushes. While the contact is
    /// closed this is the midpoint rule. Without damping it is the change of stored energy over the change of gap, so it
    /// keeps the energy in a substep that makes or breaks contact too.
    pub(super) fn impulse(&self, velocity: T) -> (T, f64) {
        let Self { stiffness: k, damping: c, duration: d, gap, speed } = *self;
        let (start, end, half) = (gap - speed * d * 0.5, gap + velocity * d * 0.5, 0.5 * d.value());
        if start.value() >= 0.0 {
            let share = if end.value() < 0.0 { end / (start - end) } else { return (T::zero(), 0.0) };
            let by_end = 2.0 * half * k.value() * share.value() * (1.0 + 0.5 * share.value()) - c.value();
            return (d * k * end * share * 0.5 - c * end, half * by_end);
        }
        // A strong damper on a closing start would have the force swing, and push as the gap opens. Its mean is kept.
        let opening = speed.larger(T::zero());
        let (first, last) = (-k * start - c * opening, -k * end - c * (velocity + speed - opening));
        let last_by_velocity = -k.value() * half - c.value();
        if first.value() > 0.0 && last.value() < 0.0 {
            let share = first / (first - last);
            return (d * first * share * 0.5, half * share.value() * share.value() * last_by_velocity);
        }
        (d * (first + last) * 0.5, half * last_by_velocity)
    }
}

/// The first row as `excess = 0` within `bounds`, with the Jacobians of `excess`.
pub(super) struct NormalEquation<T> {
    pub excess: T,
    pub by_velocity: f64,
    pub by_impulse: f64,
    pub bounds: [T; 2],
}

impl<T: Real> Law<T> {
    /// A constraint that can only push.
    pub fn one_sided(bias: T) -> Self {
        Self::Rigid { bias, anchor: T::zero(), bounds: Self::pushing() }
    }

    /// An impulse that is given.
    pub fn given(impulse: T) -> Self {
        Self::Driven { impulse, slope: T::zero(), bounds: Self::unbounded() }
    }

    pub fn pushing() -> [T; 2] {
        [T::zero(), T::constant(f64::INFINITY)]
    }

    pub fn unbounded() -> [T; 2] {
        [T::constant(f64::NEG_INFINITY), T::constant(f64::INFINITY)]
    }

    /// The first row's equation. A smoothed contact gives that of the exact one.
    #[inline(always)]
    pub(super) fn equation(&self, p: f64, u: T, compliance: f64) -> NormalEquation<T> {
        let (excess, by_velocity, by_impulse, bounds) = match *self {
            Self::Rigid { bias, anchor, bounds } => (u + bias - (anchor - p) * compliance, 1.0, compliance, bounds),
            Self::Smoothed { bias, .. } => (u + bias + p * compliance, 1.0, compliance, Self::pushing()),
            Self::Rubbing { compliance, bounds } => (u + compliance * p, 1.0, compliance.value(), bounds),
            Self::Geared(gear) => (u + gear.compliance * p, 1.0, gear.compliance.value(), gear.bounds(u)),
            Self::Driven { impulse, slope, bounds } => (slope * u - impulse + p, slope.value(), 1.0, bounds),
            Self::Compliant(spring) => {
                let (impulse, slope) = spring.impulse(u);
                (-impulse + p, -slope, 1.0, Self::pushing())
            }
        };
        NormalEquation { excess, by_velocity, by_impulse, bounds }
    }
}

impl Law<f64> {
    /// Whether its impulse responds to velocity on this piece.
    #[inline(always)]
    pub(super) fn is_active(&self, mode: Mode) -> bool {
        mode.bound.is_none() || matches!(self, Self::Geared(_))
    }

    /// How fast one of its bounds moves with the velocity.
    #[inline(always)]
    pub(super) fn bound_slope(&self, side: u8, u: f64) -> f64 {
        let Self::Geared(Gear { compliance, levels, share, drive }) = *self else { return 0.0 };
        let [compliance, share] = [compliance, share].map(Dual64::constant);
        let gear = Gear { compliance, levels: levels.map(Dual64::constant), share, drive: drive.map(Dual64::constant) };
        gear.bounds(Dual64::new(u, 1.0))[usize::from(side)].eps
    }
}

impl<T> NormalEquation<T> {
    /// The impulse that removes one unit of excess from a row of this mass.
    #[inline(always)]
    pub fn gain(&self, mass: f64) -> f64 {
        mass / (self.by_velocity.abs() + self.by_impulse * mass)
    }
}

/// What a group of friction rows does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Grip {
    /// It carries nothing.
    #[default]
    Idle,
    Stuck,
    Slipping,
}

/// Which smooth piece of its law a constraint is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mode {
    /// The bound that the first row is at, if any: 0 for the lower.
    pub bound: Option<u8>,
    pub grips: [Grip; 3],
}

impl Mode {
    /// What a constraint is taken to be on before it is first evaluated.
    pub(super) const UNKNOWN: Self = Self { bound: None, grips: [Grip::Idle; 3] };
}

/// The scales of one constraint. They steer the iteration, and do not change its solution.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Scales {
    /// About the mass that the first row moves, and then each friction group (kg or kg m²).
    pub masses: [f64; 4],
    /// Their reciprocals.
    pub mobilities: [f64; 4],
    /// The island's compliance (1/kg).
    pub compliance: f64,
}

/// A law with its coefficients of sliding, torsional and rolling friction.
#[derive(Clone, Debug)]
pub(crate) struct Constraint<T> {
    pub law: Law<T>,
    pub friction: [T; 3],
    /// Whether any joint can move it. If not, its law is that of no impulse.
    pub is_movable: bool,
    /// Its first row among all those of the problem.
    pub row: usize,
    /// Its blocks of the Jacobian, within its family.
    pub terms: Range<usize>,
}

/// The point `p - r u` of a friction group, whose rows are at most two, and its length.
#[inline(always)]
fn trial<T: Real>(rows: &Range<usize>, p: &[f64], u: &[T], mass: f64) -> ([T; 2], T) {
    let along = |row: usize| if row < rows.end { u[row] * -mass + p[row] } else { T::zero() };
    let z = [along(rows.start), along(rows.start + 1)];
    (z, (z[0] * z[0] + z[1] * z[1]).sqrt())
}

/// `p - project(p - r (u + mu |u_t| n))` with the smoothed projection, on the cone scaled to 45 degrees.
#[inline(always)]
fn smoothed_residual<T: Real>(p: [T; 3], u: [T; 3], [mu, offset, mass, softness]: [T; 4], creep: f64) -> [T; 3] {
    /// Friction below which the scaled cone has no tangent part.
    const FRICTIONLESS: f64 = 1e-12;

    let slip = (u[1] * u[1] + u[2] * u[2] + creep * creep).sqrt() - creep;
    let unscale = if mu.value() > FRICTIONLESS { mu.recip() } else { T::zero() };
    let tangent = |i: usize| p[i] * unscale - mass * mu * u[i];
    let z = Vector3::new(p[0] - mass * (u[0] + offset + mu * slip), tangent(1), tangent(2));
    let projected = cone::project_smoothed(&z, T::one(), softness);
    [p[0] - projected.x, p[1] - mu * projected.y, p[2] - mu * projected.z]
}

/// The first three rows, or the first and two zeros.
#[inline(always)]
fn leading<T: Real, const D: usize>(row: impl Fn(usize) -> T) -> [T; 3] {
    std::array::from_fn(|i| if i < D { row(i) } else { T::zero() })
}

impl<T: Real> Constraint<T> {
    /// `F(p, u)` on the piece `mode`, in units of impulse.
    #[inline(always)]
    pub(super) fn residual<const D: usize>(&self, p: &[f64; D], u: &[T; D], mode: Mode, scales: &Scales) -> [T; D] {
        let mut out = p.map(T::constant);
        if let Law::Smoothed { bias, mass, softness, creep } = self.law {
            let data = [self.friction[0], bias + scales.compliance * p[0], mass, softness];
            let rows = smoothed_residual(leading::<T, D>(|i| out[i]), leading::<T, D>(|i| u[i]), data, creep);
            out.iter_mut().zip(rows).for_each(|(out, row)| *out = row);
        } else {
            let equation = self.law.equation(p[0], u[0], scales.compliance);
            out[0] = match mode.bound {
                Some(side) => -equation.bounds[usize::from(side)] + p[0],
                None => equation.excess * equation.gain(scales.masses[0]),
            };
        }
        for (group, rows) in friction_groups::<D>() {
            let mass = scales.masses[group + 1];
            match mode.grips[group] {
                _ if group == 0 && matches!(self.law, Law::Smoothed { .. }) => {}
                Grip::Idle => {}
                Grip::Stuck => rows.for_each(|row| out[row] = u[row] * mass),
                Grip::Slipping => {
                    let (z, length) = trial(&rows, p, u, mass);
                    let share = self.friction[group] * p[0] / length;
                    rows.zip(z).for_each(|(row, z)| out[row] -= z * share);
                }
            }
        }
        out
    }
}

/// The Jacobians of `F`, by impulse and by velocity.
pub(super) type Jacobians<const D: usize> = [[[f64; D]; D]; 2];

impl Constraint<f64> {
    /// The normal impulse that the first row asks for, and the bound that holds it.
    #[inline(always)]
    fn load(&self, p: f64, u: f64, scales: &Scales, margin: f64) -> (f64, Option<u8>) {
        if matches!(self.law, Law::Smoothed { .. }) {
            return (p.max(0.0), None);
        }
        let equation = self.law.equation(p, u, scales.compliance);
        let (wanted, [lower, upper]) = (p - equation.excess * equation.gain(scales.masses[0]), equation.bounds);
        if wanted <= lower + margin {
            // Between bounds that coincide, the side tells the derivative which way the impulse would go.
            (lower, Some(u8::from(wanted > upper + margin)))
        } else if wanted >= upper {
            (upper, Some(1))
        } else {
            (wanted, None)
        }
    }

    /// The piece of the law that `(p, u)` is on.
    ///
    /// At a solution, pass the `least` load that counts (m/s), to resolve ties the way a derivative should: a contact
    /// that carries no more is open, and one that does not slip is stuck, even if its share of the friction lies on the
    /// cone.
    #[inline(always)]
    pub(super) fn mode<const D: usize>(&self, p: &[f64; D], u: &[f64; D], scales: &Scales, least: Option<f64>) -> Mode {
        let (settled, margin) = (least.is_some(), least.map_or(0.0, |least| least * scales.masses[0]));
        let (load, bound) = self.load(p[0], u[0], scales, margin);
        let mut mode = Mode { bound, grips: [Grip::Idle; 3] };
        if bound.is_some() {
            return mode;
        }
        for (group, rows) in friction_groups::<D>() {
            let (mass, radius) = (scales.masses[group + 1], self.friction[group] * load);
            let still = settled && rows.clone().all(|row| u[row].abs() < NO_SLIP);
            let squared: f64 = rows.map(|row| (p[row] - mass * u[row]).powi(2)).sum();
            mode.grips[group] = match still {
                true if radius > NO_LOAD * mass => Grip::Stuck,
                // A rebound at zero restitution: the least of it would be held as the compression was.
                true if self.friction[group] > 0.0 && matches!(self.law, Law::Driven { .. }) => Grip::Stuck,
                true => Grip::Idle,
                false if radius > 0.0 && squared < radius * radius => Grip::Stuck,
                false if squared > 0.0 => Grip::Slipping,
                false => Grip::Idle,
            };
        }
        if D > 1 && !settled && matches!(self.law, Law::Smoothed { .. }) {
            mode.grips[0] = Grip::Slipping;
        }
        mode
    }

    /// The Jacobians of [`residual`](Self::residual). If it `is_firm`, an impulse that is outside its disc is as
    /// stiff across its slip as it will be on the disc. Its distance from the disc otherwise counts as slip, which in a jam is
    /// far the smaller.
    #[inline(always)]
    pub(super) fn jacobians<const D: usize>(
        &self,
        p: &[f64; D],
        u: &[f64; D],
        mode: Mode,
        scales: &Scales,
        is_firm: bool,
    ) -> Jacobians<D> {
        let (mut by_impulse, mut by_velocity) = ([[0.0; D]; D], [[0.0; D]; D]);
        (0..D).for_each(|i| by_impulse[i][i] = 1.0);
        if let Law::Smoothed { bias, mass, softness, creep } = self.law {
            let p = leading::<_, D>(|i| Lanes::<6>::variable(p[i], i));
            let mut data = [self.friction[0], bias, mass, softness].map(Lanes::constant);
            data[1] += p[0] * scales.compliance;
            let rows = smoothed_residual(p, leading::<_, D>(|i| Lanes::variable(u[i], i + 3)), data, creep);
            for (i, j) in (0..D.min(3)).flat_map(|i| (0..D.min(3)).map(move |j| (i, j))) {
                (by_impulse[i][j], by_velocity[i][j]) = (rows[i].tangent[j], rows[i].tangent[j + 3]);
            }
        } else if let Some(side) = mode.bound {
            by_velocity[0][0] = -self.law.bound_slope(side, u[0]);
        } else {
            let equation = self.law.equation(p[0], u[0], scales.compliance);
            let gain = equation.gain(scales.masses[0]);
            (by_impulse[0][0], by_velocity[0][0]) = (gain * equation.by_impulse, gain * equation.by_velocity);
        }
        for (group, rows) in friction_groups::<D>() {
            let mass = scales.masses[group + 1];
            match mode.grips[group] {
                _ if group == 0 && matches!(self.law, Law::Smoothed { .. }) => {}
                Grip::Idle => {}
                Grip::Stuck => rows.for_each(|i| (by_impulse[i][i], by_velocity[i][i]) = (0.0, mass)),
                Grip::Slipping => {
                    let (z, length) = trial(&rows, p, u, mass);
                    let (mu, inverse) = (self.friction[group], 1.0 / length);
                    // Taking the load that the first row asks for keeps this share below one far from a solution.
                    let share = (mu * self.load(p[0], u[0], scales, 0.0).0 * inverse).min(1.0);
                    let mut held = share;
                    if is_firm {
                        let slip = rows.clone().map(|row| u[row] * u[row]).sum::<f64>().sqrt();
                        held = held.max(1.0 - mass * slip * inverse);
                    }
                    let heading = z.map(|z| z * inverse);
                    for (a, i) in rows.clone().enumerate() {
                        by_impulse[i][0] = -mu * heading[a];
                        for (b, j) in rows.clone().enumerate() {
                            let across = f64::from(a == b) - heading[a] * heading[b];
                            by_impulse[i][j] -= held * across;
                            by_velocity[i][j] = share * across * mass;
                        }
                    }
                }
            }
        }
        [by_impulse, by_velocity]
    }

    /// Moves an impulse to within its bounds and its discs.
    pub(super) fn confine<const D: usize>(&self, p: &mut [f64; D], u: &[f64; D]) {
        let [lower, upper] = self.law.equation(p[0], u[0], 0.0).bounds;
        p[0] = p[0].max(lower).min(upper);
        for (group, rows) in friction_groups::<D>() {
            let (radius, length) =
                (self.friction[group] * p[0], p[rows.clone()].iter().map(|x| x * x).sum::<f64>().sqrt());
            if length > radius {
                rows.for_each(|row| p[row] *= radius / length);
            }
        }
    }

    /// For a rigid contact with friction, the size of `p - project(p - r (u + mu |u_t| n))` over `r` (m/s).
    #[inline]
    pub(super) fn cone_residual<const D: usize>(&self, p: &[f64; D], u: &[f64; D], scales: &Scales) -> f64 {
        if D < 3 || !matches!(self.law, Law::Rigid { .. }) {
            return 0.0;
        }
        let (mu, mass) = (self.friction[0], scales.masses[0].min(scales.masses[1]));
        let (impulse, mut velocity) =
            (Vector3::from(leading::<_, D>(|i| p[i])), Vector3::from(leading::<_, D>(|i| u[i])));
        velocity.x = self.law.equation(p[0], u[0], scales.compliance).excess + mu * velocity.yz().norm();
        (impulse - cone::project(&(impulse - velocity * mass), mu)).amax() / mass
    }
}
