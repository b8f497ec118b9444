//! A plan, as JSON and for a person.

use serde_json::{Value, json};

use super::text::{counted, number, titled_table};
use crate::{Plan, Quantity, Standing};

pub(crate) fn to_json(plan: &Plan) -> Value {
    let list = |all: &[Standing], amount: &str| {
        Value::from_iter(all.iter().map(|Standing { name, amount: own, time, value, met, miss, allowed, .. }| {
            json!({"of": name, amount: own, "time": time, "value": value, "met": met, "miss": miss, "allowed": allowed})
        }))
    };
    let by_name =
        |all: &[(Quantity, f64)]| Value::from_iter(all.iter().map(|(quantity, value)| (quantity.name(), *value)));
    let scenarios = plan.scenarios.iter();
    let scenarios =
        scenarios.map(|own| json!({"set": by_name(&own.values), "cost": own.cost, "max_violation": own.max_violation}));
    json!({
        "converged": plan.converged(),
        "ending": plan.ending.to_string(),
        "reason": plan.reason(),
        "goals_met": plan.goals_met,
        "cost": plan.cost,
        "max_violation": plan.max_violation,
        "variables": by_name(&plan.variables),
        "costs": list(&plan.costs, "cost"),
        "constraints": list(&plan.constraints, "violation"),
        "scenarios": Value::from_iter(scenarios),
        "method": plan.method.to_string(),
        "steps": plan.run.steps,
        "iterations": plan.history.len(),
        "rollouts": plan.rollouts,
        "derivatives": plan.derivatives,
        "samples": plan.samples,
    })
}

pub(crate) fn describe(plan: &Plan, seconds: f64) -> String {
    let verdict = if plan.converged() { format!("Converged: {}", plan.reason()) } else { "Not converged".to_owned() };
    let mut text = format!(
        "{verdict}\nCost {} and violation {}, on the exact physics, after {} of {}{} in {seconds:.1} s\n",
        number(plan.cost),
        number(plan.max_violation),
        counted(plan.history.len(), "iteration"),
        plan.method,
        if plan.samples > 0 { format!(" and {}", counted(plan.samples, "sample")) } else { String::new() },
    );
    let mut add = |count: usize, table: String| text.extend((count > 0).then(|| format!("\n{table}")));
    let variables = plan.variables.iter().map(|(quantity, value)| [quantity.to_string(), number(*value)]);
    add(plan.variables.len(), titled_table(["variable", "value"], variables));
    let controls = plan.controls.iter().map(|control| {
        let [least, most] =
            [f64::min, f64::max].map(|pick| number(control.values.iter().copied().fold(f64::NAN, pick)));
        [control.quantity.to_string(), least, most]
    });
    add(plan.controls.len(), titled_table(["control", "least", "most"], controls));
    for (all, kind, amount) in [(&plan.costs, "cost on", "cost"), (&plan.constraints, "constraint on", "missed by")] {
        let rows = all.iter().map(|own| {
            let met = own.met.map_or("", |met| if met { "met" } else { "missed" }).to_owned();
            [own.name.clone(), number(own.amount), number(own.value), number(own.time), met]
        });
        add(all.len(), titled_table([kind, amount, "worst value", "at (s)", "goal"], rows));
    }
    let scenarios = plan.scenarios.iter().map(|own| {
        let values =
            Vec::from_iter(own.values.iter().map(|(quantity, value)| format!("{quantity}={}", number(*value))));
        [number(own.cost), number(own.max_violation), values.join(" ")]
    });
    add(plan.scenarios.len(), titled_table(["cost", "violation", "in the scenario"], scenarios));
    text
}
