//! Finds the constraints that are not contacts: limits, dry friction, tendons, actuators and equalities.

use super::bounds::GROWTH;
use super::probe::{View, slop};
use super::warm::entries_of;
use super::{Found, TOUCHING};
use crate::contact::impact::SLOW;
use crate::dynamics::{Command, needs_row};
use crate::model::JointKind;
use crate::model::joint::JointParams;
use crate::model::mechanism::Line;
use crate::model::memory::{Origin, Remembered};
use crate::sim::laws::Owner;
use crate::sim::rows::{Duty, Firmness, Row, Stop, Subject};
use crate::sim::stage::{Stage, World};

/// Appends, sorted, the origins other than contacts that a step must look at.
pub(super) fn standing_origins(World { model, params, .. }: World<f64>, out: &mut Vec<Origin>) {
    let trees = || (0..).zip(&model.trees);
    let limited =
        trees().filter(|(_, tree)| tree.joints.clone().any(|own| params.joints[own].is_limited(&model.joints[own])));
    out.extend(limited.map(|(index, _)| Origin::Limits(index)));
    let rubbing = trees().filter(|(_, tree)| params.joints[tree.joints.clone()].iter().any(JointParams::rubs));
    out.extend(rubbing.map(|(index, _)| Origin::Friction(index)));
    let tendons = (0..).zip(&model.tendons).filter(|(_, tendon)| !tendon.trees.is_empty());
    out.extend(tendons.map(|(index, _)| Origin::Tendon(index)));
    let driven = (0..model.actuators.len())
        .filter(|&index| needs_row(model, params, index) && !model.actuators[index].trees.is_empty());
    out.extend(driven.map(|index| Origin::Actuator(index as u32)));
    let equalities = (0..).zip(&model.equalities).filter(|(_, equality)| !equality.trees.is_empty());
    out.extend(equalities.map(|(index, _)| Origin::Equality(index)));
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
            let ([lower, upper], joints) = (Stop::BOTH.map(Duty::Limit), model.trees[tree as usize].joints.clone());
            for joint in joints.filter(|&joint| params.joints[joint].is_limited(&model.joints[joint])) {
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
            let rubbing = dofs.filter(|&dof| params.joints[model.dofs[dof].joint].rubs());
            rubbing.for_each(|dof| visit(dof, Line::Dof(dof), Duty::Friction));
        }
        Origin::Tendon(index) => {
            let (written, index) = (&model.blueprint.tendons[index as usize], index as usize);
            let [is_slack, is_sprung] = params.tendon_parts(model, index);
            let (slack, limits) =
                (is_slack.then(|| Stop::BOTH.map(Duty::Elastic)), written.range.map(|_| Stop::BOTH.map(Duty::Limit)));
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

/// How near to the ends of its force range a servo on one joint comes: 0 in the middle, and 1 at an end. That is over a kick
/// from the stage's `unkicked` velocity to its present one if it `is_kicked`, and otherwise at the present one.
pub(super) fn saturation(world: World<f64>, stage: &Stage<f64>, origin: Origin, is_kicked: bool) -> Option<f64> {
    let (World { model, params, start }, Origin::Actuator(index)) = (world, origin) else { return None };
    let (index, dof) = (index as usize, model.actuators[index as usize].dof?);
    let drive = Command::new(model, params, start, index).drive(model, params.timestep);
    let ([low, high], gear) = (drive.bounds?, params.actuators[index].gear * model.actuators[index].direction[0]);
    let (before, after) = (if is_kicked { stage.unkicked[dof] } else { stage.qvel[dof] }, stage.qvel[dof]);
    let q = stage.qpos[model.joints[model.dofs[dof].joint].qpos.start] + 0.25 * stage.duration * (after - before);
    Some((2.0 * drive.wanted(gear * q, 0.5 * gear * (before + after)) - low - high).abs() / (high - low))
}

/// Appends the constraints of an origin. It leaves out the limits whose gap is above `margin`, and a servo that is well
/// within its force range unless that margin is wider than a touch.
pub(super) fn append(View { world, stage, loads }: View, origin: Origin, margin: f64, out: &mut Vec<Found>) {
    if margin <= TOUCHING && saturation(world, stage, origin, false).is_some_and(|share| share < 1.0 - GROWTH) {
        return;
    }
    let (gauge, known) = (stage.gauge(world), &loads[entries_of(loads, origin)]);
    for_each_duty(world, origin, |part, line, duty| {
        let model = world.model;
        if let (Line::Joint(joint), Duty::Limit(stop)) = (line, duty)
            && let (layout, own) = (&model.joints[joint], &world.params.joints[joint])
            && (stage.qpos[layout.qpos.start] - own.range(layout)[stop as usize]) * stop.sign() > margin
        {
            return;
        }
        let (value, speed) = gauge.value_and_speed(line, &stage.qvel);
        let (gap, speed, firmness) = match duty {
            Duty::Limit(stop) => match Owner::of(world, line).gap(model, duty, value) {
                gap if gap > margin => return,
                gap => (gap, stop.sign() * speed, Firmness::Rigid),
            },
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
