//! Distances, stacks, seams and fast bodies, through whole steps.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Blueprint, BodyId, Geom, GradientCheck, Run, Scene};

use crate::common::*;

/// A quarter turn about x, which lays a geom's z along the world's y.
const LYING: [f64; 4] = [1.0, 1.0, 0.0, 0.0];

/// Fixed geoms, and free bodies of 1 kg that are named after their geoms.
fn scene(
    fixed: impl IntoIterator<Item = Geom>,
    moving: impl IntoIterator<Item = (Geom, [f64; 3])>,
    values: &[(&str, f64)],
) -> Scene {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.extend(fixed);
    for (geom, pos) in moving {
        blueprint.add(BodyId::WORLD, free(geom, pos));
    }
    with(blueprint.build().unwrap(), values)
}

fn table() -> Geom {
    Geom::cuboid("table", [5.0, 1.0, 0.1]).pos([0.0, 0.0, -0.1])
}

fn cube(name: &str) -> Geom {
    Geom::cuboid(name, [0.1; 3])
}

#[test]
fn faces_that_just_touch_have_their_distance_and_normal() {
    let (sin, cos) = 0.7_f64.sin_cos();
    for gap in [0.0, 1e-12, -1e-12, 1e-8, -1e-8, -1e-3] {
        let apart = [(0.2 + gap) * cos, (0.2 + gap) * sin, 0.0];
        let cubes = scene([], [(cube("a"), [0.0; 3]), (cube("b"), apart)], &[("a.rz", 0.7), ("b.rz", 0.7)]);
        let got = value_and_slopes(&cubes, 0.0, "a+b.distance", "b.x,b.y");
        assert_near(&got[..1], &[gap], 0.0, 1e-13);
        assert_near(&got[1..], &[cos, sin], 0.0, 1e-6);
    }
}

#[test]
fn a_shallow_overlap_far_from_the_origin() {
    let bodies = [
        (Geom::cylinder("a", 0.5, 0.9), [100.0, 600.0, 0.0]),
        (Geom::cuboid("b", [0.05, 0.5, 0.7]), [100.53, 599.48, 0.0]),
    ];
    assert_near(&[scene([], bodies, &[]).get("a+b.distance").unwrap()], &[f64::hypot(0.48, 0.02) - 0.5], 0.0, 1e-8);
}

#[test]
fn the_nearest_points_lie_on_both_surfaces() {
    let bodies = [(Geom::sphere("a", 0.1), [0.0; 3]), (cube("b"), [0.4, 0.5, 0.0])];
    let nearest = scene([], bodies, &[]).nearest("a", "b").unwrap();
    assert_near(&[nearest.distance], &[0.4], 0.0, 1e-12);
    assert_near(&nearest.normal, &[0.6, 0.8, 0.0], 0.0, 1e-12);
    assert_near(nearest.points().as_flattened(), &[0.06, 0.08, 0.0, 0.3, 0.4, 0.0], 0.0, 1e-12);
}

#[test]
fn every_shape_rests_still_on_a_box() {
    for (geom, height) in [
        (Geom::cuboid("a", [0.1, 0.08, 0.06]), 0.06),
        (Geom::cylinder("a", 0.07, 0.1), 0.1),
        (Geom::cylinder("a", 0.07, 0.1).quat(LYING), 0.07),
        (Geom::capsule("a", 0.05, 0.1).quat(LYING), 0.05),
        (Geom::ellipsoid("a", [0.1, 0.08, 0.06]), 0.06),
    ] {
        let resting = scene([table()], [(geom, [0.3, 0.2, height])], &[]);
        assert_near(&final_values(&resting, 3.0, "a.x,a.z,a.rx,a.ry"), &[0.3, height, 0.0, 0.0], 0.0, 1e-6);
    }
}

#[test]
fn a_cylinder_rolls_down_at_two_thirds() {
    for ground in [Geom::plane("floor"), table()] {
        let rolling =
            scene([ground], [(Geom::cylinder("a", 0.1, 0.2).quat(LYING), [0.0, 0.0, 0.1])], &[("gravity.x", 3.0)]);
        assert_near(&final_values(&rolling, 1.0, "a.vx,a.z"), &[2.0, 0.1], 1e-6, 0.0);
    }
}

