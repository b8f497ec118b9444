//! The slopes of a row along a line: a limit, a joint's friction, a tendon, an actuator or an equality.
//!
//! The row adds `ρ F(value, u, speed) - p J λ` to the weighted equations. Each of `u`, `speed` and `J λ` is the power
//! of the line's pushes on some motion, so all follow from how the value and the pushes answer a nudge.

use nalgebra::Vector3;
use num_dual::Dual64;

use super::{Reading, Side, Solution};
use crate::diff::fast::Slot;
use crate::diff::fast::kick::Kick;
use crate::diff::fast::tangents::{in_world, seeded};
use crate::diff::fast::terms::{RowOnLink, Sink};
use crate::dynamics::{Dry, Gauge, Placement, Push};
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::spatial::Spatial;
use crate::math::vector::values;
use crate::model::Model;
use crate::model::mechanism::Line;
use crate::sim::laws::{Laws, Owner};
use crate::sim::{Attachment, Duty, Purpose, Row};

/// A small change in one thing that a line reads.
#[derive(Clone, Copy)]
enum Nudge {
    /// Of the position whose rate is this velocity, with the bodies left where they are.
    Joint(usize),
    /// A body's displacement, as a twist about a point. If it is `with_link`, the axes of its link go along.
    Body {
        body: usize,
        about: Vector3<f64>,
        twist: Spatial<f64>,
        with_link: bool,
    },
    Gear(Dual64),
}

/// The placement at a kick, with the slopes along a nudge.
struct Nudged<'a>(&'a Solution<'a>, Nudge);

impl Nudged<'_> {
    fn gauge(&self) -> Gauge<'_, f64> {
        self.0.stage.gauge(self.0.world)
    }

    /// The displacement of a body about a point.
    fn displacement(&self, of: usize, point: &Vector3<f64>) -> Spatial<f64> {
        match self.1 {
            Nudge::Body { body, about, twist, .. } if body == of => twist.about(&(point - about)),
            _ => Spatial::zero(),
        }
    }
}

impl Placement<Dual64> for Nudged<'_> {
    fn model(&self) -> &Model {
        self.0.world.model
    }

    fn coordinate(&self, index: usize) -> Dual64 {
        match self.1 {
            Nudge::Joint(dof) => self.0.coordinate_along(index, dof),
            _ => Dual64::constant(self.0.stage.qpos[index]),
        }
    }

    fn point(&self, body: usize, local: &Vector3<f64>) -> Vector3<Dual64> {
        let point = self.gauge().point(body, local);
        point.zip_map(&self.displacement(body, &point).linear, Dual64::new)
    }

    fn orientation(&self, body: usize) -> Quat<Dual64> {
        let quat = self.gauge().orientation(body);
        let rate = Quat { w: 0.0, v: self.displacement(body, &Vector3::zeros()).angular * 0.5 }.times(&quat);
        Quat { w: Dual64::new(quat.w, rate.w), v: quat.v.zip_map(&rate.v, Dual64::new) }
    }

    fn gear(&self, actuator: usize) -> Dual64 {
        if let Nudge::Gear(gear) = self.1 { gear } else { Dual64::constant(self.gauge().gear(actuator)) }
    }
}

/// A row at the solution, with the slopes of its residual.
#[derive(Clone, Copy)]
struct Solved {
    line: Line,
    sign: f64,
    row: usize,
    impulse: f64,
    by_value: f64,
    /// By the line's speed after the kick, and before it.
    by_after: f64,
    by_before: f64,
}

impl Solution<'_> {
    /// Visits each direction in the parameters of a joint or tendon, with what it makes of a row's owner.
    #[inline]
    fn vary_owner(&self, owner: &Owner<Dual64>, mut visit: impl FnMut(usize, Owner<Dual64>)) {
        let (model, joints) = (self.world.model, &self.tangents.joints);
        match *owner {
            Owner::Range(joint, _) => {
                joints
                    .of(joint)
                    .iter()
                    .for_each(|(column, own)| visit(*column, Owner::Range(joint, own.range(&model.joints[joint]))));
            }
            Owner::Dof(dof, _, drive) => {
                let all = joints.of(model.dofs[dof].joint);
                all.iter().for_each(|(column, own)| visit(*column, Owner::Dof(dof, Dry::of_joint(own), drive)));
            }
            Owner::Tendon(index, _) => {
                self.tangents
                    .tendons
                    .of(index)
                    .iter()
                    .for_each(|&(column, own)| visit(column, Owner::Tendon(index, own)));
            }
            Owner::Actuator(_) | Owner::Equality => {}
        }
    }
}

