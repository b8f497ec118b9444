//! The statement of a problem.

use super::decision::{Choice, Decision};
use super::goal::{Constraint, Cost, Demand, Goal, When};
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Result, input_error};
use crate::sim::{check_parts, masked_warning};
use crate::{Controls, Quantity, Run, Scene, State};

/// The most steps of a task. A solve runs them thousands of times, and keeps numbers for each.
const MOST_STEPS: usize = 1_000_000;

/// A run whose controls and variables are to be chosen, with what is asked of it.
///
/// ```
/// use stiction::{Blueprint, Body, BodyId, Constraint, Cost, Decision, Geom, Joint, PlanOptions, Task, When};
///
/// let mut blueprint = Blueprint::new();
/// blueprint.add(BodyId::WORLD, Body::new("ball").joint(Joint::free()).geom(Geom::sphere("ball", 0.1).mass(1.0)));
/// let mut task = Task::new(blueprint.build()?, 1.0)?;
/// task.add_control(Decision::new("ball.fx").knots(5))?;
/// task.add_cost(Cost::squared("ball.fx").at(When::Throughout))?;
/// task.add_constraint(Constraint::new("ball.x").min(1.0))?;
/// let plan = task.optimize(&PlanOptions::default())?;
/// assert!(plan.converged() && (plan.cost - 3.0).abs() < 1e-2);
/// assert!(plan.scene.simulate(&plan.run)?.end.get("ball.x")? > 0.999);
/// # Ok::<(), stiction::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Task {
    pub(super) scene: Scene,
    pub(super) steps: usize,
    pub(super) controls: Vec<Choice>,
    pub(super) variables: Vec<Choice>,
    pub(super) goals: Vec<Goal>,
    /// An earlier plan's inputs, which replace the controls' `start`.
    pub(super) guess: Controls,
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// What its file set in the scene, which a saved plan repeats.
    pub(crate) settings: Vec<(Quantity, f64)>,
}

impl Task {
    /// A run of this duration from the scene's state, rounded to whole steps. The scene's smoothing is dropped.
    pub fn new(mut scene: Scene, seconds: f64) -> Result<Self> {
        check_parts(&scene.model, &scene.params, &scene.state)?;
        let (steps, h) = (Run::seconds(&scene, seconds)?.steps, scene.params.timestep);
        if !(1..=MOST_STEPS).contains(&steps) {
            return Err(input_error!("{seconds} s is {steps} steps of {h} s; a task needs from 1 to {MOST_STEPS}"));
        }
        scene.params.smoothing = 0.0;
        let (controls, variables, goals, diagnostics, settings) = Default::default();
        Ok(Self { scene, steps, controls, variables, goals, guess: Controls::default(), diagnostics, settings })
    }

    /// The scene at the start.
    pub fn scene(&self) -> &Scene {
        &self.scene
    }

    /// Lets an actuator's control, or an applied force or torque, vary over time.
    pub fn add_control(&mut self, control: Decision) -> Result<()> {
        for quantity in control.quantities(&self.scene)? {
            self.refuse_repeat(&quantity)?;
            self.controls.push(control.control(&self.scene, quantity, self.steps)?);
        }
        Ok(())
    }

    /// Lets a part of the start state, a parameter or a constant input be chosen.
    pub fn add_variable(&mut self, variable: Decision) -> Result<()> {
        for quantity in variable.quantities(&self.scene)? {
            self.refuse_repeat(&quantity)?;
            let warning = masked_warning(&self.scene.model, &self.scene.params, &quantity);
            self.variables.push(variable.variable(&self.scene, quantity)?);
            self.diagnostics.extend(Code::Scene.each(warning));
        }
        Ok(())
    }

    /// Adds to what is minimised.
    pub fn add_cost(&mut self, cost: Cost) -> Result<()> {
        self.goals.extend(cost.resolve(&self.scene, self.steps)?);
        Ok(())
    }

    /// Adds a constraint.
    pub fn add_constraint(&mut self, constraint: Constraint) -> Result<()> {
        self.goals.extend(constraint.resolve(&self.scene, self.steps)?);
        Ok(())
    }

    /// Takes the first guess from an earlier plan: its inputs on the scene's clock, and the values of its variables.
    ///
    /// What it leaves out keeps its `start`, and what lies outside the bounds is moved onto them.
    pub fn start_from(&mut self, controls: &Controls, variables: &[(Quantity, f64)]) {
        self.guess = controls.clone();
        for choice in &mut self.variables {
            let known = variables.iter().find(|(own, value)| own.target == choice.quantity.target && value.is_finite());
            choice.start = known.map_or(choice.start, |(_, value)| value.clamp(choice.min, choice.max));
        }
    }

    /// Begins the task at another state of its scene. Its times count from there.
    pub(super) fn move_to(&mut self, state: &State) -> Result<()> {
        check_parts(&self.scene.model, &self.scene.params, state)?;
        self.scene.state.clone_from(state);
        Ok(())
    }

    /// Refuses a time that is outside the task.
    pub(crate) fn check_time(&self, when: When) -> Result<When> {
        when.instants(self.scene.params.timestep, self.steps).map(|_| when)
    }

    /// Refuses a task that leaves nothing to solve.
    pub(crate) fn check_complete(&self) -> Result<()> {
        if self.controls.is_empty() && self.variables.is_empty() {
            return Err(input_error!("the task has nothing to choose; add a control or a variable"));
        }
        if self.goals.is_empty() {
            return Err(input_error!("the task has no goal; add a cost or a constraint"));
        }
        Ok(())
    }

    fn refuse_repeat(&self, quantity: &Quantity) -> Result<()> {
        match self.controls.iter().chain(&self.variables).find(|other| other.quantity.target == quantity.target) {
            Some(other) => Err(input_error!("`{quantity}` is already chosen, as `{}`; keep one", other.quantity)),
            None => Ok(()),
        }
    }

    pub(super) fn has_constraints(&self) -> bool {
        self.goals.iter().any(|goal| matches!(goal.demand, Demand::Within { .. }))
    }

    /// The time of an instant, on the scene's clock (s).
    pub(super) fn time(&self, instant: usize) -> f64 {
        self.scene.state.time + instant as f64 * self.scene.params.timestep
    }
}
