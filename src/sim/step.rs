//! The public step, and what it reports.

use std::any::Any;
use std::ops::Range;

use super::replay::{Replay, Shadow};
use super::search::Stepper;
use super::stage::{Stage, World, advance_inputs};
use super::trace::Trace;
use crate::error::{Error, Result, input_error};
use crate::math::Real;
use crate::model::layout::Kind;
use crate::model::{Model, Params, State};

/// Scratch memory for one model. Reuse it between steps; it never affects a result.
#[derive(Clone, Debug)]
pub struct Workspace<T: Real = f64> {
    pub(crate) stepper: Stepper,
    pub(crate) shadow: Shadow,
    pub(crate) stage: Stage<T>,
}

impl<T: Real> Workspace<T> {
    /// Scratch of the sizes that `model` needs.
    pub fn new(model: &Model) -> Self {
        Self { stepper: Stepper::new(model), shadow: Shadow::new(model), stage: Stage::new(model) }
    }

    /// Refuses parts that were made for different models.
    pub(crate) fn check(&self, model: &Model, params: &Params<T>, state: &State<T>) -> Result<()> {
        check_parts(model, params, state)?;
        if !self.stage.fits(model) {
            return Err(input_error!("the workspace was made for another model; use Workspace::new(model)"));
        }
        Ok(())
    }

    /// Runs the step that was last recorded again, with derivatives.
    fn replay(&mut self, plain: World<f64>, world: World<T>) {
        self.shadow.borrow(&mut self.stepper);
        let trace = self.stepper.trace();
        Replay { trace, plain, shadow: &mut self.shadow, world, stage: &mut self.stage }.run(&[trace.whole()]);
        self.shadow.give_back(&mut self.stepper);
    }
}

/// Refuses parameters or a state that belong to another model.
pub(crate) fn check_parts<T: Real>(model: &Model, params: &Params<T>, state: &State<T>) -> Result<()> {
    let stranger = match (params.fit(model), state.fits(model)) {
        (true, true) => return Ok(()),
        (false, _) => "parameters are",
        (_, false) => "state is",
    };
    Err(input_error!("the {stranger} for another model; use the parts of one scene together"))
}

/// How a step went.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepReport {
    /// Whether every solve met its tolerance.
    pub converged: bool,
    /// The largest residual of any solve, in N s for each kilogram that the row moves.
    pub residual: f64,
    /// The linear solves that it took.
    pub iterations: usize,
    /// The contact points in the last solve, loaded or not.
    pub contacts: usize,
    /// The loaded contacts that stick.
    pub sticking: usize,
    /// The loaded contacts that do not.
    pub slipping: usize,
    /// The impacts whose time was located.
    pub impacts: usize,
    /// Whether some impact was taken without locating its time, so that gradients through it are rough.
    pub untimed_impacts: bool,
    /// The deepest overlap of rigid shapes that the step met (m), once any at the start was removed.
    pub penetration: f64,
    /// Whether an overlap was deep for the size of its shapes, so that their contact is rough.
    pub deep_overlap: bool,
    /// Whether an equality yielded to a contact or a limit.
    pub yielded: bool,
    /// The substeps of the group of bodies that took the most.
    pub substeps: usize,
}

impl Default for StepReport {
    /// The report of a step in which nothing happened.
    fn default() -> Self {
        Self {
            converged: true,
            residual: 0.0,
            iterations: 0,
            contacts: 0,
            sticking: 0,
            slipping: 0,
            impacts: 0,
            untimed_impacts: false,
            penetration: 0.0,
            deep_overlap: false,
            yielded: false,
            substeps: 0,
        }
    }
}

impl StepReport {
    pub(super) fn add_solve(&mut self, converged: bool, residual: f64, iterations: usize) {
        self.converged &= converged;
        self.iterations += iterations;
        if residual > self.residual || residual.is_nan() {
            self.residual = residual;
        }
    }

