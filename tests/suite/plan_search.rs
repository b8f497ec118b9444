//! How a solve finds contact and the times of impacts, and what it says of its goals.

use stiction::{Code, Cost, Decision, Geom, Measure, Method, Plan, PlanOptions, Scene, Task, When};

use crate::common::{assert_near, bits, block, free, in_space, with};
use crate::plan::end;

fn codes(plan: &Plan) -> Vec<Code> {
    plan.diagnostics.iter().map(|own| own.code).collect()
}

fn guess(task: &Task) -> Plan {
    task.optimize(&PlanOptions::default().max_iterations(0).smoothing(0.0)).unwrap()
}

/// Two links in a vertical plane, with these actuators.
fn arm(actuators: &str) -> Scene {
    let link = "<geom type='capsule' fromto='0 0 0 0.3 0 0' size='0.02' contype='0'/>";
    Scene::from_xml(&format!(
        "<mujoco><compiler angle='radian'/><worldbody><body><joint name='a' axis='0 1 0' damping='0.2'/>{link}\
         <body pos='0.3 0 0' euler='0 0.8 0'><joint name='b' axis='0 1 0' damping='0.2'/>{link}<site name='tip' pos='0.3 0 0'/>\
         </body></body></worldbody><actuator>{actuators}</actuator></mujoco>"
    ))
    .unwrap()
}

#[test]
fn a_guess_passes_through_its_waypoints_by_servos_and_by_motors() {
    for kind in ["position kp='20' kv='1' forcerange='-9 9'", "motor gear='3'", "intvelocity kp='20' actrange='-3 3'"] {
        let scene = arm(&format!("<{kind} name='first' joint='a'/><{kind} name='second' joint='b'/>"));
        let mut task = Task::new(scene, 1.0).unwrap();
        task.add_control(Decision::new("*.u")).unwrap();
        task.add_cost(Cost::squared("tip.x")).unwrap();
        task.add_waypoint(1.0, &[("tip.x", 0.2), ("tip.z", -0.4)]).unwrap();
        task.add_waypoint(0.5, &[("tip.x", 0.4), ("tip.z", -0.1)]).unwrap();
        let plan = guess(&task);
        // An integrator cannot leap to the activation that holds the arm's weight at the start.
        let allowed = if kind.starts_with("int") { 0.1 } else { 0.01 };
        assert_near(&[end(&plan, "tip.x"), end(&plan, "tip.z")], &[0.2, -0.4], 0.0, allowed);
        assert_eq!(codes(&plan), []);
        task.add_waypoint(0.8, &[("tip.x", 2.0)]).unwrap();
        assert_eq!(codes(&guess(&task))[0], Code::WaypointMissed);
        assert!(task.add_waypoint(0.8, &[("tip.vx", 2.0)]).is_err() && task.add_waypoint(1.5, &[]).is_err());
    }
}

#[test]
fn a_quadruped_crouches_for_a_waypoint_on_its_trunk() {
    let scene = Scene::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/tasks/quadruped.xml")).unwrap();
    let height = scene.get("trunk.z").unwrap() - 0.06;
    let mut task = Task::new(scene, 1.0).unwrap();
    task.add_control(Decision::new("*.u").knots(21)).unwrap();
    task.add_cost(Cost::squared("trunk.z")).unwrap();
    task.add_waypoint(0.6, &[("trunk.z", height), ("trunk.x", 0.03)]).unwrap();
    let plan = guess(&task);
    assert_near(&[end(&plan, "trunk.z"), end(&plan, "trunk.x")], &[height, 0.03], 0.0, 0.015);
}

