//! The cost of a step, of a step in dual numbers, and of a projection on the friction cone.

use std::hint::black_box;

use criterion::{BatchSize, Criterion, Throughput};
use nalgebra::Vector3;
use num_dual::Dual64;
use stiction::{Blueprint, Body, BodyId, Geom, Joint, Quantity, Real, Scene, Workspace, cone, perturb, step};

/// Each sample is this many steps from the same start, so that it sees the same mix of flight, impact and slip.
const STEPS: u64 = 250;

/// A cube of 10 cm on the floor, with these values set.
fn cube(values: &[(&str, f64)]) -> Scene {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.push(Geom::plane("floor").friction(0.3));
    let cube = Geom::cuboid("cube", [0.05; 3]).friction(0.3).restitution(0.3);
    blueprint.add(BodyId::WORLD, Body::new("cube").pos([0.0, 0.0, 0.05]).joint(Joint::free()).geom(cube));
    let mut scene = blueprint.build().unwrap();
    values.iter().for_each(|&(name, value)| scene.set(name, value).unwrap());
    scene
}

/// Times steps in the scalar of `seed`, which is added to friction.
fn steps<T: Real>(criterion: &mut Criterion, name: &str, seed: T) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(STEPS));
    for (motion, scene) in [
        ("resting", cube(&[])),
        ("sliding", cube(&[("cube.vx", 2.0), ("cube.wz", 8.0)])),
        ("tumbling", cube(&[("cube.z", 0.15), ("cube.rx", 0.4), ("cube.vx", 1.5), ("cube.wy", 6.0)])),
    ] {
        let (model, mut params, mut start) = (&scene.model, scene.params.cast(), scene.state.cast());
        perturb(model, &mut params, &mut start, &[(Quantity::parse(model, "friction").unwrap(), seed)]).unwrap();
        let mut work = Workspace::new(model);
        group.bench_function(motion, |bencher| {
            let run = |state: &mut _| (0..STEPS).for_each(|_| _ = step(model, &params, state, &mut work).unwrap());
            bencher.iter_batched_ref(|| start.clone(), run, BatchSize::SmallInput);
        });
    }
}

fn projection(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("projection");
    for (region, point) in [("inside", [1.0, 0.1, 0.2]), ("boundary", [1.0, 2.0, -3.0]), ("apex", [-1.0, 0.1, 0.2])] {
        let point = Vector3::from(point);
        group.bench_function(region, |bencher| bencher.iter(|| cone::project(black_box(&point), black_box(0.5))));
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    steps(&mut criterion, "step", 0.0);
    steps(&mut criterion, "dual_step", Dual64::new(0.0, 1.0));
    projection(&mut criterion);
    criterion.final_summary();
}
