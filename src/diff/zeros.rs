//! Says why a derivative is zero.

use std::collections::BTreeSet;

use super::Gradient;
use super::gradient::{Rollout, natural_scale};
use crate::error::Result;
use crate::model::layout::Kind;
use crate::model::quantity::{ActuatorField, BodyField, Frame, JointField, PairField, Role, Target};
use crate::model::surface::{Property, Scope, condim};
use crate::{Model, Quantity, Sample};

/// The change in an output (SI units), for a change of natural scale in an input, that the solve's own tolerance
/// can account for.
const NOISE: f64 = 1e-9;

/// The speed (m/s or rad/s) below which a body is said to be still. It only chooses the words.
const STILL: f64 = 1e-6;

/// What happened at the contacts and actuators during a run.
#[derive(Default)]
pub(super) struct Activity {
    /// The pairs of geoms that pushed on each other.
    touched: BTreeSet<[usize; 2]>,
    /// Those that did so in a step in which some contact slipped.
    may_have_slipped: BTreeSet<[usize; 2]>,
    /// Those that did so in a step with an impact.
    may_have_hit: BTreeSet<[usize; 2]>,
    /// For each velocity, whether it was ever more than [`STILL`].
    moved: Vec<bool>,
    /// The actuators that something is differentiated by.
    efforts: Vec<Effort>,
}

/// The lowest and highest control and force of an actuator.
struct Effort {
    actuator: usize,
    reads: [Quantity; 2],
    spans: [[f64; 2]; 2],
}

impl Activity {
    pub fn new(wrt: &[Quantity]) -> Self {
        let effort = |quantity: &Quantity| {
            let Target::Actuator(actuator, _) = quantity.target else { return None };
            let read = |field| Quantity { target: Target::Actuator(actuator, field), ..quantity.clone() };
            let reads = [ActuatorField::Control, ActuatorField::Force].map(read);
            Some(Effort { actuator, reads, spans: [[f64::INFINITY, f64::NEG_INFINITY]; 2] })
        };
        Self { efforts: wrt.iter().filter_map(effort).collect(), ..Self::default() }
    }

    pub fn note(&mut self, sample: &mut Sample) -> Result<()> {
        for effort in &mut self.efforts {
            for ([low, high], value) in effort.spans.iter_mut().zip(sample.read(&effort.reads)?) {
                (*low, *high) = (low.min(value), high.max(value));
            }
        }
        let state = sample.state();
        self.moved.resize(state.qvel.len(), false);
        self.moved.iter_mut().zip(&state.qvel).for_each(|(moved, speed)| *moved |= speed.abs() > STILL);
        let Some(report) = sample.report() else { return Ok(()) };
        for geoms in state.impulses.iter().filter(|own| own.normal > 0.0).filter_map(|own| own.geoms()) {
            self.touched.insert(geoms);
            // An impact may slip too, and the report counts only the solve's contacts.
            self.may_have_slipped.extend((report.slipping + report.impacts > 0).then_some(geoms));
            self.may_have_hit.extend((report.impacts > 0).then_some(geoms));
        }
        Ok(())
    }
}

/// A sentence for each output and each reason for which its derivatives are zero.
pub(super) fn explain(rollout: &Rollout, activity: &Activity, gradient: &Gradient) -> Result<Vec<String>> {
    let starts = rollout.scene.values(rollout.wrt)?;
    let mut sentences = Vec::new();
    for (row, of) in rollout.of.iter().enumerate() {
        // A position far from the origin is no less precise for that; forces and energies grow with mass.
        let is_motion = matches!(of.target, Target::Frame(..) | Target::Joint(..));
        let noise = NOISE * if is_motion { 1.0 } else { natural_scale(of, gradient.values[row]) };
        let mut groups: Vec<(String, Vec<&str>)> = Vec::new();
        let case = Case::new(rollout, activity, of);
        for ((wrt, &start), derivative) in rollout.wrt.iter().zip(&starts).zip(gradient.derivatives.row(row)) {
            if derivative.abs() * natural_scale(wrt, start) > noise {
                continue;
            }
            let reason = case.reason(wrt);
            match groups.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, names)) => names.push(wrt.name()),
                None => groups.push((reason, vec![wrt.name()])),
            }
        }
        let sentence =
            |(reason, names): (String, Vec<&str>)| format!("{of} does not depend on {}: {reason}.", names.join(" or "));
        sentences.extend(groups.into_iter().map(sentence));
    }
    Ok(sentences)
}

/// The body that a quantity belongs to, if it is one.
fn body_of(model: &Model, quantity: &Quantity) -> Option<usize> {
    match &quantity.target {
        Target::Frame(Frame::Body(body), _) | Target::Applied(body, ..) | Target::Body(body, _) => Some(*body),
        Target::Frame(Frame::Site(site), _) => Some(model.sites[*site].body),
        Target::Joint(joint, _) => Some(model.joints[*joint].body),
        Target::Geoms(geoms, _) => Some(model.geoms[geoms.start].body),
        _ => None,
    }
}

