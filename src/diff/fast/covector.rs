//! A covector on all that a step starts from.

use crate::math::{Linear, Real};
use crate::model::layout::Tree;
use crate::model::outputs::{IMPULSE_NUMBERS, Recent, Source};
use crate::model::quantity::Target;
use crate::model::{Model, State};

/// The numbers of a mocap body: its pose, and then its velocity.
pub(crate) const MOCAP_NUMBERS: usize = 13;

/// A covector on a state, its inputs and some directions in the parameters. That on positions is in their tangent
/// space, laid out like the velocities.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Covector<L = f64> {
    pub position: Vec<L>,
    pub velocity: Vec<L>,
    pub act: Vec<L>,
    pub ctrl: Vec<L>,
    pub tau: Vec<L>,
    /// For each body, on the applied force and on the torque. A pull leaves them out if it is empty.
    pub applied: Vec<[[L; 3]; 2]>,
    pub mocaps: Vec<[L; MOCAP_NUMBERS]>,
    /// One for each column of the [`ParamTangents`](super::ParamTangents).
    pub parameters: Vec<L>,
    /// On the outputs of the step that ends here: the impulses of some sources, and what else it keeps.
    pub impulses: Vec<(Source, [L; IMPULSE_NUMBERS])>,
    pub recent: Vec<L>,
    /// The rest is used within a step. On the length of the substep, on the time that remains, and on an impact's fade.
    pub(super) duration: L,
    pub(super) remaining: L,
    pub(super) fade: L,
    /// On a number for each row of a solve: the impulse that the next one reads, or its gap or its speed.
    pub(super) rows: Vec<L>,
    /// On the velocities, while those of an operation that does not change them are in their place.
    pub(super) kept: Vec<L>,
}

/// One entry of a [`Covector`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Slot {
    Position(usize),
    Velocity(usize),
    Act(usize),
    Ctrl(usize),
    Tau(usize),
    /// A body, its force or its torque, and an axis.
    Applied(usize, usize, usize),
    /// A mocap body, and one of its numbers.
    Mocap(usize, usize),
    Parameter(usize),
    Duration,
    Fade,
    Row(usize),
}

impl Slot {
    /// That of a control or an applied force.
    pub fn of_input(model: &Model, target: &Target) -> Self {
        match *target {
            Target::Applied(body, part, axis) => Self::Applied(body, part, axis),
            Target::Joint(joint, _) => Self::Tau(model.joints[joint].dofs.start),
            Target::Actuator(actuator, _) => Self::Ctrl(actuator),
            _ => unreachable!("it was checked to be a held input"),
        }
    }

    /// The number of a state that it stands for, if it is an input.
    #[inline(always)]
    pub fn input_of<T: Real>(self, state: &State<T>) -> T {
        match self {
            Self::Ctrl(actuator) => state.ctrl[actuator],
            Self::Tau(dof) => state.tau[dof],
            Self::Applied(body, part, axis) => state.applied[body][part][axis],
            Self::Mocap(mocap, number @ ..7) => state.mocaps[mocap].pose[number],
            Self::Mocap(mocap, number) => state.mocaps[mocap].velocity[number - 7],
            Self::Position(_) | Self::Velocity(_) | Self::Act(_) | Self::Parameter(_) => unreachable!("it is no input"),
            Self::Duration | Self::Fade | Self::Row(_) => unreachable!("it is no input"),
        }
    }

    /// Those of every mocap body.
    pub fn of_mocaps(model: &Model) -> impl Iterator<Item = Self> + use<> {
        (0..model.mocaps.len()).flat_map(|mocap| (0..MOCAP_NUMBERS).map(move |number| Self::Mocap(mocap, number)))
    }
}

impl<L: Linear> Covector<L> {
    pub fn zeros(model: &Model, parameters: usize) -> Self {
        let zeros = |length: usize| vec![L::zero(); length];
        Self {
            position: zeros(model.nv()),
            velocity: zeros(model.nv()),
            act: zeros(model.na()),
            ctrl: zeros(model.nu()),
            tau: zeros(model.nv()),
            applied: vec![[[L::zero(); 3]; 2]; model.bodies.len()],
            mocaps: vec![[L::zero(); MOCAP_NUMBERS]; model.mocaps.len()],
            parameters: zeros(parameters),
            impulses: Vec::new(),
            recent: zeros(Recent::count(model)),
            duration: L::zero(),
            remaining: L::zero(),
            fade: L::zero(),
            rows: Vec::new(),
            kept: zeros(model.nv()),
        }
    }

    #[inline(always)]
    pub fn at(&mut self, slot: Slot) -> &mut L {
        match slot {
            Slot::Position(dof) => &mut self.position[dof],
            Slot::Velocity(dof) => &mut self.velocity[dof],
            Slot::Act(index) => &mut self.act[index],
            Slot::Ctrl(actuator) => &mut self.ctrl[actuator],
            Slot::Tau(dof) => &mut self.tau[dof],
            Slot::Applied(body, part, axis) => &mut self.applied[body][part][axis],
            Slot::Mocap(mocap, number) => &mut self.mocaps[mocap][number],
            Slot::Parameter(column) => &mut self.parameters[column],
            Slot::Duration => &mut self.duration,
            Slot::Fade => &mut self.fade,
            Slot::Row(row) => &mut self.rows[row],
        }
    }

    /// Shows each entry on what a step of some trees starts from, with the same entry of `other`.
    #[inline(always)]
    pub(super) fn zip(
        &mut self,
        other: &mut Self,
        model: &Model,
        trees: &[usize],
        mut visit: impl FnMut(&mut L, &mut L),
    ) {
        let mut each =
            |own: &mut [L], other: &mut [L]| own.iter_mut().zip(other).for_each(|(own, other)| visit(own, other));
        for Tree { dofs, bodies, .. } in trees.iter().map(|&tree| &model.trees[tree]) {
            each(&mut self.position[dofs.clone()], &mut other.position[dofs.clone()]);
            each(&mut self.velocity[dofs.clone()], &mut other.velocity[dofs.clone()]);
            each(&mut self.tau[dofs.clone()], &mut other.tau[dofs.clone()]);
            if let (Some(own), Some(other)) =
                (self.applied.get_mut(bodies.clone()), other.applied.get_mut(bodies.clone()))
            {
                each(own.as_flattened_mut().as_flattened_mut(), other.as_flattened_mut().as_flattened_mut());
            }
        }
        each(&mut self.act, &mut other.act);
        each(&mut self.ctrl, &mut other.ctrl);
        each(self.mocaps.as_flattened_mut(), other.mocaps.as_flattened_mut());
        each(&mut self.parameters, &mut other.parameters);
        visit(&mut self.duration, &mut other.duration);
        visit(&mut self.remaining, &mut other.remaining);
    }

    /// The entry on a control or an applied force.
    pub fn input_mut(&mut self, model: &Model, target: &Target) -> &mut L {
        self.at(Slot::of_input(model, target))
    }

    /// The entries on a source's impulse, which are added if they are new.
    pub fn impulse_mut(&mut self, source: Source) -> &mut [L; IMPULSE_NUMBERS] {
        let at = self.impulses.binary_search_by_key(&source, |own| own.0).unwrap_or_else(|at| {
            self.impulses.insert(at, (source, [L::zero(); IMPULSE_NUMBERS]));
            at
        });
        &mut self.impulses[at].1
    }

    #[inline(always)]
    pub fn impulse(&self, source: Source) -> Option<&[L; IMPULSE_NUMBERS]> {
        self.impulses.binary_search_by_key(&source, |own| own.0).ok().map(|at| &self.impulses[at].1)
    }
}
