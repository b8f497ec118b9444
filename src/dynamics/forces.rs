//! The balance of momentum over a kick, by recursive Newton-Euler.

use nalgebra::Vector3;

use super::fluid::Drag;
use super::{Command, Direct, Kinematics, Pose, centripetal, needs_row};
use crate::math::Real;
use crate::math::spatial::{Inertia, Spatial};
use crate::math::vector::{apply, apply_transposed, scaled};
use crate::model::layout::Tree;
use crate::model::params::BodyParams;
use crate::model::{Model, Params, State};

/// A body at its pose, with its centre of mass from the point that twists and wrenches are taken about.
#[derive(Clone, Copy)]
pub(crate) struct PlacedBody<'a, T: Real> {
    own: &'a BodyParams<T>,
    pose: &'a Pose<T>,
    pub center: Vector3<T>,
}

impl<'a, T: Real> PlacedBody<'a, T> {
    #[inline(always)]
    pub fn new(own: &'a BodyParams<T>, pose: &'a Pose<T>, origin: &Vector3<T>) -> Self {
        Self { own, pose, center: pose.pos - origin + apply(&pose.rot, &own.center) }
    }

    #[inline(always)]
    pub fn inertia(&self) -> Inertia<T> {
        Inertia::new(self.own.scaled_mass(), &self.center, &self.pose.rot, &(self.own.inertia * self.own.mass_scale))
    }

    /// The force at its centre of mass: one that is applied, and the share `gravcomp` of its weight that is borne.
    #[inline(always)]
    pub fn force(&self, applied: Vector3<T>, gravity: &Vector3<T>, gravcomp: f64) -> Vector3<T> {
        if gravcomp == 0.0 { applied } else { applied - gravity * (self.own.scaled_mass() * gravcomp) }
    }

    /// The wrench of a force at its centre of mass and a torque.
    #[inline(always)]
    pub fn wrench(&self, force: Vector3<T>, torque: Vector3<T>) -> Spatial<T> {
        Spatial { angular: torque + self.center.cross(&force), linear: force }
    }

    /// The fluid's drag on it, as the body at `index`.
    #[inline(always)]
    pub fn drag(&self, model: &Model, index: usize) -> Option<Drag<T>> {
        Drag::new(&model.blueprint, self.own, model.bodies[index].drag_axes.as_ref()?, self.center, &self.pose.rot)
    }
}

/// The linear and the angular velocity of the free joint that `velocities` start with.
#[inline(always)]
fn halves<T: Real>(velocities: &[T]) -> [Vector3<T>; 2] {
    let own = &velocities[..6];
    [Vector3::new(own[0], own[1], own[2]), Vector3::new(own[3], own[4], own[5])]
}

/// The impulse that a link's own bodies need for their motion.
#[inline(always)]
pub(crate) fn own_impulse<T: Real>(
    inertia: &Inertia<T>,
    applied: &Spatial<T>,
    twist: &Spatial<T>,
    change: &Spatial<T>,
    durations: [Option<T>; 2],
) -> Spatial<T> {
    let impulse = inertia.times(change);
    match durations {
        [_, Some(d)] => impulse + (twist.cross_wrench(&inertia.times(twist)) - *applied) * d,
        [Some(d), None] => impulse - *applied * d,
        [None, None] => impulse,
    }
}

/// The inertias and forces of the trees, at the positions that they were last [loaded](Forces::load) at.
#[derive(Clone, Debug)]
pub(crate) struct Forces<T: Real> {
    /// For each link, of all the bodies that move with it.
    pub inertias: Vec<Inertia<T>>,
    /// The applied wrench on each link.
    pub applied: Vec<Spatial<T>>,
    pub direct: Vec<Direct<T>>,
    /// False as long as none of those has had a drag.
    pub may_drag: bool,
    /// For each body, if there is a fluid.
    pub drags: Vec<Option<Drag<T>>>,
    /// The time (s) that activations are averaged over.
    pub horizon: f64,
    /// Whether the momenta of the chains are transported through their drifts, in place of the Coriolis and gyroscopic terms.
    pub is_transported: bool,
    /// Whether this is for a step, and not for an instant. The drifts then swing a free body's origin round its centre of
    /// mass, and a servo that is far from its force range may go without a row.
    pub is_in_step: bool,
    /// For each actuator, whether it has a row in the present solve.
    pub has_row: Vec<bool>,
    /// For each link, from the last [`balance`](Self::balance): the twist at the mean velocity, the change of
    /// twist that gravity does not explain, and the impulse that the link and all behind it need.
    pub twists: Vec<Spatial<T>>,
    pub changes: Vec<Spatial<T>>,
    pub impulses: Vec<Spatial<T>>,
}

