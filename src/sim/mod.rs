//! The step, and reading and setting quantities. SIGNATURES ONLY until the physics lands.
#![allow(unused_variables, missing_docs)]
pub(crate) mod rollout;

use crate::model::surface::Source;
use crate::{Model, Params, Quantity, Real, Result, Scene, State};

/// Scratch memory for one model. Reuse it between steps; it never affects a result.
pub struct Workspace<T: Real = f64>(std::marker::PhantomData<T>);
impl<T: Real> Workspace<T> {
    pub fn new(model: &Model) -> Self {
        Self(std::marker::PhantomData)
    }
}

#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct StepReport {
    pub converged: bool,
    pub residual: f64,
    pub iterations: usize,
    /// Contact points in the solve, and how many of them carry load while sticking or slipping.
    pub contacts: usize,
    pub sticking: usize,
    pub slipping: usize,
    pub impacts: usize,
    /// Some impact was taken without locating its time, so gradients through it are rough.
    pub untimed_impacts: bool,
    /// The deepest overlap that the step met (m), after any at the start was removed.
    pub penetration: f64,
}

/// Advances `state` by one step. Values have the same bits for every `T`. A non-finite value or tangent is `Error::Run`.
pub fn step<T: Real>(
    model: &Model,
    params: &Params<T>,
    state: &mut State<T>,
    work: &mut Workspace<T>,
) -> Result<StepReport> {
    todo!()
}

/// Moves positions out of any overlap, as the first step would by itself, and returns the depth removed (m).
pub fn remove_overlap<T: Real>(
    model: &Model,
    params: &Params<T>,
    state: &mut State<T>,
    work: &mut Workspace<T>,
) -> Result<f64> {
    todo!()
}

/// Reads quantities (any role). Kinematics is computed once, and only where a quantity needs it.
pub fn read<T: Real>(
    model: &Model,
    params: &Params<T>,
    state: &State<T>,
    work: &mut Workspace<T>,
    quantities: &[Quantity],
) -> Result<Vec<T>> {
    todo!()
}

/// Checks and sets quantities together (rotation components are gathered, quaternions normalised last).
/// Setting a position or velocity makes the next step treat the state as a fresh start; inputs do not.
pub fn assign<T: Real>(
    model: &Model,
    params: &mut Params<T>,
    state: &mut State<T>,
    values: &[(Quantity, T)],
) -> Result<()> {
    assign_from(model, params, state, values, Source::Option)
}
pub(crate) fn assign_from<T: Real>(
    model: &Model,
    params: &mut Params<T>,
    state: &mut State<T>,
    values: &[(Quantity, T)],
    source: Source,
) -> Result<()> {
    todo!()
}

/// Adds an amount to each quantity, with no check of its domain: a dual zero seeds a derivative, a small f64 makes a
/// finite difference. A bare contact property shifts every pair equally.
pub fn perturb<T: Real>(
    model: &Model,
    params: &mut Params<T>,
    state: &mut State<T>,
    amounts: &[(Quantity, T)],
) -> Result<()> {
    todo!()
}

/// A warning sentence if this contact property counts in no pair that can touch.
pub(crate) fn masked_warning<T: Real>(model: &Model, params: &Params<T>, quantity: &Quantity) -> Option<String> {
    todo!()
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Contact {
    pub geoms: [String; 2],
    pub distance: f64,
    pub normal: [f64; 3],
    pub point: [f64; 3],
}

impl Scene {
    /// Sets one quantity by name; adds a warning if it is masked.
    pub fn set(&mut self, name: &str, value: f64) -> Result<()> {
        todo!()
    }
    pub fn get(&self, name: &str) -> Result<f64> {
        todo!()
    }
    pub fn mass_matrix(&self) -> ndarray::Array2<f64> {
        todo!()
    }
    pub fn smooth_force(&self) -> ndarray::Array1<f64> {
        todo!()
    }
    pub fn contacts(&self) -> Vec<Contact> {
        todo!()
    }
}
