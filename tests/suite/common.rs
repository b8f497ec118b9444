//! Small scenes and comparisons that the tests share.

use stiction::{Blueprint, Body, BodyId, Geom, Gradient, Joint, Quantity, Run, Scene, Summary, assign};

/// The default gravity (m/s²).
pub const G: f64 = 9.81;

/// A free body of 1 kg, named after its one geom.
pub fn free(geom: Geom, pos: [f64; 3]) -> Body {
    Body::new(&geom.name).pos(pos).joint(Joint::free()).geom(geom.mass(1.0))
}

/// Bodies above a plane named `floor`, with steps of 2 ms.
pub fn on_floor(bodies: impl IntoIterator<Item = Body>) -> Scene {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.push(Geom::plane("floor"));
    build(blueprint, bodies)
}

/// Bodies without gravity, with steps of 2 ms.
pub fn in_space(bodies: impl IntoIterator<Item = Body>) -> Scene {
    let mut blueprint = Blueprint::new();
    blueprint.gravity = [0.0; 3];
    build(blueprint, bodies)
}

fn build(mut blueprint: Blueprint, bodies: impl IntoIterator<Item = Body>) -> Scene {
    for body in bodies {
        blueprint.add(BodyId::WORLD, body);
    }
    blueprint.build().unwrap()
}

/// A flat box named `block`, resting on the floor, with these values set.
pub fn block(values: &[(&str, f64)]) -> Scene {
    with(on_floor([free(Geom::cuboid("block", [0.1, 0.1, 0.02]), [0.0, 0.0, 0.02])]), values)
}

/// A sphere of radius 0.1 m named `ball`, resting on the floor, with these values set.
pub fn ball(values: &[(&str, f64)]) -> Scene {
    with(on_floor([free(Geom::sphere("ball", 0.1), [0.0, 0.0, 0.1])]), values)
}

/// The scene with these values set together.
pub fn with(mut scene: Scene, values: &[(&str, f64)]) -> Scene {
    let parse = |&(name, value): &(&str, f64)| (Quantity::parse(&scene.model, name).unwrap(), value);
    let values: Vec<(Quantity, f64)> = values.iter().map(parse).collect();
    assign(&scene.model, &mut scene.params, &mut scene.state, &values).unwrap();
    scene
}

/// The scene with its contact smoothed.
pub fn smoothed(mut scene: Scene, metres: f64) -> Scene {
    scene.params.set_smoothing(metres).unwrap();
    scene
}

/// Runs a scene, and requires every step to converge.
#[track_caller]
pub fn simulate(scene: &Scene, seconds: f64) -> Summary {
    let summary = scene.simulate(&Run::seconds(scene, seconds).unwrap()).unwrap();
    assert_eq!(summary.unconverged_steps, 0);
    summary
}

/// The values of quantities, separated by commas, at the end of a run.
#[track_caller]
pub fn final_values(scene: &Scene, seconds: f64, of: &str) -> Vec<f64> {
    simulate(scene, seconds).end.values(&scene.quantities(of).unwrap()).unwrap()
}

/// The gradient of a run, by names separated by commas.
#[track_caller]
pub fn gradient(scene: &Scene, seconds: f64, of: &str, wrt: &str) -> Gradient {
    let (of, wrt) = (scene.quantities(of).unwrap(), scene.quantities(wrt).unwrap());
    scene.grad(&Run::seconds(scene, seconds).unwrap(), &of, &wrt).unwrap()
}

/// The final value of one quantity, then its derivative by each of `wrt`.
#[track_caller]
pub fn value_and_slopes(scene: &Scene, seconds: f64, of: &str, wrt: &str) -> Vec<f64> {
    let gradient = gradient(scene, seconds, of, wrt);
    gradient.values.into_iter().chain(gradient.derivatives).collect()
}

/// Requires each value to be within the larger of a relative and an absolute tolerance. A NaN fails.
#[track_caller]
pub fn assert_near(got: &[f64], expected: &[f64], relative: f64, absolute: f64) {
    let is_near = |(got, expected): (&f64, &f64)| (got - expected).abs() <= absolute.max(relative * expected.abs());
    assert!(got.len() == expected.len() && got.iter().zip(expected).all(is_near), "got {got:?}, expected {expected:?}");
}

/// The bits of each number.
pub fn bits<'a>(values: impl IntoIterator<Item = &'a f64>) -> Vec<u64> {
    values.into_iter().map(|value| value.to_bits()).collect()
}
