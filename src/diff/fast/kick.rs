//! The plain numbers that the derivative of a kick is made of. They are found once, and serve every covector.

use nalgebra::Vector3;

use super::geometry::{self, Slopes};
use crate::collision::Touch;
use crate::dynamics::{Drive, control_gain, needs_row};
use crate::math::spatial::Spatial;
use crate::math::vector::apply;
use crate::model::Model;
use crate::model::mechanism::Line;
use crate::sim::{Duty, Firmness, Island, Row, SMOOTHING_RANGE, Shadow, Stage, Subject, World, tolerated_overlap};

/// Whether nothing acts in the scene that the hand-written derivative leaves out.
pub(super) fn covers_scene(World { model, params, .. }: World<f64>) -> bool {
    let scene = &model.blueprint;
    model.na() == 0
        && model.mocaps.is_empty()
        && !model.has_fluid()
        && scene.actuators.iter().all(|actuator| actuator.gain[1..] == [0.0; 2])
        && model.joints.iter().zip(&params.joints).all(|(joint, own)| joint.dofs.len() == 1 || own.stiffness == 0.0)
}

/// The same for a constraint.
pub(super) fn covers_row(world: World<f64>, row: &Row) -> bool {
    match row.subject {
        Subject::Contact { .. } => row.firmness != Firmness::Compliant,
        Subject::Line(Line::Joint(_), Duty::Limit(_)) | Subject::Line(Line::Dof(_), Duty::Friction) => true,
        Subject::Line(Line::Actuator(actuator), _) => world.model.actuators[actuator].dof.is_some(),
        Subject::Line(..) => false,
    }
}

/// A loaded contact. Twists and wrenches are about its point.
#[derive(Clone, Debug)]
pub(super) struct Contact {
    pub first_row: usize,
    pub rows: usize,
    pub axes: [Vector3<f64>; 3],
    /// The link of each body, with the point from the origin of its tree.
    pub sides: [Option<(usize, Vector3<f64>)>; 2],
    /// On the second body.
    pub impulse: Spatial<f64>,
    /// After the kick: the twist of the second body, and that less the first's.
    pub twist: Spatial<f64>,
    pub relative: Spatial<f64>,
    pub geometry: Slopes,
    /// The slope by the gap of the logarithm of the smoothing's softness.
    pub softening: f64,
}

/// The law of one row, with its slopes by one joint's position and velocity, and perhaps by a control.
#[derive(Clone, Debug)]
pub(super) enum JointRow {
    Limit { row: usize, dof: usize, sign: f64 },
    Servo { row: usize, dof: usize, actuator: usize, slopes: [f64; 3] },
}

/// How moving one velocity's coordinate changes what the links behind it inherit: the slopes of their mean twist,
/// their change of twist and their twist after the kick, and that of the impulse which they return.
#[derive(Clone, Copy, Debug)]
pub(super) struct Levers {
    pub mean: Spatial<f64>,
    pub change: Spatial<f64>,
    pub after: Spatial<f64>,
    pub load: Spatial<f64>,
    /// The slope of their change of twist by the velocity itself, before the kick.
    pub change_by_velocity: Spatial<f64>,
}

/// Of one link, each times the timestep: its mean twist, the momentum at that, and the part that its own joint gives.
#[derive(Clone, Copy, Debug)]
pub(super) struct Motion {
    pub twist: Spatial<f64>,
    pub momentum: Spatial<f64>,
    pub own: Spatial<f64>,
}

#[derive(Clone, Debug)]
pub(super) struct Kick {
    pub contacts: Vec<Contact>,
    pub joint_rows: Vec<JointRow>,
    /// For each row, from the solver.
    pub datum_slopes: Vec<f64>,
    /// For each link: the impulse of the contacts on it and all behind it.
    loads: Vec<Spatial<f64>>,
    pub motions: Vec<Motion>,
    pub levers: Vec<Levers>,
    /// For each actuator with no row: its velocity, and the slope of the force on that by its control.
    pub motors: Vec<(usize, usize, f64)>,
    /// For each body: its centre of mass from the tree's origin, and the force and torque that are applied there.
    pub bodies: Vec<[Vector3<f64>; 3]>,
}

