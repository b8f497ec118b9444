//! A first guess that passes through waypoints: poses by inverse kinematics, and controls by inverse dynamics.

use nalgebra::{DMatrix, DVector};
use ndarray::Array1;

use super::Task;
use super::inputs::{effect, set_input, unlimited};
use crate::diagnostic::{Code, Diagnostic};
use crate::dynamics::drift;
use crate::error::Result;
use crate::model::quantity::Target;
use crate::model::state::position_change;
use crate::{Activation, Quantity, Scene};

/// The iterations of inverse kinematics, and the most that one moves any joint (rad or m).
const ITERATIONS: usize = 200;
const LONGEST_MOVE: f64 = 0.1;

/// The damping of its least squares, and of those of inverse dynamics.
const DAMPING: f64 = 1e-6;

/// The step of the differences that give its Jacobian (rad or m).
const NUDGE: f64 = 1e-6;

/// The gap (m) within which a foot stands on the ground, and the weight of keeping it there beside that of a waypoint.
const STANDING: f64 = 5e-3;
const FOOT_WEIGHT: f64 = 0.03;

/// The miss of a waypoint that is worth a warning (m or rad).
const MISSED: f64 = 5e-3;

/// The most times at which the controls are found. They are linear in between.
const MOST_SAMPLES: usize = 200;

/// Values that the first guess is to have after some steps.
#[derive(Clone, Debug)]
pub(super) struct Waypoint {
    pub instant: usize,
    pub values: Vec<(Quantity, f64)>,
}

/// The part of a scene that the controls can pose.
struct Rig {
    scene: Scene,
    /// The velocities that the controls act on, and those of a base that they carry on its feet.
    dofs: Vec<usize>,
    /// The geoms on which such a base stands.
    feet: Vec<usize>,
}

impl Rig {
    fn new(task: &Task, start: &Scene) -> Result<Self> {
        let (mut scene, model) = (unlimited(start), &start.model);
        let mut is_driven = vec![false; model.nv()];
        for control in &task.controls {
            let forces = effect(&mut scene, control)?.forces;
            let least = 1e-6 * forces.iter().fold(0.0_f64, |most, own| most.max(own.abs()));
            is_driven.iter_mut().zip(&forces).for_each(|(own, force)| *own |= force.abs() > least);
        }
        let has_drive = |joint: usize| model.joints[joint].dofs.clone().any(|dof| is_driven[dof]);
        let driven = (0..model.nv()).filter(|&dof| is_driven[dof]);
        let above = driven.clone().flat_map(|dof| std::iter::successors(Some(dof), |&own| model.dofs[own].parent));
        let mut base = Vec::from_iter(above.filter(|&dof| !has_drive(model.dofs[dof].joint)));
        let mut feet = Vec::from_iter(start.points_within(STANDING).into_iter().filter_map(|[a, b]| {
            let foot = [(a, b), (b, a)].into_iter().find(|&(_, ground)| model.geom_tree(ground).is_none())?.0;
            base.iter().any(|&dof| Some(model.dofs[dof].tree) == model.geom_tree(foot)).then_some(foot)
        }));
        base.retain(|&dof| feet.iter().any(|&foot| model.geom_tree(foot) == Some(model.dofs[dof].tree)));
        let mut dofs = Vec::from_iter(driven.chain(base));
        for list in [&mut dofs, &mut feet] {
            list.sort_unstable();
            list.dedup();
        }
        Ok(Self { scene, dofs, feet })
    }

    /// Takes the pose that is this far from another, along every velocity.
    fn place(&mut self, from: &[f64], change: impl Fn(usize) -> f64) {
        let Scene { model, state, .. } = &mut self.scene;
        state.qpos.copy_from_slice(from);
        model.trees.iter().for_each(|tree| drift(model, tree, &mut state.qpos, &change));
    }

    /// The values of some quantities, and then the places of the feet.
    fn measure(&self, of: &[Quantity]) -> Result<DVector<f64>> {
        let balls = if self.feet.is_empty() { Vec::new() } else { self.scene.geom_balls() };
        let feet = self.feet.iter().flat_map(|&foot| <[f64; 3]>::from(balls[foot].0 * FOOT_WEIGHT));
        Ok(DVector::from_vec(self.scene.values(of)?.into_iter().chain(feet).collect()))
    }

