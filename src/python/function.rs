//! A rollout as a function of arrays with its two derivatives, for PyTorch and JAX.
//!
//! A policy calls it once for each step, so it keeps its scratch between calls, and each forward pass for its backward one.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ndarray::{Array2, ArrayView2, s};
use num_dual::Dual64;
use numpy::{Element, IntoPyArray, PyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use rayon::prelude::*;

use super::batch::{Batch, Described, owned};
use super::kept::Kept;
use super::scene::{is_short, parse};
use super::{guarded, jobs, packed};
use crate::diagnostic::{Code, Diagnostic};
use crate::diff::{Question, Seeds, Sweeper, onto_positions};
use crate::error::{Error, Result, input_error};
use crate::model::quantity::Role;
use crate::sim::clear_start;
use crate::stop::Stop;
use crate::{Controls, Quantity, Run, Scene, Term, Workspace, assign, read, step};

#[pyclass(frozen, module = "stiction._core")]
pub(super) struct Function {
    scene: Scene,
    params: Vec<Quantity>,
    inputs: Vec<Quantity>,
    of: Vec<Quantity>,
    /// For each thread of the pool, and for the caller's. One that stays on its thread stays in that core's cache.
    benches: Mutex<BTreeMap<Option<usize>, Box<Bench>>>,
    kept: Mutex<Kept>,
}

/// What a thread takes one member after another with.
struct Bench {
    scene: Scene,
    /// The values of the parameters that the scene has been given.
    values: Vec<f64>,
    sweeper: Sweeper,
}

/// A `stiction._differentiable.Call`. Each array has a row for each member.
#[derive(FromPyObject)]
struct Call<'py>(
    PyReadonlyArray2<'py, f64>,
    PyReadonlyArray2<'py, i32>,
    PyReadonlyArray2<'py, f64>,
    PyReadonlyArray2<'py, f64>,
    /// The steps, whether the user gave a batch, and whether a member that fails gives NaN in place of an error.
    (usize, bool, bool),
);

/// One member of a call.
#[derive(Clone, Copy)]
struct Member<'a> {
    index: usize,
    start: &'a [f64],
    memory: &'a [i32],
    /// Step after step.
    controls: &'a [f64],
    values: &'a [f64],
}

/// A member's numbers, any memory, and its warnings.
type Answer = (Vec<f64>, Vec<i32>, Vec<Diagnostic>);

/// The numbers and the memories of all the members, one after another, and the warnings of those that have any.
type Answers<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<i32>>, Vec<(usize, Vec<Diagnostic>)>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A copy that Python cannot change, row after row.
fn flat<T: Element + Copy>(array: &PyReadonlyArray2<T>) -> Vec<T> {
    owned(array).into_raw_vec_and_offset().0
}

/// One of `count` equal parts.
fn share<T>(all: &[T], count: usize, index: usize) -> &[T] {
    &all[index * (all.len() / count)..][..all.len() / count]
}

impl Member<'_> {
    /// A hash of all that its run of so many steps depends on.
    fn key(&self, steps: usize) -> u128 {
        let [high, low] = [1, 2].map(|seed| {
            let mut hasher = foldhash::quality::FixedState::with_seed(seed).build_hasher();
            hasher.write_usize(steps);
            self.start.iter().chain(self.controls).chain(self.values).for_each(|x| hasher.write_u64(x.to_bits()));
            self.memory.hash(&mut hasher);
            hasher.finish()
        });
        u128::from(high) << 64 | u128::from(low)
    }
}

impl Function {
    /// The numbers of a row: a state, and then `of`.
    fn width(&self) -> usize {
        packed::size(&self.scene.model) + self.of.len()
    }

    /// Gives a bench the start of a member, and returns its run.
    fn begin(&self, Bench { scene, values, .. }: &mut Bench, member: Member, steps: usize) -> Result<Run> {
        for (what, numbers) in [("the state", member.start), ("controls", member.controls), ("params", member.values)] {
            if let Some(bad) = numbers.iter().find(|x| !x.is_finite()) {
                return Err(input_error!("{what} holds {}; give finite numbers", bad.to_string().to_lowercase()));
            }
        }
        let Scene { model, params, state, .. } = scene;
        state.clone_from(&self.scene.state);
        packed::unpack(model, member.start, member.memory, state)?;
        if values != member.values {
            (*params, *values) = (self.scene.params.clone(), Vec::new());
            assign(
                model,
                params,
                state,
                &Vec::from_iter(self.params.iter().cloned().zip(member.values.iter().copied())),
            )?;
            values.extend(member.values);
        }
        if steps == 1 {
            self.inputs
                .iter()
                .zip(member.controls)
                .for_each(|(input, &value)| *state.input_mut(model, &input.target) = value);
            return Ok(Run::steps(1));
        }
        let times = Vec::from_iter((0..steps).map(|step| state.time + step as f64 * params.timestep));
        let column = |at: usize| Vec::from_iter(member.controls.iter().skip(at).step_by(self.inputs.len()).copied());
        let columns = Vec::from_iter(self.inputs.iter().enumerate().map(|(at, input)| (input.clone(), column(at))));
        Ok(Run::steps(steps)
            .controls(Controls::from_columns(model, "", &times, &columns, |row| format!("step {row}"))?))
    }

