//! Batches, and the command that times the calls which they are made of.

use std::process::Command;

use serde_json::Value;
use stiction::{Controls, Error, Member, Quantity, Run, Scene, Term};

use crate::common::{G, assert_near, ball, bits, block, on_floor};

const STEPS: usize = 200;

/// Members that differ in start, in parameters and in controls, each with the scene that it stands for.
fn varied() -> (Vec<Scene>, Vec<Member>) {
    let vary = |k: usize| {
        let x = k as f64;
        let scene = ball(&[("ball.z", 0.1 + 0.02 * x), ("ball.vx", 1.0 + x), ("friction", 0.1 + 0.05 * x)]);
        let push = (Quantity::parse(&scene.model, "ball.fy").unwrap(), vec![x, -x]);
        let run = Run::steps(STEPS).controls(Controls::new(&scene.model, [0.0, 0.1], [push]).unwrap());
        let member = Member::new(&scene, &run);
        (scene, member)
    };
    (0..7).map(vary).unzip()
}

#[test]
fn each_member_has_the_bits_that_it_gives_alone_for_any_thread_count() {
    let (scenes, members) = varied();
    let model = &scenes[0].model;
    let [of, wrt] = ["ball.x,ball.y", "friction,ball.vx"].map(|names| scenes[0].quantities(names).unwrap());
    let cost = [Term::new(STEPS / 2, of[1].clone(), 2.0), Term::new(STEPS, of[0].clone(), 1.0)];
    for threads in [1, 2, 5] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let summaries = pool.install(|| model.simulate_batch(&members));
        let gradients = pool.install(|| model.grad_batch(&members, &of, &wrt));
        let sweeps = pool.install(|| model.reverse_batch(&members, &cost, &wrt));
        for (k, (scene, Member { run, .. })) in scenes.iter().zip(&members).enumerate() {
            assert_eq!(summaries[k].as_ref().unwrap().end.state, scene.simulate(run).unwrap().end.state);
            let alone = scene.grad(run, &of, &wrt).unwrap();
            assert_eq!(bits(&gradients[k].as_ref().unwrap().derivatives), bits(&alone.derivatives));
            let (sweep, alone) = (sweeps[k].as_ref().unwrap(), scene.reverse(run, &cost, &wrt).unwrap());
            assert_eq!(bits(&sweep.by_state), bits(&alone.by_state));
            assert_eq!(bits(&sweep.by_quantity), bits(&alone.by_quantity));
        }
    }
}

#[test]
fn a_batch_over_friction_follows_the_closed_form_of_a_slide() {
    let (scene, frictions) = (block(&[("block.vx", 1.0)]), [0.3, 0.4, 0.5]);
    let mut members = vec![Member::new(&scene, &Run::steps(STEPS)); frictions.len()];
    members.iter_mut().zip(frictions).for_each(|(member, mu)| member.set(&scene.model, "friction", mu).unwrap());
    let [of, wrt] = ["block.x", "friction"].map(|name| scene.quantities(name).unwrap());
    for (gradient, mu) in scene.model.grad_batch(&members, &of, &wrt).into_iter().zip(frictions) {
        let (gradient, distance) = (gradient.unwrap(), 1.0 / (2.0 * mu * G));
        assert_near(&[gradient.values[0], gradient.derivatives[[0, 0]]], &[distance, -distance / mu], 1e-2, 0.0);
    }
}

#[test]
fn a_failed_member_is_named_and_loses_no_other() {
    let (scenes, mut members) = varied();
    let (model, of) = (&scenes[0].model, scenes[0].quantities("ball.x").unwrap());
    members[1].set(model, "ball.mass", 1e-300).unwrap();
    members[1].set(model, "ball.fz", 1e29).unwrap();
    members[4] = Member::new(&on_floor([]), &Run::steps(STEPS));
    let cost = [Term::new(STEPS, of[0].clone(), 1.0)];
    for errors in [
        Vec::from_iter(model.simulate_batch(&members).into_iter().map(Result::err)),
        Vec::from_iter(model.grad_batch(&members, &of, &of).into_iter().map(Result::err)),
        Vec::from_iter(model.reverse_batch(&members, &cost, &[]).into_iter().map(Result::err)),
    ] {
        assert!(matches!(&errors[1], Some(Error::Run(text)) if text.starts_with("member 1: ")), "{errors:?}");
        assert!(matches!(&errors[4], Some(Error::Input(text)) if text.contains("another model")), "{errors:?}");
        assert_eq!(errors.iter().filter(|error| error.is_none()).count(), members.len() - 2);
    }
    assert!(model.simulate_batch(&[]).is_empty());
}

#[test]
fn bench_reports_each_time_and_refuses_an_empty_run() {
    let scene = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/slide.xml");
    let bench = |options: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stiction"));
        command.args(["bench", scene, "--json"]).args(options.split(' ')).output().unwrap()
    };
    let [all, only] = ["--steps 20 --wrt friction,block.mass", "--steps 20 --only step"]
        .map(|line| serde_json::from_slice::<Value>(&bench(line).stdout).unwrap());
    for field in ["step_us", "jacobian_us", "reverse_us"] {
        assert!(all[field].as_f64().unwrap() > 0.0);
        assert_eq!(only.get(field).is_some(), field == "step_us");
    }
    assert_eq!((all["mean_contacts"].as_f64(), all["unconverged_steps"].as_u64()), (Some(4.0), Some(0)));
    assert!(all["fast_share"] == 1.0 && all["setup_us"]["reverse"].as_f64().unwrap() > 0.0);
    assert_eq!(bench("--wrt block.mas").status.code(), Some(2));
    assert_eq!(bench("--steps 0").status.code(), Some(2));
}