impl<T: Real> Forces<T> {
    pub fn new(model: &Model) -> Self {
        let per_link = vec![Spatial::zero(); model.links.len()];
        Self {
            inertias: vec![Inertia::zero(); model.links.len()],
            direct: vec![Direct::zero(); model.nv()],
            drags: vec![None; if model.has_fluid() { model.bodies.len() } else { 0 }],
            may_drag: false,
            horizon: 0.0,
            is_transported: false,
            is_in_step: true,
            has_row: vec![false; model.nu()],
            applied: per_link.clone(),
            twists: per_link.clone(),
            changes: per_link.clone(),
            impulses: per_link,
        }
    }

    /// Whether a tree's kick has the Coriolis and gyroscopic terms.
    #[inline(always)]
    pub fn has_coriolis(&self, tree: &Tree) -> bool {
        !(self.is_transported && tree.is_chain())
    }

    /// From the origin of a loaded tree to its [`pivot`](super::pivot), in the world's axes, if it has one.
    #[inline(always)]
    pub fn pivot_arm(&self, tree: &Tree) -> Option<Vector3<T>> {
        let Inertia { mass, moment, .. } = self.inertias.get(tree.links.start + 1).filter(|_| tree.is_free_body())?;
        (self.is_in_step && mass.value() > 0.0 && moment.iter().any(|x| !x.is_nothing())).then(|| moment * mass.recip())
    }

    /// Gathers a tree's inertias and forces at `qpos`. Only the inputs of `inputs` are read.
    #[inline(always)]
    pub fn load(
        &mut self,
        model: &Model,
        params: &Params<T>,
        inputs: &State<T>,
        kinematics: &Kinematics<T>,
        tree: &Tree,
        qpos: &[T],
    ) {
        self.inertias[tree.links.clone()].fill(Inertia::zero());
        self.applied[tree.links.clone()].fill(Spatial::zero());
        let origin = kinematics.origin(tree);
        for body in tree.bodies.clone() {
            let Some(link) = model.bodies[body].link else { continue };
            let placed = PlacedBody::new(&params.bodies[body], &kinematics.bodies[body], origin);
            self.inertias[link] += placed.inertia();
            if let Some(drag) = self.drags.get_mut(body) {
                *drag = placed.drag(model, body);
            }
            let [force, torque] = inputs.applied[body];
            let force = placed.force(force, &params.gravity, model.bodies[body].gravcomp);
            if force.iter().chain(&torque).any(|x| !x.is_nothing()) {
                self.applied[link] += placed.wrench(force, torque);
            }
        }
        for index in tree.joints.clone() {
            let joint = &model.joints[index];
            let (q, tau) = (&qpos[joint.qpos.clone()], &inputs.tau[joint.dofs.clone()]);
            self.may_drag |= params.joints[index].laws.is_some();
            Direct::of_joint(model, joint, &params.joints[index], q, tau, &mut self.direct[joint.dofs.clone()]);
        }
        let has_row =
            |actuator: usize| if self.is_in_step { self.has_row[actuator] } else { needs_row(model, params, actuator) };
        for &actuator in tree.actuators.iter().filter(|&&actuator| !has_row(actuator)) {
            let Some(dof) = model.actuators[actuator].dof else { continue };
            let q = qpos[model.joints[model.dofs[dof].joint].qpos.start];
            self.direct[dof].add_actuator(model, &Command::new(model, params, inputs, actuator), q, None, self.horizon);
        }
    }

