//! Turns the constraints that a search found into the rows of a solve, in any scalar.

use nalgebra::Vector3;

use super::laws::{Datum, Laws, Owner, friction, smoothing_mass};
use super::rows::{Attachment, Duty, Purpose, Row, Subject};
use super::stage::{Stage, World};
use crate::collision::{Feature, Frame};
use crate::contact::cone::contact_axes;
use crate::contact::{Family, Problem, impact};
use crate::dynamics::{Gauge, Kinematics, Sliding, stretched};
use crate::math::Real;
use crate::math::block::{Part, WIDTH};
use crate::math::vector::{apply_transposed, dot, scaled};
use crate::model::mechanism::Line;
use crate::model::surface::condim;

/// The properties of a pair, which its points share.
struct Surface<T> {
    geoms: [usize; 2],
    rows: usize,
    friction: [T; 3],
}

impl<T: Real> Surface<T> {
    #[inline]
    fn new(World { model, params, .. }: World<T>, geoms @ [a, b]: [usize; 2], purpose: Purpose) -> Self {
        let condim = if purpose == Purpose::Project { 1 } else { condim(model, a, b) };
        let friction = friction(condim, |property| params.surfaces.of_pair(model, property, a, b));
        Self { geoms, rows: if condim > 3 { 6 } else { usize::from(condim) }, friction }
    }
}

/// What the rows of an island are built from.
struct Builder<'a, T: Real> {
    world: World<'a, T>,
    laws: Laws<'a, T>,
    kinematics: &'a Kinematics<T>,
    frames: &'a [Frame<T>],
    qpos: &'a [T],
    first_nodes: &'a [usize],
    before: &'a [Part<T>],
    /// Empty unless the solve follows another of the same impact.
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
        let (World { model, params, .. }, family) = (self.world, &mut problem.scalars);
        let (gauge, mut carried) = (Gauge { model, params, kinematics: self.kinematics, qpos: self.qpos }, T::zero());
        let value = gauge.measure(line, T::constant(duty.sign()), |dof, part| match dof.map(|dof| &model.dofs[dof]) {
            Some(dof) => family.block(self.first_nodes[dof.tree] + dof.padded / WIDTH)[0][dof.slot] += part,
            None => carried += part,
        });
        problem.offsets.extend((!model.mocaps.is_empty()).then_some(carried));
        let speed = family.open_velocity(self.before)[0] + carried;
        let compression = self.compression.get(problem.rows).copied().unwrap_or(T::zero());
        let mut owner = Owner::of(self.world, line);
        owner.add_drive(self.world, self.qpos, speed.value(), false);
        let law = self.laws.of_line(row, duty, &owner, [value, speed, compression]);
        family.close(&mut problem.rows, law, [T::zero(); 3]);
    }

    #[inline(always)]
    fn add_contact<const D: usize>(
        &self,
        family: &mut Family<T, D>,
        (rows, offsets): (&mut usize, &mut Vec<T>),
        row: &Row,
        surface: &Surface<T>,
        (gap, point, axes): (T, &Vector3<T>, &[Vector3<T>; 3]),
    ) -> Option<[T; 3]> {
        let (World { model, params, .. }, [a, b]) = (self.world, surface.geoms);
        self.add_body(family, model.geoms[a].body, -1.0, point, axes);
        self.add_body(family, model.geoms[b].body, 1.0, point, axes);
        if !model.mocaps.is_empty() {
            self.add_carried([a, b], point, axes, D, offsets);
        }
        let law = self.laws.of_contact(row, |datum| match datum {
            Datum::Gap => gap,
            Datum::Speed => family.open_velocity(self.before)[0] + offsets.get(*rows).copied().unwrap_or(T::zero()),
            Datum::Mass => smoothing_mass(model, [a, b], |body| params.bodies[body].scaled_mass()),
            Datum::Property(property) => params.surfaces.of_pair(model, property, a, b),
            Datum::Compression => self.compression[*rows],
            Datum::Fade => self.fade,
            Datum::Slip | Datum::Axis(_) => unreachable!("only friction reads it"),
        });
        let (mut friction, mut ellipse) = (surface.friction, None);
        if D > 1 && params.surfaces.has_rich_friction() {
            Sliding { coefficient: friction[0], ellipse } = self.slide(family, offsets.get_mut(*rows..), [a, b], axes);
        }
        let is_unloaded = self.laws.purpose == Purpose::Expand && self.compression[*rows].value() <= 0.0;
        family.close(rows, law, if is_unloaded { [T::zero(); 3] } else { friction });
        ellipse
    }

    /// The sliding friction of the open constraint, whose tangent rows and their offsets are scaled to suit.
    #[inline(never)]
    fn slide<const D: usize>(
        &self,
        family: &mut Family<T, D>,
        offsets: Option<&mut [T]>,
        geoms @ [a, b]: [usize; 2],
        axes: &[Vector3<T>; 3],
    ) -> Sliding<T> {
        let (World { model, params, .. }, speeds) = (self.world, family.open_velocity(self.before));
        let offsets = offsets.and_then(|own| own.get_mut(1..3));
        let [x, y] = [0, 1].map(|k| speeds[(k + 1) % D] + offsets.as_ref().map_or(T::zero(), |own| own[k]));
        let axis = || {
            let geom = geoms[params.surfaces.axis_side(model, geoms)];
            let axis = self.frames[geom].friction_axis(&model.geoms[geom].shape);
            [dot(&axis, &axes[1]), dot(&axis, &axes[2])]
        };
        let sliding = Sliding::new(|property| params.surfaces.of_pair(model, property, a, b), x.hypot(y), axis);
        if let Some(ellipse) = sliding.ellipse {
            for block in family.open_blocks().map(|block| block.as_mut_slice()) {
                (0..WIDTH).for_each(|k| [block[1][k], block[2][k]] = stretched(ellipse, [block[1][k], block[2][k]]));
            }
            offsets.into_iter().for_each(|own| [own[0], own[1]] = stretched(ellipse, [own[0], own[1]]));
        }
        sliding
    }
}

