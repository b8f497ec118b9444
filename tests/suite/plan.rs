//! Trajectory optimisation against closed forms.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rand::{Rng, SeedableRng};
use stiction::{
    Constraint, Cost, Decision, Ending, Function, Geom, Measure, Method, Plan, PlanOptions, Real, Run, Scene, Task,
    When,
};

use crate::common::{G, assert_near, ball, bits, block, free, in_space, with};

pub const METHODS: [Method; 2] = [Method::Ilqr, Method::Lbfgs];

pub fn mass() -> Scene {
    let mut scene = in_space([free(Geom::sphere("m", 0.1), [0.0; 3])]);
    scene.set("timestep", 0.02).unwrap();
    scene
}

pub fn equal(of: impl Into<Measure>, value: f64) -> Constraint {
    Constraint::new(of).min(value).max(value)
}

/// Moves 1 kg by this distance in 1 s, from rest to rest, with the least integral of the squared force.
fn transfer(force: Decision, distance: f64) -> Task {
    let mut task = Task::new(mass(), 1.0).unwrap();
    task.add_control(force).unwrap();
    task.add_cost(Cost::squared("m.fx").at(When::Throughout)).unwrap();
    task.add_constraint(equal("m.x", distance)).unwrap();
    task.add_constraint(equal("m.vx", 0.0)).unwrap();
    task
}

#[track_caller]
pub fn solved(task: &Task, method: Method) -> Plan {
    let plan = task.optimize(&PlanOptions::default().method(method)).unwrap();
    assert!(plan.converged(), "{method}: {}", plan.reason());
    plan
}

pub fn end(plan: &Plan, name: &str) -> f64 {
    plan.scene.simulate(&plan.run).unwrap().end.get(name).unwrap()
}

#[test]
fn the_least_effort_transfer_is_a_ramp() {
    for method in [Method::Ilqr, Method::Lbfgs, Method::LbfgsDifferences] {
        for force in [Decision::new("m.fx"), Decision::new("m.fx").knots(4)] {
            let plan = solved(&transfer(force, 1.0), method);
            assert_near(&[plan.cost], &[12.0], 1e-3, 0.0);
            let ramp = Vec::from_iter((0..50).map(|step| 6.0 - 12.0 * (step as f64 + 0.5) / 50.0));
            assert_near(&plan.controls[0].values, &ramp, 0.0, 0.05);
        }
    }
}

#[test]
fn bounds_hold_and_the_methods_agree() {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(3);
    for _ in 0..5 {
        // Under 4 m/s² for each metre it cannot be done, and over 6 the bound is idle.
        let distance = random.random_range(0.1..3.0);
        let most = distance * random.random_range(4.2..5.8);
        let task = transfer(Decision::new("m.fx").min(-most).max(most), distance);
        let plans = METHODS.map(|method| solved(&task, method));
        // The force is a ramp, clipped outside a span of this half-width about the middle.
        let half = (0.75 - 3.0 * distance / most).sqrt();
        for plan in plans {
            assert_eq!(plan.controls[0].values.iter().fold(0.0_f64, |top, u| top.max(u.abs())), most);
            assert_near(&[plan.cost], &[most * most * (1.0 - 4.0 * half / 3.0)], 3e-3, 0.0);
        }
    }
}

#[test]
fn a_constraint_holds_throughout() {
    // Bryson and Denham's problem: turn round within l. The integral is 8 / (9 l).
    let mut task = Task::new(with(mass(), &[("m.vx", 1.0), ("timestep", 0.01)]), 1.0).unwrap();
    task.add_control(Decision::new("m.fx")).unwrap();
    task.add_cost(Cost::squared("m.fx").at(When::Throughout)).unwrap();
    task.add_constraint(Constraint::new("m.x").max(0.125).at(When::Throughout)).unwrap();
    task.add_constraint(equal("m.x", 0.0)).unwrap();
    task.add_constraint(equal("m.vx", -1.0)).unwrap();
    for method in METHODS {
        assert_near(&[solved(&task, method).cost], &[8.0 / (9.0 * 0.125)], 3e-3, 0.0);
    }
}

