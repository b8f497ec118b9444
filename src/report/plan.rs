//! The page of a plan.

use serde_json::{Value, json};

use super::MOST_QUANTITIES;
use super::page::{Page, Section, Table, Tone, shown};
use super::plot::{Guide, Plot, Style, TIME, Thinner, points_for_each};
use super::run::RunRecorder;
use crate::{Ending, Plan, PlanProgress, PlannedControl, Quantity, Result, Standing};

impl Plan {
    /// An HTML page with a 3D replay, the controls, the goals and the cost by iteration, whatever the ending.
    ///
    /// The page works offline, and is under 20 MB.
    pub fn to_html(&self) -> Result<String> {
        plan_page("", self)
    }
}

pub(crate) fn plan_page(file: &str, plan: &Plan) -> Result<String> {
    let (measured, controls) = (measured(plan), &plan.controls[..plan.controls.len().min(MOST_QUANTITIES)]);
    // Besides these there are the energies, the cost and the violation.
    let points = points_for_each(measured.len().min(MOST_QUANTITIES) + controls.len() + 4);
    let mut recorder = RunRecorder::beside(&plan.scene, &plan.run, &measured, controls.len() + 2)?;
    plan.scene.simulate_with(&plan.run, |sample| recorder.observe(sample))?;
    let mut page = recorder.into_page(|plot, members| {
        for (colour, &index) in members.iter().enumerate() {
            plot.guides.extend(guides(plan, &measured[index], colour));
        }
    });
    page.views[0].plots.splice(0..0, controls.iter().map(|control| control_plot(plan, control, points)));
    if controls.len() < plan.controls.len() {
        page.notes.push(format!("The first {} of the {} controls are plotted.", controls.len(), plan.controls.len()));
    }
    let ending = match plan.ending {
        Ending::Converged => "Converged",
        Ending::Infeasible => "Infeasible",
        Ending::IterationLimit | Ending::Interrupted => "Not converged",
    };
    let goals_are = match plan.goals_met {
        false => "Goal not met. ",
        true if plan.costs.iter().chain(&plan.constraints).any(|own| own.met.is_some()) => "Goal met. ",
        true => "",
    };
    let page = Page {
        kind: "Optimisation",
        file: file.to_owned(),
        verdict: format!("{goals_are}{ending}: {}", plan.reason()),
        tone: match (plan.goals_met, plan.converged()) {
            (true, true) => Tone::Good,
            (true, false) => Tone::Doubtful,
            (false, _) => Tone::Bad,
        },
        facts: vec![
            ("Cost", json!(plan.cost), ""),
            ("Largest violation", json!(plan.max_violation), ""),
            ("Iterations", json!(plan.history.len()), ""),
            ("Method", json!(plan.method.to_string()), ""),
            ("Duration", json!(plan.run.steps as f64 * plan.scene.params.timestep), "s"),
            ("Rollouts", json!(plan.rollouts), ""),
        ],
        warnings: [&plan.warnings[..], &page.warnings].concat(),
        details: vec![goals(plan), history(plan, points)],
        ..page
    };
    Ok(page.into_html())
}

/// The quantities that the goals name, except the controls, which have plots of their own.
fn measured(plan: &Plan) -> Vec<Quantity> {
    let mut all: Vec<Quantity> = Vec::new();
    for quantity in plan.constraints.iter().chain(&plan.costs).flat_map(|goal| goal.reads.clone()) {
        let mut known = all.iter().chain(plan.controls.iter().map(|control| &control.quantity));
        if !known.any(|other| other.target == quantity.target) {
            all.push(quantity);
        }
    }
    all
}

/// What a goal measures, unless that is a function.
fn quantity_of(plan: &Plan, goal: &Standing) -> Option<Quantity> {
    Quantity::parse(&plan.scene.model, &goal.name).ok()
}

