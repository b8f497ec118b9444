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

/// The energy after the impact over that before.
fn kept(scene: &Scene) -> f64 {
    let summary = scene.simulate(&Run::steps(1)).unwrap();
    assert!(summary.impacts > 0 && summary.unconverged_steps == 0, "{summary:?}");
    summary.energy.last / summary.energy.initial
}

#[test]
fn no_impact_gains_energy() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for case in 0..4000 {
        let e = [0.0, 1.0, random.random_range(0.0..1.0)][case % 3];
        let friction = random.random_range(0.0..2.0);
        let kept = kept(&landing(&mut random, |_| e, friction));
        assert!(kept <= 1.0 + 1e-9, "case {case} kept {kept} at e = {e}, friction {friction}");
    }
}

#[test]
fn no_impact_gains_energy_when_its_points_differ_in_restitution() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for case in 0..4000 {
        let friction = random.random_range(-0.5_f64..2.0).max(0.0);
        let kept = kept(&landing(&mut random, |random| random.random_range(-0.5_f64..1.5).clamp(0.0, 1.0), friction));
        assert!(kept <= 1.0 + 1e-8, "case {case} kept {kept}");
    }
}

#[test]
fn an_elastic_impact_without_friction_loses_nothing() {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for case in 0..2000 {
        let kept = kept(&landing(&mut random, |_| 1.0, 0.0));
        assert!((kept - 1.0).abs() < 1e-6, "case {case} kept {kept}");
    }
}
