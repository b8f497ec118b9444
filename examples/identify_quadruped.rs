//! Finds a quadruped's foot friction and payload from its commands, its encoders and its IMU. Nothing tracks its pose.
//!
//! The log is synthetic: this simulator makes it from known values, and noise is added. It begins in the middle of a shuffle, so
//! the trunk's height, tilt and velocity at its start have to be found too.

use std::f64::consts::PI;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Controls, FitOptions, Quantity, Recording, Run, Scene, Unknown, identify};

/// A payload of 1.5 kg on a trunk of 5 kg moves its centre of mass forwards.
const TRUTH: [(&str, f64); 3] = [("friction", 0.45), ("trunk.mass", 6.5), ("trunk.cx", 0.02)];
/// What is logged, with its largest error in SI units.
const SENSORS: [(&str, f64); 3] = [("joint:*.q", 1e-3), ("accelerometer.*", 0.1), ("gyro.*", 0.01)];
/// The steps of the run, and those of them before the log begins.
const STEPS: usize = 900;
const UNLOGGED: usize = 150;

/// Diagonal legs swing together while all spread and close, so that the feet both stick and slip.
fn commands(scene: &Scene, times: &[f64]) -> stiction::Result<Vec<(Quantity, Vec<f64>)>> {
    let mut all = Vec::new();
    for (leg, side, phase) in [("fl", 1.0, 0.0), ("fr", -1.0, PI), ("hl", 1.0, PI), ("hr", -1.0, 0.0)] {
        let angles = |time: f64| {
            let (spread, swing) = (0.25 * side * (3.0 * time).sin(), 0.35 * (7.0 * time + phase).sin());
            [time.min(1.0) * spread, 0.2 + time.min(1.0) * swing, 0.1 * (4.0 * time).sin() - 0.4]
        };
        for (joint, command) in scene.quantities(&format!("{leg}_*.u"))?.into_iter().enumerate() {
            all.push((command, times.iter().map(|&time| angles(time)[joint]).collect()));
        }
    }
    Ok(all)
}

fn log(robot: &Scene) -> stiction::Result<Recording> {
    let times = Vec::from_iter((0..=STEPS).map(|step| step as f64 * robot.params.timestep()));
    let (mut columns, mut random) = (commands(robot, &times)?, ChaCha8Rng::seed_from_u64(0));
    let run = Run::steps(STEPS).controls(Controls::new(&robot.model, times.clone(), columns.clone())?);
    for (names, noise) in SENSORS {
        let (sensors, mut rows) = (robot.quantities(names)?, Vec::new());
        robot.simulate_with(&run, |sample| sample.read(&sensors).map(|row| rows.push(row)))?;
        for (index, sensor) in sensors.into_iter().enumerate() {
            columns.push((sensor, rows.iter().map(|row| row[index] + random.random_range(-noise..noise)).collect()));
        }
    }
    let empty = Recording::new("shuffle", times[UNLOGGED..].to_vec())?;
    columns.into_iter().try_fold(empty, |log, (quantity, values)| log.column(quantity, values[UNLOGGED..].to_vec()))
}

fn main() -> stiction::Result<()> {
    let scene = Scene::from_xml(include_str!("tasks/quadruped.xml"))?;
    let mut robot = scene.clone();
    TRUTH.iter().try_for_each(|&(name, value)| robot.set(name, value))?;

    let unknowns = TRUTH.iter().map(|(name, _)| Unknown::parse(&scene.model, name)).collect::<Result<Vec<_>, _>>()?;
    let fit = identify(&scene, &[log(&robot)?], &unknowns, &FitOptions::default())?;
    for (found, (name, truth)) in fit.parameters.iter().zip(TRUTH) {
        let [low, high] = found.interval.unwrap_or([f64::NAN; 2]);
        println!(
            "{name:10} {:.4} in {low:.4} to {high:.4} {:3} from {}, truth {truth}",
            found.value, found.unit, found.start
        );
        assert!((found.value - truth).abs() < high - low && high - low < 0.2 * truth);
    }
    fit.diagnostics.iter().for_each(|own| println!("{}: {}", own.code, own.message));
    Ok(())
}