#[test]
fn a_start_and_a_parameter_are_found_together() {
    // A slide from 2 m/s at a friction of 0.4.
    let mut task = Task::new(block(&[]), 0.8).unwrap();
    task.add_variable(Decision::new("block.vx").start(1.0)).unwrap();
    task.add_variable(Decision::new("friction").start(0.2)).unwrap();
    task.add_cost(Cost::squared("block.x").target(0.4 - 0.02 * 0.4 * G).at(When::Time(0.2))).unwrap();
    task.add_cost(Cost::squared("block.x").target(2.0 / (0.4 * G))).unwrap();
    for method in METHODS {
        assert_near(&Vec::from_iter(solved(&task, method).variables.iter().map(|own| own.1)), &[2.0, 0.4], 1e-3, 0.0);
    }
}

#[test]
fn a_throw_is_aimed_through_a_bounce() {
    let mut task = Task::new(ball(&[("ball.z", 1.1), ("restitution", 0.8)]), 0.5).unwrap();
    task.add_variable(Decision::new("ball.vz").start(-2.0)).unwrap();
    let (impact, speed) = (((16.0 + 2.0 * G).sqrt() - 4.0) / G, (16.0 + 2.0 * G).sqrt());
    let height = 0.1 + 0.8 * speed * (0.5 - impact) - 0.5 * G * (0.5 - impact).powi(2);
    task.add_cost(Cost::squared("ball.z").target(height)).unwrap();
    for method in METHODS {
        assert_near(&[solved(&task, method).variables[0].1], &[-4.0], 1e-4, 0.0);
    }
}

#[test]
fn a_contact_force_is_a_goal() {
    let mut task = Task::new(block(&[]), 0.1).unwrap();
    task.add_control(Decision::new("block.fz").knots(3)).unwrap();
    task.add_cost(Cost::squared("block.fz").at(When::Throughout)).unwrap();
    task.add_constraint(Constraint::new("block+floor.force").max(4.0).at(When::Throughout)).unwrap();
    for method in METHODS {
        assert_near(&solved(&task, method).controls[0].values, &[G - 4.0; 50], 1e-3, 0.0);
    }
}

#[test]
fn a_distance_keeps_a_path_round_an_obstacle() {
    let mut scene =
        in_space([free(Geom::sphere("m", 0.1), [0.0; 3]), free(Geom::sphere("rock", 0.1), [0.5, 0.02, 0.0])]);
    scene.set("timestep", 0.02).unwrap();
    let mut task = Task::new(scene, 1.0).unwrap();
    for (force, place, goal) in [("m.fx", "m.x", 1.0), ("m.fy", "m.y", 0.0)] {
        task.add_control(Decision::new(force).knots(10)).unwrap();
        task.add_cost(Cost::squared(force).at(When::Throughout)).unwrap();
        task.add_constraint(equal(place, goal)).unwrap();
    }
    task.add_constraint(Constraint::new("m+rock.distance").min(0.1).at(When::Throughout)).unwrap();
    let plan = solved(&task, Method::Auto);
    assert_near(&[end(&plan, "m.x"), end(&plan, "rock.x"), plan.constraints[2].value], &[1.0, 0.5, 0.1], 0.0, 1e-4);
}

#[test]
fn a_stuck_block_is_freed_by_smoothing() {
    let mut task = Task::new(block(&[("friction", 0.4), ("timestep", 0.01)]), 1.0).unwrap();
    task.add_control(Decision::new("block.fx").min(-8.0).max(8.0).knots(10)).unwrap();
    task.add_cost(Cost::squared("block.fx").at(When::Throughout)).unwrap();
    task.add_constraint(equal("block.x", 0.5)).unwrap();
    for method in METHODS {
        assert_near(&[end(&solved(&task, method), "block.x")], &[0.5], 0.0, 1e-4);
    }
}