/// One output, and what could reach it during the run.
struct Case<'a> {
    rollout: &'a Rollout<'a>,
    model: &'a Model,
    activity: &'a Activity,
    of: &'a Quantity,
    body: Option<usize>,
    /// For each tree, whether a chain of contacts, tendons and equalities joins it to the output's body. All, if it has no body.
    reached: Vec<bool>,
}

impl<'a> Case<'a> {
    fn new(rollout: &'a Rollout<'a>, activity: &'a Activity, of: &'a Quantity) -> Self {
        let model = &rollout.scene.model;
        let body = body_of(model, of);
        let mut reached = vec![body.is_none(); model.trees.len()];
        let mut pending = Vec::from_iter(body.and_then(|body| model.bodies[body].tree));
        while let Some(tree) = pending.pop() {
            if !std::mem::replace(&mut reached[tree], true) {
                let pairs = activity.touched.iter().map(|pair| pair.map(|geom| model.geom_tree(geom)));
                pending.extend(pairs.filter(|trees| trees.contains(&Some(tree))).flatten().flatten());
                let ties = model.tendons.iter().map(|tendon| &tendon.trees);
                let ties = ties.chain(model.equalities.iter().map(|equality| &equality.trees));
                pending.extend(ties.filter(|trees| trees.contains(&tree)).flatten());
            }
        }
        Self { rollout, model, activity, of, body, reached }
    }

    /// The pairs that touched, and could pass an influence to the output.
    fn contacts(&self) -> impl Iterator<Item = [usize; 2]> {
        let is_reached = |&geom: &usize| self.model.geom_tree(geom).is_some_and(|tree| self.reached[tree]);
        self.activity.touched.iter().copied().filter(move |pair| pair.iter().any(is_reached))
    }

    fn name(&self, body: usize) -> String {
        format!("the {}", self.model.plain_name(Kind::Body, body))
    }

    fn subject(&self) -> String {
        self.body.map_or_else(|| "everything".to_owned(), |body| self.name(body))
    }

    /// Whether the output's body, or else the whole scene, kept still.
    fn is_still(&self) -> bool {
        let tree = self.body.and_then(|body| self.model.bodies[body].tree);
        let dofs = tree.map_or(0..self.model.nv(), |tree| self.model.trees[tree].dofs.clone());
        !self.activity.moved[dofs].contains(&true)
    }

    fn stuck(&self) -> String {
        let remedy = match &self.rollout.scene.params {
            params if params.smoothing() > 0.0 => "a larger --smoothing",
            params if params.smooths_gradients() => "a larger --gradient-smoothing",
            _ => "--smoothing",
        };
        format!("{} is stuck; try {remedy}", self.subject())
    }

    fn reason(&self, wrt: &Quantity) -> String {
        let is_carried = self.body.is_some_and(|body| self.model.bodies[body].carrier.is_some());
        let is_followed = matches!(self.of.target, Target::Frame(..)) && self.of.role(self.model) == Role::Input;
        let reason = if is_followed {
            Some(format!("{} is a mocap body, and moves only as it is told", self.subject()))
        } else if matches!(self.of.role(self.model), Role::Input | Role::Parameter | Role::Setting) {
            Some("it is set, and a run does not change it".to_owned())
        } else if self.rollout.run.steps == 0 {
            Some("the run has no steps".to_owned())
        } else if let Some(body) = self.body.filter(|&body| self.model.bodies[body].tree.is_none()) {
            Some(format!("{} is fixed to {}", self.name(body), if is_carried { "a mocap body" } else { "the world" }))
        } else if self.is_force_without_contact() {
            Some("the pair never touched; try --smoothing".to_owned())
        } else if let Target::Surface(scope, property) = &wrt.target {
            self.by_contact_property(scope, *property)
        } else if let Target::Actuator(actuator, field) = wrt.target {
            self.by_actuator(actuator, field).or_else(|| self.by_body(wrt))
        } else {
            self.by_body(wrt)
        };
        reason.unwrap_or_else(|| "there is no first-order effect in this motion".to_owned())
    }

    fn is_force_without_contact(&self) -> bool {
        let Target::Between(first, second, field) = &self.of.target else { return false };
        let scope = Scope::Pairs(first.clone(), second.clone());
        *field != PairField::Distance && !self.contacts().any(|[a, b]| scope.covers(a, b))
    }

