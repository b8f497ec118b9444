//! The classic hard cases of rigid contact.

use std::f64::consts::{FRAC_PI_2, PI};

use stiction::{Blueprint, Body, BodyId, Geom, Inertial, Joint, Mesh, Scene};

use crate::common::{G, assert_near, ball, final_values, free, in_space, on_floor, simulate, with};

/// A turn about y, which tips the z axis towards x.
fn pitch(angle: f64) -> [f64; 4] {
    [(angle / 2.0).cos(), 0.0, (angle / 2.0).sin(), 0.0]
}

/// How far any body's position or quaternion has moved after a run.
fn movement(scene: &Scene, seconds: f64) -> f64 {
    let end = scene.simulate(&stiction::Run::seconds(scene, seconds).unwrap()).unwrap().end;
    end.state.qpos().iter().zip(scene.state.qpos()).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// No finite force lets this rod slide on. Its tip jams in one step, which keeps the angular momentum about it.
#[test]
fn painleves_rod_jams_without_a_collision() {
    let (half, radius, slope, speed) = (0.5, 1e-4, 2_f64.atan(), 3.0);
    let (moment, height) = (half * half / 3.0, half * slope.sin() + radius);
    let rod = Body::new("rod").pos([0.0, 0.0, height]).quat(pitch(slope - FRAC_PI_2)).joint(Joint::free());
    let rod = rod.inertial(Inertial::new(1.0, [moment, moment, 1e-4])).geom(Geom::capsule("rod", radius, half));
    let scene = with(on_floor([rod]), &[("rod.vx", speed), ("timestep", 1e-4)]);

    let jammed = simulate(&with(scene.clone(), &[("friction", 2.0)]), 1e-4);
    let spin = speed * height / (moment + half * half);
    assert_near(
        &[jammed.end.get("rod.wy").unwrap(), jammed.end.get("rod.vx").unwrap()],
        &[spin, spin * height],
        2e-3,
        0.0,
    );
    assert!(jammed.energy.last < jammed.energy.initial && jammed.impacts == 0);
    assert_near(&final_values(&with(scene, &[("friction", 0.5)]), 1e-4, "rod.vx"), &[speed], 1e-3, 0.0);
}

#[test]
fn newtons_cradle_passes_the_speed_on_across_gaps_and_shares_it_where_the_balls_touch() {
    let speeds = |gap: f64| {
        let place = |index: i32| f64::from(index) * (0.2 + gap) - if index == 0 { 0.05 } else { 0.0 };
        let balls = (0..5).map(|index| free(Geom::sphere(&format!("b{index}"), 0.1), [place(index), 0.0, 0.0]));
        let scene = with(in_space(balls), &[("restitution", 1.0), ("b0.vx", 1.0)]);
        final_values(&scene, 0.1, "b0.vx,b1.vx,b2.vx,b3.vx,b4.vx")
    };
    assert_near(&speeds(1e-7), &[0.0, 0.0, 0.0, 0.0, 1.0], 0.0, 1e-8);
    assert_near(&speeds(0.0), &[-0.6, 0.4, 0.4, 0.4, 0.4], 0.0, 1e-8);
}

#[test]
fn a_ball_bounces_to_rest_in_a_finite_time() {
    let (e, fall) = (0.8, (2.0 / G).sqrt());
    let (scene, rest) = (ball(&[("ball.z", 1.1), ("restitution", e)]), fall * (1.0 + e) / (1.0 - e));
    assert!(final_values(&scene, rest - 0.3, "energy")[0] > 0.1 * G + 1e-2);
    assert_near(&final_values(&scene, rest, "ball.z,ball.vz"), &[0.1, 0.0], 0.0, 1e-9);
}

/// A thin disc that rolls on its rim with its centre at rest goes round at `sqrt(4 g / (R sin tilt))`.
#[test]
fn a_spinning_coin_precesses_steadily() {
    let (radius, half, tilt) = (0.05, 1e-5, 0.3_f64);
    let (rate, height) = ((4.0 * G / (radius * tilt.sin())).sqrt(), radius * tilt.sin() + half * tilt.cos());
    let coin = free(Geom::cylinder("coin", radius, half), [0.0, 0.0, height]).quat(pitch(tilt));
    let lag = |timestep: f64| {
        let scene = with(on_floor([coin.clone()]), &[("coin.wx", -rate * tilt.sin()), ("timestep", timestep)]);
        let summary = simulate(&scene, 0.25);
        let kept = [summary.end.get("coin.z").unwrap(), summary.energy.last];
        assert_near(&kept, &[height, summary.energy.initial], 1e-2, 0.0);
        let [w, x, y, z] = [3, 4, 5, 6].map(|index| summary.end.state.qpos()[index]);
        (0.25 * rate - (y * z - w * x).atan2(x * z + w * y) + PI).rem_euclid(2.0 * PI) - PI
    };
    // A contact that travels round the rim is of first order in the timestep, so extrapolate to none. Longer steps are cut.
    let (coarse, fine) = (lag(5e-5), lag(2.5e-5));
    assert!(fine.abs() < 0.06 && (2.0 * fine - coarse).abs() < 0.01, "{coarse} and {fine} rad in two turns");
}

/// Half the length and half the thickness of a card, and its lean from the vertical.
const CARD: [f64; 3] = [0.045, 1.5e-4, 0.35];

/// Two cards that lean on each other above `[x, z]`, and their height.
fn gable([x, z]: [f64; 2]) -> ([Body; 2], f64) {
    let ([long, thin, lean], (sin, cos)) = (CARD, CARD[2].sin_cos());
    let card = |side: f64| {
        let place = [x + side * (long * sin + thin * cos), 0.0, z + long * cos + thin * sin];
        free(Geom::cuboid("", [thin, 0.03, long]), place).quat(pitch(-side * lean))
    };
    ([card(-1.0), card(1.0)], 2.0 * (long * cos + thin * sin))
}

#[test]
fn a_card_house_stands_by_friction_alone() {
    let least = CARD[2].tan() / 2.0;
    let pair = |friction: f64| {
        with(on_floor(gable([0.0, 0.0]).0), &[("floor+geom:1.friction", friction), ("floor+geom:2.friction", friction)])
    };
    assert!(movement(&pair(1.05 * least), 1.0) < 1e-6 && movement(&pair(0.9 * least), 1.0) > 0.01);

    let ((left, height), (right, _)) = (gable([-0.035, 0.0]), gable([0.035, 0.0]));
    let roof = free(Geom::cuboid("roof", [CARD[0], 0.03, CARD[1]]), [0.0, 0.0, height + CARD[1]]);
    let cards = [left, right, gable([0.0, height + 2.0 * CARD[1]]).0].into_iter().flatten().chain([roof]);
    let house = with(on_floor(cards), &[("friction", 0.6)]);
    assert!(movement(&house, 1.0) < 1e-6);
    assert_eq!(simulate(&house, 0.2).impacts, 0);
}

/// A round arch needs a thickness of at least 0.107 times its radius.
#[test]
fn an_arch_stands_if_it_is_thick_enough() {
    const STONES: u32 = 11;
    let arch = |thickness: f64| {
        let stone = |index: u32| {
            let corner = |k: u32| {
                let (angle, radius) =
                    (f64::from(index + k % 2) * PI / f64::from(STONES), 1.0 + thickness * (f64::from(k / 2 % 2) - 0.5));
                [radius * angle.cos(), 0.4 * f64::from(k / 4) - 0.2, radius * angle.sin()]
            };
            free(Geom::mesh("", Mesh::new(&Vec::from_iter((0..8).map(corner)), &[]).unwrap()), [0.0; 3])
        };
        on_floor((0..STONES).map(stone))
    };
    assert!(movement(&arch(0.13), 1.0) < 1e-6);
    assert!(movement(&arch(0.09), 1.0) > 0.01);
}

/// A square peg, 20 mm wide and 40 mm long, in a long hole that is 10 µm wider.
fn peg(values: &[(&str, f64)]) -> Scene {
    let (mut blueprint, wall) = (Blueprint::new(), 0.02 + 5e-6);
    for side in [-wall, wall] {
        blueprint.world().geoms.push(Geom::cuboid("", [0.01, 0.03, 1.0]).pos([side, 0.0, 0.0]));
        blueprint.world().geoms.push(Geom::cuboid("", [0.03, 0.01, 1.0]).pos([0.0, side, 0.0]));
    }
    blueprint.add(BodyId::WORLD, free(Geom::cuboid("peg", [0.01, 0.01, 0.02]), [0.0; 3]));
    with(blueprint.build().unwrap(), values)
}

#[test]
fn a_peg_falls_through_a_tight_hole_unless_a_torque_jams_it() {
    let rattling = peg(&[("friction", 0.0), ("restitution", 0.5), ("peg.vx", 0.1), ("peg.vy", 0.03)]);
    assert_near(&final_values(&rattling, 0.3, "peg.z"), &[-G * 0.3 * 0.3 / 2.0], 1e-4, 0.0);
    // A torque presses two edges on the walls, a peg's length apart, and their friction carries the weight or not.
    let (friction, length) = (0.3, 0.04);
    let jamming = G * length / (2.0 * friction);
    let speed =
        |share: f64| final_values(&peg(&[("friction", friction), ("peg.ty", share * jamming)]), 0.3, "peg.vz")[0];
    assert_near(&[speed(1.05), speed(0.5)], &[0.0, -0.5 * G * 0.3], 0.02, 1e-9);
}