    /// Adds the report of other groups of the same step.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.add_solve(other.converged, other.residual, other.iterations);
        self.contacts += other.contacts;
        self.sticking += other.sticking;
        self.slipping += other.slipping;
        self.impacts += other.impacts;
        self.untimed_impacts |= other.untimed_impacts;
        self.penetration = self.penetration.max(other.penetration);
        self.deep_overlap |= other.deep_overlap;
        self.yielded |= other.yielded;
        self.substeps = self.substeps.max(other.substeps);
    }

    /// This report, with the work that went into a try which was given up.
    pub(super) fn with_work_of(self, abandoned: &Self) -> Self {
        Self { iterations: abandoned.iterations, ..self }
    }
}

/// Refuses a state in which a value or a derivative is not finite.
fn check_finite<T: Real>(model: &Model, stage: &Stage<T>, time: f64, what: &str) -> Result<()> {
    if stage.qpos.iter().chain(&stage.qvel).all(|x| x.is_all_finite()) {
        return Ok(());
    }
    let joint = model.joints.iter().position(|joint| {
        stage.qpos[joint.qpos.clone()].iter().chain(&stage.qvel[joint.dofs.clone()]).any(|x| !x.is_all_finite())
    });
    Err(not_finite(model, joint.unwrap_or(0), time, what))
}

/// The error for a joint whose motion, position or derivative is not finite.
pub(crate) fn not_finite(model: &Model, joint: usize, time: f64, what: &str) -> Error {
    let body = model.plain_name(Kind::Body, model.joints[joint].body);
    Error::Run(format!(
        "the {what} of `{body}` stopped being finite at {time:.6} s; check its mass and inertia and the forces on it, \
         or take a shorter timestep or run"
    ))
}

/// Takes a step in plain numbers, without committing it.
pub(crate) fn search(stepper: &mut Stepper, world: World<f64>, records: bool) -> Result<StepReport> {
    let report = match records && world.params.smooths_gradients() {
        true => stepper.step_for_smoothed_gradients(world)?,
        false => stepper.step(world, records),
    };
    check_finite(world.model, stepper.stage(), world.start.time, "motion")?;
    stepper.check_pairs()?;
    if !report.residual.is_finite() {
        return Err(Error::Run(format!(
            "the equations of motion have no finite solution at {:.6} s; check that every joint moves some mass and \
             inertia, and the size of the forces",
            world.start.time
        )));
    }
    Ok(report)
}

/// Advances `state` by one timestep.
///
/// With dual numbers the derivatives flow through distances, normals, friction, the times of impacts and the
/// integration, and the values have the same bits as with `f64`. A value or derivative that is not finite is an
/// error, and leaves `state` as it was.
///
/// ```
/// use num_dual::Dual64;
/// use stiction::{Blueprint, Body, BodyId, Geom, Joint, Quantity, Workspace, assign, step};
///
/// let mut blueprint = Blueprint::new();
/// blueprint.world().geoms.push(Geom::plane("floor"));
/// let block = Geom::cuboid("block", [0.1, 0.1, 0.02]);
/// blueprint.add(BodyId::WORLD, Body::new("block").pos([0.0, 0.0, 0.02]).joint(Joint::free()).geom(block));
/// let mut scene = blueprint.build()?;
/// scene.set("block.vx", 1.0)?;
///
/// let (model, mut params, mut state) = (&scene.model, scene.params.cast(), scene.state.cast());
/// assign(model, &mut params, &mut state, &[(Quantity::parse(model, "friction")?, Dual64::new(0.3, 1.0))])?;
/// step(model, &params, &mut state, &mut Workspace::new(model))?;
/// assert!((state.qvel()[0].eps + 9.81 * params.timestep()).abs() < 1e-6);
/// # Ok::<(), stiction::Error>(())
/// ```
pub fn step<T: Real>(
    model: &Model,
    params: &Params<T>,
    state: &mut State<T>,
    work: &mut Workspace<T>,
) -> Result<StepReport> {
    work.check(model, params, state)?;
    let (any_params, any_state): (&dyn Any, &mut dyn Any) = (params, state);
    if let (Some(params), Some(state)) = (any_params.downcast_ref::<Params>(), any_state.downcast_mut::<State>()) {
        let report = search(&mut work.stepper, World { model, params, start: state }, false)?;
        work.stepper.commit(model, params, state);
        return Ok(report);
    }
    let (plain_params, mut plain_state) = (params.cast(), state.cast());
    let plain = World { model, params: &plain_params, start: &plain_state };
    let report = search(&mut work.stepper, plain, true)?;
    work.replay(plain, World { model, params, start: state });
    work.stepper.commit(model, &plain_params, &mut plain_state);
    work.stage.conclude(model, params, plain_state, state)?;
    Ok(report)
}

