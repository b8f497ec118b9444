//! Seeded random trees: one algorithm against another, and the laws of conservation.

use nalgebra::{DMatrix, DVector, Matrix3, Quaternion, UnitQuaternion, Vector3};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{
    Activation, Actuator, Blueprint, Body, BodyId, Geom, GradientCheck, Inertial, Joint, JointKind, Run, Scene, Site,
    Tendon, Transmission,
};

use crate::common::{assert_near, simulate, with};

/// The step of a central difference (m or rad).
const NUDGE: f64 = 1e-5;

/// The joints that a body may have. None of these sets is redundant.
const JOINTS: [&[JointKind]; 8] = {
    use JointKind::{Ball, Hinge, Slide};
    [&[Hinge], &[Slide], &[Ball], &[Hinge, Hinge], &[Slide, Hinge], &[Slide, Ball], &[Hinge, Slide, Hinge], &[]]
};

/// A tree of bodies `b0`, `b1`, .. with joints `j0`, `j1`, .., both in the order of the state.
struct Tree {
    rng: ChaCha8Rng,
    blueprint: Blueprint,
    inertials: Vec<Inertial>,
    joints: Vec<Joint>,
    has_free_root: bool,
    damping: f64,
}

impl Tree {
    fn new(seed: u64, has_free_root: bool, damping: f64) -> Self {
        let (rng, blueprint) = (ChaCha8Rng::seed_from_u64(seed), Blueprint::new());
        let mut tree = Self { rng, blueprint, inertials: Vec::new(), joints: Vec::new(), has_free_root, damping };
        tree.blueprint.contact = false;
        tree.grow(BodyId::WORLD, 0);
        tree
    }

    fn numbers<const N: usize>(&mut self, most: f64) -> [f64; N] {
        std::array::from_fn(|_| self.rng.random_range(-most..most))
    }

    fn grow(&mut self, parent: BodyId, depth: usize) {
        let [ixx, iyy, izz] = self.numbers(0.005).map(|x| 0.02 + x);
        let [ixy, ixz, iyz] = self.numbers(0.001);
        let inertial = Inertial::new(self.rng.random_range(0.5..2.0), [0.0; 3]);
        let inertial = inertial.inertia([ixx, iyy, izz, ixy, ixz, iyz]).center(self.numbers(0.1));
        let index = self.inertials.len();
        let mut body = Body::new(&format!("b{index}")).pos(self.numbers(0.3)).quat(self.numbers(1.0));
        body = body.inertial(inertial).site(Site::new(&format!("s{index}"), self.numbers(0.1)));
        self.inertials.push(inertial);
        let kinds = match depth {
            0 if self.has_free_root => &[JointKind::Free],
            0 => JOINTS[self.rng.random_range(0..JOINTS.len() - 1)],
            _ => JOINTS[self.rng.random_range(0..JOINTS.len())],
        };
        for &kind in kinds {
            let mut joint = Joint::hinge(&format!("j{}", self.joints.len()), self.numbers(1.0));
            joint.kind = kind;
            if kind != JointKind::Free {
                let [stiffness, armature, damping] = self.numbers(1.0).map(f64::abs);
                joint = joint.pos(self.numbers(0.1)).stiffness(1.0 + 5.0 * stiffness).armature(0.01 + 0.02 * armature);
                joint = joint.damping(self.damping * damping);
            }
            self.joints.push(joint.clone());
            body = body.joint(joint);
        }
        let id = self.blueprint.add(parent, body);
        for _ in 0..if depth < 3 { self.rng.random_range(1..=2) } else { 0 } {
            self.grow(id, depth + 1);
        }
    }

    /// The scene at a random state.
    fn scene(&mut self) -> Scene {
        let scene = self.blueprint.clone().build().unwrap();
        let [turn, speed] =
            [0.5, 1.0].map(|most| DVector::from_fn(scene.model.nv(), |_, _| self.rng.random_range(-most..most)));
        self.moved(&scene, &turn, &speed)
    }

    /// The joint of each velocity.
    fn dofs(&self) -> Vec<&Joint> {
        let widths = self.joints.iter().map(|joint| (joint, layout(joint.kind)));
        widths.flat_map(|(joint, (straight, turns))| vec![joint; straight + 3 * usize::from(turns)]).collect()
    }

