//! Draws scenarios from the JSON that a fit prints.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Result, input_error};
use crate::identify::draw::{Known, draw};
use crate::plan::MOST_SCENARIOS;
use crate::{Model, Quantity};

/// The endings of the names of what a fit finds about its recordings, and not about the scene.
const OF_RECORDINGS: [&str; 3] = ["offset", "gain", "delay"];

#[derive(Deserialize)]
struct Printed {
    parameters: Map<String, Value>,
    correlations: Map<String, Value>,
}

#[derive(Deserialize)]
struct Estimate {
    value: f64,
    interval: Option<[f64; 2]>,
}

/// Sets of values, and a warning for each parameter that they cannot vary.
pub(crate) type Draws = (Vec<Vec<(Quantity, f64)>>, Vec<Diagnostic>);

/// As [`Fit::draw`](crate::Fit::draw), from the text of `identify --json`.
pub(crate) fn draw_from_json(model: &Model, text: &str, count: usize, seed: u64) -> Result<Draws> {
    if !(1..=MOST_SCENARIOS).contains(&count) {
        return Err(input_error!("the count is {count}; draw from 1 to {MOST_SCENARIOS} scenarios"));
    }
    let wrong = |error| input_error!("this is not the result of a fit ({error}); save what `identify --json` prints");
    let Printed { parameters, correlations } = serde_json::from_str(text).map_err(wrong)?;
    let (names, mut known, mut warnings) = (Vec::from_iter(parameters.keys()), Vec::new(), Vec::new());
    for (index, (name, estimate)) in parameters.iter().enumerate() {
        if name.rsplit('.').next().is_some_and(|word| OF_RECORDINGS.contains(&word)) {
            continue;
        }
        let (Estimate { value, interval }, quantity) =
            (Estimate::deserialize(estimate).map_err(wrong)?, Quantity::parse(model, name)?);
        warnings.extend(interval.is_none().then(|| {
            format!("The fit does not determine `{name}`, so every scenario has its fitted value; vary it in scenarios of your own.")
        }));
        known.push(Known { index, quantity, value, interval });
    }
    if known.is_empty() {
        return Err(input_error!("the fit has no parameter of the scene to vary; fit one, such as `friction`"));
    }
    let correlation =
        |i: usize, j: usize| correlations.get(names[i])?[names[j]].as_f64().map(|own| own.clamp(-1.0, 1.0));
    Ok((draw(&known, correlation, count, seed), Code::Unidentifiable.each(warnings)))
}