impl Kick {
    pub(in crate::diff::fast) fn add_line(
        &mut self,
        solution: &Solution,
        row: &Row,
        attachment: &Attachment<f64>,
        line: Line,
        duty: Duty,
    ) {
        let (sign, mut pushes) = (duty.sign(), std::mem::take(&mut self.pushes));
        pushes.clear();
        let value = solution.stage.gauge(solution.world).line(line, sign, &mut |push| pushes.push(push));
        let read = Solved {
            line,
            sign,
            row: attachment.first_row,
            impulse: 0.0,
            by_value: 0.0,
            by_after: 0.0,
            by_before: 0.0,
        };
        let solved = match solution.reading {
            Reading::Laws => self.add_line_law(solution, (row, duty), attachment.index, value, read),
            Reading::Gaps => {
                solution.vary_owner(&Owner::of(solution.world, line).map(Dual64::constant), |column, owner| {
                    let slope = owner.gap(solution.world.model, duty, Dual64::constant(value)).eps;
                    self.terms.add_row(read.row, Sink::parameter(column), slope);
                });
                Solved { by_value: sign, ..read }
            }
            Reading::Speeds => Solved { by_before: 1.0, ..read },
        };
        if [solved.impulse, solved.by_value, solved.by_after, solved.by_before] != [0.0; 4] {
            for (count, push) in pushes.iter().enumerate() {
                let is_first = !pushes[..count].iter().any(|earlier| earlier.is_on_same(push));
                self.add_push(solution, &solved, push, is_first);
            }
        }
        self.pushes = pushes;
    }

    /// Adds the slopes of a row's law by its owner and by the solve's own data, and returns those by its line.
    fn add_line_law(
        &mut self,
        solution: &Solution,
        (row, duty): (&Row, Duty),
        index: usize,
        value: f64,
        read: Solved,
    ) -> Solved {
        let (Solution { world, stage, solver, tangents, purpose, .. }, at) = (*solution, read.row);
        let is_projection = purpose == Purpose::Project;
        let speed =
            if is_projection { stage.speeds[0][at] } else { stage.problem.scalar_velocity(index, &stage.before) };
        let data = [value, speed, if purpose.follows_another() { stage.compression[at] } else { 0.0 }];
        let mut owner = Owner::of(world, read.line);
        owner.add_drive(world, &stage.qpos, speed, tangents.has_load_friction);
        let (laws, owner) = (solution.laws(), owner.map(Dual64::constant));
        let slope_of = |laws: &Laws<Dual64>, owner: &Owner<Dual64>, varied: usize| {
            let data = [0, 1, 2].map(|k| seeded(data[k], k == varied));
            solver.scalar_slope(&stage.problem, index, laws.of_line(row, duty, owner, data))
        };
        let (by_datum, by_owner) = (|k: usize| slope_of(&laws, &owner, k), |owner| slope_of(&laws, &owner, usize::MAX));
        let solved = Solved {
            impulse: solver.impulses[at],
            by_value: by_datum(0),
            by_after: solver.scalar_velocity_slope(index),
            by_before: if is_projection { 0.0 } else { by_datum(1) },
            ..read
        };
        if is_projection || purpose.follows_another() {
            self.terms.add_row(at, Sink::Slot(Slot::Row(at)), by_datum(if is_projection { 1 } else { 2 }));
        }
        if let Some(laws) = solution.timed_laws() {
            self.terms.add_row(at, Sink::Slot(Slot::Duration), slope_of(&laws, &owner, usize::MAX));
        }
        solution.vary_owner(&owner, |column, owner| self.terms.add_row(at, Sink::parameter(column), by_owner(owner)));
        match owner {
            Owner::Dof(dof, dry, Some(drive)) if dry.share.re != 0.0 => {
                solution.vary_drive(dof, speed, |sink, part| {
                    self.terms.add_row(at, sink, by_owner(Owner::Dof(dof, dry, Some(drive.with_tangents(part)))));
                })
            }
            Owner::Actuator(command) => solution.vary_command(command.index, |sink, varied| {
                self.terms.add_row(at, sink, by_owner(Owner::Actuator(*varied)));
                if varied.own.gear.eps != 0.0 {
                    self.nudge(solution, &solved, Nudge::Gear(varied.own.gear), sink);
                }
            }),
            Owner::Range(..) | Owner::Dof(..) | Owner::Tendon(..) | Owner::Equality => {}
        }
        solved
    }

