//! The law that each constraint obeys, from the few numbers that it depends on.
//!
//! A step calls these in its own scalar. The fast derivative calls them in dual numbers, one input at a time.

use std::ops::Range;

use super::rows::{Duty, Firmness, Purpose, Row, STANDARD_GRAVITY, Stop, tolerated_overlap};
use super::stage::World;
use crate::contact::{Gear, Law, Spring};
use crate::dynamics::{Command, Direct, Drive, Dry, spring_slopes};
use crate::math::Real;
use crate::model::mechanism::Line;
use crate::model::params::TendonParams;
use crate::model::surface::Property;
use crate::model::{Model, Params};

/// How many times its overlaps a projection may move a body. A wedge's contacts get the stiffness that keeps to it.
pub(super) const LEVERAGE: f64 = 16.0;

/// The timesteps in which an equality that yields would close its error, if nothing held it back.
pub(super) const YIELDING_STEPS: f64 = 10.0;

/// A number that the law of a contact may ask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Datum {
    Gap,
    /// How fast the gap opens before the solve.
    Speed,
    /// The pair's [`smoothing_mass`].
    Mass,
    Property(Property),
    /// How fast it slips before the solve, and the component of its geom's axis along one tangent.
    Slip,
    Axis(usize),
    /// Of an impact: the impulse that compressed it in the solve before, and the share of the restitution that counts.
    Compression,
    Fade,
}

/// What a line belongs to, with the parameters and inputs that its law may read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Owner<T> {
    /// A joint with its limits.
    Range(usize, [T; 2]),
    /// A velocity with its dry friction and, if that may depend on the load, all else that drives it.
    Dof(usize, Dry<T>, Option<Direct<T>>),
    Actuator(Command<T>),
    Tendon(usize, TendonParams<T>),
    Equality,
}

impl<T: Real> Owner<T> {
    /// Without what drives a velocity.
    #[inline]
    pub fn of(World { model, params, start }: World<T>, line: Line) -> Self {
        match line {
            Line::Dof(dof) => Self::Dof(dof, Dry::of_joint(&params.joints[model.dofs[dof].joint]), None),
            Line::Joint(joint) | Line::Swing(joint) => {
                Self::Range(joint, params.joints[joint].range(&model.joints[joint]))
            }
            Line::Actuator(index) => Self::Actuator(Command::new(model, params, start, index)),
            Line::Tendon(index) => Self::Tendon(index, params.tendon(model, index)),
            Line::Equality(..) => Self::Equality,
        }
    }

    /// Adds that, at these positions and this speed, if its friction depends on the load or if it `is_wanted`.
    #[inline]
    pub fn add_drive(&mut self, World { model, params, start }: World<T>, qpos: &[T], speed: f64, is_wanted: bool) {
        if let Self::Dof(dof, dry, drive) = self
            && (is_wanted || !dry.share.is_nothing())
        {
            *drive = Some(Direct::total(model, params, start, qpos, *dof, speed));
        }
    }

    #[inline]
    pub fn map<U>(&self, mut f: impl FnMut(T) -> U) -> Owner<U> {
        match self {
            Self::Range(index, range) => Owner::Range(*index, range.map(f)),
            Self::Dof(dof, dry, drive) => Owner::Dof(*dof, dry.map(&mut f), drive.as_ref().map(|own| own.map(f))),
            Self::Actuator(command) => Owner::Actuator(command.map(f)),
            Self::Tendon(index, own) => Owner::Tendon(*index, own.map(f)),
            Self::Equality => Owner::Equality,
        }
    }

    /// The force of a row whose duty is to drive, near this length and speed, with any activation averaged over `horizon` seconds.
    #[inline]
    pub fn drive(&self, model: &Model, motion: [T; 2], horizon: f64) -> Drive<T> {
        match self {
            Self::Actuator(command) => command.drive(model, horizon),
            Self::Tendon(index, own) => Drive::of_tendon(model, *index, own, motion),
            Self::Range(..) | Self::Dof(..) | Self::Equality => unreachable!("only actuators and tendons drive"),
        }
    }

    /// How far its line, at this value, is from the stop of a duty. One with no stop has no gap.
    #[inline]
    pub fn gap(&self, model: &Model, duty: Duty, value: T) -> T {
        let (stop, ends) = match (duty, self) {
            (Duty::Limit(stop), Self::Range(_, range)) => (stop, *range),
            (Duty::Limit(stop), Self::Tendon(index, _)) => {
                (stop, model.blueprint.tendons[*index].range.unwrap_or_default().map(T::constant))
            }
            (Duty::Elastic(stop), Self::Tendon(index, own)) => (stop, own.spring_lengths(model, *index)),
            _ => return T::zero(),
        };
        (value - ends[stop as usize]) * stop.sign()
    }

