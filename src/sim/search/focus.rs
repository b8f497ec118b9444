//! The part of a group that the time of an event depends on.

use super::{Found, Group, trees_of};
use crate::math::union_find::Components;
use crate::model::Model;
use crate::model::memory::Origin;

/// The islands that some origins touch, as a group of their own. Tries that only seek a time need step no more.
#[derive(Clone, Debug, Default)]
pub(super) struct Focus {
    sets: Components,
    trees: Vec<usize>,
    origins: Vec<Origin>,
}

impl Focus {
    /// Narrows a group to the `suspects`, with all that the constraints of its last kick tie to them. Returns that, unless
    /// it is the whole.
    pub fn narrow(&mut self, model: &Model, group: Group, found: &[Found], suspects: &[Origin]) -> Option<Group<'_>> {
        if group.trees.len() == 1 {
            return None;
        }
        let place = |tree: usize| group.trees.partition_point(|&other| other < tree);
        let origin =
            |edge: usize| found.get(edge).map_or_else(|| suspects[edge - found.len()], |own| own.memory.origin);
        let edges = found.len() + suspects.len();
        self.sets.find(group.trees.len(), edges, |edge| trees_of(model, origin(edge)).map(place));
        let touched = (0..self.sets.count()).filter(|&set| self.sets.edges(set).last() >= Some(&found.len()));
        self.trees.clear();
        self.trees.extend(touched.flat_map(|set| self.sets.members(set)).map(|&place| group.trees[place]));
        self.trees.sort_unstable();
        let is_inside =
            |origin: &&Origin| trees_of(model, **origin).all(|tree| self.trees.binary_search(&tree).is_ok());
        self.origins.clear();
        self.origins.extend(group.origins.iter().filter(is_inside));
        (self.trees.len() < group.trees.len()).then_some(Group { trees: &self.trees, origins: &self.origins })
    }
}
