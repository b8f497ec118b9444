//! Reads the controls, variables, costs and constraints of a task.

use std::path::{Path, PathBuf};

use toml::de::DeValue;

use super::node::Node;
use crate::error::{Result, input_error};
use crate::{Constraint, Cost, Decision, Measure, Quantity, Recording, RecordingOptions, Task, When};

const DECISION_KEYS: [&str; 4] = ["start", "min", "max", "knots"];

/// Adds the entries of `[controls]` or `[variables]`.
pub(super) fn add_decisions(task: &mut Task, table: &Node, add: fn(&mut Task, Decision) -> Result<()>) -> Result<()> {
    let model = task.scene().model.clone();
    let is_value = |node: &Node| {
        let entries = node.entries().unwrap_or_default();
        let has_field = entries.is_empty() || entries.iter().any(|entry| DECISION_KEYS.contains(&entry.key.as_str()));
        has_field || Quantity::parse_all(&model, &node.key).is_ok()
    };
    for entry in table.named_entries(&is_value)? {
        let mut decision = Decision::new(&entry.key);
        if entry.value.is_table() {
            let [start, min, max, knots] = entry.fields(DECISION_KEYS)?;
            decision = with(decision, start, Node::number, Decision::start)?;
            decision = with(decision, min, Node::number, Decision::min)?;
            decision = with(decision, max, Node::number, Decision::max)?;
            decision = with(decision, knots, Node::count, Decision::knots)?;
        } else {
            decision = decision.start(entry.number()?);
        }
        entry.blame(add(task, decision))?;
    }
    Ok(())
}

/// Applies a setter to `thing`, if its field is there.
pub(super) fn with<'a, T, V>(
    thing: T,
    field: Option<Node<'a>>,
    read: impl Fn(&Node<'a>) -> Result<V>,
    set: impl Fn(T, V) -> T,
) -> Result<T> {
    match field {
        Some(field) => Ok(set(thing, read(&field)?)),
        None => Ok(thing),
    }
}

/// The quantities of an `of`: one name, several with commas between, or a list.
fn quantities(task: &Task, of: &Node) -> Result<Vec<Quantity>> {
    let lists = of.items().into_iter().map(|item| item.blame(task.scene().quantities(item.text()?)));
    let all = lists.collect::<Result<Vec<_>>>()?.concat();
    if all.is_empty() {
        of.refuse(input_error!("`of` names no quantity; give one such as \"block.x\""))
    } else {
        Ok(all)
    }
}

/// What a cost or constraint measures: its `formula`, or each quantity of its `of`.
fn measures<'a>(task: &Task, node: &Node<'a>, [of, formula]: [Option<Node<'a>>; 2]) -> Result<Vec<Measure>> {
    match (&of, formula) {
        (Some(of), Some(_)) => of.refuse(input_error!("`formula` stands in place of `of`; keep one")),
        (None, Some(formula)) => {
            let all =
                formula.items().iter().map(|item| item.text().map(Measure::formula)).collect::<Result<Vec<_>>>()?;
            if all.is_empty() { formula.expected("a formula in quotes") } else { Ok(all) }
        }
        (_, None) => {
            let all = quantities(task, &node.require(of, "of = \"block.x\"")?)?;
            Ok(all.iter().map(|own| own.name().into()).collect())
        }
    }
}

fn when(task: &Task, at: &Node) -> Result<When> {
    let when = match (at.value, &at.items()[..]) {
        (DeValue::String(word), _) if word == "end" => When::End,
        (DeValue::String(word), _) if word == "running" || word == "always" => When::Throughout,
        (DeValue::String(word), _) if word.parse::<f64>().is_ok() => When::Time(word.parse().unwrap_or(f64::NAN)),
        (DeValue::Integer(_) | DeValue::Float(_), _) => When::Time(at.number()?),
        (DeValue::Array(_), [from, to]) => When::Between(from.number()?, to.number()?),
        _ => return at.expected("\"end\", \"running\", \"always\", a time, or two times as [0.2, 0.5]"),
    };
    at.blame(task.check_time(when))
}

