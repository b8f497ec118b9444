//! Finds the friction of a block from noisy positions of three slides.
//!
//! The recordings are synthetic: the closed form of a slide to rest, plus noise. Nothing tells the fit how fast each
//! slide began; it estimates that too.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Blueprint, Body, BodyId, FitOptions, Geom, Joint, Quantity, Recording, Unknown, identify};

const FRICTION: f64 = 0.3;
const GRAVITY: f64 = 9.81;
/// The largest error of a measured position (m).
const NOISE: f64 = 0.002;

/// How far a block has slid (m) after `time`, from `speed`.
fn distance(speed: f64, time: f64) -> f64 {
    let moving = time.min(speed / (FRICTION * GRAVITY));
    speed * moving - FRICTION * GRAVITY * moving * moving / 2.0
}

fn main() -> stiction::Result<()> {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.push(Geom::plane("floor"));
    let shape = Geom::cuboid("block", [0.1, 0.1, 0.02]).mass(1.0);
    blueprint.add(BodyId::WORLD, Body::new("block").pos([0.0, 0.0, 0.02]).joint(Joint::free()).geom(shape));
    let scene = blueprint.build()?;

    let mut random = ChaCha8Rng::seed_from_u64(0);
    let times = || (0..100).map(|row| f64::from(row) / 100.0);
    let mut recordings = Vec::new();
    for speed in [1.5, 2.0, 2.5] {
        let positions = times().map(|time| distance(speed, time) + random.random_range(-NOISE..NOISE));
        let recording = Recording::new(&format!("slide from {speed} m/s"), times())?;
        recordings.push(recording.column(Quantity::parse(&scene.model, "block.x")?, positions)?);
    }

    let friction = Unknown::new(Quantity::parse(&scene.model, "friction")?).start(0.8).bounds(0.0, 2.0);
    let fit = identify(&scene, &recordings, &[friction], &FitOptions::default())?;
    let found = fit.parameters[0].value;
    println!("friction {found:.4} after {} iterations; the truth is {FRICTION}", fit.iterations);
    fit.warnings.iter().for_each(|warning| println!("warning: {warning}"));
    assert!(fit.converged && (found - FRICTION).abs() < 0.003);
    Ok(())
}
