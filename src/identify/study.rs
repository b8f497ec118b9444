//! The inputs of a fit, checked and ready.

use super::segment::{Pace, Segment, Setup};
use super::signal::Sensors;
use super::track::Log;
use super::unknown::{Parameter, Subject};
use super::{FitOptions, Recording, Unknown};
use super::{clock, hidden};
use crate::Scene;
use crate::error::{Result, input_error};

pub(super) struct Study<'a> {
    scene: &'a Scene,
    options: &'a FitOptions,
    pub parameters: Vec<Parameter>,
    pub logs: Vec<Log<'a>>,
    /// For each log.
    pub is_held_out: Vec<bool>,
    pub sensors: Sensors,
}

impl<'a> Study<'a> {
    pub fn new(
        scene: &'a Scene,
        recordings: &'a [Recording],
        unknowns: &[Unknown],
        options: &'a FitOptions,
    ) -> Result<Self> {
        let study = Self::unchecked(scene, recordings, unknowns, options)?;
        study.check_columns().map(|()| study)
    }

    /// For only some of a fit's recordings, which need not have every column.
    pub fn unchecked(
        scene: &'a Scene,
        recordings: &'a [Recording],
        unknowns: &[Unknown],
        options: &'a FitOptions,
    ) -> Result<Self> {
        options.check()?;
        let parameters = Parameter::list(scene, unknowns)?;
        if recordings.is_empty() {
            return Err(input_error!("there is nothing to fit to; give at least one recording"));
        }
        let logs = recordings.iter().enumerate().map(|(index, recording)| {
            let mut log = Log::new(scene, index, recording, options)?;
            log.late_tracks(&parameters).into_iter().for_each(|(track, _)| log.tracks[track].is_late = true);
            clock::check(&log).map(|_| log)
        });
        let (logs, is_held_out) = (logs.collect::<Result<Vec<_>>>()?, spread(recordings.len(), options.holdout)?);
        let sensors = Sensors::estimate(logs.iter().filter(|log| !is_held_out[log.index]));
        Ok(Self { scene, options, parameters, logs, is_held_out, sensors })
    }

    /// The same, with other recordings kept back.
    pub fn keeping_back(mut self, is_held_out: impl Fn(usize) -> bool) -> Self {
        self.is_held_out = (0..self.logs.len()).map(is_held_out).collect();
        self
    }

    /// At the scene's own timestep.
    pub fn setup(&self) -> Setup<'_> {
        let Self { scene, options, parameters, sensors, .. } = self;
        Setup { scene, options, parameters, sensors, pace: Pace::Fine }
    }

    /// The recordings that are kept back, or those that are fitted.
    pub fn wholes(&self, held_out: bool) -> Vec<Segment<'_>> {
        let logs = self.logs.iter().filter(|log| self.is_held_out[log.index] == held_out);
        logs.map(|log| hidden::grounded(self.setup(), Segment::whole(log, &self.sensors))).collect()
    }

    /// Refuses an offset, a gain, a delay or a noise that no column would feel, and a parameter that a column gives.
    fn check_columns(&self) -> Result<()> {
        let is_measured = |column| self.logs.iter().any(|log| log.find(column).is_some());
        if let Some((column, _)) = self.options.noise.iter().find(|(column, _)| !is_measured(column)) {
            return Err(input_error!(
                "`{column}` has a noise, but no recording has it as a fitted column; check the name"
            ));
        }
        for subject in self.parameters.iter().flat_map(|own| &own.subjects) {
            let name = subject.name();
            match subject {
                Subject::Parameter(own)
                    if self.logs.iter().flat_map(|log| &log.tunings).any(|given| given.0.target == own.target) =>
                {
                    return Err(input_error!(
                        "`{name}` cannot be fitted: a recording gives it; skip that column, or fit another"
                    ));
                }
                Subject::Column(column, _)
                    if !is_measured(column) && !self.logs.iter().any(|log| log.inputs.drives(column)) =>
                {
                    return Err(input_error!("`{name}` cannot be fitted: no recording has a column `{column}` in use"));
                }
                Subject::Delay if !self.logs.iter().any(|log| log.inputs.holds_any()) => {
                    return Err(input_error!(
                        "`{name}` cannot be fitted: no recording has a control or an applied force"
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Marks a share of `count` things, evenly spread, so that a drift over the experiments reaches both parts.
fn spread(count: usize, share: f64) -> Result<Vec<bool>> {
    let mut marks = vec![false; count];
    if share > 0.0 {
        if count < 2 {
            return Err(input_error!("a holdout needs two recordings or more; add one, or split this one"));
        }
        let marked = ((share * count as f64).round() as usize).clamp(1, count - 1);
        (0..marked).for_each(|index| marks[(2 * index + 1) * count / (2 * marked)] = true);
    }
    Ok(marks)
}
