//! How the time of a step grows with the size of a scene.

use criterion::{BenchmarkId, Criterion};
use stiction::{Blueprint, Body, BodyId, Geom, Joint, Scene, Workspace, step};

/// Boxes that rest apart on a square grid.
fn field(count: usize) -> Scene {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.push(Geom::plane("floor"));
    let side = count.isqrt();
    for i in 0..count {
        let pos = [0.3 * (i % side) as f64, 0.3 * (i / side) as f64, 0.05];
        blueprint.add(BodyId::WORLD, Body::new("").pos(pos).joint(Joint::free()).geom(Geom::cuboid("", [0.05; 3])));
    }
    blueprint.build().unwrap()
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let mut group = criterion.benchmark_group("resting_bodies");
    for count in [1000, 10_000] {
        let Scene { model, params, mut state, .. } = field(count);
        let mut work = Workspace::new(&model);
        group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
            bencher.iter(|| step(&model, &params, &mut state, &mut work).unwrap());
        });
    }
    group.finish();
    criterion.final_summary();
}