/// Returns the file that the cost tracks, if it has one.
pub(super) fn add_cost(task: &mut Task, node: &Node, folder: &Path) -> Result<Option<PathBuf>> {
    let [of, formula, target, weight, at, reference, columns, squared, tolerance] =
        node.fields(["of", "formula", "target", "weight", "at", "reference", "columns", "squared", "tolerance"])?;
    if let (Some(formula), Some(_)) = (&formula, &reference) {
        return formula
            .refuse(input_error!("a `reference` holds quantities; name them in `of`, or use `time` in the formula"));
    }
    if let (Some(columns), None) = (&columns, &reference) {
        return columns.refuse(input_error!("`columns` names the columns of a `reference`; give that too"));
    }
    let is_squared = squared.as_ref().map_or(Ok(true), Node::flag)?;
    let new = |of: Measure| if is_squared { Cost::squared(of) } else { Cost::linear(of) };
    let costs: Vec<Cost> = match (&reference, &target) {
        (None, _) => measures(task, node, [of, formula.clone()])?.into_iter().map(new).collect(),
        (Some(_), Some(target)) => {
            return target.refuse(input_error!("a cost has a `target` or a `reference`; keep one"));
        }
        (Some(reference), None) => {
            let mut options = RecordingOptions::default();
            for entry in columns.map_or(Ok(Vec::new()), |columns| columns.named_entries(&|_| false))? {
                options = options.column(&entry.key, entry.text()?);
            }
            let path = folder.join(reference.text()?);
            let recording = reference.blame(Recording::load_with(&task.scene().model, path, &options))?;
            let mut news = recording.diagnostics();
            news.retain(|own| !task.diagnostics.contains(own));
            task.diagnostics.extend(news);
            let all = || Ok(recording.columns.iter().map(|(quantity, _)| quantity.clone()).collect());
            let mut costs = Vec::new();
            for quantity in of.as_ref().map_or_else(all, |of| quantities(task, of))? {
                let Some((_, values)) = recording.columns.iter().find(|(own, _)| own.target == quantity.target) else {
                    return reference.refuse(input_error!("{} has no column `{quantity}`; add it", recording.name));
                };
                costs.push(
                    new(quantity.name().into()).reference(recording.times.iter().copied().zip(values.iter().copied())),
                );
            }
            costs
        }
    };
    for cost in costs {
        let cost = with(cost, target.clone(), Node::number, Cost::target)?;
        let cost = with(cost, weight.clone(), Node::number, Cost::weight)?;
        let cost = with(cost, at.clone(), |at| when(task, at), Cost::at)?;
        let cost = with(cost, tolerance.clone(), Node::number, Cost::tolerance)?;
        formula.as_ref().unwrap_or(node).blame(task.add_cost(cost))?;
    }
    reference.map(|reference| Ok(folder.join(reference.text()?))).transpose()
}

pub(super) fn add_constraint(task: &mut Task, node: &Node) -> Result<()> {
    let [of, formula, min, max, target, at] = node.fields(["of", "formula", "min", "max", "target", "at"])?;
    if let (Some(target), Some(_)) = (&target, min.as_ref().or(max.as_ref())) {
        return target.refuse(input_error!("a constraint has a `target` or bounds; keep one"));
    }
    let (min, max) = (min.or(target.clone()), max.or(target));
    for measure in measures(task, node, [of, formula.clone()])? {
        let constraint = with(Constraint::new(measure), min.clone(), Node::number, Constraint::min)?;
        let constraint = with(constraint, max.clone(), Node::number, Constraint::max)?;
        let constraint = with(constraint, at.clone(), |at| when(task, at), Constraint::at)?;
        formula.as_ref().or(min.as_ref()).or(max.as_ref()).unwrap_or(node).blame(task.add_constraint(constraint))?;
    }
    Ok(())
}