    /// Does a job for each member, which gives so many numbers and at most so many words.
    fn each<'py>(
        &self,
        py: Python<'py>,
        Call(start, memory, controls, values, (steps, is_batch, is_lenient)): &Call,
        [numbers, words]: [usize; 2],
        job: impl Fn(&mut Bench, Member, Run) -> Result<Answer> + Sync,
    ) -> PyResult<Answers<'py>> {
        Run::check_length(*steps as f64)?;
        let (count, memory) = (start.shape()[0], flat(memory));
        let [start, controls, values] = [start, controls, values].map(flat);
        let one = |index: usize, stop: Stop| {
            let (start, controls, values) = [&start, &controls, &values].map(|all| share(all, count, index)).into();
            let member = Member { index, start, memory: share(&memory, count, index), controls, values };
            let spare = lock(&self.benches).remove(&rayon::current_thread_index());
            let mut bench = spare.unwrap_or_else(|| {
                Box::new(Bench {
                    scene: self.scene.clone(),
                    values: Vec::new(),
                    sweeper: Sweeper::new(&self.scene.model),
                })
            });
            let answer = guarded(|| {
                self.begin(&mut bench, member, *steps).and_then(|run| job(&mut bench, member, Run { stop, ..run }))
            })?;
            lock(&self.benches).insert(rayon::current_thread_index(), bench);
            match answer.1.len() <= words {
                true => Ok(answer),
                false => Err(Error::Run(
                    "the memory has no room for all the contacts; give the simulator a larger `max_contacts`"
                        .to_owned(),
                )),
            }
        };
        let answers = match is_short(&self.scene.model, *steps) {
            true => jobs::share(py, count, |index| one(index, Stop::default()))?,
            false => jobs::run(py, |caller| {
                let members = (0..count).into_par_iter().with_max_len(1);
                Ok(members.map(|index| one(index, Stop(Some(caller.stop.clone())))).collect::<Vec<_>>())
            })?,
        };
        let (mut all, mut memories, mut warnings) =
            (Vec::with_capacity(count * numbers), vec![0; count * words], Vec::new());
        for (index, answer) in answers.into_iter().enumerate() {
            let (own, memory, diagnostics) = match answer {
                Ok(answer) => answer,
                Err(error) if *is_lenient => {
                    (Vec::new(), Vec::new(), vec![Code::MemberFailed.says(format!("The run gave NaN: {error}."))])
                }
                Err(error) => {
                    return Err(if *is_batch { error.at(format_args!("member {index}")) } else { error }.into());
                }
            };
            all.extend(own);
            all.resize((index + 1) * numbers, f64::NAN);
            memories[index * words..][..memory.len()].copy_from_slice(&memory);
            warnings.extend((!diagnostics.is_empty()).then_some((index, diagnostics)));
        }
        Ok((all.into_pyarray(py), memories.into_pyarray(py), warnings))
    }
}

#[pymethods]
impl Function {
    /// Refuses names that are not parameters, and inputs that have no derivative at each step.
    #[new]
    fn new(batch: Described, of: Vec<String>) -> PyResult<Self> {
        let batch = Batch::new(&batch)?;
        batch.refuse_unless_held()?;
        let Batch { scene, set: params, inputs, .. } = batch;
        if let Some(other) = params.iter().find(|own| own.role(&scene.model) != Role::Parameter) {
            return Err(input_error!("`{other}` is not a parameter; give it in the state or as a control").into());
        }
        Ok(Self {
            of: parse(&scene.model, &of)?,
            scene,
            params,
            inputs,
            benches: Mutex::default(),
            kept: Mutex::default(),
        })
    }

