//! Once its scratch has grown, a step asks for no memory.

use stiction::{Scene, Workspace, step};

#[test]
fn a_step_does_not_allocate() {
    for (name, steps) in
        [("cube", 300), ("stack", 100), ("pusher", 300), ("quadruped", 300), ("humanoid", 300), ("pile", 200)]
    {
        let mut scene =
            Scene::load(format!("{}/benches/mujoco/scenes/{name}.xml", env!("CARGO_MANIFEST_DIR"))).unwrap();
        scene.state.set_keyframe(&scene.model, "start").unwrap();
        let (mut work, mut state, mut counts) = (Workspace::new(&scene.model), scene.state.clone(), Vec::new());
        let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        // The same run again meets the same sizes. Some buffers swap their roles, so it takes a few to grow them all.
        for _ in 0..3 {
            state.clone_from(&scene.state);
            let mut growths = 0;
            for _ in 0..steps {
                let take = || assert!(step(&scene.model, &scene.params, &mut state, &mut work).is_ok());
                growths += one_thread.install(|| allocation_counter::measure(take)).count_total;
            }
            counts.push(growths);
        }
        assert!(counts[0] > 0 && counts[2] == 0, "{name}: {counts:?}");
    }
}