/// The targets and bounds that the goals give a quantity.
fn guides(plan: &Plan, quantity: &Quantity, colour: usize) -> Vec<Guide> {
    let is_own = |goal: &&Standing| quantity_of(plan, goal).is_some_and(|own| own.target == quantity.target);
    let guides = plan.constraints.iter().chain(&plan.costs).filter(is_own).flat_map(|goal| {
        let span = goal.span.map(|time| plan.scene.state.time + time);
        let values = goal.asked.into_iter().flatten().filter(|value| value.is_finite());
        values.map(move |value| Guide { value, span, colour: Some(colour) })
    });
    guides.collect()
}

fn control_plot(plan: &Plan, control: &PlannedControl, most_points: usize) -> Plot {
    let (time, steps) =
        (|step: usize| plan.scene.state.time + step as f64 * plan.scene.params.timestep, plan.run.steps);
    let held = |step: usize| control.values.get(step).or(control.values.last()).copied().unwrap_or(f64::NAN);
    let points = Thinner::of((0..steps + 1).map(|step| [time(step), held(step)]), most_points);
    let (name, bounds) = (control.quantity.name(), control.bounds.into_iter().filter(|bound| bound.is_finite()));
    let (unit, line) = (control.quantity.unit(&plan.scene.model), points.into_line(name, Style::Steps, 0));
    Plot {
        guides: bounds.map(|value| Guide { value, span: [time(0), time(steps)], colour: None }).collect(),
        ..Plot::new(&format!("Control {name}"), TIME, unit, vec![line])
    }
}

fn goals(plan: &Plan) -> Section {
    let row = |goal: &Standing| -> [Value; 8] {
        let unit = quantity_of(plan, goal).map_or("", |quantity| quantity.unit(&plan.scene.model));
        let name = json!(shown(&goal.name));
        [
            name,
            json!(unit),
            json!(goal.asked),
            json!(goal.span),
            json!(goal.value),
            json!(goal.time),
            json!(goal.amount),
            json!(goal.met.map_or("", |met| if met { "met" } else { "missed" })),
        ]
    };
    let table = |kind, asked, amount, goals: &[Standing]| {
        Table::new(&[kind, "Unit", asked, "When (s)", "Worst value", "At (s)", amount, "Goal"], goals.iter().map(row))
    };
    let variables = plan.variables.iter().map(|(quantity, value)| {
        [json!(shown(quantity.name())), json!(quantity.unit(&plan.scene.model)), json!(value)]
    });
    Section {
        title: "Goals",
        caption: "All figures come from the exact physics. In the plots, dashes and rings mark targets and bounds.",
        tables: vec![
            table("Constraint on", "Allowed", "Missed by", &plan.constraints),
            table("Cost on", "Target", "Cost", &plan.costs),
            Table::new(&["Variable", "Unit", "Value"], variables),
        ],
        ..Section::default()
    }
}

fn history(plan: &Plan, most_points: usize) -> Section {
    let mut bands: Vec<[f64; 2]> = Vec::new();
    for (index, _) in plan.history.iter().enumerate().filter(|(_, now)| now.smoothing > 0.0) {
        let [from, to] = [0.5, 1.5].map(|side| index as f64 + side);
        match bands.last_mut() {
            Some(band) if band[1] == from => band[1] = to,
            _ => bands.push([from, to]),
        }
    }
    let plot = |title: &str, colour: usize, value: fn(&PlanProgress) -> f64| {
        let points = plan.history.iter().enumerate().map(|(index, now)| [index as f64 + 1.0, value(now)]);
        let line = Thinner::of(points, most_points).into_line(&title.to_lowercase(), Style::Solid, colour);
        Plot { prefers_log: true, bands: bands.clone(), ..Plot::new(title, "iteration", "", vec![line]) }
    };
    let mut plots = vec![plot("Cost", 0, |now| now.cost)];
    plots.extend((!plan.constraints.is_empty()).then(|| plot("Largest violation", 1, |now| now.max_violation)));
    Section {
        title: "Convergence",
        caption: "The attempt that found the plan. Shaded iterations ran on smoothed contact.",
        plots: if plan.history.is_empty() { Vec::new() } else { plots },
        ..Section::default()
    }
}
