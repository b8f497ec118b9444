//! Checks the gradient of a task's cost.

use ndarray::{Array1, Axis};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Task, TaskProblem};
use crate::error::Result;
use crate::optim::adapter::Bounded;
use crate::{CheckReport, GradientCheck, Variable};

/// The evenly spaced knots of each control that are checked alone.
const CHECKED_KNOTS: usize = 5;

impl Task {
    /// Checks the gradient of the cost at the first guess, with each constraint penalised as [`TaskProblem`] has it.
    ///
    /// That is by each variable, by a few knots of each control, and along a random change of all of a control's knots.
    pub fn check(&self, check: &GradientCheck) -> Result<CheckReport> {
        let (problem, mut random) = (TaskProblem::new(self)?, ChaCha8Rng::seed_from_u64(0));
        let (guess, mut changes, mut directions, mut first) =
            (Array1::from(problem.guess()), Vec::new(), Vec::new(), 0);
        for choice in self.variables.iter().chain(&self.controls) {
            let (name, entries, count) =
                (&choice.quantity, first..first + choice.knots, CHECKED_KNOTS.min(choice.knots));
            for entry in (0..count).map(|sample| first + sample * choice.knots / count) {
                let name = if count > 1 { format!("{name} at knot {}", entry - first) } else { name.to_string() };
                let room = (choice.min - guess[entry], choice.max - guess[entry]);
                changes.push(Variable::new(&name, 0.0).scale(choice.scale()).bounds(room.0, room.1));
                directions.push(Array1::from_shape_fn(guess.len(), |at| f64::from(at == entry)));
            }
            if choice.knots > count {
                // A knot that is near a bound stays where it is.
                let room = |at: usize| (guess[at] - choice.min).min(choice.max - guess[at]).min(choice.scale());
                let share = |at: usize| if entries.contains(&at) { room(at) / choice.scale() } else { 0.0 };
                changes.push(Variable::new(&format!("{name} at every knot"), 0.0).scale(choice.scale()));
                directions.push(Array1::from_shape_fn(guess.len(), |at| share(at) * random.random_range(-1.0..1.0)));
            }
            first = entries.end;
        }
        let function = |amounts: &[f64]| {
            let point = directions.iter().zip(amounts).fold(guess.clone(), |sum, (own, &amount)| sum + own * amount);
            vec![problem.value(&point.to_vec()).unwrap_or(f64::NAN)]
        };
        let slopes = |column: usize, amount: f64| {
            let gradient = problem.value_slopes(&(&guess + &directions[column] * amount).to_vec());
            gradient.map_or(Vec::new(), |own| vec![directions[column].dot(&Array1::from(own))])
        };
        let gradient = Array1::from(problem.value_slopes(&guess.to_vec())?);
        let claimed = Array1::from_iter(directions.iter().map(|own| own.dot(&gradient))).insert_axis(Axis(0));
        check.compare(&function, Some(&slopes), &changes, &claimed, |_| "the cost".to_owned())
    }
}