#[test]
fn torsional_and_rolling_friction_give_their_closed_forms() {
    let ball = |condim, values: &[(&str, f64)]| {
        scene([Geom::plane("floor")], [(Geom::sphere("a", 0.1).condim(condim), [0.0, 0.0, 0.1])], values)
    };
    let spinning = [("torsional_friction", 0.002), ("a.wz", 10.0)];
    let slowing = G / 0.004;
    assert_near(
        &value_and_slopes(&ball(4, &spinning), 1.0, "a.wz", "torsional_friction"),
        &[10.0 - 0.002 * slowing, -slowing],
        1e-6,
        0.0,
    );
    assert_near(&final_values(&ball(4, &spinning), 3.0, "a.wz"), &[0.0], 0.0, 1e-9);
    assert_near(&final_values(&ball(3, &spinning), 1.0, "a.wz"), &[10.0], 1e-9, 0.0);
    let (rolling, slowing) = ([("rolling_friction", 0.003), ("a.vx", 1.0), ("a.wy", 10.0)], G / 0.14);
    assert_near(
        &value_and_slopes(&ball(6, &rolling), 1.0, "a.vx", "rolling_friction"),
        &[1.0 - 0.003 * slowing, -slowing],
        1e-6,
        0.0,
    );
}

#[test]
fn a_stack_stands_with_the_heaviest_on_top() {
    for ratio in [1.0, 50.0, 1e4] {
        let masses = [0.0, 0.25, 0.5, 0.75, 1.0].map(|power| f64::powf(ratio, power));
        let boxes = (0..5).map(|i| (cube(&format!("b{i}")), [0.0, 0.0, 0.1 + 0.2 * f64::from(i)]));
        let mut stack = scene([Geom::plane("floor")], boxes, &[("friction", 0.6)]);
        masses.iter().enumerate().for_each(|(i, &mass)| stack.set(&format!("b{i}.mass_scale"), mass).unwrap());
        let load = G * masses.iter().sum::<f64>();
        assert_near(&final_values(&stack, 3.0, "b4.x,b4.z,b0+floor.force"), &[0.0, 0.9, load], 1e-6, 1e-6);
    }
}

#[test]
fn gradient_through_one_box_pushing_another() {
    let boxes = [(cube("a"), [0.0, 0.0, 0.1]), (cube("b"), [0.2, 0.0, 0.1])];
    let pushing = scene([Geom::plane("floor")], boxes, &[("friction", 0.0), ("a.fx", 4.0)]);
    assert_near(&value_and_slopes(&pushing, 1.0, "b.x", "a.fx,b.mass"), &[1.2, 0.25, -0.5], 1e-4, 0.0);
}

#[test]
fn gradients_through_a_tumble_of_each_shape_onto_a_box_match_differences() {
    let shapes = [
        cube("a"),
        Geom::capsule("a", 0.05, 0.1),
        Geom::cylinder("a", 0.07, 0.1),
        Geom::ellipsoid("a", [0.1, 0.08, 0.06]),
    ];
    for geom in shapes {
        let start =
            [("a.rx", 0.4), ("a.ry", 0.7), ("a.vx", 0.8), ("a.wz", 3.0), ("friction", 0.3), ("restitution", 0.4)];
        let tumble = scene([table()], [(geom.clone(), [0.0, 0.0, 0.25])], &start);
        let (of, wrt) = (
            tumble.quantities("a.x,a.z,a.wy").unwrap(),
            tumble.quantities("a.rx,a.scale,friction,restitution").unwrap(),
        );
        let report = GradientCheck::default().scene(&tumble, &Run::steps(150), &of, &wrt).unwrap();
        assert!(report.passed, "{:?}: {report:?}", geom.shape);
    }
}

