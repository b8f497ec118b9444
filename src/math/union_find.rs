//! Connected components, without allocating once warm.

use std::ops::Range;

/// Splits members into connected sets, and sorts the edges between them by set.
///
/// Sets are numbered by their first member, and members and edges keep their order within a set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Components {
    /// For each member: its parent while joining, and its set afterwards.
    links: Vec<usize>,
    members: Buckets,
    edges: Buckets,
}

/// Indices grouped by a key, by counting sort.
#[derive(Clone, Debug, Default)]
struct Buckets {
    ends: Vec<usize>,
    items: Vec<usize>,
}

impl Buckets {
    fn fill(&mut self, buckets: usize, count: usize, key: impl Fn(usize) -> usize) {
        if buckets == 1 {
            self.items.clear();
            self.items.extend(0..count);
            return super::sparse::refill(&mut self.ends, 2, count);
        }
        super::sparse::refill(&mut self.ends, buckets + 1, 0);
        self.items.resize(count, 0);
        (0..count).for_each(|item| self.ends[key(item) + 1] += 1);
        (0..buckets).for_each(|bucket| self.ends[bucket + 1] += self.ends[bucket]);
        for item in 0..count {
            let next = &mut self.ends[key(item)];
            self.items[*next] = item;
            *next += 1;
        }
    }

    fn span(&self, bucket: usize) -> Range<usize> {
        bucket.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[bucket]
    }

    fn get(&self, bucket: usize) -> &[usize] {
        &self.items[self.span(bucket)]
    }
}

impl Components {
    /// Finds the sets of `members` members. `ends` lists the members that an edge joins: at least one.
    pub fn find<I: Iterator<Item = usize>>(&mut self, members: usize, edges: usize, ends: impl Fn(usize) -> I) {
        self.find_with_repeats(members, edges, ends, |_| false);
    }

    /// The same, where some edges are known to have the ends of the one before.
    pub fn find_with_repeats<I: Iterator<Item = usize>>(
        &mut self,
        members: usize,
        edges: usize,
        ends: impl Fn(usize) -> I,
        is_repeat: impl Fn(usize) -> bool,
    ) {
        if members == 1 {
            super::sparse::refill(&mut self.links, 1, 0);
            self.members.fill(1, 1, |_| 0);
            return self.edges.fill(1, edges, |_| 0);
        }
        self.links.clear();
        self.links.extend(0..members);
        for edge in (0..edges).filter(|&edge| !is_repeat(edge)) {
            let mut previous = None;
            for member in ends(edge) {
                let root = self.root(member);
                let other = previous.unwrap_or(root);
                self.links[root.max(other)] = root.min(other);
                previous = Some(root.min(other));
            }
        }
        // A parent is always lower than its child, so it already holds its set.
        let mut sets = 0;
        for member in 0..members {
            let parent = self.links[member];
            self.links[member] = if parent == member { sets } else { self.links[parent] };
            sets += usize::from(parent == member);
        }
        self.members.fill(sets, members, |member| self.links[member]);
        let set_of = |edge: usize| ends(edge).next().map_or(0, |member| self.links[member]);
        self.edges.fill(sets, edges, set_of);
    }

    fn root(&mut self, mut member: usize) -> usize {
        while self.links[member] != member {
            self.links[member] = self.links[self.links[member]];
            member = self.links[member];
        }
        member
    }

    /// The number of sets.
    pub fn count(&self) -> usize {
        self.members.ends.len().saturating_sub(1)
    }

    pub fn members(&self, set: usize) -> &[usize] {
        self.members.get(set)
    }

    /// How many members the sets of some members have together. Members of one set must be next to each other.
    pub fn size_around(&self, members: impl Iterator<Item = usize>) -> usize {
        let mut last = None;
        let sets = members.map(|member| self.links[member]).filter(|&set| last.replace(set) != Some(set));
        sets.map(|set| self.members.span(set).len()).sum()
    }

    /// Where a set's edges are among those of all the sets in turn.
    pub fn edge_span(&self, set: usize) -> Range<usize> {
        self.edges.span(set)
    }

    pub fn edges(&self, set: usize) -> &[usize] {
        self.edges.get(set)
    }
}
