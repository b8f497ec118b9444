//! The statement of a problem.

use super::decision::{Choice, Decision};
use super::goal::{Constraint, Cost, Demand, Goal, When};
use super::waypoint::Waypoint;
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Result, input_error};
use crate::model::quantity::{JointField, Motion, Role, Target};
use crate::sim::{check_parts, masked_warning};
use crate::{Controls, Quantity, Run, Scene, State, assign};

/// The most steps of a task. A solve runs them thousands of times, and keeps numbers for each.
const MOST_STEPS: usize = 1_000_000;

/// The most scenarios of a task, each of which every trial runs.
pub(crate) const MOST_SCENARIOS: usize = 1000;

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
    /// What each scenario sets. Without any, the scene is the only one.
    pub(super) scenarios: Vec<Vec<(Quantity, f64)>>,
    /// In the order of their times.
    pub(super) waypoints: Vec<Waypoint>,
    /// An earlier plan's inputs, which replace the controls' `start`.
    pub(super) guess: Controls,
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// What its file set in the scene, which a saved plan repeats.
    pub(crate) settings: Vec<(Quantity, f64)>,
    /// The weights that its file gives for a plan's gains.
    pub(crate) gain_weights: Vec<(String, f64)>,
}

impl Task {
    /// A run of this duration from the scene's state, rounded to whole steps. The scene's smoothing is dropped.
    pub fn new(mut scene: Scene, seconds: f64) -> Result<Self> {
        check_parts(&scene.model, &scene.params, &scene.state)?;
        let (steps, h) = (Run::seconds(&scene, seconds)?.steps, scene.params.timestep);
        if !(1..=MOST_STEPS).contains(&steps) {
            return Err(input_error!("{seconds} s is {steps} steps of {h} s; a task needs from 1 to {MOST_STEPS}"));
        }
        (scene.params.smoothing, scene.params.gradient_smoothing) = (0.0, 0.0);
        let (controls, variables, goals, scenarios, waypoints) = Default::default();
        let (guess, diagnostics, settings, gain_weights) = Default::default();
        Ok(Self {
            scene,
            steps,
            controls,
            variables,
            goals,
            scenarios,
            waypoints,
            guess,
            diagnostics,
            settings,
            gain_weights,
        })
    }

    /// The scene at the start.
    pub fn scene(&self) -> &Scene {
        &self.scene
    }

    /// The duration (s).
    pub fn seconds(&self) -> f64 {
        self.steps as f64 * self.scene.params.timestep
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

    /// Adds a version of the scene with these values. One plan then serves all the scenarios, and not the scene itself:
    /// its cost is their mean, and its constraints hold in each. [`Fit::draw`](crate::Fit::draw) gives such values.
    pub fn add_scenario(&mut self, values: &[(Quantity, f64)]) -> Result<()> {
        if self.scenarios.len() == MOST_SCENARIOS {
            return Err(input_error!("a task has at most {MOST_SCENARIOS} scenarios; take fewer"));
        }
        let Scene { model, params, state, .. } = &self.scene;
        let (mut params, mut state) = (params.clone(), state.clone());
        assign(model, &mut params, &mut state, values)?;
        for (quantity, _) in values {
            if quantity.target == Target::Timestep {
                return Err(input_error!("the scenarios share their steps; set `timestep` for the whole task"));
            }
            if self.controls.iter().chain(&self.variables).any(|own| own.quantity.target == quantity.target) {
                return Err(input_error!("`{quantity}` is chosen by the plan, so a scenario cannot set it; keep one"));
            }
            let warning = masked_warning(model, &params, quantity).map(|own| Code::Scene.says(own));
            self.diagnostics.extend(warning.filter(|own| !self.diagnostics.contains(own)));
        }
        self.scenarios.push(values.to_vec());
        Ok(())
    }

    /// Has the first guess pass through these values at a time (s from the start). The plan itself need not.
    ///
    /// They are positions of anything, or controls that have been added. The other controls follow by inverse kinematics
    /// and inverse dynamics, and come to rest at each waypoint.
    pub fn add_waypoint(&mut self, time: f64, values: &[(&str, f64)]) -> Result<()> {
        let [instant, _] = When::Time(time).instants(self.scene.params.timestep, self.steps)?;
        let each = values.iter().map(|&(name, value)| Quantity::parse_with(&self.scene.model, name, value));
        let values = each.collect::<Result<Vec<_>>>()?.concat();
        for (quantity, value) in &values {
            let is_control = self.controls.iter().any(|own| own.quantity.target == quantity.target);
            let is_rate = matches!(quantity.target, Target::Joint(_, JointField::Velocity(_)))
                || matches!(quantity.target, Target::Frame(_, Motion::Velocity(_) | Motion::Spin(_)));
            let is_pose = matches!(quantity.role(&self.scene.model), Role::State | Role::Output) && !quantity.is_mean();
            match () {
                () if !value.is_finite() => return Err(input_error!("`{quantity}` is {value}; give a finite number")),
                () if is_control => {}
                () if !is_pose || is_rate => {
                    return Err(input_error!(
                        "a waypoint cannot have `{quantity}`; give a position, or a control of the task"
                    ));
                }
                () if instant == 0 => {
                    return Err(input_error!("the pose at 0 s is the start; set `{quantity}`, or give a later time"));
                }
                () => drop(self.scene.values(std::slice::from_ref(quantity))?),
            }
        }
        match self.waypoints.binary_search_by_key(&instant, |own| own.instant) {
            Ok(at) => self.waypoints[at].values.extend(values),
            Err(at) => self.waypoints.insert(at, Waypoint { instant, values }),
        }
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
        self.scenarios.iter_mut().for_each(|values| values.retain(|own| own.0.role(&self.scene.model) != Role::State));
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

    /// The quantities of its controls.
    pub(crate) fn controlled(&self) -> Vec<Quantity> {
        self.controls.iter().map(|own| own.quantity.clone()).collect()
    }

    pub(super) fn scenario_count(&self) -> usize {
        self.scenarios.len().max(1)
    }

    fn refuse_repeat(&self, quantity: &Quantity) -> Result<()> {
        if self.scenarios.iter().flatten().any(|own| own.0.target == quantity.target) {
            return Err(input_error!("`{quantity}` is set by a scenario, so the plan cannot choose it; keep one"));
        }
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
