//! Finds the constraints that are not contacts: limits, dry friction, tendons, actuators and equalities.

use super::Found;
use super::probe::{View, slop};
use super::warm::entries_of;
use crate::contact::impact::SLOW;
use crate::dynamics::needs_row;
use crate::model::JointKind;
use crate::model::mechanism::Line;
use crate::model::memory::{Origin, Remembered};
use crate::sim::rows::{Duty, Firmness, Row, Stop, Subject};
use crate::sim::stage::World;

/// Appends, sorted, the origins other than contacts that a step must look at.
pub(super) fn standing_origins(World { model, params, .. }: World<f64>, out: &mut Vec<Origin>) {
    let trees = || (0..).zip(&model.trees);
    out.extend(trees().filter(|(_, tree)| !tree.limited.is_empty()).map(|(index, _)| Origin::Limits(index)));
    let rubbing =
        trees().filter(|(_, tree)| params.joints[tree.joints.clone()].iter().any(|joint| joint.frictionloss > 0.0));
    out.extend(rubbing.map(|(index, _)| Origin::Friction(index)));
    let tendons = (0..).zip(&model.tendons).filter(|(_, tendon)| !tendon.trees.is_empty());
    out.extend(tendons.map(|(index, _)| Origin::Tendon(index)));
    let driven = (0..model.actuators.len())
        .filter(|&index| needs_row(model, params, index) && !model.actuators[index].trees.is_empty());
    out.extend(driven.map(|index| Origin::Actuator(index as u32)));
    let equalities = (0..).zip(&model.equalities).filter(|(_, equality)| !equality.trees.is_empty());
    out.extend(equalities.map(|(index, _)| Origin::Equality(index)));
}

/// The two ends of a range.
fn stops([low, high]: [f64; 2]) -> [Stop; 2] {
    [Stop { at: low, sign: 1.0 }, Stop { at: high, sign: -1.0 }]
}

/// Visits each constraint that an origin may have, with a number that tells it from the others.
pub(crate) fn for_each_duty(
    World { model, params, .. }: World<f64>,
    origin: Origin,
    mut visit: impl FnMut(usize, Line, Duty),
) {
    match origin {
        Origin::Contact(..) => {}
        Origin::Limits(tree) => {
            for &(joint, range) in &model.trees[tree as usize].limited {
                let [lower, upper] = stops(range).map(Duty::Limit);
                if model.joints[joint].kind == JointKind::Ball {
                    visit(2 * joint, Line::Swing(joint), upper);
                } else {
                    visit(2 * joint, Line::Joint(joint), lower);
                    visit(2 * joint + 1, Line::Joint(joint), upper);
                }
            }
        }
        Origin::Friction(tree) => {
            let dofs = model.trees[tree as usize].dofs.clone();
            let rubbing = dofs.filter(|&dof| params.joints[model.dofs[dof].joint].frictionloss > 0.0);
            rubbing.for_each(|dof| visit(dof, Line::Dof(dof), Duty::Friction));
        }
        Origin::Tendon(index) => {
            let (written, index) = (&model.blueprint.tendons[index as usize], index as usize);
            let lengths @ [short, long] = model.tendons[index].spring_lengths;
            let slack = (written.stiffness > 0.0 && short < long).then(|| stops(lengths).map(Duty::Elastic));
            let limits = written.range.map(|range| stops(range).map(Duty::Limit));
            let is_sprung = written.damping > 0.0 || written.stiffness > 0.0 && short == long;
            let others = [(written.frictionloss > 0.0).then_some(Duty::Friction), is_sprung.then_some(Duty::Drive)];
            let duties = limits.into_iter().chain(slack).flatten().chain(others.into_iter().flatten());
            duties.enumerate().for_each(|(part, duty)| visit(part, Line::Tendon(index), duty));
        }
        Origin::Actuator(index) => visit(0, Line::Actuator(index as usize), Duty::Drive),
        Origin::Equality(index) => {
            let rows = 0..model.equalities[index as usize].tie.rows();
            rows.for_each(|row| visit(row, Line::Equality(index as usize, row), Duty::Tie));
        }
    }
}

/// Appends the constraints of an origin, leaving out the limits whose gap is above `margin`.
pub(super) fn append(View { world, stage, loads }: View, origin: Origin, margin: f64, out: &mut Vec<Found>) {
    let (gauge, known) = (stage.gauge(world), &loads[entries_of(loads, origin)]);
    for_each_duty(world, origin, |part, line, duty| {
        if let (Line::Joint(joint), Duty::Limit(stop)) = (line, duty)
            && stop.gap(stage.qpos[world.model.joints[joint].qpos.start]) > margin
        {
            return;
        }
        let (value, speed) = gauge.value_and_speed(line, &stage.qvel);
        let (gap, speed, firmness) = match duty {
            Duty::Limit(stop) if stop.gap(value) > margin => return,
            Duty::Limit(stop) => (stop.gap(value), stop.sign * speed, Firmness::Rigid),
            Duty::Tie => (value, speed, Firmness::Bilateral),
            Duty::Elastic(_) | Duty::Friction | Duty::Drive => (0.0, speed, Firmness::Compliant),
        };
        let last = known.binary_search_by_key(&(part as u64), |entry| entry.feature).map(|at| known[at]);
        let memory = last.unwrap_or(Remembered {
            origin,
            feature: part as u64,
            point: [0.0; 3],
            impulse: [0.0; 6],
            sag: 0.0,
            held: false,
            slipping: false,
        });
        let allowance = slop(world.params.timestep) + memory.sag;
        out.push(Found {
            row: Row { subject: Subject::Line(line, duty), firmness, held: memory.held, allowance },
            memory,
            gap,
            speed,
            is_fast: firmness == Firmness::Rigid && !memory.held && speed < -SLOW,
            has_restitution: false,
        });
    });
}