#[test]
fn a_function_of_any_scalar_is_a_goal() {
    struct Radius;
    impl Function for Radius {
        fn evaluate<T: Real>(&self, _: f64, at: &[T]) -> T {
            ((at[0] - 3.0) * (at[0] - 3.0) + (at[1] - 4.0) * (at[1] - 4.0)).sqrt()
        }
    }
    // The nearest point of a circle.
    let mut task = Task::new(mass(), 1.0).unwrap();
    for name in ["m.vx", "m.vy"] {
        task.add_variable(Decision::new(name)).unwrap();
        task.add_cost(Cost::squared(name)).unwrap();
    }
    task.add_constraint(Constraint::new(Measure::function("radius", ["m.x", "m.y"], Radius)).max(1.0)).unwrap();
    for method in METHODS {
        let plan = solved(&task, method);
        assert_near(&[end(&plan, "m.x"), end(&plan, "m.y")], &[2.4, 3.2], 1e-3, 0.0);
    }
}

#[test]
fn an_infeasible_task_gives_its_nearest_plan() {
    let mut task = Task::new(mass(), 1.0).unwrap();
    task.add_control(Decision::new("m.fx").min(-1.0).max(1.0)).unwrap();
    task.add_constraint(Constraint::new("m.x").min(2.0)).unwrap();
    for method in METHODS {
        let plan = task.optimize(&PlanOptions::default().method(method)).unwrap();
        assert_eq!(plan.ending, Ending::Infeasible);
        assert_near(&[plan.max_violation], &[1.5], 1e-9, 0.0);
        assert!(plan.reason().contains("`m.x`") && plan.reason().contains("by 1.5"));
    }
}

#[test]
fn a_solve_says_when_it_was_cut_short() {
    let task = transfer(Decision::new("m.fx"), 1.0);
    assert_eq!(task.optimize(&PlanOptions::default().max_iterations(1)).unwrap().ending, Ending::IterationLimit);
    let flag = Arc::new(AtomicBool::new(false));
    let options =
        PlanOptions::default().stop_on(flag.clone()).on_progress(move |_| flag.store(true, Ordering::Relaxed));
    let plan = task.optimize(&options).unwrap();
    assert!(plan.ending == Ending::Interrupted && plan.history.len() <= 2 && plan.max_violation < 1.0);
}

#[test]
fn restarts_give_the_same_bits_on_any_number_of_threads() {
    let mut task = Task::new(block(&[("friction", 0.4), ("timestep", 0.02)]), 0.5).unwrap();
    task.add_control(Decision::new("block.fx").min(-8.0).max(8.0).knots(5)).unwrap();
    task.add_cost(Cost::squared("block.x").target(0.1)).unwrap();
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let plan = pool.install(|| task.optimize(&PlanOptions::default().restarts(3).seed(7))).unwrap();
        assert!(plan.cost < 1e-10);
        bits(&plan.controls[0].values)
    };
    assert_eq!(on(1), on(3));
}

#[test]
fn a_receding_horizon_tracks_a_reference_despite_a_wrong_mass() {
    let mut task = Task::new(mass(), 0.4).unwrap();
    task.add_control(Decision::new("m.fx")).unwrap();
    let reference = (0..300).map(|row| 0.01 * row as f64).map(|time| (time, 1.0 - time.cos()));
    task.add_cost(Cost::squared("m.x").reference(reference).weight(1e5)).unwrap();
    task.add_cost(Cost::squared("m.fx").at(When::Throughout)).unwrap();
    let (mut world, mut plan) = (with(mass(), &[("m.mass", 1.5)]), solved(&task, Method::Auto));
    for _ in 0..50 {
        world = world.simulate(&Run::steps(2).controls(plan.run.controls.clone())).unwrap().end;
        plan = task.replan(&world.state, &plan, &PlanOptions::default().max_iterations(3)).unwrap();
    }
    assert_near(&[world.state.time(), world.get("m.x").unwrap()], &[2.0, 1.0 - 2.0_f64.cos()], 0.0, 5e-3);
}
