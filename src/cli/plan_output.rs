//! A plan, as JSON and for a person.

use serde_json::{Value, json};

use super::text::{counted, number, titled_table};
use crate::{Plan, Standing};

pub(crate) fn to_json(plan: &Plan) -> Value {
    let list = |all: &[Standing], amount: &str| {
        Value::from_iter(
            all.iter().map(|own| json!({"of": own.name, amount: own.amount, "time": own.time, "value": own.value})),
        )
    };
    json!({
        "converged": plan.converged(),
        "ending": plan.ending.to_string(),
        "reason": plan.reason(),
        "cost": plan.cost,
        "max_violation": plan.max_violation,
        "variables": Value::from_iter(plan.variables.iter().map(|(quantity, value)| (quantity.name(), *value))),
        "costs": list(&plan.costs, "cost"),
        "constraints": list(&plan.constraints, "violation"),
        "method": plan.method.to_string(),
        "steps": plan.run.steps,
        "iterations": plan.history.len(),
        "rollouts": plan.rollouts,
        "derivatives": plan.derivatives,
    })
}

pub(crate) fn describe(plan: &Plan, seconds: f64) -> String {
    let verdict = if plan.converged() { format!("Converged: {}", plan.reason()) } else { "Not converged".to_owned() };
    let mut text = format!(
        "{verdict}\nCost {} and violation {}, on the exact physics, after {} of {} in {seconds:.1} s\n",
        number(plan.cost),
        number(plan.max_violation),
        counted(plan.history.len(), "iteration"),
        plan.method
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
        let rows = all.iter().map(|own| [own.name.clone(), number(own.amount), number(own.value), number(own.time)]);
        add(all.len(), titled_table([kind, amount, "worst value", "at (s)"], rows));
    }
    text
}