#[test]
fn nothing_trips_on_the_seams_of_flush_tiles() {
    let tiles = || (0..12).map(|i| Geom::cuboid("", [0.25, 1.0, 0.1]).pos([0.5 * f64::from(i), 0.0, -0.1]));
    let lying = [Geom::cylinder("a", 0.1, 0.2), Geom::capsule("a", 0.1, 0.2)].map(|geom| geom.quat(LYING));
    for geom in [cube("a"), Geom::sphere("a", 0.1), Geom::cylinder("a", 0.1, 0.1)].into_iter().chain(lying) {
        for speed in [0.3, 1.0, 17.0] {
            let sliding = scene(tiles(), [(geom.clone(), [0.013, 0.0, 0.1])], &[("friction", 0.0), ("a.vx", speed)]);
            let got = final_values(&sliding, f64::min(5.0 / speed, 2.0), "a.vx,a.z,a.vz,a.ry");
            assert_near(&got, &[speed, 0.1, 0.0, 0.0], 0.0, 1e-6);
        }
    }
}

#[test]
fn a_step_that_is_not_flush_stops_a_sliding_box() {
    let kerb = Geom::cuboid("", [0.25, 1.0, 0.1]).pos([0.75, 0.0, -0.0999]);
    let sliding = scene([table(), kerb], [(cube("a"), [0.0, 0.0, 0.1])], &[("friction", 0.0), ("a.vx", 0.3)]);
    // It meets the kerb at x = 0.4 and rocks back off it. Unhindered it would reach 0.9.
    assert!(final_values(&sliding, 3.0, "a.x")[0] < 0.41);
}

#[test]
fn a_bullet_stops_at_a_thin_wall() {
    let bullets = [
        Geom::sphere("a", 0.01),
        Geom::cuboid("a", [0.01; 3]),
        Geom::capsule("a", 0.01, 0.02),
        Geom::cylinder("a", 0.01, 0.02),
    ];
    for (bullet, place) in bullets.iter().flat_map(|bullet| [0.7, 1.3, 2.0, 3.011].map(|place| (bullet, place))) {
        let wall = Geom::cuboid("wall", [0.001, 1.0, 1.0]).pos([place, 0.0, 0.0]);
        let shot =
            scene([wall], [(bullet.clone(), [0.0; 3])], &[("timestep", 0.01), ("gravity.z", 0.0), ("a.vx", 200.0)]);
        assert_near(&final_values(&shot, 0.1, "a.x"), &[place - 0.011], 0.0, 1e-6);
    }
}

#[test]
fn a_fast_spinning_rod_does_not_pass_a_peg() {
    for rod in [Geom::capsule("a", 0.005, 0.3).quat(LYING), Geom::cuboid("a", [0.005, 0.3, 0.005])] {
        for spin in [100.0, 250.0, 600.0] {
            let peg = Geom::capsule("peg", 0.005, 0.1).pos([0.25, 0.0, 0.0]);
            let start =
                [("timestep", 0.01), ("gravity.z", 0.0), ("friction", 0.0), ("restitution", 1.0), ("a.wz", spin)];
            let summary = simulate(&scene([peg], [(rod.clone(), [0.0; 3])], &start), 0.02);
            assert!(summary.impacts > 0 && summary.end.get("a.wz").unwrap() < 0.0, "at {spin} rad/s");
            assert_near(&[summary.energy.last], &[summary.energy.initial], 1e-6, 0.0);
        }
    }
}

#[test]
fn a_near_miss_is_not_deflected() {
    let posts = [Geom::sphere("", 0.1), cube(""), Geom::cylinder("", 0.1, 0.5)];
    for (post, speed) in posts.iter().flat_map(|post| [2.0, 50.0].map(|speed| (post, speed))) {
        let start = [("timestep", 0.01), ("gravity.z", 0.0), ("a.vx", speed)];
        let passing =
            scene([post.clone().pos([1.3, 0.0, 0.0])], [(Geom::sphere("a", 0.01), [0.0, 0.1105, 0.0])], &start);
        assert_near(&final_values(&passing, 1.0, "a.vx,a.vy"), &[speed, 0.0], 0.0, 1e-9);
    }
}

