//! A task as a problem for sampling: slow changes of its controls, and any change of its variables.

use argmin::core::observers::ObserverMode;
use argmin::core::{Executor, State};

use super::attempt::{Path, Reporter, first_penalties};
use super::decision::Choice;
use super::problem::{Problem, Setting};
use super::schedule::locate;
use crate::error::Result;
use crate::optim::{CrossEntropy, Descent, POPULATION, Sampled, from_argmin};

/// The random values that a sample interpolates along each control. More would mostly cancel.
const KNOTS: usize = 4;

impl Problem<'_> {
    /// Each decision, with the number of coordinates that change it.
    fn coordinates(&self) -> impl Iterator<Item = (&Choice, usize)> {
        let task = self.setting.task;
        task.variables.iter().chain(&task.controls).map(|choice| (choice, choice.knots.min(KNOTS)))
    }
}

impl Sampled for Problem<'_> {
    fn dimensions(&self) -> usize {
        self.coordinates().map(|(_, count)| count).sum()
    }

    fn sample(&self, origin: &[f64], mut amounts: &[f64]) -> Option<Path> {
        let mut x = Vec::with_capacity(origin.len());
        for (choice, count) in self.coordinates() {
            for point in 0..choice.knots {
                let (knot, share) = locate(count, point, choice.knots);
                let amount = amounts[knot] + share * (amounts[(knot + 1).min(count - 1)] - amounts[knot]);
                x.push(origin[x.len()] + choice.scale() * amount);
            }
            amounts = &amounts[count..];
        }
        self.space.clamp(&mut x);
        self.evaluate(&x)
    }
}

/// The best exact run that about so many samples of this spread find around another, and how many were drawn. `round` picks their stream.
pub(super) fn explore(
    setting: &Setting,
    reporter: Reporter,
    from: &Path,
    (spread, most): (f64, usize),
    round: usize,
) -> Result<(Path, usize)> {
    let penalties = first_penalties(setting, from);
    let problem = Problem::exact(setting, &penalties);
    // The restarts have the streams from zero up.
    let solver = CrossEntropy::new(&problem, from, spread, [setting.options.seed, u64::MAX - round as u64]);
    let generations = most.div_ceil(POPULATION) as u64;
    let executor = Executor::new(problem, solver).configure(|state| state.param(from.clone()).max_iters(generations));
    let mut state =
        executor.add_observer(reporter, ObserverMode::Always).ctrlc(false).run().map_err(from_argmin)?.state;
    Ok((state.take_param().unwrap_or_else(|| from.clone()), state.get_iter() as usize * POPULATION))
}