    fn by_contact_property(&self, scope: &Scope, property: Property) -> Option<String> {
        let (model, params) = (self.model, &self.rollout.scene.params);
        let mut pairs: Vec<[usize; 2]> = self.contacts().collect();
        if pairs.is_empty() {
            let what = self.body.map_or("nothing touched".into(), |_| format!("{} touched nothing", self.subject()));
            return Some(format!("{what}; try a longer run or --smoothing"));
        }
        pairs.retain(|&[a, b]| scope.covers(a, b));
        if pairs.is_empty() {
            return Some("no pair that it applies to touched".to_owned());
        }
        let least = property.least_condim();
        pairs.retain(|&[a, b]| condim(model, a, b) >= least);
        if pairs.is_empty() {
            return Some(format!("it acts from condim {least}, and the pairs that touched have less; raise condim"));
        }
        // A bare name shifts every pair, so nothing masks its derivative.
        if *scope != Scope::Everything && params.surfaces.is_masked(model, property, scope) {
            return Some("its value is masked by the other geom's or the pair's own; name the pair".to_owned());
        }
        let all_zero = |property| pairs.iter().all(|&[a, b]| params.surfaces.of_pair(model, property, a, b) == 0.0);
        let any_in = |set: &BTreeSet<[usize; 2]>| pairs.iter().any(|pair| set.contains(pair));
        Some(match property {
            Property::Restitution if !any_in(&self.activity.may_have_hit) => {
                "no impact happened, so restitution has no effect".to_owned()
            }
            Property::ContactStiffness | Property::ContactDamping if all_zero(Property::ContactStiffness) => {
                "the contact is rigid; set contact_stiffness above zero".to_owned()
            }
            Property::Friction if params.smoothing() > 0.0 && all_zero(property) => {
                "the smoothed gradient vanishes at friction 0; start above zero, or drop --smoothing".to_owned()
            }
            Property::Friction if self.is_still() => self.stuck(),
            Property::Friction if !any_in(&self.activity.may_have_slipped) => {
                "no contact slipped, and friction matters only in slip; try --smoothing".to_owned()
            }
            _ => return None,
        })
    }

    fn by_actuator(&self, actuator: usize, field: ActuatorField) -> Option<String> {
        let [control, force] = self.activity.efforts.iter().find(|effort| effort.actuator == actuator)?.spans;
        let (layout, limit) =
            (&self.model.actuators[actuator], self.rollout.scene.params.actuators[actuator].force_limit);
        let limits = limit.map(|limit| layout.limit_shares.map(|share| share * limit));
        let is_beyond = |[least, most]: [f64; 2], range: Option<[f64; 2]>| {
            range.is_some_and(|[low, high]| most <= low || least >= high)
        };
        let reason = match field {
            ActuatorField::Control if is_beyond(control, self.model.blueprint.actuators[actuator].ctrl_range) => {
                "the control is clamped to its range; start within it"
            }
            ActuatorField::ForceLimit if limits.is_none_or(|[low, high]| low < force[0] && force[1] < high) => {
                "the force never reached a limit"
            }
            ActuatorField::ForceLimit | ActuatorField::Gear => return None,
            _ if is_beyond(force, limits) => "the force is at its limit throughout; start within its range",
            _ => return None,
        };
        Some(reason.to_owned())
    }

    /// Whether dry friction in a joint or tendon acts on something that could reach the output.
    fn has_dry_friction(&self) -> bool {
        let (model, params) = (self.model, &self.rollout.scene.params);
        let mut tendons = model.blueprint.tendons.iter().zip(&model.tendons);
        model.dofs.iter().any(|dof| self.reached[dof.tree] && params.joints[dof.joint].rubs())
            || tendons
                .any(|(own, layout)| own.frictionloss > 0.0 && layout.trees.iter().any(|&tree| self.reached[tree]))
    }

    fn by_body(&self, wrt: &Quantity) -> Option<String> {
        if let Target::Geoms(geoms, _) = &wrt.target
            && !self.activity.touched.iter().flatten().any(|geom| geoms.contains(geom))
        {
            return Some("that geom touched nothing, and a shape acts only through contact".to_owned());
        }
        if let Some(other) = body_of(self.model, wrt)
            && self.model.bodies[other].tree.is_some_and(|tree| !self.reached[tree])
        {
            return Some(format!("{} never touched {}; try --smoothing", self.name(other), self.subject()));
        }
        let is_load = matches!(
            wrt.target,
            Target::Applied(..)
                | Target::Gravity(_)
                | Target::Body(..)
                | Target::Actuator(..)
                | Target::Joint(_, JointField::Tau)
        ) || matches!(wrt.target, Target::Joint(_, field) if field.is_dry());
        if is_load && self.is_still() && self.contacts().next().is_some() {
            return Some(self.stuck());
        }
        if is_load && self.is_still() && self.has_dry_friction() {
            return Some(format!("{} is stuck by dry friction; start with a load that moves it", self.subject()));
        }
        let is_mass = matches!(wrt.target, Target::Body(_, BodyField::Mass | BodyField::MassScale));
        is_mass.then(|| "mass cancels out of this motion".to_owned())
    }
}
