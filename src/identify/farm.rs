//! Hands the runs of a fit to other processes. They are nearly all of its work, and each depends on its job alone, so
//! the result keeps its bits wherever and however often one is done.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::run::{Counts, Prediction, Sloped};
use super::segment::{Pace, Segment, Setup};
use super::start::Start;
use crate::error::{Error, Result};
use crate::sim::Tally;

/// Somewhere to do jobs.
pub(crate) trait Farm: Send + Sync {
    /// What [`work`] returns for each job, which comes with the index of its recording.
    fn run(&self, jobs: Vec<(usize, String)>) -> Vec<Result<Vec<f64>>>;
}

/// One run of one segment. It only passes between processes of one release.
#[derive(Serialize, Deserialize)]
struct Job {
    release: String,
    unknowns: Vec<String>,
    use_velocities: bool,
    read_before_command: bool,
    rows: Range<usize>,
    start: Start,
    next: Option<Start>,
    pace: Pace,
    values: Vec<f64>,
    corrections: Vec<f64>,
    with_slopes: bool,
}

const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Segments, each with the corrections to its start.
pub(super) type Cases<'a> = [(&'a Segment<'a>, &'a [f64])];

fn send(
    farm: &dyn Farm,
    setup: Setup,
    values: &DVector<f64>,
    cases: &Cases,
    with_slopes: bool,
) -> Vec<Result<Vec<f64>>> {
    let job = |&(segment, corrections): &(&Segment, &[f64])| {
        let job = Job {
            release: RELEASE.to_owned(),
            unknowns: setup.parameters.iter().map(|own| format!("{}={:?}", own.name, own.guess)).collect(),
            use_velocities: setup.options.use_velocities,
            read_before_command: setup.options.read_before_command,
            rows: segment.own_rows(),
            next: segment.next.clone(),
            start: segment.start.clone(),
            pace: setup.pace,
            values: values.as_slice().to_vec(),
            corrections: corrections.to_vec(),
            with_slopes,
        };
        (segment.log.index, serde_json::to_string(&job).unwrap_or_default())
    };
    let mut answers = farm.run(cases.iter().map(job).collect());
    answers.resize(cases.len(), Err(lost()));
    answers
}

fn lost() -> Error {
    Error::Run("a worker's answer is missing or cut short".to_owned())
}

/// Takes a prediction off the end of an answer, which then has `rest` numbers left.
fn unpack(answer: &mut Vec<f64>, segment: &Segment, rest: usize) -> Result<Prediction> {
    let tail = answer.get(rest..).and_then(<[f64]>::last_chunk::<{ Tally::NUMBERS + 1 }>);
    let [numbers @ .., fast_steps] = *tail.ok_or_else(lost)?;
    let mut residuals = answer.split_off(rest);
    residuals.truncate(residuals.len() - numbers.len() - 1);
    let counts = Counts { tally: Tally::from_numbers(numbers), fast_steps: fast_steps as usize };
    if residuals.len() == segment.residual_count() { Ok(Prediction { residuals, counts }) } else { Err(lost()) }
}

/// [`Segment::predict`] for each case.
pub(super) fn predict(farm: &dyn Farm, setup: Setup, values: &DVector<f64>, cases: &Cases) -> Vec<Result<Prediction>> {
    send(farm, setup, values, cases, false)
        .into_iter()
        .zip(cases)
        .map(|(answer, case)| unpack(&mut answer?, case.0, 0))
        .collect()
}

/// [`Segment::sensitivities`] for each case.
pub(super) fn slopes(farm: &dyn Farm, setup: Setup, values: &DVector<f64>, cases: &Cases) -> Vec<Result<Sloped>> {
    let sloped = |(answer, (segment, own)): (Result<Vec<f64>>, &(&Segment, &[f64]))| {
        let (mut answer, rows, columns) = (answer?, values.len() + own.len(), segment.residual_count());
        let prediction = unpack(&mut answer, segment, rows * columns)?;
        Ok(Sloped { prediction, slopes: DMatrix::from_vec(rows, columns, answer) })
    };
    send(farm, setup, values, cases, true).into_iter().zip(cases).map(sloped).collect()
}

/// Does one job. The outer error is of the worker, and the inner one of the run.
#[cfg(feature = "python")]
pub(crate) fn work(scene: &crate::Scene, recording: &super::Recording, job: &str) -> Result<Result<Vec<f64>>> {
    use super::{FitOptions, Study, Unknown};

    let other =
        || Error::Run(format!("a worker runs stiction {RELEASE}; install the caller's release on every worker"));
    let value: serde_json::Value = serde_json::from_str(job).map_err(|_| other())?;
    if value["release"] != RELEASE {
        return Err(other());
    }
    // JSON has no form for a number that is not finite, and a run from one would fail too.
    let Ok(job) = serde_json::from_value::<Job>(value) else {
        return Ok(Err(Error::Run("a trial is not finite".to_owned())));
    };
    let unknowns =
        job.unknowns.iter().map(|text| Unknown::parse_tie(&scene.model, text)).collect::<Result<Vec<_>>>()?;
    let options = FitOptions::default().use_velocities(job.use_velocities).read_before_command(job.read_before_command);
    let study = Study::unchecked(scene, std::slice::from_ref(recording), &unknowns, &options)?;
    let setup = Setup { pace: job.pace, ..study.setup() };
    let segment = Segment::new(&study.logs[0], job.rows, job.start).tied_to(job.next);
    let pack = |slopes: &[f64], Prediction { residuals, counts }: &Prediction| {
        [slopes, residuals, &counts.tally.to_numbers(), &[counts.fast_steps as f64]].concat()
    };
    Ok(match job.with_slopes {
        true => segment
            .sensitivities(setup, &job.values, &job.corrections)
            .map(|run| pack(run.slopes.as_slice(), &run.prediction)),
        false => segment.predict(setup, &job.values, &job.corrections).map(|run| pack(&[], &run)),
    })
}