    /// The same, with its Jacobian by the rig's velocities.
    fn linearize(&mut self, of: &[Quantity]) -> Result<(DVector<f64>, DMatrix<f64>)> {
        let (pose, values) = (self.scene.state.qpos.clone(), self.measure(of)?);
        let mut jacobian = DMatrix::zeros(values.len(), self.dofs.len());
        for (column, dof) in self.dofs.clone().into_iter().enumerate() {
            self.place(&pose, |own| if own == dof { NUDGE } else { 0.0 });
            jacobian.set_column(column, &((self.measure(of)? - &values) / NUDGE));
        }
        self.scene.state.qpos = pose;
        Ok((values, jacobian))
    }

    /// Moves by steps of least norm towards a pose with these values, within the joints' limits. Returns each one's miss.
    fn reach(&mut self, values: &[(Quantity, f64)]) -> Result<Vec<f64>> {
        let of = Vec::from_iter(values.iter().map(|own| own.0.clone()));
        let mut wanted = self.measure(&of)?;
        wanted.iter_mut().zip(values).for_each(|(slot, own)| *slot = own.1);
        for _ in 0..if of.is_empty() { 0 } else { ITERATIONS } {
            let (now, jacobian) = self.linearize(&of)?;
            let step = least_squares(&jacobian, &(&wanted - now));
            let (mut change, pose) = (vec![0.0; self.scene.model.nv()], self.scene.state.qpos.clone());
            let share = (LONGEST_MOVE / step.amax()).min(1.0);
            self.dofs.iter().zip(&step).for_each(|(&dof, amount)| change[dof] = share * amount);
            self.place(&pose, |dof| change[dof]);
            let Scene { model, params, state, .. } = &mut self.scene;
            for joint in self.dofs.iter().map(|&dof| model.dofs[dof].joint) {
                let (layout, [lower, upper]) = (&model.joints[joint], params.joints[joint].range(&model.joints[joint]));
                if layout.qpos.len() == 1 {
                    state.qpos[layout.qpos.start] = state.qpos[layout.qpos.start].max(lower).min(upper);
                }
            }
            if step.amax() < NUDGE {
                break;
            }
        }
        Ok(self.scene.values(&of)?.iter().zip(values).map(|(now, own)| (now - own.1).abs()).collect())
    }

    /// The inputs of some controls that give the present state this acceleration, with the least force. The ground
    /// supplies what it must at the feet.
    fn inputs(&mut self, task: &Task, controls: &[usize], acceleration: &Array1<f64>) -> Result<Vec<f64>> {
        let each = controls.iter().map(|&control| effect(&mut self.scene, &task.controls[control]));
        let effects = each.collect::<Result<Vec<_>>>()?;
        let needed = self.scene.mass_matrix().dot(acceleration) - self.scene.smooth_force();
        let on_rig = |all: &Array1<f64>| DVector::from_iterator(self.dofs.len(), self.dofs.iter().map(|&dof| all[dof]));
        let (needed, columns) = (on_rig(&needed), Vec::from_iter(effects.iter().map(|own| on_rig(&own.forces))));
        let sizes = Vec::from_iter(columns.iter().map(|column| column.norm().max(f64::MIN_POSITIVE)));
        let by_feet = self.linearize(&[])?.1.transpose() / FOOT_WEIGHT;
        let mut matrix = by_feet.insert_columns(0, columns.len(), 0.0);
        columns.iter().zip(&sizes).enumerate().for_each(|(at, (own, size))| matrix.set_column(at, &(own / *size)));
        let forces = least_squares(&matrix, &needed);
        Ok(effects.iter().zip(&sizes).zip(&forces).map(|((own, size), force)| own.idle + force / size).collect())
    }
}

/// The damped solution of least norm.
fn least_squares(matrix: &DMatrix<f64>, wanted: &DVector<f64>) -> DVector<f64> {
    let normal = matrix.tr_mul(matrix) + DMatrix::identity(matrix.ncols(), matrix.ncols()) * DAMPING;
    normal.cholesky().map_or(DVector::zeros(matrix.ncols()), |factor| factor.solve(&matrix.tr_mul(wanted)))
}

/// The value at an instant of a line through some points, which is level after the last.
fn interpolate(points: &[(usize, f64)], instant: usize) -> f64 {
    let next = points.partition_point(|point| point.0 <= instant);
    let (from, value) = points[next - 1];
    points
        .get(next)
        .map_or(value, |&(to, other)| value + (other - value) * (instant - from) as f64 / (to - from) as f64)
}

