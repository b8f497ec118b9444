//! Seeded random scenes: step Jacobians and reverse sweeps against the step in dual numbers, which defines them.

use nalgebra::{DMatrix, DVector, Matrix3, Vector3};
use num_dual::Dual64;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Linearizer, Quantity, Run, Scene, StepReport, Term, Workspace, perturb, read, step};

use crate::common::{smoothed, with};

/// The largest error in a matrix, as a share of its largest entry.
const TOLERANCE: f64 = 1e-7;

/// The size below which a whole matrix is rounding error about zero, as that of a stuck joint by its control is.
const NOTHING: f64 = 1e-10;

/// The steps of the run that states are taken from, and how many lie between two of those states.
const STEPS: usize = 300;
const STRIDE: usize = 60;

/// The steps of a reverse sweep.
const SWEEP: usize = 4;

const SHAPES: [&str; 6] = [
    r#"type="sphere" size="0.06""#,
    r#"type="capsule" size="0.04 0.05""#,
    r#"type="box" size="0.07 0.05 0.04""#,
    r#"type="cylinder" size="0.06 0.04""#,
    r#"type="ellipsoid" size="0.07 0.05 0.04""#,
    r#"type="mesh" mesh="gem""#,
];

const ASSETS: &str = r#"<asset>
    <hfield name="hills" nrow="4" ncol="4" size="1 1 0.05 0.1" elevation="0 1 2 1 2 3 1 0 1 2 4 2 0 1 2 1"/>
    <mesh name="gem" scale="0.012 0.012 0.012" vertex="0 3 5  0 3 -5  0 -3 5  0 -3 -5  3 5 0  3 -5 0  -3 5 0  -3 -5 0
        5 0 3  -5 0 3  5 0 -3  -5 0 -3"/>
</asset>"#;

const PLANE: &str = r#"<geom name="floor" type="plane" size="1 1 1" condim="1" contype="3" conaffinity="3"/>"#;
const HILLS: &str = r#"<geom name="floor" type="hfield" hfield="hills" pos="0 0 -0.05" contype="3" conaffinity="3"/>"#;

/// The joints that a body may have. None of these sets is redundant.
const JOINTS: [&[&str]; 8] = [
    &["hinge"],
    &["slide"],
    &["ball"],
    &["hinge", "hinge"],
    &["slide", "hinge"],
    &["slide", "ball"],
    &["hinge", "slide", "hinge"],
    &[],
];

/// Writes a random scene as MJCF, and notes the names of its coordinates in the order of the state.
struct Maker {
    seed: u64,
    rng: ChaCha8Rng,
    bodies: usize,
    positions: Vec<String>,
    velocities: Vec<String>,
    controls: Vec<String>,
    actuators: String,
    values: Vec<(String, f64)>,
}

impl Maker {
    fn new(seed: u64) -> Self {
        let (positions, velocities, controls, actuators, values) = Default::default();
        Self {
            seed,
            rng: ChaCha8Rng::seed_from_u64(seed),
            bodies: 0,
            positions,
            velocities,
            controls,
            actuators,
            values,
        }
    }

    fn numbers(&mut self, count: usize, most: f64) -> String {
        Vec::from_iter((0..count).map(|_| self.rng.random_range(-most..most).to_string())).join(" ")
    }

