//! The slopes of what acts on one velocity alone.

use num_dual::Dual64;

use super::Solution;
use crate::diff::fast::Slot;
use crate::diff::fast::kick::Kick;
use crate::diff::fast::terms::Sink;
use crate::dynamics::{Command, Direct, Dry, has_spring};
use crate::math::Real;
use crate::model::joint::JointParams;
use crate::sim::World;

impl Solution<'_> {
    /// The slope of a velocity's own impulse along the tangents of `direct`, and `by_before` of the velocity itself.
    #[inline(always)]
    fn impulse_slope(&self, dof: usize, direct: &Direct<Dual64>, by_before: f64) -> f64 {
        let (before, after) = (Dual64::new(self.stage.unkicked[dof], by_before), self.stage.qvel[dof]);
        direct.impulse(before, Dual64::constant(after), Some(Dual64::constant(self.time()))).eps
    }

    /// Visits each input of an actuator that a covector has an entry for, with the command that varies by it.
    #[inline(always)]
    pub(super) fn vary_command(&self, index: usize, mut visit: impl FnMut(Sink, &Command<Dual64>)) {
        let World { model, params, start } = self.world;
        let fixed @ Command { index: _, own: _, ctrl, act } =
            Command::new(model, params, start, index).map(Dual64::constant);
        visit(Sink::Slot(Slot::Ctrl(index)), &Command { ctrl: ctrl.derivative(), ..fixed });
        if let Some(place) = model.actuators[index].act {
            visit(Sink::Slot(Slot::Act(place)), &Command { act: act.derivative(), ..fixed });
        }
        for &(column, own) in self.tangents.actuators.of(index) {
            visit(Sink::parameter(column), &Command { own, ..fixed });
        }
    }
}

impl Solution<'_> {
    /// Visits what a joint gives each of its velocities, as it varies by each thing that it depends on.
    fn vary_joint(&self, index: usize, mut visit: impl FnMut(Sink, usize, &Direct<Dual64>)) {
        let World { model, params, start } = self.world;
        let (joint, own) = (&model.joints[index], &params.joints[index]);
        let mut add = |sink: Sink, own: &JointParams<Dual64>, coordinate: &dyn Fn(usize) -> Dual64| {
            let (mut q, mut tau, mut direct) =
                ([Dual64::constant(0.0); 7], [Dual64::constant(0.0); 6], [Direct::zero(); 6]);
            q.iter_mut().zip(joint.qpos.clone()).for_each(|(q, index)| *q = coordinate(index));
            tau.iter_mut().zip(joint.dofs.clone()).for_each(|(tau, dof)| tau.re = start.tau[dof]);
            Direct::of_joint(model, joint, own, &q, &tau, &mut direct[..joint.dofs.len()]);
            joint.dofs.clone().zip(&direct).for_each(|(dof, direct)| visit(sink, dof, direct));
        };
        for dof in joint.dofs.clone().filter(|_| has_spring(own)) {
            add(Sink::Slot(Slot::Position(dof)), &own.map(Dual64::constant), &|at| self.coordinate_along(at, dof));
        }
        for (column, own) in self.tangents.joints.of(index) {
            add(Sink::parameter(*column), own, &|at| Dual64::constant(self.stage.qpos[at]));
        }
    }

    /// The same for an actuator on one velocity, which is saturated or not as at `speed`.
    #[inline]
    fn vary_motor(&self, index: usize, dof: usize, speed: Option<f64>, mut visit: impl FnMut(Sink, &Direct<Dual64>)) {
        let World { model, params, start } = self.world;
        let q = Dual64::constant(self.stage.qpos[model.joints[model.dofs[dof].joint].qpos.start]);
        let mut add = |sink: Sink, command: &Command<Dual64>, q: Dual64| {
            let mut direct = Direct::zero();
            direct.add_actuator(model, command, q, speed, params.timestep);
            visit(sink, &direct);
        };
        let command = Command::new(model, params, start, index).map(Dual64::constant);
        add(Sink::Slot(Slot::Position(dof)), &command, q.derivative());
        self.vary_command(index, |sink, command| add(sink, command, q));
    }

    /// Visits each part of all that drives one velocity at `speed`, as it varies by each thing that it depends on.
    pub(super) fn vary_drive(&self, dof: usize, speed: f64, mut visit: impl FnMut(Sink, &Direct<Dual64>)) {
        let model = self.world.model;
        visit(Sink::Slot(Slot::Tau(dof)), &Direct { force: Dual64::new(0.0, 1.0), ..Direct::zero() });
        self.vary_joint(model.dofs[dof].joint, |sink, own, direct| {
            if own == dof {
                visit(sink, direct);
            }
        });
        model.actuators_on(dof).for_each(|index| self.vary_motor(index, dof, Some(speed), &mut visit));
    }
}

impl Kick {
    pub(in crate::diff::fast) fn add_joint(&mut self, solution: &Solution, index: usize) {
        let (World { model, params, start }, stage) = (solution.world, solution.stage);
        let dofs = model.joints[index].dofs.clone();
        for dof in dofs.clone() {
            self.by_before[dof] = solution.impulse_slope(dof, &stage.forces.direct[dof].map(Dual64::constant), 1.0);
        }
        solution.vary_joint(index, |sink, dof, direct| {
            self.terms.add_dof(solution.place(dof), sink, solution.impulse_slope(dof, direct, 0.0));
        });
        let is_idle = |own: &JointParams<Dual64>| !own.rubs() && own.frictions().iter().any(|x| !x.is_nothing());
        for (column, own) in
            solution.tangents.joints.of(index).iter().filter(|(_, own)| is_idle(own) && solution.time() > 0.0)
        {
            for dof in dofs.clone() {
                let speeds = [stage.unkicked[dof], stage.qvel[dof]];
                let drive = Direct::total(model, params, start, &stage.qpos, dof, speeds[0]);
                let slope = Dry::of_joint(own).idle_impulse(&drive, speeds, solution.time()).eps;
                self.terms.add_dof(solution.place(dof), Sink::parameter(*column), slope);
            }
        }
    }

    /// Adds an actuator on one joint, unless it has a row.
    pub(in crate::diff::fast) fn add_motor(&mut self, solution: &Solution, index: usize) {
        let Some(dof) = solution.world.model.actuators[index].dof.filter(|_| !solution.stage.forces.has_row[index])
        else {
            return;
        };
        solution.vary_motor(index, dof, None, |sink, direct| {
            self.terms.add_dof(solution.place(dof), sink, solution.impulse_slope(dof, direct, 0.0));
        });
    }
}
