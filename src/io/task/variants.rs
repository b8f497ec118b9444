//! Reads the scenarios, the waypoints and the weights of the gains of a task.

use std::path::{Path, PathBuf};

use super::node::Node;
use crate::error::{Result, input_error};
use crate::io::{draw_from_json, read_text};
use crate::plan::placed_weights;
use crate::{Model, Quantity, Task};

/// The scenarios that are drawn from a fit, unless a count is given.
const DRAWN: usize = 8;

/// The values of a table whose keys are quantities.
pub(super) fn values(model: &Model, table: &Node) -> Result<Vec<(Quantity, f64)>> {
    let mut values = Vec::new();
    for entry in table.named_entries(&|_| false)? {
        for quantity in entry.blame(Quantity::parse_all(model, &entry.key))? {
            entry.blame(quantity.check_value(model, entry.number()?))?;
            values.push((quantity, entry.number()?));
        }
    }
    Ok(values)
}

/// Adds one scenario, or those that are drawn from a fit. Returns the file of that fit.
pub(super) fn add_scenarios(task: &mut Task, node: &Node, folder: &Path) -> Result<Option<PathBuf>> {
    let [set, fit, count, seed] = node.fields(["set", "fit", "count", "seed"])?;
    let own = set.map_or(Ok(Vec::new()), |set| values(&task.scene().model, &set))?;
    let Some(fit) = fit else {
        return match count.or(seed) {
            Some(field) => field.refuse(input_error!("`{}` says how to draw from a `fit`; give that too", field.key)),
            None => node.blame(task.add_scenario(&own)).map(|()| None),
        };
    };
    let path = folder.join(fit.text()?);
    let (count, seed) = (count.as_ref().map_or(Ok(DRAWN), Node::count)?, seed.as_ref().map_or(Ok(0), Node::count)?);
    let drawn = draw_from_json(&task.scene().model, &fit.blame(read_text(&path))?, count, seed);
    let (draws, diagnostics) = fit.blame(drawn.map_err(|error| error.at(path.display())))?;
    task.diagnostics.extend(diagnostics);
    draws.into_iter().try_for_each(|draw| node.blame(task.add_scenario(&[draw, own.clone()].concat())))?;
    Ok(Some(path))
}

pub(super) fn add_waypoint(task: &mut Task, node: &Node) -> Result<()> {
    let (times, entries): (Vec<_>, Vec<_>) =
        node.named_entries(&|_| false)?.into_iter().partition(|own| own.key == "time");
    let time = node.require(times.into_iter().next(), "time = 0.5")?;
    time.blame(task.add_waypoint(time.number()?, &[]))?;
    node.require(entries.first().cloned(), "\"hand.z\" = 0.1")?;
    for entry in &entries {
        let (time, value) = (time.number()?, entry.number()?);
        entry.blame(task.add_waypoint(time, &[(&entry.key, value)]))?;
    }
    Ok(())
}

pub(super) fn set_gain_weights(task: &mut Task, table: &Node) -> Result<()> {
    for entry in table.named_entries(&|_| false)? {
        let weight = entry.number()?;
        entry.blame(placed_weights(&task.scene().model, &task.controlled(), &[(&entry.key, weight)]))?;
        task.gain_weights.push((entry.key, weight));
    }
    Ok(())
}