    /// The impulse that constraints must supply for a tree to go from `before` to `after` in `duration`:
    /// `M (v' - v) - d f`.
    ///
    /// The forces `f` are taken at the mean velocity, and springs at the mean of the step's end positions, which
    /// is `d (v' - v) / 4` from the present ones. Without a duration no force acts. The three slices hold the
    /// tree's nodes, each padded to full width.
    #[allow(clippy::too_many_arguments)]
    #[inline(always)]
    pub fn balance(
        &mut self,
        model: &Model,
        gravity: &Vector3<T>,
        kinematics: &Kinematics<T>,
        tree: &Tree,
        duration: Option<T>,
        [before, after]: [&[T]; 2],
        out: &mut [T],
    ) {
        let fall =
            Spatial { angular: Vector3::zeros(), linear: duration.map_or_else(Vector3::zeros, |d| gravity * -d) };
        let durations @ [_, turning] = [duration, duration.filter(|_| self.has_coriolis(tree))];
        let pivot_arm = self.pivot_arm(tree);
        for dof in if self.may_drag { tree.dofs.clone() } else { 0..0 } {
            let at = model.dofs[dof].padded;
            self.direct[dof].drag.iter_mut().for_each(|own| own.speed = 0.5 * (before[at] + after[at]).value());
        }
        // Lists of one length share their bounds checks.
        let (end, nv, padded) = (tree.links.end, tree.dofs.end, before.len().min(after.len()).min(out.len()));
        let (layouts, inertias, applied) = (&model.links[..end], &self.inertias[..end], &self.applied[..end]);
        let (twists, changes, impulses) =
            (&mut self.twists[..end], &mut self.changes[..end], &mut self.impulses[..end]);
        let (dofs, axes, direct) = (&model.dofs[..nv], &kinematics.axes[..nv], &self.direct[..nv]);
        let (before, after, out) = (&before[..padded], &after[..padded], &mut out[..padded]);
        let (mut first, rot) = (tree.links.start, &kinematics.bodies[tree.bodies.start].rot);
        if tree.is_floating {
            // A free joint shifts along the world's axes, and turns about the body's.
            let ([v, w], [new_v, new_w], zero) = (halves(before), halves(after), Vector3::zeros());
            let twist = Spatial { angular: apply(rot, &scaled(&(new_w + w), 0.5)), linear: scaled(&(new_v + v), 0.5) };
            let mut change = Spatial { angular: apply(rot, &(new_w - w)), linear: fall.linear + (new_v - v) };
            (twists[first], changes[first]) = (Spatial { angular: zero, ..twist }, Spatial { angular: zero, ..change });
            if let Some(d) = turning {
                change.linear += twist.linear.cross(&twist.angular) * d;
                if let Some(arm) = &pivot_arm {
                    change.linear -= centripetal(&twist.angular, arm) * d;
                }
            }
            (twists[first + 1], changes[first + 1]) = (twist, change);
            impulses[first + 1] = own_impulse(&inertias[first + 1], &applied[first + 1], &twist, &change, durations);
            first += 2;
        }
        for index in first..end {
            let link = &layouts[index];
            let (carried, mut change) = link.parent.map_or((Spatial::zero(), fall), |at| (twists[at], changes[at]));
            let at = dofs[link.dofs.start].padded;
            let mut own = axes[link.dofs.start] * ((after[at] + before[at]) * 0.5);
            change += axes[link.dofs.start] * (after[at] - before[at]);
            for dof in link.dofs.start + 1..link.dofs.end {
                let at = dofs[dof].padded;
                own += axes[dof] * ((after[at] + before[at]) * 0.5);
                change += axes[dof] * (after[at] - before[at]);
            }
            if let (Some(d), Some(_)) = (turning, link.parent) {
                change += carried.cross_twist(&own) * d;
            }
            let twist = carried + own;
            (twists[index], changes[index]) = (twist, change);
            impulses[index] = match link.has_body {
                true => own_impulse(&inertias[index], &applied[index], &twist, &change, durations),
                false => Spatial::zero(),
            };
        }
        if let (Some(d), Some(drags)) = (duration, self.drags.get(tree.bodies.clone())) {
            for (drag, body) in drags.iter().zip(&model.bodies[tree.bodies.clone()]) {
                let (Some(drag), Some(link)) = (drag, body.link) else { continue };
                impulses[link] += drag.wrench(&twists[link]) * d;
            }
        }
        for index in (first..end).rev() {
            let (link, impulse) = (&layouts[index], impulses[index]);
            for dof in link.dofs.clone() {
                let at = dofs[dof].padded;
                out[at] = axes[dof].dot(&impulse) + direct[dof].impulse(before[at], after[at], duration);
            }
            if let Some(parent) = link.parent {
                impulses[parent] += impulse;
            }
        }
        if tree.is_floating {
            let impulse = impulses[first - 1];
            impulses[first - 2] = impulse;
            let (parts, direct) =
                ([impulse.linear, apply_transposed(rot, &impulse.angular)], &direct[tree.dofs.start..][..6]);
            (0..6).for_each(|at| out[at] = parts[at / 3][at % 3] + direct[at].impulse(before[at], after[at], duration));
        }
    }

    /// A tree's kinetic energy, from the twists in `kinematics`.
    pub fn kinetic_energy(&self, kinematics: &Kinematics<T>, tree: &Tree, qvel: &[T]) -> T {
        let of_links = tree.links.clone().map(|link| {
            let twist = &kinematics.twists[link];
            twist.dot(&self.inertias[link].times(twist))
        });
        let of_rotors = tree.dofs.clone().map(|dof| self.direct[dof].armature * qvel[dof] * qvel[dof]);
        of_links.chain(of_rotors).fold(T::zero(), |sum, twice| sum + twice) * 0.5
    }
}