#[test]
fn an_impact_is_handed_on_to_a_body_that_was_out_of_reach() {
    let balls = [("a", 0.0), ("b", 0.3), ("c", 0.55)].map(|(name, x)| (Geom::sphere(name, 0.01), [x, 0.0, 0.0]));
    let start = [("timestep", 0.01), ("gravity.z", 0.0), ("restitution", 1.0), ("a.vx", 80.0)];
    let wall = Geom::cuboid("wall", [0.001, 1.0, 1.0]).pos([3.0, 0.0, 0.0]);
    let cradle = scene([wall], balls, &start);
    assert_near(&final_values(&cradle, 0.02, "a.x,b.x,c.x,c.vx"), &[0.28, 0.53, 1.64, 80.0], 1e-6, 0.0);
}

#[test]
fn a_hard_flat_landing_does_not_sink() {
    let summary = simulate(&scene([table()], [(cube("a"), [0.0, 0.0, 100.0])], &[("timestep", 1.0 / 60.0)]), 6.0);
    assert_near(&[summary.end.get("a.x").unwrap(), summary.end.get("a.z").unwrap()], &[0.0, 0.1], 0.0, 1e-6);
    assert!(summary.max_penetration < 1e-6);
}

#[test]
fn masks_decide_which_geoms_collide() {
    for (contype, rests) in [(2, true), (4, false)] {
        let ball = Geom::sphere("a", 0.1).contype(contype).conaffinity(0);
        let dropped = scene([table().contype(0).conaffinity(3)], [(ball, [0.0, 0.0, 0.1])], &[]);
        assert_near(&final_values(&dropped, 1.0, "a.z"), &[if rests { 0.1 } else { 0.1 - G / 2.0 }], 0.0, 1e-9);
    }
}

/// Mixed shapes at random orientations, in layers of `side` by `side` that are `spacing` apart.
fn scattered(count: usize, side: usize, spacing: f64) -> Scene {
    let mut random = ChaCha8Rng::seed_from_u64(5);
    let bodies = (0..count).map(|i| {
        let geom = [Geom::cuboid("", [0.045, 0.035, 0.03]), Geom::sphere("", 0.045), Geom::capsule("", 0.028, 0.036)]
            [i % 3]
            .clone();
        let place = |index: usize| (index % side) as f64 * spacing;
        let pos = [place(i) + random.random_range(0.0..0.01), place(i / side), 0.07 + 0.14 * (i / side / side) as f64];
        (geom.quat([(); 4].map(|()| random.random_range(-1.0..1.0))), pos)
    });
    scene([Geom::plane("floor")], bodies, &[("friction", 0.5)])
}

#[test]
fn a_pile_and_a_field_have_the_same_bits_on_any_number_of_threads() {
    for (crowd, steps) in [(scattered(48, 4, 0.14), 200), (scattered(144, 12, 0.3), 100)] {
        let on = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| crowd.simulate(&Run::steps(steps)).unwrap())
        };
        let (one, three) = (on(1), on(3));
        assert_eq!(one.end.state, three.end.state);
        assert!(one.max_penetration < 1e-3 && one.energy.last < one.energy.initial);
    }
}

#[test]
fn a_ball_that_meets_a_crowd_early_in_a_step_does_not_sink_in() {
    let row = (0..12).map(|i| (Geom::cuboid("", [0.05; 3]), [0.1001 * f64::from(i), 0.0, 0.05]));
    let ball = (Geom::sphere("ball", 0.04), [0.5, 0.0, 0.1407]);
    let values = [("friction", 0.5), ("ball.vy", 0.35), ("ball.vz", -3.0)];
    let crowd = scene([Geom::plane("floor")], row.chain([ball]), &values);
    // Half a step at that speed would take it 2.3 mm in.
    assert!(simulate(&crowd, 0.05).max_penetration < 1e-4);
    assert_near(&final_values(&crowd, 0.05, "ball.z,ball.vy,ball.vz"), &[0.14, 0.35 * 5.0 / 7.0, 0.0], 0.0, 1e-6);
    let [of, wrt] = ["ball.y,ball.vy", "ball.vy,ball.vz,ball.z"].map(|names| crowd.quantities(names).unwrap());
    let report = GradientCheck::new().scene(&crowd, &Run::steps(25), &of, &wrt).unwrap();
    assert!(report.passed, "{report}");
}
