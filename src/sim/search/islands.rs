//! Splits constraints into islands, and solves each.

use super::control::LARGEST_GAIN;
use super::course::Course;
use super::warm::WarmStart;
use super::{Found, trees_of};
use crate::contact::{Outcome, Solver};
use crate::dynamics::Composites;
use crate::math::sparse::refill;
use crate::math::union_find::Components;
use crate::math::wide::widely;
use crate::model::Model;
use crate::sim::island::{Dynamics, Island};
use crate::sim::rows::{Firmness, Purpose, Row};
use crate::sim::stage::World;

#[derive(Clone, Debug)]
pub(super) struct Islands {
    /// Of the places of the trees in their group.
    sets: Components,
    group: Vec<usize>,
    places: Vec<usize>,
    /// The island that is being solved: its trees, and its rows with the index of each among the constraints.
    pub trees: Vec<usize>,
    pub rows: Vec<Row>,
    pub indices: Vec<usize>,
    pub solver: Solver,
    composites: Composites,
}

impl Islands {
    pub fn new(model: &Model) -> Self {
        Self {
            sets: Components::default(),
            group: Vec::new(),
            places: vec![0; model.trees.len()],
            trees: Vec::new(),
            rows: Vec::new(),
            indices: Vec::new(),
            solver: Solver::default(),
            composites: Composites::new(model),
        }
    }

    /// Splits some trees by the constraints among them, and returns the number of islands.
    pub fn split(&mut self, model: &Model, trees: &[usize], found: &[Found]) -> usize {
        trees.clone_into(&mut self.group);
        trees.iter().enumerate().for_each(|(place, &tree)| self.places[tree] = place);
        let origin = |index: usize| found[index].memory.origin;
        let ends = |index: usize| trees_of(model, origin(index)).map(|tree| self.places[tree]);
        let is_repeat = |index: usize| index > 0 && origin(index) == origin(index - 1);
        self.sets.find_with_repeats(trees.len(), found.len(), ends, is_repeat);
        self.sets.count()
    }

    /// The constraints of an island.
    pub fn of<'a>(&'a self, island: usize, found: &'a [Found]) -> impl Iterator<Item = &'a Found> {
        self.sets.edges(island).iter().map(|&index| &found[index])
    }

    /// Those that have the rows of the present solve.
    pub fn members<'a>(&'a self, found: &'a [Found]) -> impl Iterator<Item = &'a Found> {
        self.indices.iter().map(|&index| &found[index])
    }

    /// Solves an island and applies the result. Only a kick has a warm start. Returns whether the solve converged.
    pub fn solve(
        &mut self,
        world: World<f64>,
        course: &mut Course,
        (found, island): (&mut [Found], usize),
        purpose: Purpose,
        warm: Option<&WarmStart>,
    ) -> bool {
        self.trees.clear();
        self.trees.extend(self.sets.members(island).iter().map(|&place| self.group[place]));
        self.gather(found, island, purpose);
        let mut outcome = self.attempt(world, course, found, purpose, warm);
        if self.yield_equalities(world, &course.stage, found, purpose) {
            self.gather(found, island, purpose);
            outcome = self.attempt(world, course, found, purpose, warm);
        }
        if self.ease_wedge(world, &mut course.stage, found, purpose, outcome) {
            outcome = self.attempt(world, course, found, purpose, warm);
        }
        self.apply(world, course, purpose, outcome);
        outcome.converged
    }

    /// Bends the last drift of a tree, or transports its momenta, if it is a chain.
    pub fn transport(&mut self, world: World<f64>, course: &mut Course, tree: usize, purpose: Purpose) {
        if world.model.trees[tree].is_chain() {
            refill(&mut self.trees, 1, tree);
            self.rows.clear();
            let outcome = self.attempt(world, course, &[], purpose, None);
            self.apply(world, course, purpose, outcome);
        }
    }

    /// The same for each chain of the island that was just projected, if that moved a joint (m or rad) by more than the share
    /// of its energy that a substep may give it.
    pub fn transport_all(&mut self, world: World<f64>, course: &mut Course, island: usize) {
        let (model, stage) = (world.model, &course.stage);
        let is_far = self.trees.iter().filter(|&&tree| model.trees[tree].is_chain()).any(|&tree| {
            let (own, dofs) =
                (self.solver.velocity[stage.first_nodes[tree]..].as_flattened(), model.trees[tree].dofs.clone());
            dofs.into_iter().any(|dof| own[model.dofs[dof].padded].abs() * world.params.timestep > LARGEST_GAIN)
        });
        for member in 0..if is_far { self.sets.members(island).len() } else { 0 } {
            self.transport(world, course, self.group[self.sets.members(island)[member]], Purpose::Transport);
        }
    }

    /// Follows a compression that has no rebound. Its expansion changes nothing, but has a derivative by the restitution.
    pub fn skip_expansion(&mut self, course: &mut Course) {
        if course.records {
            self.solver.impulses.fill(0.0);
            let island = Island { purpose: Purpose::Expand, trees: &self.trees, rows: &self.rows };
            course.trace.add_solve(island, &self.solver.velocity, &self.solver.impulses, false);
        }
    }

    /// Takes the rows of an island. Those with a finite force act only in kicks.
    fn gather(&mut self, found: &[Found], island: usize, purpose: Purpose) {
        let is_finite = |index: usize| matches!(found[index].row.firmness, Firmness::Compliant | Firmness::Yielding(_));
        self.indices.clear();
        self.indices
            .extend(self.sets.edges(island).iter().filter(|&&index| purpose == Purpose::Kick || !is_finite(index)));
        self.rows.clear();
        // With wide registers a row is copied inline, and without them by a call.
        widely!({
            for &index in &self.indices {
                self.rows.push(found[index].row);
            }
        });
    }

    fn attempt(
        &mut self,
        world: World<f64>,
        Course { stage, .. }: &mut Course,
        found: &[Found],
        purpose: Purpose,
        warm: Option<&WarmStart>,
    ) -> Outcome {
        let Self { trees, rows, indices, solver, composites, .. } = self;
        let island = Island { purpose, trees, rows };
        stage.prepare(world, island);
        // Compression starts from its rehearsal.
        if purpose != Purpose::Compress {
            solver.velocity.clone_from(&stage.before);
            refill(&mut solver.impulses, stage.problem.rows, 0.0);
        }
        if let Some(warm) = warm {
            warm.guess(world, stage, trees, indices.iter().map(|&index| &found[index]), solver);
        }
        let (problem, balance) = stage.equations(world, island);
        solver.solve(problem, &mut Dynamics(balance, composites), world.params.solver)
    }

    fn apply(&self, world: World<f64>, course: &mut Course, purpose: Purpose, outcome: Outcome) {
        let (island, solver) = (Island { purpose, trees: &self.trees, rows: &self.rows }, &self.solver);
        let is_limited = course.stage.finish(world, island, &solver.velocity, &solver.impulses);
        if course.records {
            course.trace.add_solve(island, &solver.velocity, &solver.impulses, is_limited);
        }
        course.report.add_solve(outcome.converged, outcome.residual, outcome.iterations);
    }
}
