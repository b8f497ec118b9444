//! The Jacobians of one step, in the tangent space of the state.

use ndarray::{Array1, Array2, Axis, s};
use num_dual::Dual64;

use super::fast::{Coverage, FastStep, Matrices, Output, ParamTangents, Request, Rows, Slot};
use super::tangent::{Local, position_tangents};
use crate::error::{Result, input_error};
use crate::model::quantity::Role;
use crate::sim::{Taken, World, not_finite, search};
use crate::{Model, Params, Quantity, Scene, State, StepReport, Workspace, perturb};

/// How the state after one step follows what came before it.
///
/// A change of state has `2 nv + na` components: the positions' change, laid out like the velocities, then the
/// velocities' and the activations' change. A rotation changes by a vector in the body's frame, `q exp(δ)`, as in MuJoCo's
/// `mjd_transitionFD`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepJacobians {
    /// By the state, a column for each of its components.
    pub by_state: Array2<f64>,
    /// By the controls.
    pub by_control: Array2<f64>,
    /// By the chosen quantities.
    pub by_quantity: Array2<f64>,
    /// The state after the step.
    pub next: State,
    /// How the step went. Its derivatives are rough if it did not converge or had untimed impacts.
    pub report: StepReport,
    /// Whether every group of bodies took the fast path.
    pub is_fast: bool,
}

/// Differentiates one step after another, reusing its memory.
#[derive(Clone, Debug)]
pub struct Linearizer {
    work: Workspace,
    fast: FastStep,
    coverage: Coverage,
    rows: Rows,
    outputs: Vec<(Output, usize)>,
    /// The parameters and the quantities that the fast step's tangents were made for.
    known: Option<(Params, Vec<Quantity>)>,
    /// A slot for each quantity, and then those of the mocap bodies if a quantity moves one, with the Jacobian by them.
    slots: Vec<Slot>,
    by_slot: Array2<f64>,
    result: StepJacobians,
}

impl Scene {
    /// Differentiates one step from the scene's state by that state, the controls and the quantities `wrt`.
    ///
    /// For many steps a [`Linearizer`] is faster.
    pub fn jacobians(&self, wrt: &[Quantity]) -> Result<StepJacobians> {
        Linearizer::new(&self.model).jacobians(&self.model, &self.params, &self.state, wrt).cloned()
    }
}

impl Linearizer {
    /// Scratch of the sizes that `model` needs.
    pub fn new(model: &Model) -> Self {
        let rows = if model.nv() > Model::MOST_DENSE { 0 } else { 2 * model.nv() + model.na() };
        let zeros = |columns: usize| Array2::zeros((rows, columns));
        let (by_state, by_control, by_quantity) = (zeros(2 * model.nv() + model.na()), zeros(model.nu()), zeros(0));
        Self {
            work: Workspace::new(model),
            fast: FastStep::new(model),
            coverage: Coverage::default(),
            rows: Rows::new(model),
            outputs: Vec::new(),
            known: None,
            slots: Vec::new(),
            by_slot: zeros(0),
            result: StepJacobians {
                by_state,
                by_control,
                by_quantity,
                next: State::new(model),
                report: StepReport::default(),
                is_fast: true,
            },
        }
    }

    /// For tests: the same, as on a processor without wide vector instructions.
    #[doc(hidden)]
    pub fn portable(model: &Model) -> Self {
        Self { rows: Rows::portable(model), ..Self::new(model) }
    }