impl<T: Real> Stage<T> {
    /// Builds the problem of an island whose trees are placed and numbered.
    #[inline(always)]
    pub(super) fn build_rows(&mut self, world: World<T>, purpose: Purpose, rows: &[Row]) {
        let fastest = if purpose == Purpose::Expand { self.fastest_approach() } else { None };
        self.fade = fastest.map_or(T::zero(), |(_, approach)| impact::fade(approach));
        let Self { problem, kinematics, frames, qpos, first_nodes, before, duration, compression, fade, .. } = self;
        let compression = if purpose.follows_another() { &compression[..] } else { &[] };
        let laws = Laws::new(world.model, world.params, purpose, *duration);
        let builder = Builder { world, laws, kinematics, frames, qpos, first_nodes, before, compression, fade: *fade };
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
                        ellipse: None,
                    });
                    continue;
                }
            };
            let known = last_surface.take().filter(|surface| surface.geoms == *geoms);
            let surface = last_surface.insert(known.unwrap_or_else(|| Surface::new(world, *geoms, purpose)));
            let touch = world.with_frames(frames, *geoms, feature, Feature::contact);
            let axes = contact_axes(&touch.normal, *downward);
            let place = (touch.gap, &touch.point, &axes);
            let ellipse = match surface.rows {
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
            };
            self.attachments.push(Attachment {
                first_row,
                rows: surface.rows,
                index: problem.count(surface.rows) - 1,
                gap: touch.gap,
                point: touch.point,
                axes,
                ellipse,
            });
        }
    }

    /// After a compression: which of its constraints was closing the fastest, and how fast.
    pub fn fastest_approach(&self) -> Option<(usize, T)> {
        let approaches = self.attachments.iter().map(|attachment| -self.speeds[0][attachment.first_row]).enumerate();
        approaches.reduce(|fastest, own| if own.1.value() > fastest.1.value() { own } else { fastest })
    }

    /// The gap of a one-sided constraint whose trees are placed.
    pub(super) fn gap(&self, world: World<T>, row: &Row) -> T {
        match &row.subject {
            Subject::Contact { geoms, feature, .. } => {
                world.with_frames(&self.frames, *geoms, feature, Feature::evaluate).gap
            }
            Subject::Line(line, duty) => {
                Owner::of(world, *line).gap(world.model, *duty, self.gauge(world).value(*line))
            }
        }
    }
}