    /// Adds the slopes by the motion that a push acts on and, for the first push on a thing, by that thing's place.
    fn add_push(&mut self, solution: &Solution, solved: &Solved, push: &Push<f64>, is_first: bool) {
        let Solved { row, impulse, by_after, by_before, .. } = *solved;
        let (body, point, wrench) = match *push {
            Push::Dof(dof, part) => {
                self.terms.add_row(row, Sink::Slot(Slot::Velocity(dof)), by_before * part);
                if is_first {
                    self.nudge(solution, solved, Nudge::Joint(dof), Sink::Slot(Slot::Position(dof)));
                }
                return;
            }
            Push::Body(body, point, wrench) => (body, point, wrench),
        };
        let side @ Side { link, carrier } = solution.side(body, &point);
        if let Some((link, arm)) = link {
            // The twist before the kick is twice the mean, less that after.
            let wrench = wrench.acting_at(&arm);
            let (by_mean, by_after) = (wrench * (2.0 * by_before), wrench * (by_after - by_before));
            self.terms.rows_on_links.push(RowOnLink { row, link, by_mean, by_after });
            self.loads[link] += wrench * impulse;
        }
        if let Some(((link, arm), _)) = carrier.filter(|_| solution.follows_mocaps) {
            let by_after = wrench.acting_at(&arm) * (by_after + by_before);
            self.terms.rows_on_links.push(RowOnLink { row, link, by_mean: Spatial::zero(), by_after });
        }
        if !is_first {
            return;
        }
        if let Some((holder, arm)) = side.holder().filter(|_| link.is_some() || solution.follows_mocaps) {
            for k in 0..6 {
                let nudge = Nudge::Body { body, about: point - arm, twist: Spatial::unit(k), with_link: true };
                self.nudge(solution, solved, nudge, Sink::Place(holder, k));
            }
        }
        for (column, shift) in solution.tangents.shifts.of(body) {
            let twist = in_world(shift, &solution.stage.kinematics.bodies[body], &point);
            let nudge = Nudge::Body { body, about: point, twist, with_link: false };
            self.nudge(solution, solved, nudge, Sink::parameter(*column));
        }
    }

    /// Adds the slope of a row's terms along a nudge.
    fn nudge(&mut self, solution: &Solution, solved: &Solved, nudge: Nudge, sink: Sink) {
        let (nudged, mut after, mut before) = (Nudged(solution, nudge), 0.0, 0.0);
        let value = nudged.line(solved.line, Dual64::constant(solved.sign), &mut |push| match push {
            Push::Dof(dof, part) => {
                after += part.eps * solution.stage.qvel[dof];
                before += part.eps * solution.stage.unkicked[dof];
                self.terms.add_dof(solution.place(dof), sink, -solved.impulse * part.eps);
            }
            Push::Body(body, point, wrench) => {
                let mut change = wrench.acting_at(&point.map(|x| Dual64::new(0.0, x.eps))).map(|x| x.eps);
                let (point, wrench) = (values(&point), wrench.map(Dual64::value));
                let side = solution.side(body, &point);
                let carried = side.carried().dot(&change);
                if matches!(nudge, Nudge::Body { with_link: true, .. }) {
                    // Displacing the axes under a wrench is displacing the wrench the other way.
                    change = change - nudged.displacement(body, &point).cross_wrench(&wrench);
                }
                after += carried + solution.after(&side).dot(&change);
                before += carried + solution.before(&side).dot(&change);
                if let Some((link, arm)) = side.link {
                    self.terms.add_link(link, sink, change.acting_at(&arm) * -solved.impulse);
                }
            }
        });
        let slope = solved.by_value * value.eps + solved.by_after * after + solved.by_before * before;
        self.terms.add_row(solved.row, sink, slope);
    }
}