    /// A row after each step, and the memory at the end in so many words. If it `keeps`, a backward pass is to follow.
    fn forward<'py>(&self, py: Python<'py>, call: Call, words: usize, keeps: bool) -> PyResult<Answers<'py>> {
        let count = call.4.0 * self.width();
        self.each(py, &call, [count, words], |Bench { scene, sweeper, .. }, member, run| {
            let (Scene { model, params, state, .. }, mut rows) = (&*scene, Vec::with_capacity(count));
            let mut diagnostics = match state.memory.settled {
                true => Vec::new(),
                false => Code::StartMoved.each(clear_start(model, params, &mut state.clone(), &mut sweeper.plain)?),
            };
            let mut watch = |state: &crate::State, work: &mut Workspace| {
                rows.extend(packed::numbers(state));
                rows.extend(if self.of.is_empty() { Vec::new() } else { read(model, params, state, work, &self.of)? });
                Ok(())
            };
            // Without memory for steps, a record is only its few checkpoints.
            let history = sweeper.record(scene, &Run { sweep_memory: (!keeps).then_some(0), ..run }, &mut watch)?;
            let end = packed::pack(model, &history.end);
            diagnostics.extend(history.tally.diagnostics());
            if keeps {
                let key = member.key(history.tally.steps);
                lock(&self.kept).put(key, history);
            }
            Ok((rows, end, diagnostics))
        })
    }

    /// The derivatives of the weighted rows by the start, the controls and the parameters. The last are zero unless asked for.
    ///
    /// Weights that are not finite give NaN, which is how a framework learns of an overflow.
    fn backward<'py>(
        &self,
        py: Python<'py>,
        call: Call,
        weights: PyReadonlyArray2<f64>,
        by_params: bool,
    ) -> PyResult<Answers<'py>> {
        let (steps, size, count, weights) =
            (call.4.0, packed::size(&self.scene.model), weights.shape()[0], flat(&weights));
        let numbers = size + steps * self.inputs.len() + self.params.len();
        self.each(py, &call, [numbers, 0], |Bench { scene, sweeper, .. }, member, run| {
            let (key, given) = (member.key(steps), share(&weights, count, member.index));
            let history = lock(&self.kept).take(key);
            if given.iter().any(|weight| !weight.is_finite()) {
                return Ok(Answer::default());
            }
            let given = ArrayView2::from_shape((steps, self.width()), given)
                .map_err(|error| input_error!("the weights: {error}"))?;
            let mut on_states = Array2::zeros((steps + 1, size));
            on_states.slice_mut(s![1.., ..]).assign(&given.slice(s![.., ..size]));
            let terms = given.slice_move(s![.., size..]);
            let terms = terms.indexed_iter().filter(|(_, weight)| **weight != 0.0);
            let cost =
                &Vec::from_iter(terms.map(|((step, at), &weight)| Term::new(step + 1, self.of[at].clone(), weight)));
            let (wrt, seeds) = (
                if by_params { &self.params[..] } else { &[] },
                Seeds { states: Some(on_states.view()), are_assigned: true },
            );
            let found =
                sweeper.reverse(scene, &run, history, Question { cost, wrt, inputs: Some(&self.inputs), seeds })?;
            let by_state = found.by_state.to_vec();
            let mut all = onto_positions(&scene.model, member.start, &by_state);
            all.extend(by_state[scene.model.nv()..].iter().chain(&found.by_control).chain(&found.by_quantity));
            all.resize(numbers, 0.0);
            Ok((all, Vec::new(), found.diagnostics))
        })
    }

    /// The change of the rows. `changes` has those of the start, the controls and the parameters, side by side.
    fn tangent<'py>(&self, py: Python<'py>, call: Call, changes: PyReadonlyArray2<f64>) -> PyResult<Answers<'py>> {
        let (count, changes) = (changes.shape()[0], flat(&changes));
        self.each(py, &call, [call.4.0 * self.width(), 0], |bench, member, run| {
            let Scene { model, params, state: plain, .. } = &bench.scene;
            let numbers = member.start.iter().chain(member.controls).chain(member.values);
            let duals =
                Vec::from_iter(numbers.zip(share(&changes, count, member.index)).map(|(&x, &by)| Dual64::new(x, by)));
            if duals.iter().any(|own| !own.eps.is_finite()) {
                return Ok(Answer::default());
            }
            let (start, rest) = duals.split_at(member.start.len());
            let (controls, values) = rest.split_at(member.controls.len());
            let (mut params, mut state, mut work) = (params.cast(), plain.cast(), Workspace::new(model));
            assign(
                model,
                &mut params,
                &mut state,
                &Vec::from_iter(self.params.iter().cloned().zip(values.iter().copied())),
            )?;
            packed::set_numbers(model, start, &mut state)?;
            let slots = state.qpos.iter_mut().chain(&mut state.qvel).chain(&mut state.act);
            slots.zip(packed::numbers(plain)).for_each(|(slot, exact)| slot.re = exact);
            state.memory.clone_from(&plain.memory);
            let mut rows = Vec::new();
            for instant in 0..=run.steps {
                run.stop.check()?;
                let given = self.inputs.iter().zip(&controls[instant * self.inputs.len()..]);
                given.for_each(|(input, &value)| *state.input_mut(model, &input.target) = value);
                if instant > 0 {
                    rows.extend(
                        packed::numbers(&state)
                            .chain(read(model, &params, &state, &mut work, &self.of)?)
                            .map(|x| x.eps),
                    );
                }
                if instant < run.steps {
                    step(model, &params, &mut state, &mut work)?;
                }
            }
            Ok((rows, Vec::new(), Vec::new()))
        })
    }
}