impl Kick {
    pub fn new(model: &Model) -> Self {
        let zero = Spatial::zero();
        Self {
            motions: vec![Motion { twist: zero, momentum: zero, own: zero }; model.links.len()],
            levers: vec![
                Levers { mean: zero, change: zero, after: zero, load: zero, change_by_velocity: zero };
                model.nv()
            ],
            contacts: Vec::new(),
            joint_rows: Vec::new(),
            datum_slopes: Vec::new(),
            loads: vec![Spatial::zero(); model.links.len()],
            motors: Vec::new(),
            bodies: vec![[Vector3::zeros(); 3]; model.bodies.len()],
        }
    }

    /// Takes the numbers of the kick that `shadow` has linearised, and leaves its twists at the velocity after it.
    /// Returns false if some overlap was too deep for the kick to close.
    pub fn prepare(&mut self, world: World<f64>, island: Island, shadow: &mut Shadow) -> bool {
        let (World { model, params, start }, Shadow { stage, solver, .. }) = (world, shadow);
        let h = params.timestep;
        self.contacts.clear();
        self.joint_rows.clear();
        self.motors.clear();
        solver.datum_slopes(&stage.problem, &mut self.datum_slopes);
        for (index, tree) in island.trees.iter().map(|&index| (index, &model.trees[index])) {
            let after = solver.velocity[stage.first_nodes[index]..].as_flattened();
            tree.dofs.clone().for_each(|dof| stage.qvel[dof] = after[model.dofs[dof].padded]);
            stage.kinematics.update_twists(model, tree, &stage.qvel);
            self.loads[tree.links.clone()].fill(Spatial::zero());
            for body in tree.bodies.clone() {
                let (own, pose, [force, torque]) =
                    (&params.bodies[body], &stage.kinematics.bodies[body], start.applied[body]);
                let lifted = force - params.gravity * (own.mass * own.mass_scale * model.bodies[body].gravcomp);
                self.bodies[body] =
                    [pose.pos - stage.kinematics.origin(tree) + apply(&pose.rot, &own.center), lifted, torque];
            }
            for &actuator in tree.actuators.iter().filter(|&&actuator| !needs_row(model, params, actuator)) {
                let (layout, drive) =
                    (&model.actuators[actuator], Drive::of_actuator(model, params, start, actuator, h));
                let is_free = drive.bounds.is_none() || drive.force(0.0, 0.0) == drive.constant;
                let slope = params.actuators[actuator].gear
                    * layout.direction[0]
                    * control_gain(model, params, start, actuator);
                self.motors.extend(layout.dof.filter(|_| is_free).map(|dof| (actuator, dof, slope)));
            }
        }
        stage.speeds[0].clear();
        for (row, attachment) in island.rows.iter().zip(&stage.attachments) {
            let first_row = attachment.first_row;
            let gap = match row.subject {
                Subject::Contact { .. } if !solver.is_active(attachment.rows, attachment.index) => continue,
                Subject::Contact { geoms, feature, .. } => {
                    let (frames, kinematics) = (geoms.map(|geom| &stage.frames[geom]), &stage.kinematics);
                    let (point, bodies) = (attachment.point, geoms.map(|geom| model.geoms[geom].body));
                    let touch = Touch { gap: attachment.gap, normal: attachment.axes[0], point };
                    let side = |body: usize| {
                        Some((
                            model.bodies[body].link?,
                            point - kinematics.origin(&model.trees[model.bodies[body].tree?]),
                        ))
                    };
                    let [linear, angular] = attachment.wrench(&solver.impulses);
                    let (twists, reach) = (
                        bodies.map(|body| kinematics.motion_at(model, body, &point)),
                        SMOOTHING_RANGE * params.smoothing,
                    );
                    let contact = Contact {
                        first_row,
                        rows: attachment.rows,
                        axes: attachment.axes,
                        sides: bodies.map(side),
                        impulse: Spatial { angular, linear },
                        twist: twists[1],
                        relative: twists[1] - twists[0],
                        geometry: geometry::slopes(&feature, frames, &touch),
                        softening: if row.firmness == Firmness::Smoothed && touch.gap < reach {
                            2.0 / (touch.gap - reach)
                        } else {
                            0.0
                        },
                    };
                    for (side, sign) in contact.sides.iter().zip([-1.0, 1.0]) {
                        let (Some((link, arm)), Spatial { angular, linear }) = (side, contact.impulse * sign) else {
                            continue;
                        };
                        self.loads[*link] += Spatial { angular: angular + arm.cross(&linear), linear };
                    }
                    self.contacts.push(contact);
                    touch.gap
                }
                Subject::Line(Line::Joint(joint), Duty::Limit(stop)) => {
                    self.joint_rows.push(JointRow::Limit {
                        row: first_row,
                        dof: model.joints[joint].dofs.start,
                        sign: stop.sign,
                    });
                    stop.gap(stage.qpos[model.joints[joint].qpos.start])
                }
                Subject::Line(Line::Actuator(actuator), _) => {
                    let (layout, drive) =
                        (&model.actuators[actuator], Drive::of_actuator(model, params, start, actuator, h));
                    let gear = params.actuators[actuator].gear * layout.direction[0];
                    let by_speed = 0.5 * drive.by_speed - 0.25 * h * drive.by_length;
                    let slopes =
                        [gear * drive.by_length, gear * by_speed, control_gain(model, params, start, actuator)];
                    let slopes = slopes.map(|slope| slope * h * self.datum_slopes[first_row]);
                    self.joint_rows.extend(layout.dof.map(|dof| JointRow::Servo {
                        row: first_row,
                        dof,
                        actuator,
                        slopes,
                    }));
                    continue;
                }
                Subject::Line(..) => continue,
            };
            if row.firmness == Firmness::Rigid && gap < -2.0 * row.allowance {
                if stage.speeds[0].is_empty() {
                    stage.problem.velocities(&stage.before, &mut stage.speeds[0]);
                }
                if gap < -tolerated_overlap(row, stage.speeds[0][first_row], h) - row.allowance {
                    return false;
                }
            }
        }
        for &tree in island.trees {
            model.trees[tree].links.clone().rev().for_each(|link| self.prepare_link(world, stage, link));
        }
        true
    }

