//! Says what a start state breaks, each kind of constraint in its own unit.

use super::rows::{Duty, Subject};
use super::search::TOUCHING;
use super::stage::World;
use super::{Workspace, remove_overlap};
use crate::error::Result;
use crate::model::layout::Kind;
use crate::model::mechanism::{Line, TieLayout};
use crate::model::{JointKind, Model, Params, State};

/// The share of an error at the start that may be left without a word.
const LEFT: f64 = 1e-3;

/// The unit of a line's value.
fn unit(model: &Model, line: Line) -> &'static str {
    match line {
        Line::Joint(joint) if model.joints[joint].kind == JointKind::Slide => "m",
        Line::Joint(_) | Line::Swing(_) | Line::Dof(_) => "rad",
        Line::Tendon(index) => model.tendons[index].joints.first().map_or("m", |own| unit(model, Line::Joint(own.0))),
        Line::Equality(index, row) => match &model.equalities[index].tie {
            TieLayout::Lines { first, .. } => unit(model, first.0),
            TieLayout::Frames { .. } => ["m", "rad"][row / 3],
        },
        Line::Actuator(_) => "",
    }
}

/// Contacts, limits and equalities are each reported by their worst.
fn kind(subject: &Subject) -> usize {
    match subject {
        Subject::Contact { .. } => 0,
        Subject::Line(_, Duty::Tie) => 2,
        Subject::Line(..) => 1,
    }
}

fn sentence(model: &Model, subject: &Subject, error: f64, left: f64) -> String {
    let name = |kind: Kind, index: usize| format!("The {} `{}`", kind.word(), model.plain_name(kind, index));
    let (own, is_left) =
        (if let Subject::Line(line, _) = subject { unit(model, *line) } else { "m" }, left > LEFT * error);
    let what = match *subject {
        Subject::Contact { .. } if is_left => {
            return format!(
                "Shapes overlap by {error:.2e} m at the start, and could not be moved fully apart; {left:.2e} m is left. \
                 Check their places and sizes."
            );
        }
        Subject::Contact { .. } => {
            return format!("Shapes overlap by {error:.2e} m at the start; they were moved apart.");
        }
        Subject::Line(Line::Equality(index, _), _) => {
            let name = &model.blueprint.equalities[index].name;
            let name = if name.is_empty() { format!("number {index}") } else { format!("`{name}`") };
            format!("The equality {name} is off by {error:.2e} {own} at the start")
        }
        Subject::Line(Line::Tendon(index), _) => {
            format!("{} starts {error:.2e} {own} past its limit", name(Kind::Tendon, index))
        }
        Subject::Line(Line::Joint(index) | Line::Swing(index), _) => {
            format!("{} starts {error:.2e} {own} past its limit", name(Kind::Joint, index))
        }
        Subject::Line(Line::Dof(_) | Line::Actuator(_), _) => unreachable!("those have a finite force"),
    };
    match is_left {
        true => {
            format!("{what}, and could not be fully mended. Check the start against the scene's other constraints.")
        }
        false => format!("{what}; the bodies were moved to meet it."),
    }
}

/// As [`remove_overlap`], with a sentence for each kind of constraint that the state broke.
pub(crate) fn clear_start(
    model: &Model,
    params: &Params,
    state: &mut State,
    work: &mut Workspace,
) -> Result<Vec<String>> {
    let given = (!state.memory.settled).then(|| state.clone());
    let depth = remove_overlap(model, params, state, work)?;
    let Some(given) = given.filter(|_| depth > TOUCHING) else { return Ok(Vec::new()) };
    let [before, after] = [&given, state].map(|start| work.stepper.violations(World { model, params, start }));
    let worst = |all: &[(Subject, f64)], own: usize| {
        all.iter().filter(|each| kind(&each.0) == own).max_by(|a, b| a.1.total_cmp(&b.1)).copied()
    };
    let each = (0..3).filter_map(|own| Some((worst(&before, own)?, worst(&after, own).map_or(0.0, |left| left.1))));
    Ok(each.map(|((subject, error), left)| sentence(model, &subject, error, left)).collect())
}