    /// The scene after a move of `change` along its velocities, with new velocities.
    fn moved(&self, scene: &Scene, change: &DVector<f64>, qvel: &DVector<f64>) -> Scene {
        let (mut qpos, mut at, mut dof) = (scene.state.qpos().to_vec(), 0, 0);
        for (straight, turns) in self.joints.iter().map(|joint| layout(joint.kind)) {
            (0..straight).for_each(|axis| qpos[at + axis] += change[dof + axis]);
            (at, dof) = (at + straight, dof + straight);
            if turns {
                let quat = rotation(&qpos[at..]) * UnitQuaternion::from_scaled_axis(change.fixed_rows::<3>(dof));
                qpos[at..at + 4].copy_from_slice(&[quat.w, quat.i, quat.j, quat.k]);
                (at, dof) = (at + 4, dof + 3);
            }
        }
        let mut scene = scene.clone();
        scene.state.set_qpos(&scene.model, &qpos).unwrap();
        scene.state.set_qvel(qvel.as_slice()).unwrap();
        scene
    }

    /// The velocities for each rate of `change`, to first order in it: a rotation vector's rate is not a spin.
    fn rates_to_velocities(&self, change: &DVector<f64>) -> DMatrix<f64> {
        let (mut matrix, mut dof) = (DMatrix::identity(change.len(), change.len()), 0);
        for (straight, turns) in self.joints.iter().map(|joint| layout(joint.kind)) {
            dof += straight;
            if turns {
                let block = Matrix3::identity() - 0.5 * change.fixed_rows::<3>(dof).cross_matrix();
                matrix.fixed_view_mut::<3, 3>(dof, dof).copy_from(&block);
                dof += 3;
            }
        }
        matrix
    }

    /// A body's centre of mass and orientation.
    fn pose(&self, scene: &Scene, body: usize) -> (Vector3<f64>, UnitQuaternion<f64>) {
        let values = of_body(scene, body, "x y z qw qx qy qz");
        let turn = rotation(&values[3..]);
        (Vector3::from_column_slice(&values[..3]) + turn * Vector3::from(self.inertials[body].center), turn)
    }

    /// The linear momentum, and then the angular momentum about the world's origin.
    fn momentum(&self, scene: &Scene) -> DVector<f64> {
        let each = self.inertials.iter().enumerate().map(|(body, own)| {
            let ((center, turn), motion) = (self.pose(scene, body), of_body(scene, body, "vx vy vz wx wy wz"));
            let [velocity, spin] = [0, 3].map(|at| Vector3::from_column_slice(&motion[at..at + 3]));
            let linear = own.mass * (velocity + turn * spin.cross(&Vector3::from(own.center)));
            let angular = center.cross(&linear) + turn * (inertia(own) * spin);
            DVector::from_iterator(6, linear.iter().chain(&angular).copied())
        });
        each.sum()
    }
}

/// How many plain coordinates a joint has, and whether a quaternion follows them.
fn layout(kind: JointKind) -> (usize, bool) {
    match kind {
        JointKind::Free => (3, true),
        JointKind::Ball => (0, true),
        _ => (1, false),
    }
}

fn rotation(values: &[f64]) -> UnitQuaternion<f64> {
    UnitQuaternion::from_quaternion(Quaternion::new(values[0], values[1], values[2], values[3]))
}

fn inertia(Inertial { inertia: [xx, yy, zz, xy, xz, yz], .. }: &Inertial) -> Matrix3<f64> {
    Matrix3::new(*xx, *xy, *xz, *xy, *yy, *yz, *xz, *yz, *zz)
}

/// `THING.PROPERTY` for each of some properties, separated by spaces.
fn names(thing: &str, properties: &str) -> String {
    Vec::from_iter(properties.split(' ').map(|property| format!("{thing}.{property}"))).join(",")
}

fn of_body(scene: &Scene, body: usize, properties: &str) -> Vec<f64> {
    scene.values(&scene.quantities(&names(&format!("b{body}"), properties)).unwrap()).unwrap()
}

fn mass_matrix(scene: &Scene) -> DMatrix<f64> {
    let matrix = scene.mass_matrix();
    DMatrix::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[[row, column]])
}

fn velocities(scene: &Scene) -> DVector<f64> {
    DVector::from_column_slice(scene.state.qvel())
}

fn nudge(count: usize, dof: usize) -> DVector<f64> {
    DVector::from_fn(count, |row, _| if row == dof { NUDGE } else { 0.0 })
}