    /// Takes the numbers of a link, after those of all the links behind it.
    #[inline]
    fn prepare_link(&mut self, world: World<f64>, Stage { forces, kinematics, .. }: &Stage<f64>, index: usize) {
        let (link, h, touched) = (&world.model.links[index], world.params.timestep, self.loads[index]);
        let (motion, twist) = (&mut self.motions[index], forces.twists[index] * h);
        if link.has_body {
            (motion.twist, motion.momentum) = (twist, forces.inertias[index].times(&twist));
        }
        let levers = self.levers[link.dofs.clone()].iter_mut().zip(&kinematics.axes[link.dofs.clone()]);
        let Some(parent) = link.parent else {
            // A root inherits nothing but gravity.
            for (levers, axis) in levers {
                let linear = axis.angular.cross(&world.params.gravity) * h;
                (levers.change, levers.change_by_velocity) =
                    (Spatial { angular: Vector3::zeros(), linear }, *axis * -1.0);
            }
            return;
        };
        (motion.own, self.loads[parent]) = (twist - forces.twists[parent] * h, self.loads[parent] + touched);
        for (levers, axis) in levers {
            let mean = forces.twists[parent].cross_twist(axis);
            *levers = Levers {
                mean,
                change: forces.changes[parent].cross_twist(axis),
                after: kinematics.twists[parent].cross_twist(axis),
                load: axis.cross_wrench(&(forces.impulses[index] - touched)),
                change_by_velocity: mean * (0.5 * h) - *axis,
            };
        }
    }
}
