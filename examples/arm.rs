//! A robot arm picks up a cube and sets it down a quarter of a turn away. With too light a grip, the cube stays behind.

use std::f64::consts::{FRAC_PI_2, PI};

use stiction::{Controls, Run, Scene};

/// The length of the upper arm and of the forearm, and how far out the cube is (m).
const LINK: f64 = 0.25;
const REACH: f64 = 0.35;
/// The height of the grip when the wrist is level with the shoulder (m).
const LEVEL: f64 = 0.06;
/// How long each move takes (s), and its rows of controls.
const MOVE: f64 = 0.6;
const ROWS: usize = 60;

/// For each waypoint: the angle of the waist (rad), the height of the grip (m), and 1 to close it or -1 to open it.
const WAYPOINTS: [[f64; 3]; 8] = [
    [0.0, 0.12, -1.0],
    [0.0, 0.02, -1.0],
    [0.0, 0.02, 1.0],
    [0.0, 0.12, 1.0],
    [FRAC_PI_2, 0.12, 1.0],
    [FRAC_PI_2, 0.02, 1.0],
    [FRAC_PI_2, 0.02, -1.0],
    [FRAC_PI_2, 0.12, -1.0],
];

/// The angles of the waist, shoulder, elbow and wrist that put the grip at a height, with the hand pointing down.
fn angles(waist: f64, height: f64) -> [f64; 4] {
    let rise = height - LEVEL;
    let bend = (rise.hypot(REACH) / (2.0 * LINK)).acos();
    let shoulder = -rise.atan2(REACH) - bend;
    [waist, shoulder, 2.0 * bend, -shoulder - 2.0 * bend]
}

/// Eases from each waypoint to the next, squeezing with this force (N), and returns the scene at the end.
fn pick_and_place(scene: &Scene, squeeze: f64) -> stiction::Result<Scene> {
    let mut rows = Vec::new();
    for pair in WAYPOINTS.windows(2) {
        for row in 1..=ROWS {
            let share = 0.5 - 0.5 * (PI * row as f64 / ROWS as f64).cos();
            let [waist, height] = [0, 1].map(|k| pair[0][k] + share * (pair[1][k] - pair[0][k]));
            let [waist, shoulder, elbow, wrist] = angles(waist, height);
            rows.push([waist, shoulder, elbow, wrist, squeeze * pair[1][2]]);
        }
    }
    let inputs = scene.quantities("waist.u,shoulder.u,elbow.u,wrist.u,squeeze.u")?.into_iter().enumerate();
    let columns = inputs.map(|(index, input)| (input, rows.iter().map(|row| row[index]).collect()));
    let time = |row: usize| row as f64 * MOVE / ROWS as f64;
    let controls = Controls::new(&scene.model, (0..rows.len()).map(time), columns)?;
    Ok(scene.simulate(&Run::seconds(scene, time(rows.len()))?.controls(controls))?.end)
}

fn main() -> stiction::Result<()> {
    let mut scene = Scene::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/arm.xml"))?;
    for (joint, angle) in ["waist.q", "shoulder.q", "elbow.q", "wrist.q"].into_iter().zip(angles(0.0, WAYPOINTS[0][1]))
    {
        scene.set(joint, angle)?;
    }
    // The fingers share the squeeze, and their friction of 0.8 carries the cube's 0.1 kg from 1.23 N.
    for (squeeze, [x, y]) in [(4.0, [0.0, REACH]), (1.0, [REACH, 0.0])] {
        let end = pick_and_place(&scene, squeeze)?;
        let place = end.values(&scene.quantities("cube.x,cube.y,cube.z")?)?;
        println!("Squeezed with {squeeze} N, the cube ends at {place:.4?} m.");
        assert!((place[0] - x).hypot(place[1] - y) < 0.002 && (place[2] - 0.02).abs() < 1e-6);
    }
    Ok(())
}
