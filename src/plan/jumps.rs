//! Moves an impact together with the jump that free controls make at it.
//!
//! Such a jump pins its impact: moving either alone costs more, so every step is a local minimum. Here the jump is moved by
//! some steps and held while the rest is solved, which draws the impact after it. A pattern search finds the best step.

use rayon::prelude::*;

use super::Ending;
use super::attempt::{Finish, is_better, resume};
use super::problem::Setting;
use super::trajectory::Trajectory;

/// The change of the controls across an impact, as a share of their size over the run, from which it is a jump.
const LEAST_JUMP: f64 = 0.2;

/// The jumps that are moved, and the trials for each.
const MOST_JUMPS: usize = 3;
const MOST_TRIALS: usize = 30;

/// The first move, as a share of the run.
const FIRST_MOVE: f64 = 0.02;

/// The iterations of a trial's two solves, each.
const ITERATIONS: usize = 40;

/// The share of the cost that a move must save.
const LEAST_GAIN: f64 = 1e-6;

/// The steps with an impact at which the free controls jump, from the largest jump.
fn jumps(setting: &Setting, path: &Trajectory) -> Vec<usize> {
    let steps = setting.task.steps;
    let columns = Vec::from_iter(setting.schedule.free_controls().map(|first| &path.x[first..first + steps]));
    let sizes = Vec::from_iter(columns.iter().map(|own| own.iter().map(|x| x * x).sum::<f64>() / steps as f64));
    let inner = path.runs[0].impacts.iter().filter(|&&step| step > 0 && step + 1 < steps);
    let mut found = Vec::from_iter(inner.filter_map(|&step| {
        let each = columns.iter().zip(&sizes).map(|(own, size)| (own[step + 1] - own[step - 1]).abs() / size.sqrt());
        Some((each.fold(0.0, f64::max), step)).filter(|(jump, _)| *jump > LEAST_JUMP)
    }));
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().map(|(_, step)| step).collect()
}

/// The plan that is found with a jump moved from one step to another, if that is better.
fn moved(setting: &Setting, finish: &Finish, from: usize, to: usize) -> Option<Finish> {
    let (mut x, mut held) = (finish.best.x.clone(), setting.schedule.space.clone());
    let (source, steps) = if to > from { (from - 1, from..to + 1) } else { (from + 1, to..from + 1) };
    for first in setting.schedule.free_controls() {
        let value = x[first + source];
        steps.clone().for_each(|step| (x[first + step], held.bounds[first + step]) = (value, (value, value)));
    }
    let (new, old) =
        (resume(setting, finish, &x, &held, ITERATIONS.min(setting.options.max_iterations))?, &finish.best);
    let pays = old.cost - new.best.cost > LEAST_GAIN * old.cost.abs();
    (pays && is_better(&new.best, old, setting.options.tolerance)).then_some(new)
}

/// A converged plan, with its largest jumps at their best steps.
pub(super) fn settle(setting: &Setting, mut finish: Finish) -> Finish {
    let steps = setting.task.steps;
    let count = if finish.ending == Ending::Converged { MOST_JUMPS } else { 0 };
    for mut step in jumps(setting, &finish.best).into_iter().take(count) {
        let mut stride = (FIRST_MOVE * steps as f64).ceil() as usize;
        for _ in 0..MOST_TRIALS {
            let nearest = jumps(setting, &finish.best).into_iter().min_by_key(|own| own.abs_diff(step));
            let Some(from) = nearest.filter(|_| stride > 0 && !setting.options.is_stopped()) else { break };
            let sides = [from.saturating_sub(stride), (from + stride).min(steps - 1)];
            let trials = Vec::from_par_iter(
                sides.into_par_iter().filter_map(|to| Some((to, moved(setting, &finish, from, to)?))),
            );
            match trials.into_iter().min_by(|a, b| a.1.best.cost.total_cmp(&b.1.best.cost)) {
                Some(better) => ((step, finish), stride) = (better, stride + stride / 2),
                None => stride /= 3,
            }
        }
    }
    finish
}