#[test]
fn the_mass_matrix_matches_kinetic_energy_and_the_jacobians_of_the_bodies() {
    for seed in 0..12 {
        let mut tree = Tree::new(seed, seed % 2 == 0, 0.0);
        let scene = tree.scene();
        let (matrix, qvel, count) = (mass_matrix(&scene), velocities(&scene), scene.model.nv());
        assert_near(&[scene.get("kinetic_energy").unwrap()], &[0.5 * qvel.dot(&(&matrix * &qvel))], 1e-12, 0.0);

        let sides = |dof| [-1.0, 1.0].map(|sign| tree.moved(&scene, &(sign * nudge(count, dof)), &qvel));
        let nudged: Vec<[Scene; 2]> = (0..count).map(sides).collect();
        let armatures = DVector::from_iterator(count, tree.dofs().iter().map(|joint| joint.armature));
        let mut expected = DMatrix::from_diagonal(&armatures);
        for (body, own) in tree.inertials.iter().enumerate() {
            let columns = nudged.iter().map(|sides| {
                let [(low, from), (high, to)] = sides.each_ref().map(|side| tree.pose(side, body));
                ((high - low) / (2.0 * NUDGE), (from.inverse() * to).scaled_axis() / (2.0 * NUDGE))
            });
            let columns: Vec<_> = columns.collect();
            expected += DMatrix::from_fn(count, count, |i, j| {
                own.mass * columns[i].0.dot(&columns[j].0) + columns[i].1.dot(&(inertia(own) * columns[j].1))
            });
        }
        assert_near(matrix.as_slice(), expected.as_slice(), 1e-8, 1e-8);
    }
}

#[test]
fn the_smooth_force_obeys_the_equations_of_lagrange() {
    for seed in 20..32 {
        let mut tree = Tree::new(seed, seed % 2 == 0, 0.5);
        let scene = tree.scene();
        let (rates, count) = (velocities(&scene), scene.model.nv());
        // The coordinates are a change from this state, at steady rates.
        let lagrangian = |change: DVector<f64>| {
            let there = tree.moved(&scene, &change, &(tree.rates_to_velocities(&change) * &rates));
            2.0 * there.get("kinetic_energy").unwrap() - there.get("energy").unwrap()
        };
        let momentum = |change: DVector<f64>| {
            tree.rates_to_velocities(&change).tr_mul(&(mass_matrix(&tree.moved(&scene, &change, &rates)) * &rates))
        };
        let gain = (momentum(NUDGE * &rates) - momentum(-NUDGE * &rates)) / (2.0 * NUDGE);
        let expected = tree.dofs().into_iter().enumerate().map(|(dof, joint)| {
            let slope = (lagrangian(nudge(count, dof)) - lagrangian(-nudge(count, dof))) / (2.0 * NUDGE);
            slope - gain[dof] - joint.damping * rates[dof]
        });
        assert_near(&scene.smooth_force().to_vec(), &Vec::from_iter(expected), 1e-7, 1e-7);
    }
}

/// Requires an error after a fifth of a second to be small, and to fall with the square of the timestep.
#[track_caller]
fn assert_second_order(scene: &Scene, error: impl Fn(&Scene) -> f64) {
    let [coarse, fine] = [2e-3, 5e-4].map(|h| error(&simulate(&with(scene.clone(), &[("timestep", h)]), 0.2).end));
    assert!(coarse < 1e-3 && fine < coarse / 10.0 + 1e-9, "relative errors of {coarse:e} and then {fine:e}");
}

#[test]
fn a_floating_tree_keeps_its_momentum_whatever_its_joints_do() {
    for seed in 40..44 {
        let mut tree = Tree::new(seed, true, 0.5);
        tree.blueprint.gravity = [0.0; 3];
        let scene = tree.scene();
        let before = tree.momentum(&scene);
        assert_second_order(&scene, |end| (tree.momentum(end) - &before).norm() / before.norm());
    }
}

#[test]
fn a_tree_without_damping_keeps_its_energy() {
    for seed in 50..54 {
        let scene = Tree::new(seed, seed % 2 == 0, 0.0).scene();
        let before = scene.get("energy").unwrap();
        assert_second_order(&scene, |end| {
            (end.get("energy").unwrap() - before).abs() / end.get("kinetic_energy").unwrap()
        });
    }
}

/// Requires each derivative to match its difference, and something to depend on each input.
#[track_caller]
fn assert_gradients(scene: &Scene, steps: usize, of: &str, wrt: &[String]) {
    let (of, wrt) = (scene.quantities(of).unwrap(), scene.quantities(&wrt.join(",")).unwrap());
    let report = GradientCheck::new().scene(scene, &Run::steps(steps), &of, &wrt).unwrap();
    let wrong =
        Vec::from_iter(report.entries.iter().filter(|entry| entry.error >= 1e-5).map(|entry| entry.to_string()));
    assert!(report.passed, "{wrong:#?}");
    for input in &wrt {
        let matters = report.entries.iter().any(|entry| entry.wrt == input.name() && entry.derivative.abs() > 1e-7);
        assert!(matters, "nothing depends on {input}");
    }
}