#[test]
fn sampling_finds_a_contact_that_no_gradient_does() {
    // Without smoothing, nothing tells the cue that there is a ball.
    let scene = in_space([free(Geom::sphere("cue", 0.1), [0.0; 3]), free(Geom::sphere("ball", 0.1), [0.5, 0.1, 0.0])]);
    let mut task = Task::new(with(scene, &[("timestep", 0.02), ("friction", 0.0), ("restitution", 0.9)]), 1.0).unwrap();
    for (speed, place, goal) in [("cue.vx", "ball.x", 1.0), ("cue.vy", "ball.y", 0.4)] {
        task.add_variable(Decision::new(speed).start(-0.1).min(-3.0).max(3.0)).unwrap();
        task.add_cost(Cost::squared(place).target(goal)).unwrap();
        task.add_cost(Cost::squared(speed).weight(1e-6).at(When::Throughout)).unwrap();
    }
    let options = PlanOptions::default().smoothing(0.0);
    let stalled = task.optimize(&options.clone().samples(0)).unwrap();
    assert!(stalled.converged() && !stalled.goals_met && codes(&stalled).contains(&Code::GoalUnmoved));
    for (seed, method) in [(0, Method::Auto), (1, Method::Auto), (2, Method::Sampling)] {
        let on = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| task.optimize(&options.clone().method(method).seed(seed))).unwrap()
        };
        let plan = on(3);
        assert!(plan.goals_met && plan.samples > 0 && plan.diagnostics.is_empty(), "{:?}", plan.warnings);
        assert_near(&[end(&plan, "ball.x"), end(&plan, "ball.y")], &[1.0, 0.4], 0.0, 1e-3);
        assert_eq!(bits([&plan.cost]), bits([&on(1).cost]));
    }
}

#[test]
fn a_plan_says_whether_each_goal_is_met() {
    let plan_for = |most: f64, tolerance: Option<f64>| {
        let mut task = Task::new(block(&[("friction", 0.4), ("timestep", 0.02)]), 0.5).unwrap();
        task.add_control(Decision::new("block.fx").min(-most).max(most).knots(3)).unwrap();
        task.add_cost(tolerance.into_iter().fold(Cost::squared("block.x").target(1.0), Cost::tolerance)).unwrap();
        task.add_cost(Cost::squared("block.fx").weight(1e-6).at(When::Throughout)).unwrap();
        let plan = task.optimize(&PlanOptions::default().samples(64)).unwrap();
        assert!(plan.converged() && plan.costs[1].met.is_none() && plan.costs[0].met == Some(plan.goals_met));
        plan
    };
    assert_eq!(codes(&plan_for(1.0, None)), [Code::GoalUnmoved, Code::GoalMissed]);
    assert_eq!(codes(&plan_for(5.0, None)), [Code::GoalUnmoved, Code::GoalMissed]);
    // Flat out it covers (10 - 0.4 g) / 8.
    let short = plan_for(10.0, None);
    assert!(codes(&short) == [Code::GoalMissed] && short.reason().contains("`block.x` misses"));
    assert_near(&[short.costs[0].miss, short.costs[0].allowed], &[0.2405, 0.05], 1e-3, 0.0);
    assert!(plan_for(10.0, Some(0.3)).goals_met && plan_for(20.0, None).goals_met);
}

#[test]
fn an_impact_moves_far_with_the_jump_of_its_controls() {
    // In continuous time the force is linear until the impact and zero after it. The least cost over the time, the normal
    // and the velocity of that impact is 0.311417, at 0.461 s.
    let scene =
        in_space([free(Geom::sphere("a", 0.2), [-1.0, -2.0, 0.0]), free(Geom::sphere("b", 0.2), [-1.0, -1.0, 0.0])]);
    let mut task =
        Task::new(with(scene, &[("timestep", 1.0 / 480.0), ("friction", 0.0), ("restitution", 1.0)]), 1.0).unwrap();
    for (force, start, place) in [("a.fx", 0.0, "b.x"), ("a.fy", 3.0, "b.y")] {
        task.add_control(Decision::new(force).start(start)).unwrap();
        task.add_cost(Cost::squared(force).weight(0.01).at(When::Throughout)).unwrap();
        task.add_cost(Cost::squared(place)).unwrap();
    }
    assert_near(&[task.optimize(&PlanOptions::default().method(Method::Ilqr)).unwrap().cost], &[0.311417], 1e-3, 0.0);
}

#[test]
fn a_goal_that_only_has_to_be_kept_is_judged_by_its_weight() {
    // The same force drives x to its target, and must leave the speed near zero. A steady force cannot do both.
    for (weight, met) in [(1e-6, None), (1.0, Some(false))] {
        let mut task = Task::new(in_space([free(Geom::sphere("a", 0.1).mass(1.0), [0.0; 3])]), 1.0).unwrap();
        task.add_variable(Decision::new("a.fx")).unwrap();
        task.add_cost(Cost::squared("a.x").target(1.0).weight(100.0)).unwrap();
        task.add_cost(Cost::squared(Measure::formula("velocity(a)")).weight(weight)).unwrap();
        let kept = task.optimize(&PlanOptions::default()).unwrap().costs.remove(1);
        assert_eq!((&*kept.name, kept.met), ("velocity(a) for a.vx", met));
    }
}
