//! The constraints that a search hands to a solve, with every choice about them made.

use nalgebra::Vector3;

use crate::collision::Feature;
use crate::dynamics::stretched;
use crate::math::Real;
use crate::model::mechanism::Line;

/// The acceleration (m/s²) under which a body floats by the smoothing length. It does not follow the scene's gravity.
pub(crate) const STANDARD_GRAVITY: f64 = 9.81;

/// What a solve is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Moves positions out of overlap, by the least displacement that the mass matrix measures.
    Project,
    /// Bends the last drift of one chain to the path on which its bodies keep their momenta, to second order.
    Bend,
    /// Gives the bodies of one chain back the momenta that a projection or a drift has changed, as nearly as its joints allow.
    Transport,
    /// Changes the velocity by the forces of one substep.
    Kick,
    /// A first try at the inelastic stage of an impact, which changes nothing.
    Rehearse,
    /// The inelastic stage, with the compliance acting on the change from the first try, so that it absorbs nothing.
    Compress,
    /// The rebound, and friction on it.
    Expand,
}

impl Purpose {
    /// Whether its laws read the impulses of the solve before.
    #[inline]
    pub fn follows_another(self) -> bool {
        matches!(self, Self::Compress | Self::Expand)
    }

    /// Whether it compares the momenta of one tree before and after a move, with no constraints.
    #[inline]
    pub fn is_transport(self) -> bool {
        matches!(self, Self::Bend | Self::Transport)
    }
}

/// What a constraint acts on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Contact {
        geoms: [usize; 2],
        feature: Feature,
        /// The side of the contact frame's jump that every scalar must take.
        downward: bool,
    },
    Line(Line, Duty),
}

/// One end of a range of a line.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    Lower,
    Upper,
}

impl Stop {
    pub const BOTH: [Self; 2] = [Self::Lower, Self::Upper];

    /// The way in which its gap opens.
    #[inline]
    pub fn sign(self) -> f64 {
        match self {
            Self::Lower => 1.0,
            Self::Upper => -1.0,
        }
    }
}

/// What a row does along its line.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Duty {
    Limit(Stop),
    /// A tendon's spring, beyond one end of the lengths at which it is slack.
    Elastic(Stop),
    /// Keeps it at zero.
    Tie,
    /// The dry friction of a joint or tendon.
    Friction,
    /// An actuator, or a tendon's spring and damper.
    Drive,
}

impl Duty {
    /// The factor on its line's gradient in its row.
    #[inline]
    pub fn sign(self) -> f64 {
        match self {
            Self::Limit(stop) | Self::Elastic(stop) => stop.sign(),
            Self::Tie | Self::Friction | Self::Drive => 1.0,
        }
    }
}

/// How a constraint resists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Firmness {
    Rigid,
    Smoothed,
    /// Rigid both ways.
    Bilateral,
    /// With a finite force, so that it acts only in kicks.
    Compliant,
    /// A rigid contact that a projection treats as a spring, since it is in a wedge and cannot be freed.
    Elastic,
    /// An equality that pulls as a spring and damper on this mass, since a contact or a limit keeps it from holding.
    Yielding(f64),
}

/// A constraint with every choice about it made, so that any scalar builds the same equations from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub subject: Subject,
    pub firmness: Firmness,
    /// Whether it was loaded in the last solve.
    pub held: bool,
    /// The overlap (m) that a projection leaves in place. See [`tolerated_overlap`].
    pub allowance: f64,
}

/// Where a constraint's rows are, and along what they act.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attachment<T: Real> {
    pub first_row: usize,
    pub rows: usize,
    /// Its place among the constraints that have as many rows.
    pub index: usize,
    /// The gap, the point and the frame of a contact.
    pub gap: T,
    pub point: Vector3<T>,
    pub axes: [Vector3<T>; 3],
    /// What its tangent rows are scaled by, if its cone is [elliptic](crate::dynamics::Sliding).
    pub ellipse: Option<[T; 3]>,
}

impl<T: Real> Attachment<T> {
    /// The directions along which its first three rows measure and push.
    #[inline(always)]
    pub fn row_axes(&self) -> [Vector3<T>; 3] {
        let [normal, first, second] = self.axes;
        let [first, second] = self.ellipse.map_or([first, second], |own| stretched(own, [first, second]));
        [normal, first, second]
    }

    /// The force and the torque that the impulses of its rows make, in the world frame.
    #[inline(always)]
    pub fn wrench(&self, impulses: &[T]) -> [Vector3<T>; 2] {
        let [force, torque] = self.unscaled_wrench(impulses);
        if self.ellipse.is_none() {
            return [force, torque];
        }
        let ([x, y, z], own) = (self.row_axes(), &impulses[self.first_row..]);
        [x * own[0] + y * own[1] + z * own[2], torque]
    }

    /// The same as if its cone were round.
    #[inline(always)]
    pub fn unscaled_wrench(&self, impulses: &[T]) -> [Vector3<T>; 2] {
        let ([x, y, z], zero) = (&self.axes, Vector3::zeros());
        match impulses[self.first_row..][..self.rows] {
            [a, b, c] => [x * a + y * b + z * c, zero],
            [a, b, c, d, e, f] => [x * a + y * b + z * c, x * d + y * e + z * f],
            ref own => [x * own[0], zero],
        }
    }
}

/// The overlap that the next kick may close by velocity, without a projection.
///
/// A contact that is held on a curved path overlaps a little after each straight drift. While the kick sends it
/// out no faster than it comes in, that adds no energy, and a swinging or rolling body keeps its own, which moving
/// it back at every step would drain.
#[inline]
pub(crate) fn tolerated_overlap<T: Real>(row: &Row, speed: T, timestep: f64) -> T {
    if row.held && speed.value() < 0.0 { speed * -timestep + row.allowance } else { T::constant(row.allowance) }
}
