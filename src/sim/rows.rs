//! Turns the constraints that a search found into the rows of a solve, in any scalar.

use nalgebra::Vector3;

use super::stage::{Stage, World};
use crate::collision::Feature;
use crate::contact::cone::contact_axes;
use crate::contact::{Family, Law, Spring, impact};
use crate::dynamics::Kinematics;
use crate::math::Real;
use crate::math::block::Part;
use crate::math::vector::dot;
use crate::model::surface::{Property, condim};
use crate::model::{Model, Params};

/// How far smoothing reaches, as a multiple of its length.
pub(crate) const SMOOTHING_RANGE: f64 = 1000.0;

/// The acceleration (m/s²) under which a body floats by the smoothing length. It does not follow the scene's gravity.
pub(crate) const STANDARD_GRAVITY: f64 = 9.81;

/// What a solve is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Moves positions out of overlap, by the least displacement that the mass matrix measures.
    Shift,
    /// Changes the velocity by the forces of one part of a step.
    Kick,
    /// A first try at the inelastic stage of an impact, which changes nothing.
    Rehearse,
    /// The inelastic stage, with the compliance acting on the change from the first try, so that it absorbs nothing.
    Compress,
    /// The rebound, and friction on it.
    Expand,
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
}

/// How a one-sided constraint resists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Firmness {
    Rigid,
    Smoothed,
    Compliant,
}

/// A constraint with every choice about it made, so that any scalar builds the same equations from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub subject: Subject,
    pub firmness: Firmness,
    /// Whether it was loaded in the last solve.
    pub held: bool,
    /// The overlap (m) that a shift leaves in place. See [`tolerated_overlap`].
    pub allowance: f64,
}

/// Where a constraint's rows are, and along what they act.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attachment<T: Real> {
    pub first_row: usize,
    pub rows: usize,
    /// The contact frame.
    pub axes: [Vector3<T>; 3],
}

/// The overlap that the next kick may close by velocity, without a shift.
///
/// A contact that is held on a curved path overlaps a little after each straight drift. While the kick sends it
/// out no faster than it comes in, that adds no energy, and a swinging or rolling body keeps its own, which moving
/// it back at every step would drain.
#[inline]
pub(crate) fn tolerated_overlap<T: Real>(row: &Row, speed: T, timestep: f64) -> T {
    if row.held && speed.value() < 0.0 { speed * -timestep + row.allowance } else { T::constant(row.allowance) }
}

/// The mass that smoothing scales a contact by: about that which each of its points carries.
fn smoothing_mass<T: Real>(model: &Model, params: &Params<T>, geoms: [usize; 2]) -> T {
    /// Keeps a link that has only armature from dividing by zero (kg).
    const LEAST_MASS: f64 = 1e-9;

    let mut mobility = T::zero();
    for weld in geoms.map(|geom| model.bodies[model.geoms[geom].body].weld) {
        if model.bodies[weld].tree.is_some() {
            let carried = &params.bodies[weld..model.bodies[weld].subtree_end];
            mobility +=
                carried.iter().fold(T::constant(LEAST_MASS), |sum, body| sum + body.mass * body.mass_scale).recip();
        }
    }
    let [a, b] = geoms.map(|geom| model.geoms[geom].shape.resting_points());
    (mobility * f64::from(a.min(b))).recip()
}

/// The properties of a pair, which its points share.
struct Surface<T> {
    geoms: [usize; 2],
    rows: usize,
    friction: [T; 3],
}

impl<T: Real> Surface<T> {
    #[inline]
    fn new(world: World<T>, geoms @ [a, b]: [usize; 2], purpose: Purpose) -> Self {
        let condim = if purpose == Purpose::Shift { 1 } else { condim(world.model, a, b) };
        let friction = [Property::Friction, Property::TorsionalFriction, Property::RollingFriction].map(|property| {
            let acts = condim >= property.least_condim();
            if acts { world.params.surfaces.of_pair(world.model, property, a, b) } else { T::zero() }
        });
        Self { geoms, rows: if condim > 3 { 6 } else { usize::from(condim) }, friction }
    }
}

/// What the rows of an island are built from.
struct Builder<'a, T: Real> {
    world: World<'a, T>,
    purpose: Purpose,
    kinematics: &'a Kinematics<T>,
    first_nodes: &'a [usize],
    before: &'a [Part<T>],
    duration: T,
    compression: &'a [T],
    fade: T,
}