/// A step that has been taken in plain numbers, and recorded.
#[derive(Clone, Copy)]
pub(crate) struct Taken<'a> {
    pub trace: &'a Trace,
    /// The operations that are to be repeated. The derivatives of the other trees mean nothing.
    pub groups: &'a [Range<usize>],
    pub end: &'a State,
}

impl Taken<'_> {
    /// The same as [`step`] without its search, from a `state` that has the values of `plain`.
    pub fn repeat<T: Real>(self, plain: World<f64>, params: &Params<T>, state: &mut State<T>) -> Result<()> {
        let (Self { trace, groups, end }, model) = (self, plain.model);
        let (shadow, stage) = (&mut Shadow::new(model), &mut Stage::new(model));
        Replay { trace, plain, shadow, world: World { model, params, start: state }, stage }.run(groups);
        stage.conclude(model, params, end.clone(), state)
    }
}

/// Moves the positions out of any overlap, as the first step would by itself, and returns the depth removed (m).
pub fn remove_overlap<T: Real>(
    model: &Model,
    params: &Params<T>,
    state: &mut State<T>,
    work: &mut Workspace<T>,
) -> Result<f64> {
    work.check(model, params, state)?;
    if state.memory.settled {
        return Ok(0.0);
    }
    let (plain_params, plain_state) = (params.cast(), state.cast());
    let plain = World { model, params: &plain_params, start: &plain_state };
    let depth = work.stepper.separate(plain, true);
    work.stepper.check_pairs()?;
    work.replay(plain, World { model, params, start: state });
    check_finite(model, &work.stage, state.time, "position")?;
    take_values(&mut state.qpos, &work.stage.qpos, &work.stepper.stage().qpos);
    Ok(depth)
}

/// Writes the numbers that have the derivatives of `tangents` and the values of `values`.
fn take_values<T: Real>(out: &mut [T], tangents: &[T], values: &[f64]) {
    out.iter_mut().zip(tangents.iter().zip(values)).for_each(|(out, (x, &value))| *out = x.with_value(value));
}

impl<T: Real> Stage<T> {
    /// Moves `state` to the end of a replayed step, with the values of `end`.
    fn conclude(&self, model: &Model, params: &Params<T>, end: State, state: &mut State<T>) -> Result<()> {
        check_finite(model, self, state.time, "derivative")?;
        state.begin_recent(model, params.timestep);
        advance_inputs(model, params, state);
        state.qpos.copy_from_slice(&self.qpos);
        state.qvel.copy_from_slice(&self.qvel);
        state.take_values(&end);
        state.end_recent();
        let mut replayed = Vec::new();
        self.total_impulses(&mut Vec::new(), &mut replayed);
        state.impulses.clear();
        state.impulses.extend(end.impulses.iter().map(|plain| {
            let found = replayed.binary_search_by_key(&plain.source, |own| own.source);
            let mut own = found.map_or_else(|_| plain.map(T::constant), |at| replayed[at]);
            own.numbers_mut().into_iter().zip(plain.numbers()).for_each(|(x, value)| *x = x.with_value(value));
            own
        }));
        state.memory = end.memory;
        Ok(())
    }
}