    /// The force of a tendon's spring over how far it is past a stop.
    pub fn stiffness(&self, model: &Model, stop: Stop, gap: T) -> T {
        let Self::Tendon(index, own) = self else { unreachable!("only a tendon can go slack") };
        let higher = model.blueprint.tendons[*index].higher_stiffness.map(T::constant);
        spring_slopes(own.stiffness, higher, gap.smaller(T::zero()) * stop.sign())[0].larger(T::zero())
    }
}

/// For each geom of a pair that can move, the bodies that it carries.
pub(crate) fn carried_bodies(model: &Model, geoms: [usize; 2]) -> impl Iterator<Item = Range<usize>> {
    let welds = geoms.map(|geom| model.bodies[model.geoms[geom].body].weld).into_iter();
    welds.filter(|&weld| model.bodies[weld].tree.is_some()).map(|weld| weld..model.bodies[weld].subtree_end)
}

/// The mass that smoothing scales a contact by: about that which each of its points carries.
pub(crate) fn smoothing_mass<T: Real>(model: &Model, geoms: [usize; 2], mass_of: impl Fn(usize) -> T) -> T {
    /// Keeps a link that has only armature from dividing by zero (kg).
    const LEAST_MASS: f64 = 1e-9;

    let mut mobility = T::zero();
    for bodies in carried_bodies(model, geoms) {
        mobility += bodies.fold(T::constant(LEAST_MASS), |sum, body| sum + mass_of(body)).recip();
    }
    let [a, b] = geoms.map(|geom| model.geoms[geom].shape.resting_points());
    (mobility * f64::from(a.min(b))).recip()
}

/// The coefficients of sliding, torsional and rolling friction that act at this `condim`.
#[inline(always)]
pub(crate) fn friction<T: Real>(condim: u8, get: impl Fn(Property) -> T) -> [T; 3] {
    [Property::Friction, Property::TorsionalFriction, Property::RollingFriction]
        .map(|property| if condim >= property.least_condim() { get(property) } else { T::zero() })
}

/// What the laws of one solve have in common.
#[derive(Clone, Copy)]
pub(crate) struct Laws<'a, T> {
    pub model: &'a Model,
    pub timestep: f64,
    /// The length of the smoothing of a row that has any, and how far it reaches (m).
    pub smoothing: f64,
    pub reach: f64,
    /// Whether all dry friction is smoothed, and not only that of a row which says so.
    pub creeps: bool,
    pub purpose: Purpose,
    pub duration: T,
}

impl<'a, T: Real> Laws<'a, T> {
    #[inline]
    pub fn new<U: Real>(model: &'a Model, params: &Params<U>, purpose: Purpose, duration: T) -> Self {
        let creeps = params.smoothing > 0.0;
        let smoothing = if creeps { params.smoothing } else { params.gradient_smoothing };
        Self {
            model,
            timestep: params.timestep,
            smoothing,
            reach: params.reach_of(smoothing),
            creeps,
            purpose,
            duration,
        }
    }

    /// The law of a row whose line has this value and, before the solve, this speed and this [`Datum::Compression`].
    #[inline]
    pub fn of_line(&self, row: &Row, duty: Duty, owner: &Owner<T>, [value, speed, compression]: [T; 3]) -> Law<T> {
        let (model, d) = (self.model, self.duration);
        match duty {
            Duty::Limit(_) => self.rigid(row, owner.gap(model, duty, value), |datum| match datum {
                Datum::Speed => speed,
                Datum::Compression => compression,
                _ => T::zero(),
            }),
            Duty::Tie => self.tie(row, value, speed, compression),
            Duty::Elastic(stop) => {
                let gap = owner.gap(model, duty, value);
                let stiffness = owner.stiffness(model, stop, gap);
                Law::Compliant(Spring { stiffness, damping: T::zero(), duration: d, gap, speed })
            }
            Duty::Friction => match owner {
                Owner::Dof(_, dry, drive) => self.dry(row, dry, drive.as_ref(), speed),
                Owner::Tendon(index, _) => {
                    self.dry(row, &Dry::steady(T::constant(model.blueprint.tendons[*index].frictionloss)), None, speed)
                }
                Owner::Range(..) | Owner::Actuator(_) | Owner::Equality => unreachable!("it has no friction"),
            },
            Duty::Drive => {
                let drive = owner.drive(model, [value, speed], self.timestep);
                // At the mean speed, and the mean of the lengths at the ends of the substep.
                let impulse = drive.wanted(value - speed * d * 0.25, speed * 0.5) * d;
                let slope = (drive.by_length * d * 0.25 + drive.by_speed * 0.5) * -d;
                let bounds = drive.bounds.map_or(Law::unbounded(), |bounds| bounds.map(|force| force * d));
                Law::Driven { impulse, slope, bounds }
            }
        }
    }