    /// An attribute with a value up to `most`, half of the time.
    fn perhaps(&mut self, attribute: &str, most: f64) -> String {
        let value = self.rng.random_range(0.1 * most..most);
        if self.rng.random() { format!(r#" {attribute}="{value}""#) } else { String::new() }
    }

    /// Gives some properties of a thing random values.
    fn shake(&mut self, thing: &str, properties: &str, most: f64) {
        for property in properties.split(' ') {
            self.values.push((format!("{thing}.{property}"), self.rng.random_range(-most..most)));
        }
    }

    fn coordinates(&mut self, thing: &str, positions: &str, velocities: &str) {
        self.positions.extend(positions.split(' ').map(|property| format!("{thing}.{property}")));
        self.velocities.extend(velocities.split(' ').map(|property| format!("{thing}.{property}")));
    }

    fn joint(&mut self, body: &str, kind: &str) -> String {
        if kind == "free" {
            self.coordinates(body, "x y z rx ry rz", "vx vy vz wx wy wz");
            self.shake(body, "vx vy", 0.5);
            self.shake(body, "wx wy wz", 3.0);
            return "<freejoint/>".to_owned();
        }
        let name = format!("j{}", self.positions.len());
        let mut more = self.perhaps("damping", 0.5) + &self.perhaps("armature", 0.02);
        if kind == "ball" {
            self.coordinates(&name, "rx ry rz", "wx wy wz");
            self.shake(&name, "wx wy wz", 2.0);
            // A spring here takes the whole scene off the fast path, so it is rare.
            if self.seed % 8 == 7 {
                more += r#" stiffness="2" range="0 0.5""#;
            }
        } else {
            self.coordinates(&name, "q", "qd");
            self.shake(&name, "qd tau", 0.5);
            more += &(self.perhaps("stiffness", 10.0) + &self.perhaps("frictionloss", 0.5));
            if kind == "slide" || self.rng.random() {
                more += r#" range="-0.08 0.1""#;
            }
            self.actuator(&name);
        }
        let (pos, axis) = (self.numbers(3, 0.03), self.numbers(3, 1.0));
        format!(r#"<joint name="{name}" type="{kind}" pos="{pos}" axis="{axis}"{more}/>"#)
    }

    fn actuator(&mut self, joint: &str) {
        let kinds = ["motor", r#"position kp="8" kv="0.3""#, r#"position kp="5""#, r#"velocity kv="0.5""#];
        let Some(kind) = kinds.get(self.rng.random_range(0..=kinds.len())) else { return };
        let ranges = ["", r#"forcerange="-0.3 0.3""#, r#"forcerange="-20 20""#, r#"ctrlrange="-0.3 0.3""#];
        let (range, gear) = (ranges[self.rng.random_range(0..ranges.len())], self.rng.random_range(0.5..2.0));
        let name = format!("a{}", self.controls.len());
        self.actuators += &format!(r#"<{kind} name="{name}" joint="{joint}" gear="{gear}" {range}/>"#);
        self.shake(&name, "u", 0.6);
        self.controls.push(name + ".u");
    }

    /// A body with a chain of `depth` more behind it, or a fork. Geoms touch only those of the other `side`.
    fn tree(&mut self, pos: &str, joints: &[&str], shape: &str, side: u8, depth: usize) -> String {
        let name = format!("b{}", self.bodies);
        self.bodies += 1;
        self.shake(&name, "fx fy fz", 0.5);
        self.shake(&name, "tx ty tz", 0.02);
        let (mass, center, products) = (self.rng.random_range(0.5..2.0), self.numbers(3, 0.015), self.numbers(3, 3e-4));
        let (gravcomp, euler) = (self.perhaps("gravcomp", 0.5), self.numbers(3, if side == 1 { 1.5 } else { 0.05 }));
        let condim = [3, 1, 4, 6][self.seed as usize % 4];
        let mut xml = format!(
            r#"<body name="{name}" pos="{pos}" euler="{euler}"{gravcomp}>
            <inertial mass="{mass}" pos="{center}" fullinertia="0.004 0.005 0.006 {products}"/>
            <geom {shape} condim="{condim}" contype="{side}" conaffinity="{}"/>"#,
            3 - side
        );
        xml.extend(joints.iter().map(|kind| self.joint(&name, kind)));
        for _ in 0..if depth > 0 { self.rng.random_range(1..=depth) } else { 0 } {
            let (pos, joints) = (self.numbers(3, 0.08), JOINTS[self.rng.random_range(0..JOINTS.len())]);
            let shape = SHAPES[self.rng.random_range(0..SHAPES.len())];
            xml += &self.tree(&pos, joints, shape, side, depth - 1);
        }
        xml + "</body>"
    }

    /// A tree whose root has the shape that the seed picks. Each shape meets each `condim` within 24 seeds.
    fn falling(&mut self, height: f64, depth: usize) -> String {
        let shape = SHAPES[(self.seed + self.seed / 12) as usize % SHAPES.len()];
        self.tree(&format!("0 0 {height}"), &["free"], shape, 1, depth)
    }

    fn finish(mut self, world: &str) -> Case {
        let xml = format!(
            r#"<mujoco><compiler angle="radian"/>{ASSETS}<worldbody>{world}</worldbody><actuator>{}</actuator></mujoco>"#,
            self.actuators
        );
        let mut values = Vec::from_iter(self.values.iter().map(|(name, value)| (name.as_str(), *value)));
        let restitution = if self.seed % 3 == 2 { 0.4 } else { 0.0 };
        values.extend([("friction", self.rng.random_range(0.1..1.0)), ("restitution", restitution)]);
        values.extend([("torsional_friction", 0.01), ("rolling_friction", 0.003)]);
        let scene = with(Scene::from_xml(&xml).unwrap(), &values);
        let parse =
            |names: &[String]| Vec::from_iter(names.iter().map(|name| Quantity::parse(&scene.model, name).unwrap()));
        let (coordinates, controls) = (parse(&[self.positions, self.velocities].concat()), parse(&self.controls));
        let parameters = scene.quantities("friction,b0.mass,b0.cx,b0.fx,gravity.z").unwrap();
        Case { seed: self.seed, scene, coordinates, controls, parameters }
    }
}

/// A scene, with what is differentiated in it.
#[derive(Clone)]
struct Case {
    seed: u64,
    scene: Scene,
    /// One for each component of a change of state. Rotations are rotation vectors.
    coordinates: Vec<Quantity>,
    controls: Vec<Quantity>,
    parameters: Vec<Quantity>,
}

/// A change in one quantity, made after some steps.
type Push = (usize, Quantity, f64);

impl Case {
    /// The change in the coordinates for each change of state: the inverse right Jacobian of each rotation.
    fn chart(&self, scene: &Scene) -> DMatrix<f64> {
        let values = scene.values(&self.coordinates).unwrap();
        let mut chart = DMatrix::identity(values.len(), values.len());
        for at in (0..values.len()).filter(|&at| self.coordinates[at].name().ends_with(".rx")) {
            let turn = Vector3::from_column_slice(&values[at..at + 3]);
            let (cross, half) = (turn.cross_matrix(), 0.5 * turn.norm());
            let share = if half < 1e-4 { 1.0 / 12.0 } else { (1.0 - half / half.tan()) / turn.norm_squared() };
            chart
                .fixed_view_mut::<3, 3>(at, at)
                .copy_from(&(Matrix3::identity() + 0.5 * cross + share * cross * cross));
        }
        chart
    }

    /// The slopes along some pushes of quantities that are each read after some steps, from the step in dual numbers.
    fn slopes(&self, pushes: &[Push], reads: &[(usize, Quantity)]) -> DVector<f64> {
        let model = &self.scene.model;
        let (mut params, mut state) = (self.scene.params.cast(), self.scene.state.cast());
        let (mut work, mut slopes) = (Workspace::new(model), Vec::new());
        for index in 0..reads[reads.len() - 1].0 {
            let now = pushes.iter().filter(|push| push.0 == index);
            let amounts = Vec::from_iter(now.map(|(_, quantity, size)| (quantity.clone(), Dual64::new(0.0, *size))));
            perturb(model, &mut params, &mut state, &amounts).unwrap();
            step(model, &params, &mut state, &mut work).unwrap();
            let of = Vec::from_iter(reads.iter().filter(|read| read.0 == index + 1).map(|read| read.1.clone()));
            slopes.extend(read(model, &params, &state, &mut work, &of).unwrap().iter().map(|x| x.eps));
        }
        DVector::from_vec(slopes)
    }

    /// The same for each of many lists of pushes, a column each.
    fn matrix(&self, columns: impl Iterator<Item = Vec<Push>>, reads: &[(usize, Quantity)]) -> DMatrix<f64> {
        let columns = Vec::from_iter(columns.map(|pushes| self.slopes(&pushes, reads)));
        DMatrix::from_fn(reads.len(), columns.len(), |row, column| columns[column][row])
    }

    /// The slopes by each of some quantities at the start.
    fn by(&self, wrt: &[Quantity], reads: &[(usize, Quantity)]) -> DMatrix<f64> {
        self.matrix(wrt.iter().map(|quantity| vec![(0, quantity.clone(), 1.0)]), reads)
    }

    fn after(&self, steps: usize) -> Vec<(usize, Quantity)> {
        Vec::from_iter(self.coordinates.iter().map(|quantity| (steps, quantity.clone())))
    }

    fn random(&self, count: usize, stream: u64) -> DVector<f64> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(stream);
        DVector::from_fn(count, |_, _| rng.random_range(-1.0..1.0))
    }

    fn end(&self) -> Scene {
        self.scene.simulate(&Run::steps(1)).unwrap().end
    }

    /// Holds one step's Jacobians to the dual step.
    fn check_jacobians(&self, linearizer: &mut Linearizer, findings: &mut Findings) {
        let (Scene { model, params, state, .. }, reads) = (&self.scene, self.after(1));
        let got = linearizer.jacobians(model, params, state, &self.parameters).unwrap();
        let back = self.chart(&self.end()).try_inverse().unwrap();
        let by_state = self.by(&self.coordinates, &reads) * self.chart(&self.scene);
        findings.compare(self, "Jacobian by state", &got.by_state, &(&back * by_state));
        findings.compare(self, "Jacobian by control", &got.by_control, &(&back * self.by(&self.controls, &reads)));
        findings.compare(self, "Jacobian by quantity", &got.by_quantity, &(&back * self.by(&self.parameters, &reads)));
    }

    /// Holds a short sweep, with costs along the way, to the dual step.
    fn check_sweep(&self, findings: &mut Findings) {
        let reads = [self.after(SWEEP / 2), self.after(SWEEP)].concat();
        let weights = self.random(reads.len(), 1).transpose();
        let cost = terms(&reads, weights.as_slice());
        let weighted =
            |matrix: DMatrix<f64>| DMatrix::from_row_slice(1, matrix.ncols(), (&weights * matrix).as_slice());
        let by_state = weighted(self.by(&self.coordinates, &reads) * self.chart(&self.scene));
        let pulse = |at: usize, control: &Quantity| vec![(at, control.clone(), 1.0), (at + 1, control.clone(), -1.0)];
        let pulses = (0..SWEEP).flat_map(|at| self.controls.iter().map(move |control| pulse(at, control)));
        let by_control = weighted(self.matrix(pulses, &reads));
        // Asking for parameters changes the path that a sweep takes.
        for wrt in [&[][..], &self.parameters] {
            let got = self.scene.reverse(&Run::steps(SWEEP), &cost, wrt).unwrap();
            let what = |by: &str| format!("sweep by {by}, with {} quantities", wrt.len());
            findings.compare(self, &what("state"), &got.by_state, &by_state);
            findings.compare(self, &what("control"), &got.by_control, &by_control);
            findings.compare(self, &what("quantity"), &got.by_quantity, &weighted(self.by(wrt, &reads)));
        }
    }

    /// Requires `<w, J v> = <Jᵀ w, v>`, with `J` from the linearizer and `Jᵀ w` from a sweep of one step.
    fn check_adjoint(&self, linearizer: &mut Linearizer, findings: &mut Findings) {
        let (Scene { model, params, state, .. }, size) = (&self.scene, self.coordinates.len());
        let (weights, v) = (self.random(size, 2), self.random(size + self.controls.len(), 3));
        let w = self.chart(&self.end()).tr_mul(&weights);
        let jacobians = linearizer.jacobians(model, params, state, &[]).unwrap();
        let rows = jacobians.by_state.outer_iter().zip(jacobians.by_control.outer_iter());
        let pushed = rows.map(|(state, control)| state.iter().chain(&control).zip(&v).map(|(j, v)| j * v).sum());
        let pushed = DVector::from_iterator(size, pushed);
        let sweep = self.scene.reverse(&Run::steps(1), &terms(&self.after(1), weights.as_slice()), &[]).unwrap();
        let pulled = DVector::from_iterator(v.len(), sweep.by_state.iter().chain(&sweep.by_control).copied());
        let scale = w.component_mul(&pushed).amax().max(pulled.component_mul(&v).amax());
        findings.judge(self, "adjoint identity", (w.dot(&pushed) - pulled.dot(&v)).abs(), scale);
    }
}

fn terms(reads: &[(usize, Quantity)], weights: &[f64]) -> Vec<Term> {
    Vec::from_iter(reads.iter().zip(weights).map(|((step, of), &weight)| Term::new(*step, of.clone(), weight)))
}

/// What disagreed, and the steps that were tried.
#[derive(Default)]
struct Findings {
    faults: Vec<String>,
    reports: Vec<StepReport>,
}

impl Findings {
    /// Compares entries that come row by row with a matrix.
    fn compare<'a>(
        &mut self,
        case: &Case,
        what: &str,
        got: impl IntoIterator<Item = &'a f64>,
        expected: &DMatrix<f64>,
    ) {
        let got =
            DMatrix::from_row_slice(expected.nrows(), expected.ncols(), &Vec::from_iter(got.into_iter().copied()));
        assert!(got.iter().all(|x| x.is_finite()), "seed {}: the {what} is not finite", case.seed);
        if !got.is_empty() {
            self.judge(case, what, (got - expected).amax(), expected.amax());
        }
    }

    fn judge(&mut self, case: &Case, what: &str, error: f64, scale: f64) {
        if !(error <= TOLERANCE * scale || error + scale < NOTHING) {
            let (seed, time) = (case.seed, case.scene.state.time());
            self.faults.push(format!("seed {seed} at {time:.3} s: {what}: {error:.1e} in {scale:.1e}"));
        }
    }

    /// Checks states along a run of each case, and the state before its first impact.
    fn of(cases: impl Iterator<Item = Case>) -> Self {
        let mut findings = Self::default();
        for mut case in cases {
            let (mut work, mut linearizer) = (Workspace::new(&case.scene.model), Linearizer::new(&case.scene.model));
            let mut has_hit = false;
            for index in 1..=STEPS {
                let mut next = case.scene.state.clone();
                let report = step(&case.scene.model, &case.scene.params, &mut next, &mut work).unwrap();
                let is_first_hit = index > 1 && report.impacts > 0 && !std::mem::replace(&mut has_hit, true);
                if report.converged && (is_first_hit || index % STRIDE == 0) {
                    case.check_jacobians(&mut linearizer, &mut findings);
                    case.check_sweep(&mut findings);
                    case.check_adjoint(&mut linearizer, &mut findings);
                    findings.reports.push(report);
                }
                case.scene.state = next;
            }
        }
        assert!(findings.faults.is_empty(), "in {} states:\n{}", findings.reports.len(), findings.faults.join("\n"));
        findings
    }

    fn count(&self, is: impl Fn(&StepReport) -> bool) -> usize {
        self.reports.iter().filter(|report| is(report)).count()
    }

    /// Requires the states to have covered sticking, slipping and impacts, and most to have had no impact.
    #[track_caller]
    fn assert_varied(&self) {
        let counts = [self.count(|r| r.sticking > 0), self.count(|r| r.slipping > 0), self.count(|r| r.impacts > 0)];
        assert!(counts.iter().all(|&count| count >= 3) && 2 * counts[2] < self.reports.len(), "{counts:?}");
    }
}

#[test]
fn trees_in_the_air_with_every_kind_of_joint_and_actuator() {
    let findings = Findings::of((0..16).map(|seed| {
        let mut maker = Maker::new(seed);
        let root = if seed % 4 == 0 { &["free"] } else { JOINTS[seed as usize % (JOINTS.len() - 1)] };
        let tree = maker.tree("0 0 0", root, SHAPES[0], 1, 2);
        maker.finish(&tree)
    }));
    assert!(findings.reports.len() >= 16 * STEPS / STRIDE);
}

#[test]
fn every_shape_with_every_condim_on_the_ground() {
    let cases = (0..30).map(|seed| {
        let mut maker = Maker::new(seed);
        let body = maker.falling(0.11, 0);
        maker.finish(&format!("{}{body}", if seed < 24 { PLANE } else { HILLS }))
    });
    Findings::of(cases).assert_varied();
}

#[test]
fn trees_that_fall_on_the_floor() {
    let cases = (100..112).map(|seed| {
        let mut maker = Maker::new(seed);
        let tree = maker.falling(0.25, 1 + seed as usize % 2);
        maker.finish(&format!("{PLANE}{tree}"))
    });
    Findings::of(cases).assert_varied();
}

/// A tree that falls on a wide body, which is free on the floor or else has joints of its own.
fn two_trees(seed: u64) -> Case {
    let mut maker = Maker::new(seed);
    let tables = [r#"type="box" size="0.5 0.5 0.04""#, r#"type="cylinder" size="0.5 0.04""#];
    let (pos, joints) = if seed.is_multiple_of(3) { ("0 0 0.09", &["free"][..]) } else { ("0 0 0.15", &["slide"][..]) };
    let trees =
        maker.falling(0.35, usize::from(seed % 5 < 3)) + &maker.tree(pos, joints, tables[seed as usize / 2 % 2], 2, 0);
    maker.finish(&format!("{PLANE}{trees}"))
}

#[test]
fn two_trees_that_touch_each_other() {
    Findings::of((200..212).map(two_trees)).assert_varied();
}

#[test]
fn smoothed_contact() {
    let cases = (300..308).map(two_trees).map(|case| {
        let metres = if case.seed < 304 { 1e-4 } else { 1e-3 };
        Case { scene: smoothed(case.scene, metres), ..case }
    });
    assert!(Findings::of(cases).count(|report| report.contacts > 0) >= 20);
}

#[test]
fn the_portable_batches_agree_with_the_widest() {
    let mut scene = Scene::from_xml(
        r#"<mujoco><worldbody><geom type="plane" size="1 1 1"/>
          <body name="block" pos="0 0 0.1"><freejoint/><geom type="box" size=".1 .1 .1"/>
            <body><joint axis="0 1 0"/><geom size="0.02" pos="0.02 0 0.2"/></body>
          </body></worldbody></mujoco>"#,
    )
    .unwrap();
    scene.set("block.vx", 1.0).unwrap();
    let Scene { model, params, state, .. } = &mut scene;
    step(model, params, state, &mut Workspace::new(model)).unwrap();
    let [portable, widest] = [Linearizer::portable(model), Linearizer::new(model)]
        .map(|mut linearizer| linearizer.jacobians(model, params, state, &[]).unwrap().by_state.clone());
    assert!(portable[(7, 7)] > 0.5);
    assert!(portable.iter().zip(widest).all(|(a, b)| (a - b).abs() < TOLERANCE));
}
