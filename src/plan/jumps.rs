//! Moves an impact together with the jump that free controls make at it.
//!
//! Such a jump pins its impact: moving either alone costs more, so every step is a local minimum. Here the jump is made a
//! ramp about another step, and held while the rest is solved. That draws the impact onto the ramp, where the cost has no
//! kink to stall at. A pattern search finds the best step, and the ramp is then made a jump again.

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

/// The fewest steps on either side of a ramp.
const LEAST_RAMP: usize = 3;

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

/// The plan that is found with a jump made a ramp of so many steps on either side of the start of another, if that is better.
fn moved(setting: &Setting, finish: &Finish, [from, to]: [usize; 2], width: usize) -> Option<Finish> {
    let (mut x, mut held) = (finish.best.x.clone(), setting.schedule.space.clone());
    // Far enough to wipe out what is left of an earlier ramp.
    let reach = width.max(2 * LEAST_RAMP);
    let [early, late] = [from.min(to).saturating_sub(reach), (from.max(to) + reach).min(setting.task.steps - 1)];
    for first in setting.schedule.free_controls() {
        let [before, after] = [early, late].map(|step| x[first + step]);
        for step in early + 1..late {
            let along = (step as f64 + 0.5 - to as f64) / width as f64;
            x[first + step] = before + (after - before) * (0.5 + 0.5 * along.clamp(-1.0, 1.0));
            if along.abs() < 1.0 {
                held.bounds[first + step] = (x[first + step], x[first + step]);
            }
        }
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
        let nearest = |finish: &Finish, step: usize| {
            let all = jumps(setting, &finish.best).into_iter().filter(|_| !setting.options.is_stopped());
            all.min_by_key(|own| own.abs_diff(step))
        };
        let best_of = |finish: &Finish, from: usize, places: &[usize], width: usize| {
            let trials = places.par_iter().filter_map(|&to| Some((to, moved(setting, finish, [from, to], width)?)));
            Vec::from_par_iter(trials).into_iter().min_by(|a, b| a.1.best.cost.total_cmp(&b.1.best.cost))
        };
        for _ in 0..MOST_TRIALS {
            let Some(from) = nearest(&finish, step).filter(|_| stride > 0) else { break };
            let places = [from.saturating_sub(stride), (from + stride).min(steps - 1), from];
            match best_of(&finish, from, &places, stride.max(LEAST_RAMP)) {
                Some(better) if better.0 == from => (finish, stride) = (better.1, stride / 3),
                Some(better) => (step, finish) = better,
                None => stride /= 3,
            }
        }
        let sharp = nearest(&finish, step).and_then(|from| best_of(&finish, from, &[from, from + 1], 0));
        finish = sharp.map_or(finish, |better| better.1);
    }
    finish
}
