//! Friction, impact, compliance and smoothing against closed forms.

use stiction::{Geom, Run, Scene, State};

use crate::common::*;

/// Gravity as on a slope that falls towards +x.
fn slope(degrees: f64) -> [(&'static str, f64); 2] {
    let (sin, cos) = degrees.to_radians().sin_cos();
    [("gravity.x", G * sin), ("gravity.z", -G * cos)]
}

/// Every value of one quantity during a run.
fn history(scene: &Scene, seconds: f64, of: &str) -> Vec<f64> {
    let (of, mut values) = (scene.quantities(of).unwrap(), Vec::new());
    let run = Run::seconds(scene, seconds).unwrap();
    let summary = scene.simulate_with(&run, |sample| sample.read(&of).map(|read| values.extend(read))).unwrap();
    assert_eq!((summary.unconverged_steps, values.len()), (0, run.steps + 1));
    values
}

fn tumbling_cube(restitution: f64, friction: f64) -> Scene {
    let cube = on_floor([free(Geom::cuboid("cube", [0.05; 3]), [0.0, 0.0, 0.3])]);
    let start = [("cube.rx", 0.4), ("cube.ry", 0.7), ("cube.vx", 1.5), ("cube.wy", 6.0), ("cube.wz", 3.0)];
    with(with(cube, &start), &[("timestep", 0.001), ("restitution", restitution), ("friction", friction)])
}

#[test]
fn stopping_distance_is_the_same_at_every_heading() {
    let distance = 4.0 / (2.0 * 0.3 * G);
    for heading in [0.0, 15.0, 45.0, 200.0] {
        let (sin, cos) = f64::to_radians(heading).sin_cos();
        let scene = block(&[("friction", 0.3), ("block.vx", 2.0 * cos), ("block.vy", 2.0 * sin)]);
        let end = final_values(&scene, 1.0, "block.x,block.y,block.rz");
        assert_near(&end, &[distance * cos, distance * sin, 0.0], 0.0, 1e-5);
    }
}

#[test]
fn a_sliding_block_does_not_hop() {
    for height in history(&block(&[("friction", 0.6), ("block.vx", 3.0)]), 1.0, "block.z") {
        assert_near(&[height], &[0.02], 0.0, 1e-7);
    }
}

#[test]
fn there_is_no_creep_inside_the_cone() {
    let scene = with(block(&[("friction", 0.5)]), &slope(26.0));
    assert_near(&final_values(&scene, 60.0, "block.x"), &[0.0], 0.0, 1e-7);
}

#[test]
fn a_block_slides_down_a_slope_whatever_its_mass() {
    let scene = with(block(&[("friction", 0.6)]), &slope(40.0));
    let (sin, cos) = 40f64.to_radians().sin_cos();
    let expected = [G * (sin - 0.6 * cos) / 2.0, -G * cos / 2.0, 0.0];
    assert_near(&value_and_slopes(&scene, 1.0, "block.x", "friction,block.mass"), &expected, 1e-5, 1e-6);
    assert_near(&final_values(&scene, 1.0, "block+floor.force"), &[G * cos], 1e-6, 0.0);
}

#[test]
fn a_rebound_keeps_the_square_of_restitution_of_its_height() {
    let at_rest = ball(&[]).get("energy").unwrap();
    for height in [0.05, 0.8] {
        for e in [0.3, 0.8] {
            let scene = ball(&[("ball.z", 0.1 + height), ("restitution", e)]);
            let summary = simulate(&scene, (2.0 * height / G).sqrt() * (1.0 + e));
            assert_near(&[summary.energy.last - at_rest], &[G * height * e * e], 1e-4, 0.0);
            assert_eq!(summary.impacts, 1);
        }
    }
}

#[test]
fn an_elastic_ball_keeps_its_energy() {
    let energy = simulate(&ball(&[("ball.z", 1.1), ("restitution", 1.0)]), 60.0).energy;
    assert_near(&[energy.last], &[energy.initial], 0.0, 1e-5);
}

#[test]
fn a_tumbling_cube_gains_no_energy() {
    for restitution in [0.0, 0.5, 1.0] {
        for friction in [0.2, 1.0] {
            let summary = simulate(&tumbling_cube(restitution, friction), 3.0);
            let (energy, depth) = (summary.energy, summary.max_penetration);
            let case = format!("e {restitution}, friction {friction}: {energy:?}, depth {depth}");
            assert!(energy.max_rise < 5e-5 && energy.last < energy.initial && depth < 1e-4, "{case}");
        }
    }
}

#[test]
fn free_tumbling_keeps_its_energy() {
    let brick = in_space([free(Geom::cuboid("brick", [0.02, 0.06, 0.1]), [0.0; 3])]);
    let scene = with(brick, &[("timestep", 0.001), ("brick.wx", 10.0), ("brick.wy", 20.0), ("brick.wz", 30.0)]);
    let energy = simulate(&scene, 10.0).energy;
    assert_near(&[energy.last], &[energy.initial], 1e-6, 0.0);
}

#[test]
fn the_summary_counts_the_work_of_an_applied_force() {
    // From rest, 2 N gives 1 kg the energy 2 t², which rises fastest in the last step.
    let scene = with(in_space([free(Geom::sphere("ball", 0.1), [0.0; 3])]), &[("ball.fx", 2.0)]);
    let energy = simulate(&scene, 1.0).energy;
    assert_near(&[energy.initial, energy.last, energy.max_rise], &[0.0, 2.0, 2.0 - 2.0 * 0.998 * 0.998], 1e-9, 0.0);
}

#[test]
fn compliant_contact_sinks_by_the_load_on_each_point() {
    let (stiffness, compliant) = (1e4, [("contact_stiffness", 1e4), ("contact_damping", 100.0)]);
    let sag = G / stiffness;
    let got = value_and_slopes(&ball(&compliant), 2.0, "ball.z", "ball.mass,contact_stiffness");
    assert_near(&[0.1 - got[0], got[1], got[2]], &[sag, -sag, sag / stiffness], 1e-5, 0.0);
    assert_near(&[0.02 - final_values(&block(&compliant), 2.0, "block.z")[0]], &[sag / 4.0], 1e-5, 0.0);
}

#[test]
fn a_compliant_ball_rings_like_a_damped_spring() {
    let (stiffness, damping, timestep) = (400.0, 4.0, 1e-4);
    let scene = ball(&[("contact_stiffness", stiffness), ("contact_damping", damping), ("timestep", timestep)]);
    let (sag, decay) = (G / stiffness, damping / 2.0);
    let frequency = f64::sqrt(stiffness - decay * decay);
    for (step, height) in history(&scene, 0.5, "ball.z").into_iter().enumerate() {
        let time = step as f64 * timestep;
        let (sin, cos) = (frequency * time).sin_cos();
        let depth = sag * (1.0 - (-decay * time).exp() * (cos + decay / frequency * sin));
        // A method of first order is off by about the angle that one step covers.
        assert_near(&[0.1 - height], &[depth], 0.0, sag * frequency * timestep);
    }
}

#[test]
fn compliant_contact_does_not_creep() {
    let scene = with(block(&[("friction", 0.5), ("contact_stiffness", 1e4), ("contact_damping", 100.0)]), &slope(15.0));
    let settled = simulate(&scene, 2.0).end;
    assert_near(&final_values(&settled, 10.0, "block.x"), &[settled.get("block.x").unwrap()], 0.0, 1e-7);
}

#[test]
fn a_smoothed_ball_floats_by_the_smoothing() {
    for smoothing in [1e-6, 1e-5, 1e-4] {
        let height = final_values(&smoothed(ball(&[]), smoothing), 2.0, "ball.z")[0];
        assert_near(&[height - 0.1], &[smoothing], 0.02, 0.0);
    }
}

#[test]
fn an_overlap_at_the_start_is_removed_without_adding_velocity() {
    let scene = ball(&[("ball.z", 0.09)]);
    let summary = simulate(&scene, 0.1);
    assert!(summary.warnings.iter().any(|warning| warning.contains("overlap")), "{:?}", summary.warnings);
    assert_near(&[summary.energy.initial, summary.energy.last], &[0.1 * G; 2], 0.0, 1e-6);
    assert!(summary.max_penetration < 1e-6);

    let as_given = simulate(&scene, 0.0);
    assert_eq!((&as_given.end.state, as_given.warnings.len()), (&scene.state, 0));
    assert!(simulate(&ball(&[]), 0.1).warnings.is_empty());
}

#[test]
fn a_run_resumed_from_saved_data_gives_the_same_bits() {
    let scene = tumbling_cube(0.3, 0.4);
    let whole = simulate(&scene, 1.5).end.state;
    for pause in [0.1, 0.35, 0.6, 1.0] {
        let paused = simulate(&scene, pause).end;
        let saved = serde_json::to_string(&(&paused.model, &paused.params, &paused.state)).unwrap();
        let mut resumed = ball(&[]);
        (resumed.model, resumed.params, resumed.state) = serde_json::from_str(&saved).unwrap();
        let end: State = simulate(&resumed, 1.5 - pause).end.state;
        assert_eq!(bits(end.qpos().iter().chain(end.qvel())), bits(whole.qpos().iter().chain(whole.qvel())));
        assert_eq!(end, whole);
    }
}
