//! How the time and the memory of a step grow with the size of a scene, and what a second thread gives.

use std::time::Instant;

use stiction::{Blueprint, Body, BodyId, Geom, Joint, Member, Run, Scene, Workspace, step};

fn floor() -> Blueprint {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.push(Geom::plane("floor").friction(0.5));
    blueprint
}

/// Boxes that rest apart on a square grid.
fn field(count: usize) -> Scene {
    let (mut blueprint, side) = (floor(), count.isqrt());
    for i in 0..count {
        let pos = [0.3 * (i % side) as f64, 0.3 * (i / side) as f64, 0.05];
        blueprint.add(BodyId::WORLD, Body::new("").pos(pos).joint(Joint::free()).geom(Geom::cuboid("", [0.05; 3])));
    }
    blueprint.build().unwrap()
}

/// Boxes, spheres and capsules that fall into a bin, in six or seven layers.
fn pile(count: usize) -> Scene {
    let (mut blueprint, side) = (floor(), (count / 6).isqrt());
    let (half, wave) = (0.075 * side as f64, |i: usize, rate: f64| (i as f64 * rate).sin());
    for at in [-half - 0.05, half + 0.05] {
        blueprint.world().geoms.push(Geom::cuboid("", [0.05, half + 0.1, 0.3]).pos([at, 0.0, 0.3]).friction(0.5));
        blueprint.world().geoms.push(Geom::cuboid("", [half, 0.05, 0.3]).pos([0.0, at, 0.3]).friction(0.5));
    }
    for i in 0..count {
        let across = |cell: usize, rate: f64| 0.15 * (cell as f64 + 0.5) - half + 0.004 * wave(i, rate);
        let pos = [across(i % side, 1.7), across(i / side % side, 2.3), 0.07 + 0.14 * (i / (side * side)) as f64];
        let shapes = [Geom::cuboid("", [0.045, 0.035, 0.03]), Geom::sphere("", 0.045), Geom::capsule("", 0.028, 0.036)];
        let body = Body::new("").pos(pos).quat([0.5, wave(i, 3.1), wave(i, 4.3), wave(i, 5.9)]).joint(Joint::free());
        blueprint.add(BodyId::WORLD, body.geom(shapes[i % 3].clone().friction(0.5)));
    }
    blueprint.build().unwrap()
}

/// Links that swing from a pivot, clear of the floor.
fn chain(count: usize) -> Scene {
    let (mut blueprint, mut parent) = (floor(), BodyId::WORLD);
    for i in 0..count {
        let joint = Joint::hinge("", if i % 2 == 0 { [0.0, 1.0, 0.0] } else { [0.0, 0.0, 1.0] }).damping(0.01);
        let pos = if i == 0 { [0.0, 0.0, 100.0] } else { [0.1, 0.0, 0.0] };
        parent = blueprint
            .add(parent, Body::new("").pos(pos).joint(joint).geom(Geom::sphere("", 0.03).pos([0.05, 0.0, 0.0])));
    }
    blueprint.build().unwrap()
}

/// Runs a job on this many threads, and returns the seconds that it took with its result.
fn timed<R: Send>(threads: usize, job: impl FnOnce() -> R + Send) -> (f64, R) {
    let (pool, began) = (rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap(), Instant::now());
    let result = pool.install(job);
    (began.elapsed().as_secs_f64(), result)
}

/// The steps that did not converge, and the most memory (bytes) that the calling thread held for the run.
fn roll_out(scene: &Scene, steps: usize) -> (usize, u64) {
    let mut unconverged = 0;
    let memory = allocation_counter::measure(|| {
        let (mut state, mut work) = (scene.state.clone(), Workspace::new(&scene.model));
        (0..steps).for_each(|_| {
            unconverged += usize::from(!step(&scene.model, &scene.params, &mut state, &mut work).unwrap().converged)
        });
    });
    (unconverged, memory.bytes_max)
}

fn grow(name: &str, make: fn(usize) -> Scene, small: usize, steps: usize, rounds: usize) {
    for count in [small, 10 * small] {
        let scene = make(count);
        let runs = (0..rounds).map(|_| timed(1, || roll_out(&scene, steps)));
        let (seconds, (unconverged, bytes)) = runs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let (time, memory) = (1e6 * seconds / steps as f64, bytes as f64 / 1e6);
        println!("{name} of {count}: {time:.0} µs a step, {memory:.2} MB, {unconverged} of {steps} steps unconverged");
    }
}

fn second_thread(name: &str, rounds: usize, job: impl Fn() + Sync) {
    let [one, two] = [1, 2].map(|threads| (0..rounds).map(|_| timed(threads, &job).0).fold(f64::INFINITY, f64::min));
    println!("{name}: two threads are {:.2} times as fast as one", one / two);
}

fn main() {
    grow("field", field, 1000, 20, 3);
    grow("chain", chain, 30, 50, 3);
    let (scene, heap) = (chain(12), pile(100));
    let members = vec![Member::new(&scene, &Run::steps(500)); 64];
    second_thread("batch", 5, || assert!(scene.model.simulate_batch(&members).iter().all(Result::is_ok)));
    second_thread("pile", 2, || _ = roll_out(&heap, 300));
    // The larger takes minutes.
    grow("pile", pile, 100, 300, 1);
}
