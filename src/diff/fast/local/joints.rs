//! The slopes of what acts on one velocity alone.

use num_dual::Dual64;

use super::Solution;
use crate::diff::fast::Slot;
use crate::diff::fast::kick::Kick;
use crate::diff::fast::terms::Sink;
use crate::dynamics::{Command, Direct, has_spring};
use crate::math::Real;
use crate::model::params::JointParams;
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

impl Kick {
    pub(in crate::diff::fast) fn add_joint(&mut self, solution: &Solution, index: usize) {
        let World { model, params, start } = solution.world;
        let (joint, own) = (&model.joints[index], &params.joints[index]);
        for dof in joint.dofs.clone() {
            self.by_before[dof] =
                solution.impulse_slope(dof, &solution.stage.forces.direct[dof].map(Dual64::constant), 1.0);
        }
        let mut add = |sink: Sink, own: &JointParams<Dual64>, coordinate: &dyn Fn(usize) -> Dual64| {
            let (mut q, mut tau, mut direct) =
                ([Dual64::constant(0.0); 7], [Dual64::constant(0.0); 6], [Direct::zero(); 6]);
            q.iter_mut().zip(joint.qpos.clone()).for_each(|(q, index)| *q = coordinate(index));
            tau.iter_mut().zip(joint.dofs.clone()).for_each(|(tau, dof)| tau.re = start.tau[dof]);
            Direct::of_joint(model, joint, own, &q, &tau, &mut direct[..joint.dofs.len()]);
            for (dof, direct) in joint.dofs.clone().zip(&direct) {
                self.terms.add_dof(solution.place(dof), sink, solution.impulse_slope(dof, direct, 0.0));
            }
        };
        for dof in joint.dofs.clone().filter(|_| has_spring(own)) {
            add(Sink::Slot(Slot::Position(dof)), &own.map(Dual64::constant), &|at| solution.coordinate_along(at, dof));
        }
        for (column, own) in solution.tangents.joints.of(index) {
            add(Sink::parameter(*column), own, &|at| Dual64::constant(solution.stage.qpos[at]));
        }
    }

    /// Adds an actuator on one joint, unless it has a row.
    pub(in crate::diff::fast) fn add_motor(&mut self, solution: &Solution, index: usize) {
        let World { model, params, start } = solution.world;
        let Some(dof) = model.actuators[index].dof.filter(|_| !solution.stage.forces.has_row[index]) else { return };
        let q = Dual64::constant(solution.stage.qpos[model.joints[model.dofs[dof].joint].qpos.start]);
        let mut add = |sink: Sink, command: &Command<Dual64>, q: Dual64| {
            let mut direct = Direct::zero();
            direct.add_actuator(model, command, q, params.timestep);
            self.terms.add_dof(solution.place(dof), sink, solution.impulse_slope(dof, &direct, 0.0));
        };
        let command = Command::new(model, params, start, index).map(Dual64::constant);
        add(Sink::Slot(Slot::Position(dof)), &command, q.derivative());
        solution.vary_command(index, |sink, command| add(sink, command, q));
    }
}
