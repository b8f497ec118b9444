//! The impact law, on random bodies that land on one to four points at once.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Blueprint, Body, BodyId, Geom, Inertial, Joint, Run, Scene};

/// A weightless body of random inertia whose feet touch the floor, with one of them at least closing on it.
///
/// The step is so short that nothing but the impact happens in it.
fn landing(random: &mut ChaCha8Rng, mut restitution: impl FnMut(&mut ChaCha8Rng) -> f64, friction: f64) -> Scene {
    let mut blueprint = Blueprint::new();
    (blueprint.gravity, blueprint.timestep) = ([0.0; 3], 1e-9);
    blueprint.world().geoms.push(Geom::plane("floor").friction(0.0));
    let [x, y, z] = [(); 3].map(|()| random.random_range(0.02_f64..0.2).powi(2));
    let mut body = Body::new("body").pos([0.0, 0.0, 0.125]).joint(Joint::free());
    body = body.inertial(Inertial::new(1.0, [y + z, x + z, x + y].map(|sum| sum / 3.0)));
    let feet: Vec<[f64; 3]> = (0..random.random_range(1..=4))
        .map(|_| [random.random_range(-0.2..0.2), random.random_range(-0.2..0.2), -0.0625])
        .collect();
    for &foot in &feet {
        body = body.geom(Geom::sphere("", 0.0625).pos(foot).friction(friction).restitution(restitution(random)));
    }
    blueprint.add(BodyId::WORLD, body);
    let mut scene = blueprint.build().unwrap();
    // One landing in three is glancing: the approach is a small part of the motion.
    let steepness = if random.random_range(0..3) == 0 { 0.02 } else { 1.0 };
    let mut velocity = [50.0, 50.0, 0.0, 200.0 * steepness, 200.0 * steepness, 200.0]
        .map(|size| size * random.random_range(-1.0..1.0));
    let rise = velocity[3] * feet[0][1] - velocity[4] * feet[0][0];
    velocity[2] = -rise - steepness * random.random_range(10.0..50.0);
    scene.state.set_qvel(&velocity).unwrap();
    scene
}

/// For each of `count` landings, the energy after the impact over that before.
fn kept(seed: u64, count: usize, mut make: impl FnMut(&mut ChaCha8Rng) -> Scene) -> Vec<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let summaries: Vec<_> = (0..count).map(|_| make(&mut random).simulate(&Run::steps(1)).unwrap()).collect();
    let solved = summaries.iter().filter(|summary| summary.impacts > 0 && summary.unconverged_steps == 0).count();
    assert!(solved * 1000 >= count * 999, "only {solved} of {count} impacts converged");
    summaries.iter().map(|summary| summary.energy.last / summary.energy.initial).collect()
}

#[test]
fn no_impact_gains_energy() {
    let shares = kept(1, 4000, |random| {
        let (e, friction) = (random.random_range(-0.5_f64..1.5).clamp(0.0, 1.0), random.random_range(0.0..2.0));
        landing(random, |_| e, friction)
    });
    assert_eq!(shares.iter().find(|&&share| share > 1.0 + 1e-9), None);
}

#[test]
fn no_impact_gains_energy_when_its_points_differ_in_restitution() {
    let shares = kept(2, 4000, |random| {
        let friction = random.random_range(-0.5_f64..2.0).max(0.0);
        landing(random, |random| random.random_range(-0.5_f64..1.5).clamp(0.0, 1.0), friction)
    });
    assert_eq!(shares.iter().find(|&&share| share > 1.0 + 1e-8), None);
}

#[test]
fn an_elastic_impact_without_friction_loses_nothing() {
    let shares = kept(3, 2000, |random| landing(random, |_| 1.0, 0.0));
    assert_eq!(shares.iter().find(|&&share| (share - 1.0).abs() > 1e-6), None);
}