    /// The law of dry friction. Under smoothing it creeps, at up to the speed that a contact does.
    #[inline]
    fn dry(&self, row: &Row, dry: &Dry<T>, drive: Option<&Direct<T>>, speed: T) -> Law<T> {
        let (d, share) = (self.duration, dry.share);
        let levels @ [forwards, backwards] = dry.levels(speed).map(|level| level * d);
        let compliance = |most: T| match (self.creeps || row.firmness == Firmness::Smoothed) && most.value() > 0.0 {
            true => most.recip() * (self.smoothing / self.timestep),
            false => T::zero(),
        };
        let mean = (forwards + backwards) * 0.5;
        let Some(drive) = drive.filter(|_| !share.is_nothing()) else {
            return Law::Rubbing { compliance: compliance(mean), bounds: [-forwards, backwards] };
        };
        let drive @ [constant, slope] = drive.line(speed, d);
        Law::Geared(Gear {
            compliance: compliance(mean + share * (constant + slope * speed).abs()),
            levels,
            share,
            drive,
        })
    }

    /// The law along the normal of a contact.
    #[inline(always)]
    pub fn of_contact(&self, row: &Row, get: impl Fn(Datum) -> T) -> Law<T> {
        let (gap, h, property) = (get(Datum::Gap), self.timestep, |property| get(Datum::Property(property)));
        match (self.purpose, row.firmness) {
            (Purpose::Kick, Firmness::Compliant) => Law::Compliant(Spring {
                stiffness: property(Property::ContactStiffness),
                damping: property(Property::ContactDamping),
                duration: self.duration,
                gap,
                speed: get(Datum::Speed),
            }),
            (_, Firmness::Elastic) => {
                let slope = get(Datum::Mass) * LEVERAGE * LEVERAGE;
                let impulse = -slope * (gap + tolerated_overlap(row, get(Datum::Speed), h)) / h;
                Law::Driven { impulse, slope, bounds: Law::pushing() }
            }
            (Purpose::Kick, Firmness::Smoothed) => {
                let (s, mass) = (self.smoothing, get(Datum::Mass));
                let nearness = (gap * (-1.0 / self.reach) + 1.0).larger(T::zero()) * mass;
                // A shortened step gets a smaller impulse, not a larger force.
                let softness = nearness * nearness * self.duration * (STANDARD_GRAVITY * s / h);
                Law::Smoothed { bias: gap / h, mass, softness, creep: s / h }
            }
            _ => self.rigid(row, gap, &get),
        }
    }

    /// The law of an equality, which treats an error on either side as a contact does its overlap.
    fn tie(&self, row: &Row, error: T, speed: T, compression: T) -> Law<T> {
        let (h, side) = (self.timestep, error.value().signum());
        if let Firmness::Yielding(mass) = row.firmness {
            let slope = self.duration * (mass / h);
            return Law::Driven { impulse: slope * error / (-YIELDING_STEPS * h), slope, bounds: Law::unbounded() };
        }
        let tolerated = tolerated_overlap(row, speed * -side, h);
        let within = |limit: T| (error * side).smaller(limit) * side;
        let (bias, anchor) = match self.purpose {
            Purpose::Project if row.allowance == 0.0 => (error / h, T::zero()),
            Purpose::Project => ((error - within(tolerated)) / h, T::zero()),
            Purpose::Kick => (within(tolerated + row.allowance) / h, T::zero()),
            Purpose::Compress => (T::zero(), compression),
            Purpose::Bend | Purpose::Transport | Purpose::Rehearse | Purpose::Expand => (T::zero(), T::zero()),
        };
        Law::Rigid { bias, anchor, bounds: Law::unbounded() }
    }

    /// The law of a rigid one-sided constraint.
    #[inline(always)]
    fn rigid(&self, row: &Row, gap: T, get: impl Fn(Datum) -> T) -> Law<T> {
        let (h, speed) = (self.timestep, || get(Datum::Speed));
        match self.purpose {
            Purpose::Project => Law::one_sided((gap + tolerated_overlap(row, speed(), h)) / h),
            // Overlap that no projection could remove, as in a wedge, must not turn into velocity.
            Purpose::Kick if gap.value() < -2.0 * row.allowance => {
                Law::one_sided(gap.larger(-tolerated_overlap(row, speed(), h) - row.allowance) / h)
            }
            Purpose::Kick => Law::one_sided(gap / h),
            Purpose::Bend | Purpose::Transport | Purpose::Rehearse => Law::one_sided(T::zero()),
            Purpose::Compress => {
                Law::Rigid { bias: T::zero(), anchor: get(Datum::Compression), bounds: Law::pushing() }
            }
            Purpose::Expand => {
                Law::given(get(Datum::Property(Property::Restitution)) * get(Datum::Fade) * get(Datum::Compression))
            }
        }
    }
}
