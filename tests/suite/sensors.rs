//! Sensors against closed forms, and fits from them alone.

use stiction::{Code, Controls, FitOptions, Mode, Recording, Run, Scene, State};

use crate::common::{G, assert_near, block, final_values, simulate, with};
use crate::identify::{assert_found, fit, record, times, try_fit};

fn scene(world: &str, rest: &str, sensors: &str) -> Scene {
    let xml = format!(
        r#"<mujoco><compiler angle="radian"/><worldbody>{world}</worldbody>{rest}<sensor>{sensors}</sensor></mujoco>"#
    );
    Scene::from_xml(&xml).unwrap()
}

/// A sensor of each of some kinds, named after it.
fn each(kinds: &str, attached: &str) -> String {
    kinds.split(' ').map(|kind| format!(r#"<{kind} name="{kind}" {attached}/>"#)).collect()
}

const FLOOR: &str = r#"<geom name="floor" type="plane" size="1 1 1"/>"#;
const BOX: &str = r#"<freejoint/><geom name="b" type="box" size=".1 .1 .02" mass="2"/>"#;

/// A mass of 2 kg on a turntable, 0.5 m from its axis, which a motor drives.
fn turntable(sensors: &str) -> Scene {
    let tool = r#"<body name="tool" pos=".5 0 0"><site name="s"/><inertial pos="0 0 0" mass="2" diaginertia=".1 .1 .1"/></body>"#;
    let world = format!(
        r#"<body name="table"><joint name="j"/><site name="hub"/><inertial pos="0 0 0" mass="2" diaginertia=".4 .4 .4"/>{tool}</body>"#
    );
    scene(&world, r#"<option magnetic="1 0 2"/><actuator><motor name="m" joint="j" gear="2"/></actuator>"#, sensors)
}

#[test]
fn sensors_on_a_turntable_read_their_closed_forms() {
    let sensors = [
        each("accelerometer gyro velocimeter force torque magnetometer", r#"site="s""#),
        each("framepos framequat framexaxis framelinvel frameangvel framelinacc frameangacc", r#"objtype="site" objname="s""#),
        each("jointpos jointvel jointactuatorfrc", r#"joint="j""#),
        each("actuatorpos actuatorvel actuatorfrc", r#"actuator="m""#),
        each("subtreecom subtreelinvel subtreeangmom", r#"body="table""#),
        r#"<framelinvel name="relative" objtype="site" objname="s" reftype="site" refname="hub"/><gyro name="cut" site="s" cutoff="1"/>"#.to_owned(),
    ];
    let table = with(turntable(&sensors.concat()), &[("m.u", 1.5), ("timestep", 1e-5), ("j.q", 0.4), ("j.qd", 2.0)]);
    let ((sin, cos), (half_sin, half_cos)) = (0.4_f64.sin_cos(), 0.2_f64.sin_cos());
    let expected: [(&str, &[f64]); 24] = [
        ("accelerometer", &[-2.0, 1.5, G]),
        ("gyro", &[0.0, 0.0, 2.0]),
        ("velocimeter", &[0.0, 1.0, 0.0]),
        ("force", &[-4.0, 3.0, 2.0 * G]),
        ("torque", &[0.0, 0.0, 0.3]),
        ("magnetometer", &[cos, -sin, 2.0]),
        ("framepos", &[0.5 * cos, 0.5 * sin, 0.0]),
        ("framequat", &[half_cos, 0.0, 0.0, half_sin]),
        ("framexaxis", &[cos, sin, 0.0]),
        ("framelinvel", &[-sin, cos, 0.0]),
        ("frameangvel", &[0.0, 0.0, 2.0]),
        ("framelinacc", &[-2.0 * cos - 1.5 * sin, -2.0 * sin + 1.5 * cos, G]),
        ("frameangacc", &[0.0, 0.0, 3.0]),
        ("jointpos", &[0.4]),
        ("jointvel", &[2.0]),
        ("jointactuatorfrc", &[3.0]),
        ("actuatorpos", &[0.8]),
        ("actuatorvel", &[4.0]),
        ("actuatorfrc", &[1.5]),
        ("subtreecom", &[0.25 * cos, 0.25 * sin, 0.0]),
        ("subtreelinvel", &[-0.5 * sin, 0.5 * cos, 0.0]),
        ("subtreeangmom", &[0.0, 0.0, 1.5]),
        ("relative", &[0.0; 3]),
        ("cut", &[0.0, 0.0, 1.0]),
    ];
    for (name, values) in expected {
        assert_near(&final_values(&table, 1e-5, &format!("{name}.*")), values, 0.0, 2e-4);
    }
}

#[test]
fn sensors_feel_contact_and_have_gradients_in_both_modes() {
    let sites = r#"<site name="sole" type="box" size=".11 .11 .005" pos="0 0 -.02"/><site name="top" size=".01" pos="0 0 .02"/>"#;
    let sensors = r#"<touch name="sole" site="sole"/><touch name="top" site="top"/>"#.to_owned()
        + &each("accelerometer force torque", r#"site="top""#);
    let sliding = scene(&format!(r#"{FLOOR}<body name="b" pos="0 0 .02">{BOX}{sites}</body>"#), "", &sensors);
    let sliding = with(sliding, &[("friction", 0.3), ("b.vx", 2.0)]);
    // Nothing holds a free body but its contacts.
    assert_near(&final_values(&sliding, 0.1, "top.0,force.*,torque.*"), &[0.0; 7], 0.0, 1e-5);
    let [of, wrt] = ["sole.0,accelerometer.0", "b.mass,friction"].map(|names| sliding.quantities(names).unwrap());
    for mode in [Mode::Forward, Mode::Reverse] {
        let gradient = sliding.grad_in(mode, &Run::steps(50), &of, &wrt).unwrap();
        assert_near(gradient.values.as_slice().unwrap(), &[2.0 * G, -0.3 * G], 1e-5, 0.0);
        assert_near(&Vec::from_iter(gradient.derivatives), &[G, 0.0, 0.0, -G], 1e-5, 1e-6);
        assert_eq!(gradient.fast_steps, 50);
    }
}

#[test]
fn a_limit_and_an_equality_carry_their_loads() {
    let slider = |name: &str, more: &str| {
        format!(
            r#"<body name="{name}"><joint name="{name}" type="slide" {more}/><site name="{name}"/><geom size=".1" mass="3" contype="0"/></body>"#
        )
    };
    let sensors =
        each("jointlimitfrc jointlimitpos", r#"joint="a""#) + r#"<force name="a" site="a"/><force name="b" site="b"/>"#;
    let held = scene(
        &(slider("a", r#"range="0 1""#) + &slider("b", "")),
        r#"<equality><connect body1="b" anchor="0 0 0"/></equality>"#,
        &sensors,
    );
    assert_near(
        &final_values(&held, 0.02, "jointlimitfrc.0,jointlimitpos.0,a.2,b.2"),
        &[3.0 * G, 0.0, 3.0 * G, 0.0],
        1e-5,
        1e-5,
    );
}

#[test]
fn a_rangefinder_meets_the_nearest_shape_and_has_a_gradient() {
    let world = format!(
        r#"{FLOOR}<geom name="dome" size=".5" pos="3 0 0"/>
        <body name="b" pos="0 0 1">{BOX}<site name="down" euler="0 3.141592653589793 0"/><site name="up"/></body>"#
    );
    let hovering = scene(
        &world,
        r#"<option gravity="0 0 0"/>"#,
        r#"<rangefinder name="down" site="down"/><rangefinder name="up" site="up"/>"#,
    );
    assert_near(&final_values(&hovering, 0.002, "down.0,up.0"), &[1.0, -1.0], 1e-9, 0.0);
    let over_dome =
        crate::common::value_and_slopes(&with(hovering, &[("b.x", 3.3)]), 0.002, "down.0", "b.x,b.z,dome.radius");
    assert_near(&over_dome, &[0.6, 0.75, 1.0, -1.25], 1e-5, 0.0);
}

#[test]
fn other_sensors_are_named_in_one_warning_and_faulty_ones_are_refused() {
    let [warning] = &turntable(r#"<clock/><e_kinetic/><clock/>"#).diagnostics()[..] else { panic!() };
    assert!(warning.code == Code::Scene && warning.message.contains("<clock>, <e_kinetic>"), "{warning:?}");
    let message =
        Scene::from_xml(r#"<mujoco><sensor><gyro name="g" site="none"/></sensor></mujoco>"#).unwrap_err().to_string();
    assert!(message.contains("`none`") && message.contains("`g`"), "{message}");
    assert!(turntable(&each("gyro", r#"site="s""#)).quantities("gyro.3").unwrap_err().to_string().contains("0 to 2"));
}

#[test]
fn a_state_that_was_stored_without_sensors_serves_a_scene_with_them() {
    let mut table = with(turntable(&each("frameangacc", r#"objtype="site" objname="s""#)), &[("m.u", 1.5)]);
    let stored = serde_json::to_string(&with(turntable(""), &[("m.u", 1.5)]).state).unwrap();
    table.state = serde_json::from_str::<State>(&stored).unwrap();
    let [of, wrt] = ["frameangacc.2", "m.u"].map(|names| table.quantities(names).unwrap());
    for mode in [Mode::Forward, Mode::Reverse] {
        let gradient = table.grad_in(mode, &Run::steps(3), &of, &wrt).unwrap();
        assert_near(&[gradient.values[0], gradient.derivatives[(0, 0)]], &[3.0, 2.0], 1e-6, 0.0);
    }
}

#[test]
fn contacts_have_their_forces_and_say_whether_they_stick() {
    for (speed, push, friction) in [(0.0, 1.0, -1.0), (2.0, 0.0, -0.3 * G)] {
        let contacts =
            simulate(&block(&[("friction", 0.3), ("block.vx", speed), ("block.fx", push)]), 0.02).end.contacts();
        let total = [0, 1, 2].map(|axis| contacts.iter().map(|own| own.force[axis]).sum());
        assert_near(&total, &[friction, 0.0, G], 1e-6, 1e-6);
        assert!(contacts.len() == 4 && contacts.iter().all(|own| own.sticks == (speed == 0.0)));
    }
}

#[test]
fn a_wrist_sensor_alone_weighs_a_payload() {
    let sensors = each("force torque", r#"site="s""#);
    let truth = with(turntable(&sensors), &[("tool.mass", 2.7), ("tool.cx", 0.04), ("tool.cz", -0.03), ("m.u", 1.0)]);
    let (of, mut rows) = (truth.quantities("m.u,force.*,torque.*").unwrap(), Vec::new());
    truth.simulate_with(&Run::steps(500), |sample| sample.read(&of).map(|row| rows.push(row))).unwrap();
    let column =
        |log: Recording, index: usize| log.column(of[index].clone(), rows.iter().map(|row| row[index])).unwrap();
    let log = (0..of.len()).fold(Recording::new("wrist", times(501, 500.0)).unwrap(), column);
    assert_found(&fit(&turntable(&sensors), &[log], &["tool.mass", "tool.cx", "tool.cz"]), &[2.7, 0.04, -0.03], 1e-4);
}

/// The turntable under a torque of `2 sin(5 t)`, with a unit inertia and this damping: its angle and its speed.
fn driven(damping: f64, time: f64) -> [f64; 2] {
    let (size, fade, (sin, cos)) = (2.0 / (damping * damping + 25.0), (-damping * time).exp(), (5.0 * time).sin_cos());
    [
        size * (damping * (1.0 - cos) / 5.0 - sin + 5.0 * (1.0 - fade) / damping),
        size * (damping * sin - 5.0 * cos + 5.0 * fade),
    ]
}

#[test]
fn a_columns_gain_and_delay_are_fitted() {
    let table = turntable(&each("gyro", r#"site="s""#));
    // A held command acts half a row late.
    let command = |time: f64| (5.0 * (time + 0.002)).sin();
    let log = |row: &dyn Fn(f64) -> [f64; 3]| record(&table, &times(500, 250.0), ["m.u", "j.q", "gyro.2"], row);
    let late = log(&|time| [command(time), driven(0.7, time)[0], 1.1 * driven(0.7, time - 0.013)[1] + 0.02]);
    let found = fit(&table, &[late], &["j.damping=0.3", "gyro.2.gain", "gyro.2.delay", "gyro.2.offset"]);
    assert_found(&found, &[0.7, 1.1, 0.013, 0.02], 2e-3);
    assert!(found.to_html(&table, &[log(&|_| [0.0; 3])]).is_ok());
    let early = log(&|time| [3.0 * command(time + 0.02), 2.0 * driven(0.7, time)[0], driven(0.7, time)[1]]);
    assert_found(
        &fit(&table, &[early], &["j.damping=0.3", "m.u.gain=2", "m.u.delay", "j.q.gain"]),
        &[0.7, 3.0, 0.02, 2.0],
        0.01,
    );
}

#[test]
fn a_log_that_was_read_before_its_command_can_say_so() {
    let table = turntable("");
    let command = |time: f64| if time < 0.0 { 0.0 } else { (time * 100.0).round() % 3.0 - 1.0 };
    let log =
        [record(&table, &times(40, 100.0), ["m.u", "m.force"], |time| [command(time), 1.2 * command(time - 0.01)])];
    let [after, before] = [false, true].map(|is_first| {
        try_fit(&table, &log, &["m.force.gain"], &FitOptions::default().read_before_command(is_first))
            .unwrap()
            .parameters[0]
            .value
    });
    assert!((before - 1.2).abs() < 0.01 && (after - 1.2).abs() > 0.5, "{before} {after}");
}

#[test]
fn a_legged_robots_height_comes_from_its_joints_and_the_floor() {
    let robot = Scene::from_xml(include_str!("../../examples/tasks/quadruped.xml")).unwrap();
    let crouch = |scene: &mut Scene, ending: &str| {
        for (joint, angle) in [("hip", 0.3), ("knee", -0.6)] {
            scene
                .quantities(&format!("*_{joint}.{ending}"))
                .unwrap()
                .iter()
                .for_each(|own| scene.set(own.name(), angle).unwrap());
        }
    };
    let mut truth = with(robot.clone(), &[("trunk.mass", 6.5)]);
    crouch(&mut truth, "u");
    let truth = simulate(&truth, 2.0).end;
    assert!(truth.get("trunk.z").unwrap() < 0.28);
    let (of, mut rows) = (truth.quantities("*.u,joint:*.q,accelerometer.*").unwrap(), Vec::new());
    let knees = truth.quantities("*_knee.u").unwrap().into_iter().map(|own| (own, vec![-0.5]));
    let run = Run::steps(100).controls(Controls::new(&truth.model, [2.1], knees).unwrap());
    truth.simulate_with(&run, |sample| sample.read(&of).map(|row| rows.push(row))).unwrap();
    let column =
        |log: Recording, index: usize| log.column(of[index].clone(), rows.iter().map(|row| row[index])).unwrap();
    let log = (0..of.len()).fold(Recording::new("crouch", times(101, 200.0)).unwrap(), column);
    assert_found(&fit(&robot, &[log], &["trunk.mass"]), &[6.5], 0.01);
}
