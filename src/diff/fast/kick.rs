//! The plain numbers that the derivative of a kick is made of. They are found once, and serve every covector.

use nalgebra::{Matrix3, Vector3};

use crate::collision::{Feature, Frame, Touch};
use crate::dynamics::{Drive, control_gain, needs_row};
use crate::math::spatial::Spatial;
use crate::math::vector::{apply, lift, values};
use crate::math::{Lanes, Real};
use crate::model::Model;
use crate::model::mechanism::Line;
use crate::sim::{Duty, Firmness, Island, Row, SMOOTHING_RANGE, Shadow, Subject, World, tolerated_overlap};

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
    /// The slopes of the point, the normal and the gap by a displacement of the second body: a turn, then a shift.
    pub geometry: [[f64; 6]; 7],
    /// The slope by the gap of the logarithm of the smoothing's softness.
    pub softening: f64,
}

/// The law of one row, with its slopes by one joint's position and velocity, and perhaps by a control.
#[derive(Clone, Debug)]
pub(super) enum JointRow {
    Limit { row: usize, dof: usize, sign: f64 },
    Servo { row: usize, dof: usize, actuator: usize, slopes: [f64; 3] },
}

#[derive(Clone, Debug)]
pub(super) struct Kick {
    pub contacts: Vec<Contact>,
    pub joint_rows: Vec<JointRow>,
    /// For each row, from the solver.
    pub datum_slopes: Vec<f64>,
    /// For each link: the impulse that it and all behind it take from its joint.
    pub loads: Vec<Spatial<f64>>,
    /// For each actuator with no row: its velocity, and the slope of the force on that by its control.
    pub motors: Vec<(usize, usize, f64)>,
    /// For each body: its centre of mass from the tree's origin, and the force and torque that are applied there.
    pub bodies: Vec<[Vector3<f64>; 3]>,
}

/// The touch of a feature, with its slopes by a displacement of the second frame about `point`.
fn displaced(feature: &Feature, first: &Frame<f64>, second: &Frame<f64>, point: &Vector3<f64>) -> Touch<Lanes<6>> {
    let constant = |frame: &Frame<f64>| Frame {
        pos: lift(&frame.pos),
        rot: frame.rot.map(Lanes::constant),
        stretch: lift(&frame.stretch),
        radius: Lanes::constant(frame.radius),
        form: frame.form,
    };
    let turned = |value: f64, arm: &Vector3<f64>, i: usize| {
        let mut tangent = [0.0; 6];
        (tangent[(i + 1) % 3], tangent[(i + 2) % 3]) = (arm[(i + 2) % 3], -arm[(i + 1) % 3]);
        Lanes { value, tangent }
    };
    let rot = Matrix3::from_fn(|i, j| turned(second.rot[(i, j)], &second.rot.column(j).into(), i));
    let pos = Vector3::from_fn(|i, _| turned(second.pos[i], &(second.pos - point), i) + Lanes::variable(0.0, 3 + i));
    feature.evaluate(&constant(first), &Frame { pos, rot, ..constant(second) })
}

impl Kick {
    pub fn new(model: &Model) -> Self {
        Self {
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
            let (first_row, p) = (attachment.first_row, &solver.impulses[attachment.first_row..][..attachment.rows]);
            let gap = match row.subject {
                Subject::Contact { .. } if !solver.is_active(attachment.rows, attachment.index) => continue,
                Subject::Contact { geoms, feature, .. } => {
                    let (frames, kinematics) = (geoms.map(|geom| &stage.frames[geom]), &stage.kinematics);
                    let (point, bodies) = (attachment.point, geoms.map(|geom| model.geoms[geom].body));
                    let touch = displaced(&feature, frames[0], frames[1], &point);
                    let side = |body: usize| {
                        Some((
                            model.bodies[body].link?,
                            point - kinematics.origin(&model.trees[model.bodies[body].tree?]),
                        ))
                    };
                    let part =
                        |p: &[f64]| attachment.axes.iter().zip(p).map(|(axis, p)| axis * *p).sum::<Vector3<f64>>();
                    let (twists, reach) = (
                        bodies.map(|body| kinematics.motion_at(model, body, &point)),
                        SMOOTHING_RANGE * params.smoothing,
                    );
                    let [x, n] = [touch.point, touch.normal];
                    let contact = Contact {
                        first_row,
                        rows: p.len(),
                        axes: attachment.axes,
                        sides: bodies.map(side),
                        impulse: Spatial { angular: part(p.get(3..).unwrap_or(&[])), linear: part(p) },
                        twist: twists[1],
                        relative: twists[1] - twists[0],
                        geometry: [x.x, x.y, x.z, n.x, n.y, n.z, touch.gap].map(|x| x.tangent),
                        softening: if row.firmness == Firmness::Smoothed && touch.gap.value < reach {
                            2.0 / (touch.gap.value - reach)
                        } else {
                            0.0
                        },
                    };
                    debug_assert!((values(&touch.point) - point).amax() < 1e-6);
                    for (side, sign) in contact.sides.iter().zip([-1.0, 1.0]) {
                        let (Some((link, arm)), Spatial { angular, linear }) = (side, contact.impulse * sign) else {
                            continue;
                        };
                        self.loads[*link] += Spatial { angular: angular + arm.cross(&linear), linear };
                    }
                    self.contacts.push(contact);
                    touch.gap.value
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
        for link in island.trees.iter().flat_map(|&tree| model.trees[tree].links.clone().rev()) {
            let touched = self.loads[link];
            self.loads[link] = stage.forces.impulses[link] - touched;
            if let Some(parent) = model.links[link].parent {
                self.loads[parent] += touched;
            }
        }
        true
    }
}
