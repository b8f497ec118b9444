//! Many runs of one model, in parallel.

use rayon::prelude::*;

use crate::error::Result;
use crate::sim::check_parts;
use crate::{Gradient, Model, Params, Quantity, Run, Scene, Sensitivity, State, Summary, Term, assign};

/// One run in a batch. Members share a model, and may differ in everything else.
///
/// A batch runs on the current rayon pool. Its results are in the order of the members, each with the bits that the
/// member gives alone, for any number of threads. A member that fails has an error in its place.
///
/// ```
/// use stiction::{Blueprint, Body, BodyId, Geom, Joint, Member, Run};
///
/// let mut blueprint = Blueprint::new();
/// blueprint.add(BodyId::WORLD, Body::new("ball").joint(Joint::free()).geom(Geom::sphere("ball", 0.1)));
/// let scene = blueprint.build()?;
/// let mut members = vec![Member::new(&scene, &Run::seconds(&scene, 1.0)?); 3];
/// for (member, speed) in members.iter_mut().zip([1.0, 2.0, 3.0]) {
///     member.set(&scene.model, "ball.vx", speed)?;
/// }
/// let summary = scene.model.simulate_batch(&members).remove(2)?;
/// assert!((summary.end.get("ball.x")? - 3.0).abs() < 1e-9);
/// # Ok::<(), stiction::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    /// The numbers that stay fixed during its run.
    pub params: Params,
    /// Its start.
    pub state: State,
    /// Its length and controls.
    pub run: Run,
}

impl Member {
    /// This run of the scene as it stands.
    pub fn new(scene: &Scene, run: &Run) -> Self {
        Self { params: scene.params.clone(), state: scene.state.clone(), run: run.clone() }
    }

    /// Sets a quantity by name, as [`Scene::set`] does.
    pub fn set(&mut self, model: &Model, name: &str, value: f64) -> Result<()> {
        assign(model, &mut self.params, &mut self.state, &Quantity::parse_with(model, name, value)?)
    }
}

impl Model {
    /// [`Scene::simulate`] for each [`Member`].
    pub fn simulate_batch(&self, members: &[Member]) -> Vec<Result<Summary>> {
        self.for_members(members, Scene::simulate)
    }

    /// [`Scene::grad`] for each [`Member`].
    pub fn grad_batch(&self, members: &[Member], of: &[Quantity], wrt: &[Quantity]) -> Vec<Result<Gradient>> {
        self.for_members(members, |scene, run| scene.grad(run, of, wrt))
    }

    /// [`Scene::reverse`] for each [`Member`].
    pub fn reverse_batch(&self, members: &[Member], cost: &[Term], wrt: &[Quantity]) -> Vec<Result<Sensitivity>> {
        self.for_members(members, |scene, run| scene.reverse(run, cost, wrt))
    }

    fn for_members<R: Send>(
        &self,
        members: &[Member],
        job: impl Fn(&Scene, &Run) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        let alone = |Member { params, state, run }: &Member| {
            check_parts(self, params, state)?;
            job(&Scene { model: self.clone(), params: params.clone(), state: state.clone(), warnings: Vec::new() }, run)
        };
        // Runs differ widely in cost, so each is a task of its own.
        let tasks = members.par_iter().with_max_len(1).enumerate();
        tasks.map(|(index, member)| alone(member).map_err(|error| error.at(format_args!("member {index}")))).collect()
    }
}