#[test]
fn derivatives_by_every_quantity_of_bodies_joints_and_actuators_match_differences() {
    for seed in [60, 61] {
        let mut tree = Tree::new(seed, true, 0.5);
        // A second tree has joints of known kinds, and a cord ties it to the first.
        let root = tree.blueprint.add(BodyId::WORLD, Body::new("post").site(Site::new("post", [1.0, 0.0, 0.0])));
        let link = |name: &str| Body::new(name).pos([0.2, 0.1, 0.0]).inertial(Inertial::new(1.0, [0.02, 0.03, 0.04]));
        let hinge =
            Joint::hinge("hinge", [0.0, 1.0, 0.3]).stiffness(2.0).damping(0.1).armature(0.01).frictionloss(0.05);
        let upper = tree.blueprint.add(root, link("upper").joint(hinge.clone()));
        let ball = Joint::ball("ball").pos([0.1, 0.0, 0.1]).stiffness(1.0).damping(0.1).armature(0.01);
        tree.blueprint.add(upper, link("lower").joint(ball.clone()).site(Site::new("hand", [0.1, 0.0, 0.0])));
        tree.joints.extend([hinge, ball]);

        let on_hinge = || Transmission::Joint("hinge".into());
        tree.blueprint.tendons.push(Tendon::spatial("cord", &["s1", "hand", "post"]).stiffness(20.0).damping(1.0));
        tree.blueprint.actuators = vec![
            Actuator::position("servo", on_hinge(), 5.0, 0.3),
            Actuator::motor("weak", on_hinge()).force_range([-0.5, 0.5]),
            Actuator::motor("winch", Transmission::Tendon("cord".into())).activation(Activation::Filter(0.05)),
            Actuator::motor("jet", Transmission::Site("s2".into())).gear([1.0, 0.5, 0.0, 0.0, 0.1, 0.2]),
        ];
        (tree.blueprint.density, tree.blueprint.viscosity) = (10.0, 0.1);
        let inputs = [("servo.u", 0.4), ("weak.u", 2.0), ("winch.u", 1.0), ("winch.act", 0.3), ("jet.u", 2.0)];
        let wrt = [
            names("b0", "x y z rx ry rz qw qx vx vy vz wx wy wz"),
            names("b1", "fx fy fz tx ty tz mass cx cy cz ixx iyy izz ixy ixz iyz mass_scale px py pz"),
            names("hinge", "q qd tau damping stiffness armature frictionloss"),
            names("ball", "rx ry rz wx wy wz damping stiffness armature"),
            names("servo", "u gear kp kv"),
            "weak.force_limit,winch.u,winch.act,winch.gear,jet.u,jet.gear,gravity.x,gravity.y,gravity.z".to_owned(),
        ];
        let of = "b0.x,b1.wy,s3.vz,hinge.qd,ball.wx,cord.length,servo.force,winch.act,energy";
        assert_gradients(&with(tree.scene(), &inputs), 8, of, &wrt);
    }
}

#[test]
fn derivatives_by_sizes_and_contact_pass_through_a_limb_that_slides_on_the_floor() {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.push(Geom::plane("floor").friction(0.3));
    let slides = [Joint::slide("along", [1.0, 0.2, 0.0]), Joint::slide("up", [0.0, 0.0, 1.0])];
    let mut hip = Body::new("hip").pos([0.0, 0.0, 0.255]).inertial(Inertial::new(2.0, [0.1; 3]));
    hip.joints.extend(slides);
    let hip = blueprint.add(BodyId::WORLD, hip);
    let foot = Geom::capsule("foot", 0.05, 0.1).pos([0.05, 0.0, -0.1]).friction(0.3).condim(6);
    blueprint.add(hip, Body::new("leg").joint(Joint::ball("socket").stiffness(50.0).damping(0.5)).geom(foot));
    let start = [("along.qd", 2.0), ("up.qd", -0.5), ("socket.wz", 3.0), ("socket.ry", 0.1), ("restitution", 0.2)];
    let wrt = [names("foot", "radius half_length scale dx dy dz"), "friction,restitution,rolling_friction".into()];
    assert_gradients(&with(blueprint.build().unwrap(), &start), 30, "along.qd,up.q,socket.wy,socket.wz", &wrt);
}