/// The value of each control during each step, and a warning for each waypoint that no pose meets.
///
/// A control that waypoints name passes through those values. The others move the scene from rest at one pose to rest at
/// the next, except a servo whose joints never move, which keeps its start.
pub(super) fn through_waypoints(task: &Task, start: &Scene) -> Result<(Vec<Vec<f64>>, Vec<Diagnostic>)> {
    let mut points = Vec::from_iter(task.controls.iter().map(|control| vec![(0, control.start)]));
    let (mut is_named, mut posed) = (vec![false; points.len()], Vec::new());
    for Waypoint { instant, values } in &task.waypoints {
        let mut pose = Vec::new();
        for own @ (quantity, value) in values {
            match task.controls.iter().position(|control| control.quantity.target == quantity.target) {
                Some(control) => {
                    points[control].push((*instant, *value));
                    is_named[control] = true;
                }
                None => pose.push(own.clone()),
            }
        }
        posed.extend((!pose.is_empty()).then_some(Waypoint { instant: *instant, values: pose }));
    }
    let warnings = if posed.is_empty() { Vec::new() } else { add_poses(task, start, &posed, &is_named, &mut points)? };
    let column = |points: &Vec<(usize, f64)>| Vec::from_iter((0..task.steps).map(|step| interpolate(points, step)));
    Ok((points.iter().map(column).collect(), Code::WaypointMissed.each(warnings)))
}

/// Gives each control that is not named the points that lead through the poses of some waypoints.
fn add_poses(
    task: &Task,
    start: &Scene,
    waypoints: &[Waypoint],
    is_named: &[bool],
    points: &mut [Vec<(usize, f64)>],
) -> Result<Vec<String>> {
    let (model, h) = (&start.model, start.params.timestep);
    let (mut rig, mut legs, mut warnings, mut begins) = (Rig::new(task, start)?, Vec::new(), Vec::new(), 0);
    for Waypoint { instant, values } in waypoints {
        let (from, mut change) = (rig.scene.state.qpos.clone(), Vec::new());
        for ((quantity, _), miss) in values.iter().zip(rig.reach(values)?).filter(|(_, miss)| *miss > MISSED) {
            warnings.push(format!(
                "The first guess misses `{quantity}` by {miss:.3} at {} s: it is out of reach, or no control moves it.",
                (*instant as f64 * h) as f32
            ));
        }
        position_change(model, &from, &rig.scene.state.qpos, &mut change);
        legs.push((std::mem::replace(&mut begins, *instant)..*instant, from, Array1::from(change)));
    }
    legs.push((begins..usize::MAX, rig.scene.state.qpos.clone(), Array1::zeros(model.nv())));

    let mut controls = Vec::new();
    for (index, control) in task.controls.iter().enumerate().filter(|&(index, _)| !is_named[index]) {
        let own = effect(&mut rig.scene, control)?;
        let moves = legs.iter().any(|(.., change)| (change * &own.forces).iter().any(|work| work.abs() > NUDGE));
        controls.extend((moves || own.travel.is_none()).then_some(index));
    }
    controls.iter().for_each(|&control| points[control].clear());
    let count = task.steps.clamp(2, MOST_SAMPLES);
    let mut instants = Vec::from_iter((0..count).map(|sample| sample * (task.steps - 1) / (count - 1)));
    instants.dedup();
    for instant in instants {
        let (span, from, change) = &legs[legs.partition_point(|leg| leg.0.end <= instant)];
        let (share, time) = (((instant - span.start) as f64 + 0.5) / span.len() as f64, span.len() as f64 * h);
        rig.place(from, |dof| change[dof] * share * share * (3.0 - 2.0 * share));
        rig.scene.state.qvel = (change * (6.0 * share * (1.0 - share) / time)).to_vec();
        for other in (0..points.len()).filter(|index| !controls.contains(index)) {
            set_input(&mut rig.scene, &task.controls[other].quantity, interpolate(&points[other], instant));
        }
        let inputs = rig.inputs(task, &controls, &(change * ((6.0 - 12.0 * share) / (time * time))))?;
        controls.iter().zip(inputs).for_each(|(&control, input)| points[control].push((instant, input)));
    }
    for &control in &controls {
        let Target::Actuator(index, _) = task.controls[control].quantity.target else { continue };
        if model.blueprint.actuators[index].activation == Some(Activation::Integrator) {
            // Its inputs so far are activations, of which the control is the rate.
            let rate =
                |pair: &[(usize, f64)]| (pair[0].0, (pair[1].1 - pair[0].1) / ((pair[1].0 - pair[0].0) as f64 * h));
            let rates = points[control].windows(2).map(rate).chain([(task.steps - 1, 0.0)]);
            points[control] = rates.collect();
        }
    }
    Ok(warnings)
}
