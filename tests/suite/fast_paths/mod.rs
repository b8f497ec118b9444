//! Seeded random scenes: step Jacobians, forward sensitivities and reverse sweeps against the step in dual numbers, which defines them.

mod scenes;

use nalgebra::{DMatrix, DVector, Matrix3, Vector3};
use num_dual::Dual64;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Linearizer, Mode, Quantity, Run, Scene, StepReport, Term, Workspace, perturb, read, step};

use self::scenes::{HILLS, JOINTS, Maker, PLANE, SHAPES, enriched, mechanism, two_trees};
use crate::common::smoothed;

/// The largest error in a matrix, as a share of its largest entry.
const TOLERANCE: f64 = 1e-7;

/// The size below which a whole matrix is rounding error about zero, as that of a stuck joint by its control is.
const NOTHING: f64 = 1e-10;

/// The rounding of a derivative that is a small difference of terms near one.
const ROUNDING: f64 = 1e-12;

/// The steps of the run that states are taken from, and how many lie between two of those states.
const STEPS: usize = 300;
const STRIDE: usize = 60;

/// The steps of a reverse sweep.
const SWEEP: usize = 4;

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

    /// Whether the dual step defines its slopes to well within the tolerance. Among stuck rows that are redundant its own
    /// rounding can be larger, which shows when the same pushes have another size.
    fn is_well_conditioned(&self) -> bool {
        let pushes = |size: f64| self.coordinates.iter().map(move |quantity| vec![(0, quantity.clone(), size)]);
        let [once, thrice] = [1.0, 3.0].map(|size| self.matrix(pushes(size), &self.after(SWEEP)) / size);
        (thrice - &once).amax() < 0.1 * TOLERANCE * once.amax()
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
        let by_quantity = &back * self.by(&self.parameters, &reads);
        findings.compare(self, "Jacobian by quantity", &got.by_quantity, &by_quantity);
        findings.fast_states += usize::from(got.is_fast);
    }

    /// The forces between the floor and each body, and between the first bodies, and the sensors, after some steps.
    fn forces(&self, steps: usize) -> Vec<(usize, Quantity)> {
        let pairs = (0..9).map(|body| format!("floor+gb{body}")).chain((1..3).map(|body| format!("gb0+gb{body}")));
        let names = pairs.flat_map(|pair| ["force", "fx", "fz"].map(|part| format!("{pair}.{part}")));
        let all = names.chain(["*.*".to_owned()]).flat_map(|name| self.scene.quantities(&name).unwrap_or_default());
        all.map(|quantity| (steps, quantity)).collect()
    }

    /// Holds a short run's sensitivities of the state and the contact forces, by everything, to the dual step.
    fn check_forward(&self, findings: &mut Findings) {
        let wrt = [&self.coordinates[..], &self.controls, &self.parameters].concat();
        // A force answers a nudge most in the first step, so that is where its scale shows.
        for (what, steps, reads) in [("state", SWEEP, self.after(SWEEP)), ("forces", 1, self.forces(1))] {
            let of = Vec::from_iter(reads.iter().map(|read| read.1.clone()));
            if !of.is_empty() {
                let got = self.scene.grad_in(Mode::Forward, &Run::steps(steps), &of, &wrt).unwrap();
                findings.compare(self, &format!("sensitivity of the {what}"), &got.derivatives, &self.by(&wrt, &reads));
                findings.note_steps(0, got.fast_steps, steps);
            }
        }
    }

    /// Holds a short sweep, with costs along the way, to the dual step.
    fn check_sweep(&self, findings: &mut Findings) {
        self.check_sweep_of([self.after(SWEEP / 2), self.after(SWEEP)].concat(), findings);
        if !self.forces(0).is_empty() {
            self.check_sweep_of([self.forces(SWEEP / 2), self.forces(SWEEP)].concat(), findings);
        }
    }

    fn check_sweep_of(&self, reads: Vec<(usize, Quantity)>, findings: &mut Findings) {
        let weights = self.random(reads.len(), 1).transpose();
        let cost = terms(&reads, weights.as_slice());
        let weighted =
            |matrix: DMatrix<f64>| DMatrix::from_row_slice(1, matrix.ncols(), (&weights * matrix).as_slice());
        let by_state = weighted(self.by(&self.coordinates, &reads) * self.chart(&self.scene));
        let pulse = |at: usize, control: &Quantity| vec![(at, control.clone(), 1.0), (at + 1, control.clone(), -1.0)];
        let pulses = (0..SWEEP).flat_map(|at| self.controls.iter().map(move |control| pulse(at, control)));
        let by_control = weighted(self.matrix(pulses, &reads));
        for wrt in [&[][..], &self.parameters] {
            let got = self.scene.reverse(&Run::steps(SWEEP), &cost, wrt).unwrap();
            let what = |by: &str| {
                format!(
                    "sweep of {} by {by}, with {} quantities and {} fast steps",
                    reads[0].1,
                    wrt.len(),
                    got.fast_steps
                )
            };
            findings.compare(self, &what("state"), &got.by_state, &by_state);
            findings.compare(self, &what("control"), &got.by_control, &by_control);
            findings.compare(self, &what("quantity"), &got.by_quantity, &weighted(self.by(wrt, &reads)));
            findings.note_steps(1, got.fast_steps, SWEEP);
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
    /// The states that were passed over.
    ill_conditioned: usize,
    /// The Jacobians that took the fast path.
    fast_states: usize,
    /// Forwards and in reverse: the steps that took it, and all the steps.
    fast_steps: [[usize; 2]; 2],
}

impl Findings {
    fn note_steps(&mut self, direction: usize, fast_steps: usize, steps: usize) {
        let [fast, all] = &mut self.fast_steps[direction];
        (*fast, *all) = (*fast + fast_steps, *all + steps);
    }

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
            let errors = got - expected;
            self.judge(case, &format!("{what}, at {:?}", errors.iamax_full()), errors.amax(), expected.amax());
        }
    }

    fn judge(&mut self, case: &Case, what: &str, error: f64, scale: f64) {
        if !(error <= TOLERANCE * scale || error + scale < NOTHING || error < ROUNDING) {
            let (seed, time) = (case.seed, case.scene.state.time());
            self.faults.push(format!("seed {seed} at {time:.3} s: {what}: {error:.1e} in {scale:.1e}"));
        }
    }

    /// Checks states along a run of each case, and those before its first and its fourth step with impacts, and before
    /// the first that has an overlap to remove.
    fn of(cases: impl Iterator<Item = Case>) -> Self {
        let mut findings = Self::default();
        for mut case in cases {
            let (mut work, mut linearizer) = (Workspace::new(&case.scene.model), Linearizer::new(&case.scene.model));
            let (mut hits, mut has_sunk) = (0, false);
            for index in 1..=STEPS {
                let mut next = case.scene.state.clone();
                let report = step(&case.scene.model, &case.scene.params, &mut next, &mut work).unwrap();
                hits += usize::from(index > 1 && report.impacts > 0);
                let is_hit = report.impacts > 0 && [1, 4].contains(&hits);
                let is_sunk = report.penetration > 1e-5 && !std::mem::replace(&mut has_sunk, true);
                let is_chosen = report.converged && (is_hit || is_sunk || index % STRIDE == 0);
                if is_chosen && !case.is_well_conditioned() {
                    findings.ill_conditioned += 1;
                } else if is_chosen {
                    case.check_jacobians(&mut linearizer, &mut findings);
                    case.check_sweep(&mut findings);
                    case.check_forward(&mut findings);
                    case.check_adjoint(&mut linearizer, &mut findings);
                    findings.reports.push(report);
                }
                case.scene.state = next;
            }
        }
        assert!(findings.faults.is_empty(), "in {} states:\n{}", findings.reports.len(), findings.faults.join("\n"));
        assert!(30 * findings.ill_conditioned <= findings.reports.len(), "{} passed over", findings.ill_conditioned);
        // Agreement would say nothing if the dual step had stood in.
        let shares = [findings.fast_steps[0], findings.fast_steps[1], [findings.fast_states, findings.reports.len()]];
        assert!(shares.iter().all(|[fast, all]| 5 * fast > 4 * all), "{shares:?}");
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

#[test]
fn two_trees_that_touch_each_other() {
    Findings::of((200..212).map(two_trees)).assert_varied();
}

#[test]
fn mechanisms_with_every_feature() {
    Findings::of((400..430).map(mechanism)).assert_varied();
}

#[test]
fn every_richer_law() {
    let smooth = |case: Case| Case { scene: smoothed(case.scene, 1e-4), ..case };
    let cases = (500..510).map(two_trees).chain((510..518).map(mechanism)).chain((518..521).map(two_trees).map(smooth));
    Findings::of(cases.map(enriched)).assert_varied();
}

#[test]
fn a_group_with_an_impact_takes_the_fast_path_beside_an_ordinary_one() {
    let mut maker = Maker::new(5);
    let trees = maker.falling(0.3, 0) + &maker.tree("0.8 0 2", &["hinge"], SHAPES[0], 1, 1);
    let findings = Findings::of([maker.finish(&format!("{PLANE}{trees}"))].into_iter());
    assert!(findings.count(|report| report.impacts > 0) > 0 && findings.fast_states == findings.reports.len());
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