impl<T: Real> Builder<'_, T> {
    /// Adds the velocity of a body's point along `axes`, and its spin about them, to the open constraint.
    #[inline(always)]
    fn add_body<const D: usize>(
        &self,
        family: &mut Family<T, D>,
        body: usize,
        sign: f64,
        point: &Vector3<T>,
        axes: &[Vector3<T>; 3],
    ) {
        let model = self.world.model;
        let Some(index) = model.bodies[body].tree else { return };
        let tree = &model.trees[index];
        let (arm, axes) =
            (point - self.kinematics.origin(tree), if sign < 0.0 { axes.map(|axis| -axis) } else { *axes });
        let mut next = model.last_dof(body);
        while let Some(first) = next {
            let node = model.dofs[first].node;
            let block = family.block(self.first_nodes[index] + node - tree.nodes.start);
            while let Some(dof) = next.filter(|&dof| model.dofs[dof].node == node) {
                let twist = &self.kinematics.axes[dof];
                let velocity = twist.velocity_at(&arm);
                for (k, row) in block.iter_mut().enumerate() {
                    row[model.dofs[dof].slot] += dot(&axes[k % 3], if k < 3 { &velocity } else { &twist.angular });
                }
                next = model.dofs[dof].parent;
            }
        }
    }

    /// The law of a rigid one-sided constraint whose first row is `first_row`.
    #[inline(always)]
    fn rigid_law(
        &self,
        row: &Row,
        first_row: usize,
        gap: T,
        speed: impl Fn() -> T,
        restitution: impl Fn() -> T,
    ) -> Law<T> {
        let h = self.world.params.timestep;
        match self.purpose {
            Purpose::Shift => Law::one_sided((gap + tolerated_overlap(row, speed(), h)) / h),
            // Overlap that no shift could remove, as in a wedge, must not turn into velocity.
            Purpose::Kick if gap.value() < -2.0 * row.allowance => {
                Law::one_sided(gap.larger(-tolerated_overlap(row, speed(), h) - row.allowance) / h)
            }
            Purpose::Kick => Law::one_sided(gap / h),
            Purpose::Rehearse => Law::one_sided(T::zero()),
            Purpose::Compress => {
                Law::Rigid { bias: T::zero(), anchor: self.compression[first_row], bounds: Law::pushing() }
            }
            Purpose::Expand => Law::given(restitution() * self.fade * self.compression[first_row]),
        }
    }

    #[inline(always)]
    fn add_contact<const D: usize>(
        &self,
        family: &mut Family<T, D>,
        rows: &mut usize,
        row: &Row,
        surface: &Surface<T>,
        (gap, point, axes): (T, &Vector3<T>, &[Vector3<T>; 3]),
    ) {
        let (World { model, params, .. }, [a, b]) = (self.world, surface.geoms);
        self.add_body(family, model.geoms[a].body, -1.0, point, axes);
        self.add_body(family, model.geoms[b].body, 1.0, point, axes);
        let property = |property: Property| params.surfaces.of_pair(model, property, a, b);
        let speed = || family.open_velocity(self.before)[0];
        let law = match (self.purpose, row.firmness) {
            (Purpose::Kick, Firmness::Compliant) => Law::Compliant(Spring {
                stiffness: property(Property::ContactStiffness),
                damping: property(Property::ContactDamping),
                duration: self.duration,
                gaps: [gap - speed() * self.duration * 0.5, gap],
            }),
            (Purpose::Kick, Firmness::Smoothed) => {
                let (s, h, mass) = (params.smoothing, params.timestep, smoothing_mass(model, params, [a, b]));
                let nearness = (gap * (-1.0 / (SMOOTHING_RANGE * s)) + 1.0).larger(T::zero()) * mass;
                // A shortened step gets a smaller impulse, not a larger force.
                let softness = nearness * nearness * self.duration * (STANDARD_GRAVITY * s / h);
                Law::Smoothed { bias: gap / h, mass, softness, creep: s / h }
            }
            _ => self.rigid_law(row, *rows, gap, speed, || property(Property::Restitution)),
        };
        let is_unloaded = self.purpose == Purpose::Expand && self.compression[*rows].value() <= 0.0;
        family.close(rows, law, if is_unloaded { [T::zero(); 3] } else { surface.friction });
    }
}

impl<T: Real> Stage<T> {
    /// Builds the problem of an island whose trees are placed and numbered.
    pub(super) fn build_rows(&mut self, world: World<T>, purpose: Purpose, rows: &[Row]) {
        let mut fade = T::zero();
        if purpose == Purpose::Expand {
            let approaches = self.attachments.iter().map(|attachment| -self.speeds[0][attachment.first_row]);
            fade = impact::fade(approaches.fold(T::zero(), T::larger));
        }
        let Self { problem, kinematics, first_nodes, before, duration, compression, .. } = self;
        let builder =
            Builder { world, purpose, kinematics, first_nodes, before, duration: *duration, compression, fade };
        problem.clear();
        self.attachments.clear();
        let mut last_surface: Option<Surface<T>> = None;
        for row in rows {
            let first_row = problem.rows;
            let Subject::Contact { geoms, feature, downward } = &row.subject;
            let known = last_surface.take().filter(|surface| surface.geoms == *geoms);
            let surface = last_surface.insert(known.unwrap_or_else(|| Surface::new(world, *geoms, purpose)));
            let touch = feature.evaluate(&self.frames[geoms[0]], &self.frames[geoms[1]]);
            let axes = contact_axes(&touch.normal, *downward);
            let place = (touch.gap, &touch.point, &axes);
            match surface.rows {
                1 => builder.add_contact(&mut problem.scalars, &mut problem.rows, row, surface, place),
                3 => builder.add_contact(&mut problem.points, &mut problem.rows, row, surface, place),
                _ => builder.add_contact(&mut problem.patches, &mut problem.rows, row, surface, place),
            }
            self.attachments.push(Attachment { first_row, rows: problem.rows - first_row, axes });
        }
    }

    /// The gap of a one-sided constraint whose trees are placed.
    pub(super) fn gap(&self, row: &Row) -> T {
        let Subject::Contact { geoms, feature, .. } = &row.subject;
        feature.evaluate(&self.frames[geoms[0]], &self.frames[geoms[1]]).gap
    }
}