    /// Takes one step from `state`, and differentiates it by that state, the controls and the quantities `wrt`.
    pub fn jacobians(
        &mut self,
        model: &Model,
        params: &Params,
        state: &State,
        wrt: &[Quantity],
    ) -> Result<&StepJacobians> {
        self.work.check(model, params, state)?;
        if model.nv() > Model::MOST_DENSE {
            let (nv, most) = (model.nv(), Model::MOST_DENSE);
            return Err(input_error!("the scene has {nv} velocities, and a Jacobian at most {most}; use reverse mode"));
        }
        if !self.result.next.fits(model) || !self.fast.fits(model) {
            return Err(input_error!("the linearizer was made for another model; use Linearizer::new(model)"));
        }
        let world = World { model, params, start: state };
        self.choose(world, wrt)?;
        self.result.report = search(&mut self.work.stepper, world, true)?;
        self.result.next.clone_from(state);
        self.work.stepper.commit(model, params, &mut self.result.next);
        let trace = self.work.stepper.trace();
        self.coverage.find(model, trace, trace.whole(), usize::MAX);
        self.result.is_fast = self.coverage.is_whole();
        self.write_ordinary(world);
        self.write_quantities(world, wrt)?;
        if !self.result.is_fast {
            self.write_replayed(world, wrt)?;
        }
        // A NaN or an infinity anywhere in a solve reaches these entries.
        let (nv, by_state) = (model.nv(), &self.result.by_state);
        match (0..nv).find(|&dof| !(by_state[(nv + dof, dof)] + by_state[(nv + dof, nv + dof)]).is_finite()) {
            Some(dof) => Err(not_finite(model, model.dofs[dof].joint, state.time, "derivative")),
            None => Ok(&self.result),
        }
    }

    /// Gives each quantity its slot, and the fast step the directions of those that are parameters.
    fn choose(&mut self, World { model, params, start }: World<f64>, wrt: &[Quantity]) -> Result<()> {
        wrt.iter().try_for_each(|own| own.check_model(model).and_then(|()| own.check_variable(model)))?;
        self.slots.clear();
        self.slots.extend(wrt.iter().enumerate().map(|(column, quantity)| match quantity.is_held_input() {
            true => Slot::of_input(model, &quantity.target),
            false => Slot::Parameter(column),
        }));
        self.fast.follows_mocaps = wrt.iter().any(|quantity| quantity.is_mocap_input(model));
        self.slots.extend(Slot::of_mocaps(model).filter(|_| self.fast.follows_mocaps));
        let is_parameter = |quantity: &Quantity| quantity.role(model) == Role::Parameter;
        if self.known.as_ref().is_some_and(|known| known.1 == wrt && known.0 == *params) {
            return Ok(());
        }
        (self.known, self.fast.tangents) = (None, ParamTangents::new(wrt.len()));
        for (column, quantity) in wrt.iter().enumerate().filter(|(_, quantity)| is_parameter(quantity)) {
            self.fast.tangents.set(model, column, &along(World { model, params, start }, quantity)?.0);
        }
        self.known = wrt.iter().any(is_parameter).then(|| (params.clone(), wrt.to_vec()));
        Ok(())
    }

    /// Writes the rows of the groups on the fast path, and of the activations.
    fn write_ordinary(&mut self, world: World<f64>) {
        let Self { work, fast, coverage, rows, outputs, slots, by_slot, result, .. } = self;
        let (model, is_single) = (world.model, fast.take_over(world, &mut work.stepper));
        if by_slot.ncols() != slots.len() {
            *by_slot = Array2::zeros((by_slot.nrows(), slots.len()));
        }
        let [by_state, by_control, by_other] = [&mut result.by_state, &mut result.by_control, by_slot]
            .map(|matrix| matrix.as_slice_mut().expect("it was made in the standard layout"));
        // A single solve writes every entry, and otherwise those between islands are zero.
        if !(is_single && coverage.is_whole()) {
            by_state.fill(0.0);
        }
        let (mut out, trace) = (Matrices { by_state, by_control, by_other, others: slots }, work.stepper.trace());
        let with_row = |output: Output| match output {
            Output::Position(dof) => (output, dof),
            Output::Velocity(dof) => (output, model.nv() + dof),
            Output::Impulse(..) => unreachable!("a state has no impulses"),
        };
        for solved in &coverage.kicks {
            let trees = trace.island(solved).trees;
            fast.linearize(world, trace, solved);
            outputs.clear();
            outputs.extend(fast.outputs(model, trees).map(with_row));
            rows.write(Request { world, trees, outputs, course: None }, fast, &mut out);
        }
        out.complete(world, fast);
        for operations in &coverage.eventful {
            let trees = trace.trees_of(operations);
            outputs.clear();
            outputs.extend(Output::of_trees(model, trees).map(with_row));
            let width = 2 * model.nv() + model.na();
            outputs.iter().for_each(|(_, row)| out.by_state[row * width..][..width].fill(0.0));
            rows.write(Request { world, trees, outputs, course: Some((trace, operations)) }, fast, &mut out);
        }
    }

