//! Turns the constraints that a search found into the rows of a solve, in any scalar.

use nalgebra::Vector3;

use super::rows::{
    Attachment, Duty, Firmness, Purpose, Row, SMOOTHING_RANGE, STANDARD_GRAVITY, Subject, tolerated_overlap,
};
use super::stage::{Stage, World};
use crate::contact::cone::contact_axes;
use crate::contact::{Family, Law, Problem, Spring, impact};
use crate::dynamics::{Drive, Gauge, Kinematics};
use crate::math::Real;
use crate::math::block::{Part, WIDTH};
use crate::math::vector::{apply_transposed, dot, scaled};
use crate::model::mechanism::Line;
use crate::model::surface::{Property, condim};
use crate::model::{Model, Params};

/// The stiffness of a wedge's contacts in a shift, as a multiple of their mass. No body then moves by more than about
/// the root of this times an overlap.
const EASING: f64 = 100.0;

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
    qpos: &'a [T],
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
        let arm = point - self.kinematics.origin(tree);
        let axes = [scaled(&axes[0], sign), scaled(&axes[1], sign), scaled(&axes[2], sign)];
        let mut next = model.last_dof(body);
        while let Some(first) = next {
            let node = model.dofs[first].node;
            let place = self.first_nodes[index] + node - tree.nodes.start;
            if tree.is_floating && node == tree.nodes.start {
                // A free joint shifts along the world's axes, and turns about the body's.
                let rot = &self.kinematics.bodies[tree.bodies.start].rot;
                let mut rows = [[T::zero(); WIDTH]; D];
                for (k, row) in rows.iter_mut().enumerate() {
                    let axis = &axes[k % 3];
                    let (shift, turn) = if k < 3 { (*axis, arm.cross(axis)) } else { (Vector3::zeros(), *axis) };
                    let turn = apply_transposed(rot, &turn);
                    *row = [shift.x, shift.y, shift.z, turn.x, turn.y, turn.z];
                }
                return family.add_block(place, rows);
            }
            let block = family.block(place);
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

    /// Appends the velocity that mocap bodies give the rows of a contact.
    fn add_carried(
        &self,
        geoms: [usize; 2],
        point: &Vector3<T>,
        axes: &[Vector3<T>; 3],
        rows: usize,
        offsets: &mut Vec<T>,
    ) {
        let model = self.world.model;
        let [a, b] = geoms.map(|geom| self.kinematics.carried_at(model, model.geoms[geom].body, point));
        let relative = b - a;
        offsets.extend((0..rows).map(|k| dot(&axes[k % 3], if k < 3 { &relative.linear } else { &relative.angular })));
    }

    fn add_line(&self, problem: &mut Problem<T>, row: &Row, line: Line, duty: Duty) {
        let (World { model, params, start }, family, d) = (self.world, &mut problem.scalars, self.duration);
        let sign = if let Duty::Limit(stop) | Duty::Elastic(stop) = duty { stop.sign } else { 1.0 };
        let (gauge, mut carried) = (Gauge { model, params, kinematics: self.kinematics, qpos: self.qpos }, T::zero());
        let value = gauge.measure(line, T::constant(sign), &mut |dof, part| match dof.map(|dof| &model.dofs[dof]) {
            Some(dof) => family.block(self.first_nodes[dof.tree] + dof.padded / WIDTH)[0][dof.slot] += part,
            None => carried += part,
        });
        problem.offsets.extend((!model.mocaps.is_empty()).then_some(carried));
        let speed = family.open_velocity(self.before)[0] + carried;
        let tendon = if let Line::Tendon(index) = line { Some(&model.blueprint.tendons[index]) } else { None };
        let law = match duty {
            Duty::Limit(stop) => self.rigid_law(row, problem.rows, stop.gap(value), || speed, T::zero),
            Duty::Tie => self.tie_law(row, problem.rows, value, speed),
            Duty::Elastic(stop) => {
                let (stiffness, gap) = (T::constant(tendon.map_or(0.0, |tendon| tendon.stiffness)), stop.gap(value));
                Law::Compliant(Spring {
                    stiffness,
                    damping: T::zero(),
                    duration: d,
                    gaps: [gap - speed * d * 0.5, gap],
                })
            }
            Duty::Friction => {
                let most = match line {
                    Line::Dof(dof) => params.joints[model.dofs[dof].joint].frictionloss * d,
                    _ => d * tendon.map_or(0.0, |tendon| tendon.frictionloss),
                };
                // Under smoothing it creeps, at up to the speed that a contact does.
                Law::Rubbing { give: most.recip() * (params.smoothing / params.timestep), bounds: [-most, most] }
            }
            Duty::Stiffen(inertia) => {
                Law::Driven { impulse: T::zero(), slope: T::constant(inertia), bounds: Law::unbounded() }
            }
            Duty::Drive => {
                let drive = Drive::along(model, params, start, line, params.timestep);
                // At the mean speed, and the mean of the lengths at the ends of the part.
                let impulse = drive.wanted(value - speed * d * 0.25, speed * 0.5) * d;
                let slope = (drive.by_length * d * 0.25 + drive.by_speed * 0.5) * -d;
                Law::Driven {
                    impulse,
                    slope,
                    bounds: drive.bounds.map_or(Law::unbounded(), |bounds| bounds.map(|force| force * d)),
                }
            }
        };
        family.close(&mut problem.rows, law, [T::zero(); 3]);
    }

    /// The law of an equality, which treats an error on either side as a contact does its overlap.
    fn tie_law(&self, row: &Row, first_row: usize, error: T, speed: T) -> Law<T> {
        let (h, side) = (self.world.params.timestep, error.value().signum());
        let tolerated = tolerated_overlap(row, speed * -side, h);
        let within = |limit: T| (error * side).smaller(limit) * side;
        let (bias, anchor) = match self.purpose {
            Purpose::Shift if row.allowance == 0.0 => (error / h, T::zero()),
            Purpose::Shift => ((error - within(tolerated)) / h, T::zero()),
            Purpose::Kick => (within(tolerated + row.allowance) / h, T::zero()),
            Purpose::Compress => (T::zero(), self.compression[first_row]),
            Purpose::Bend | Purpose::Carry | Purpose::Rehearse | Purpose::Expand => (T::zero(), T::zero()),
        };
        Law::Rigid { bias, anchor, bounds: Law::unbounded() }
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
            Purpose::Bend | Purpose::Carry | Purpose::Rehearse => Law::one_sided(T::zero()),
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
        (rows, offsets): (&mut usize, &mut Vec<T>),
        row: &Row,
        surface: &Surface<T>,
        (gap, point, axes): (T, &Vector3<T>, &[Vector3<T>; 3]),
    ) {
        let (World { model, params, .. }, [a, b]) = (self.world, surface.geoms);
        self.add_body(family, model.geoms[a].body, -1.0, point, axes);
        self.add_body(family, model.geoms[b].body, 1.0, point, axes);
        let property = |property: Property| params.surfaces.of_pair(model, property, a, b);
        if !model.mocaps.is_empty() {
            self.add_carried([a, b], point, axes, D, offsets);
        }
        let speed = || family.open_velocity(self.before)[0] + offsets.get(*rows).copied().unwrap_or(T::zero());
        let law = match (self.purpose, row.firmness) {
            (Purpose::Kick, Firmness::Compliant) => Law::Compliant(Spring {
                stiffness: property(Property::ContactStiffness),
                damping: property(Property::ContactDamping),
                duration: self.duration,
                gaps: [gap - speed() * self.duration * 0.5, gap],
            }),
            (_, Firmness::Eased) => {
                let (h, slope) = (params.timestep, smoothing_mass(model, params, [a, b]) * EASING);
                let impulse = -slope * (gap + tolerated_overlap(row, speed(), h)) / h;
                Law::Driven { impulse, slope, bounds: Law::pushing() }
            }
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
    #[inline(always)]
    pub(super) fn build_rows(&mut self, world: World<T>, purpose: Purpose, rows: &[Row]) {
        let mut fade = T::zero();
        if purpose == Purpose::Expand {
            let approaches = self.attachments.iter().map(|attachment| -self.speeds[0][attachment.first_row]);
            fade = impact::fade(approaches.fold(T::zero(), T::larger));
        }
        let Self { problem, kinematics, qpos, first_nodes, before, duration, compression, .. } = self;
        let builder =
            Builder { world, purpose, kinematics, qpos, first_nodes, before, duration: *duration, compression, fade };
        problem.clear();
        self.attachments.clear();
        let mut last_surface: Option<Surface<T>> = None;
        for row in rows {
            let first_row = problem.rows;
            let (geoms, feature, downward) = match &row.subject {
                Subject::Contact { geoms, feature, downward } => (geoms, feature, downward),
                Subject::Line(line, duty) => {
                    builder.add_line(problem, row, *line, *duty);
                    self.attachments.push(Attachment {
                        first_row,
                        rows: 1,
                        index: problem.count(1) - 1,
                        gap: T::zero(),
                        point: Vector3::zeros(),
                        axes: [Vector3::ith(0, T::one()), Vector3::ith(1, T::one()), Vector3::ith(2, T::one())],
                    });
                    continue;
                }
            };
            let known = last_surface.take().filter(|surface| surface.geoms == *geoms);
            let surface = last_surface.insert(known.unwrap_or_else(|| Surface::new(world, *geoms, purpose)));
            let touch = feature.evaluate(&self.frames[geoms[0]], &self.frames[geoms[1]]);
            let axes = contact_axes(&touch.normal, *downward);
            let place = (touch.gap, &touch.point, &axes);
            match surface.rows {
                1 => builder.add_contact(
                    &mut problem.scalars,
                    (&mut problem.rows, &mut problem.offsets),
                    row,
                    surface,
                    place,
                ),
                3 => builder.add_contact(
                    &mut problem.points,
                    (&mut problem.rows, &mut problem.offsets),
                    row,
                    surface,
                    place,
                ),
                _ => builder.add_contact(
                    &mut problem.patches,
                    (&mut problem.rows, &mut problem.offsets),
                    row,
                    surface,
                    place,
                ),
            }
            self.attachments.push(Attachment {
                first_row,
                rows: surface.rows,
                index: problem.count(surface.rows) - 1,
                gap: touch.gap,
                point: touch.point,
                axes,
            });
        }
    }

    /// The gap of a one-sided constraint whose trees are placed.
    pub(super) fn gap(&self, world: World<T>, row: &Row) -> T {
        match &row.subject {
            Subject::Contact { geoms, feature, .. } => {
                feature.evaluate(&self.frames[geoms[0]], &self.frames[geoms[1]]).gap
            }
            Subject::Line(line, Duty::Limit(stop)) => stop.gap(self.gauge(world).value(*line)),
            Subject::Line(..) => T::zero(),
        }
    }
}
