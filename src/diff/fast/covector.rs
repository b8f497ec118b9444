//! A covector on all that a step starts from.

use crate::math::{Linear, Real};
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
    /// On the normal and the total impulse between some pairs of geoms in the step that ends here.
    pub pairs: Vec<([usize; 2], [L; 4])>,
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
            pairs: Vec::new(),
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
        }
    }

    /// The entry on a control or an applied force.
    pub fn input_mut(&mut self, model: &Model, target: &Target) -> &mut L {
        self.at(Slot::of_input(model, target))
    }

    /// The entries on a pair's impulse, which are added if they are new.
    pub fn pair_mut(&mut self, geoms: [usize; 2]) -> &mut [L; 4] {
        let at = self.pairs.binary_search_by_key(&geoms, |pair| pair.0).unwrap_or_else(|at| {
            self.pairs.insert(at, (geoms, [L::zero(); 4]));
            at
        });
        &mut self.pairs[at].1
    }

    #[inline(always)]
    pub fn pair(&self, geoms: [usize; 2]) -> Option<&[L; 4]> {
        self.pairs.binary_search_by_key(&geoms, |pair| pair.0).ok().map(|at| &self.pairs[at].1)
    }
}
