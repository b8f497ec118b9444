//! Derivatives that are smoothed while the motion stays exact.

use stiction::{Cost, Decision, Geom, GradientCheck, Mode, PlanOptions, Run, Scene, Task};

use crate::common::{G, assert_near, bits, block, free, gradient, on_floor, smoothed, value_and_slopes, with};

fn softened(mut scene: Scene, metres: f64) -> Scene {
    scene.params.set_gradient_smoothing(metres).unwrap();
    scene
}

fn finger_and_box() -> Scene {
    let bodies =
        [free(Geom::sphere("tip", 0.02), [0.0, 0.0, 0.02]), free(Geom::cuboid("box", [0.05; 3]), [0.09, 0.0, 0.05])];
    with(on_floor(bodies), &[("friction", 0.3), ("tip.vx", 0.05)])
}

#[test]
fn what_is_stuck_or_untouched_gets_a_gradient_and_keeps_its_motion() {
    let joint =
        "<mujoco><worldbody><body><joint name='j' frictionloss='1'/><geom size='0.1'/></body></worldbody></mujoco>";
    for (scene, of, wrt) in [
        (block(&[("friction", 0.4), ("block.fx", 3.0)]), "block.x", "block.fx"),
        (finger_and_box(), "box.x", "tip.x"),
        (Scene::from_xml(joint).unwrap(), "j.q", "j.tau"),
    ] {
        let (soft, run) = (softened(scene.clone(), 1e-4), Run::seconds(&scene, 0.2).unwrap());
        let (exact, [of, wrt]) = (gradient(&scene, 0.2, of, wrt), [of, wrt].map(|own| scene.quantities(own).unwrap()));
        let [forwards, backwards] =
            [Mode::Forward, Mode::Reverse].map(|mode| soft.grad_in(mode, &run, &of, &wrt).unwrap());
        assert_eq!(bits(&forwards.values), bits(&exact.values));
        assert!(exact.derivatives[(0, 0)].abs() < 1e-9 && forwards.derivatives[(0, 0)] > 1e-6, "{forwards:?}");
        assert_near(&[backwards.derivatives[(0, 0)]], &[forwards.derivatives[(0, 0)]], 1e-7, 0.0);
        assert_eq!(soft.jacobians(&[]).unwrap().next, scene.jacobians(&[]).unwrap().next);
        assert!(GradientCheck::new().scene(&soft, &run, &of, &wrt).is_err());
    }
}

#[test]
fn it_is_of_the_size_of_the_smoothed_motions_and_leaves_a_slide_alone() {
    let stuck = block(&[("friction", 0.4), ("block.fx", 1.0)]);
    let [soft, smooth] =
        [softened, smoothed].map(|change| value_and_slopes(&change(stuck.clone(), 1e-5), 0.3, "block.x", "block.fx"));
    assert!((0.2..5.0).contains(&(soft[1] / smooth[1])), "{soft:?} {smooth:?}");
    let sliding = softened(block(&[("friction", 0.4), ("block.vx", 3.0)]), 1e-3);
    assert_near(&value_and_slopes(&sliding, 0.3, "block.x", "friction")[1..], &[-0.045 * G], 1e-6, 0.0);
}

#[test]
fn it_frees_a_stuck_block_in_a_plan() {
    let mut task = Task::new(block(&[("friction", 0.4), ("timestep", 0.01)]), 0.5).unwrap();
    task.add_control(Decision::new("block.fx").min(-8.0).max(8.0).knots(3)).unwrap();
    task.add_cost(Cost::squared("block.x").target(0.2)).unwrap();
    let plan = task.optimize(&PlanOptions::default().gradient_smoothing(1e-3).samples(0)).unwrap();
    assert!(plan.goals_met && plan.cost < 1e-10, "{}", plan.cost);
}