    /// Writes the Jacobian by the quantities. One that moves the state or a mocap body acts through those.
    fn write_quantities(&mut self, world: World<f64>, wrt: &[Quantity]) -> Result<()> {
        let (model, StepJacobians { by_state, by_quantity, .. }) = (world.model, &mut self.result);
        if by_quantity.ncols() != wrt.len() {
            *by_quantity = Array2::zeros((by_state.nrows(), wrt.len()));
        }
        if wrt.is_empty() {
            return Ok(());
        }
        let (by_own, by_mocap) = self.by_slot.view().split_at(Axis(1), wrt.len());
        by_quantity.assign(&by_own);
        for (mut column, quantity) in by_quantity.columns_mut().into_iter().zip(wrt) {
            if quantity.role(model) == Role::State {
                let (state, mut change) = (along(world, quantity)?.1, Vec::new());
                position_tangents(&model.joints, &state.qpos, &mut change);
                column.assign(&by_state.dot(&slopes(change.iter().chain(&state.qvel).chain(&state.act))));
            } else if quantity.is_mocap_input(model) {
                let state = along(world, quantity)?.1;
                column.assign(
                    &by_mocap.dot(&slopes(state.mocaps.iter().flat_map(|own| own.pose.iter().chain(&own.velocity)))),
                );
            }
        }
        Ok(())
    }

    /// Writes the rows of the other groups, from their replay in dual numbers.
    fn write_replayed(&mut self, world: World<f64>, wrt: &[Quantity]) -> Result<()> {
        let (model, Coverage { replayed, replayed_trees, .. }, result) =
            (world.model, &self.coverage, &mut self.result);
        let (nv, nu) = (model.nv(), model.nu());
        let dofs = replayed_trees.iter().flat_map(|&tree| model.trees[tree].dofs.clone());
        let rows = Vec::from_iter(dofs.clone().chain(dofs.map(|dof| nv + dof)));
        let components = &Vec::from_iter(rows.iter().copied().chain(2 * nv..2 * nv + model.na()));
        let step = Some(Taken { trace: self.work.stepper.trace(), groups: replayed, end: &result.next });
        let all = Local { world, components, controls: nu, wrt, step, of: None }.jacobian()?;
        for row in rows {
            let (by_state, rest) = all.row(row).split_at(Axis(0), components.len());
            result.by_state.row_mut(row).fill(0.0);
            components.iter().zip(by_state).for_each(|(&column, &slope)| result.by_state[(row, column)] = slope);
            result.by_control.row_mut(row).assign(&rest.slice(s![..nu]));
            result.by_quantity.row_mut(row).assign(&rest.slice(s![nu..]));
        }
        Ok(())
    }
}

/// The parameters and the state, with their slopes by one quantity.
fn along(World { model, params, start }: World<f64>, quantity: &Quantity) -> Result<(Params<Dual64>, State<Dual64>)> {
    let (mut params, mut state) = (params.cast(), start.cast());
    perturb(model, &mut params, &mut state, &[(quantity.clone(), Dual64::new(0.0, 1.0))])?;
    Ok((params, state))
}

fn slopes<'a>(numbers: impl Iterator<Item = &'a Dual64>) -> Array1<f64> {
    numbers.map(|x| x.eps).collect()
}
