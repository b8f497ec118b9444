//! What the forward pass keeps for the sweep: the steps themselves while they fit, and then checkpoints.

use std::ops::Range;

use crate::error::Result;
use crate::model::outputs::{Impulse, Recent};
use crate::sim::{Tally, Trace, World, search};
use crate::stop::Stop;
use crate::{Controls, Real, Scene, State, StepReport, Workspace};

/// Shows each list of the numbers that a step starts from, always in the same order.
#[inline]
pub(super) fn each_list<T: Real>(state: &mut State<T>, mut visit: impl FnMut(&mut [T])) {
    for list in [&mut state.qpos, &mut state.qvel, &mut state.act, &mut state.ctrl, &mut state.tau, &mut state.recent] {
        visit(list);
    }
    for mocap in &mut state.mocaps {
        visit(&mut mocap.pose);
        visit(&mut mocap.velocity);
    }
    state.applied.as_flattened_mut().iter_mut().for_each(|part| visit(part.as_mut_slice()));
}

/// Where one step is in the lists of a [`Record`].
struct Entry {
    numbers: usize,
    pairs: Range<usize>,
    operations: Range<usize>,
}

/// Consecutive steps, each with the state that it starts from, in flat lists. A replay needs no contact memory.
#[derive(Default)]
pub(super) struct Record {
    pub trace: Trace,
    numbers: Vec<f64>,
    pairs: Vec<Impulse<f64>>,
    entries: Vec<Entry>,
}

impl Record {
    pub fn steps(&self) -> usize {
        self.entries.len()
    }

    /// The memory that it holds, used or not.
    fn bytes(&self) -> usize {
        self.trace.bytes()
            + self.numbers.capacity() * size_of::<f64>()
            + self.pairs.capacity() * size_of::<Impulse<f64>>()
            + self.entries.capacity() * size_of::<Entry>()
    }

    fn clear(&mut self) {
        self.trace.rewind(Default::default());
        self.numbers.clear();
        self.pairs.clear();
        self.entries.clear();
    }

    fn push(&mut self, start: &mut State, trace: &Trace) {
        let (numbers, first_pair) = (self.numbers.len(), self.pairs.len());
        each_list(start, |list| self.numbers.extend_from_slice(list));
        self.pairs.extend_from_slice(&start.impulses);
        self.entries.push(Entry { numbers, pairs: first_pair..self.pairs.len(), operations: self.trace.extend(trace) });
    }

    /// Writes the start of a step to `state`, and returns where its operations are in the trace.
    pub fn load(&self, index: usize, state: &mut State) -> Range<usize> {
        let entry = &self.entries[index];
        let mut next = entry.numbers;
        each_list(state, |list| {
            list.copy_from_slice(&self.numbers[next..next + list.len()]);
            next += list.len();
        });
        self.pairs[entry.pairs.clone()].clone_into(&mut state.impulses);
        entry.operations.clone()
    }
}

/// Takes the steps of a run in plain numbers.
pub(super) struct Recorder<'a> {
    pub scene: &'a Scene,
    pub controls: &'a Controls,
    pub stop: &'a Stop,
    pub work: &'a mut Workspace,
}

/// A finished run, with what a sweep back through it needs.
pub(crate) struct History {
    /// Its first steps, or all of them.
    pub(super) head: Record,
    /// The other steps, in stretches, each with the state before it.
    pub(super) checkpoints: Vec<(Range<usize>, State)>,
    pub end: State,
    pub tally: Tally,
}

/// Is shown the state after each step, with the inputs of the next, and a workspace to read it with.
pub(crate) type Watch<'a> = &'a mut dyn FnMut(&State, &mut Workspace) -> Result<()>;

#[cfg(feature = "python")]
impl History {
    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let State { qpos, applied, memory, .. } = &self.end;
        let state = 8 * size_of_val(&qpos[..]) + size_of_val(&applied[..]) + size_of_val(&memory.constraints[..]);
        self.head.bytes() + (1 + self.checkpoints.len()) * (size_of::<State>() + state)
    }
}

impl Recorder<'_> {
    /// Takes a step from a state that has its inputs, and gives it those of the next unless it `is_last`.
    fn step(
        &mut self,
        index: usize,
        is_last: bool,
        state: &mut State,
        record: Option<&mut Record>,
    ) -> Result<StepReport> {
        let (Scene { model, params, .. }, stepper) = (self.scene, &mut self.work.stepper);
        self.stop.check()?;
        let report = search(stepper, World { model, params, start: state }, record.is_some())?;
        if let Some(record) = record {
            record.push(state, stepper.trace());
        }
        stepper.commit(model, params, state);
        if !is_last {
            self.controls.apply(model, params, state, index + 1)?;
        }
        Ok(report)
    }

    /// Runs from the scene's state, and keeps steps until they take `memory` bytes.
    ///
    /// The rest is cut into stretches of the square root of its length, which balances the memory of the
    /// checkpoints against that of one recorded stretch.
    pub fn run(&mut self, steps: usize, memory: usize, watch: Watch) -> Result<History> {
        let (mut head, mut checkpoints, mut state) = (Record::default(), Vec::new(), self.scene.state.clone());
        // Every state of a record has the same lengths.
        state.recent.resize(Recent::count(&self.scene.model), 0.0);
        let mut tally = Tally::default();
        if steps > 0 {
            self.controls.apply(&self.scene.model, &self.scene.params, &mut state, 0)?;
        }
        while head.steps() < steps && head.bytes() < memory {
            tally.add(&self.step(head.steps(), head.steps() + 1 == steps, &mut state, Some(&mut head))?);
            watch(&state, self.work)?;
        }
        let stride = (steps - head.steps()).isqrt().max(1);
        for first in (head.steps()..steps).step_by(stride) {
            let stretch = first..steps.min(first.saturating_add(stride));
            checkpoints.push((stretch.clone(), state.clone()));
            for index in stretch {
                tally.add(&self.step(index, index + 1 == steps, &mut state, None)?);
                watch(&state, self.work)?;
            }
        }
        Ok(History { head, checkpoints, end: state, tally })
    }

    /// Takes a stretch again from its checkpoint, which gives the same bits, and makes `record` hold it.
    pub fn repeat(&mut self, mut stretch: Range<usize>, mut state: State, record: &mut Record) -> Result<()> {
        record.clear();
        stretch.try_for_each(|index| self.step(index, false, &mut state, Some(record)).map(drop))
    }
}
