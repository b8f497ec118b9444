//! Block-sparse matrices with a symmetric pattern, and their LU factorisation.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::Linear;
use super::block::Sign::{Minus, Plus};
use super::block::{self, Block, Part, WIDTH, ZERO};
use super::wide::widely;

/// The neighbours from which a pivot is worth a second thread.
const SHARED_PIVOT: usize = 40;

/// A matrix as a list of its nonzero blocks.
#[derive(Clone, Debug, Default)]
pub(crate) struct BlockMatrix {
    pub diagonal: Vec<Block>,
    pub couplings: Vec<Coupling>,
}

/// The two blocks between a pair of nodes.
#[derive(Clone, Debug)]
pub(crate) struct Coupling {
    /// The one that is likely to be eliminated first, and the other.
    pub nodes: [usize; 2],
    /// Rows of the first node, columns of the second.
    pub upper: Block,
    /// The transpose of the block across the diagonal; equal to `upper` in a symmetric matrix.
    pub lower: Block,
}

impl BlockMatrix {
    /// `y += A x`, or `Aᵀ x` if transposed.
    #[inline(always)]
    pub fn add_times<L: Linear, const TRANSPOSED: bool>(&self, x: &[Part<L>], y: &mut [Part<L>]) {
        for ((block, x), y) in self.diagonal.iter().zip(x).zip(y.iter_mut()) {
            if TRANSPOSED {
                block::add_transposed_times(y, Plus, block, x);
            } else {
                block::add_times(y, Plus, block, x);
            }
        }
        for Coupling { nodes: [a, b], upper, lower } in &self.couplings {
            let (upper, lower) = if TRANSPOSED { (lower, upper) } else { (upper, lower) };
            block::add_times(&mut y[*a], Plus, upper, &x[*b]);
            block::add_transposed_times(&mut y[*b], Plus, lower, &x[*a]);
        }
    }
}

/// An LU factorisation without pivoting, in minimum-degree order.
///
/// The order depends on the pattern alone, so reusing an analysis never changes a result. On a tree it
/// eliminates leaves first and makes no fill.
#[derive(Clone, Debug, Default)]
pub(crate) struct SparseLu {
    /// The pattern that was analysed: sorted pairs of nodes.
    edges: Vec<[usize; 2]>,
    /// The nodes in order of elimination, and each node's place in that order.
    order: Vec<usize>,
    rank: Vec<usize>,
    /// For each place, where its later neighbours start in `neighbours` and `panels`.
    starts: Vec<usize>,
    /// Places, ascending within each pivot.
    neighbours: Vec<usize>,
    diagonal: Vec<Block>,
    /// The block right of the pivot, and the transpose of the one below it.
    panels: Vec<[Block; 2]>,
    /// Scratch for the analysis: a row of bits for each node, and its degree.
    adjacency: Vec<u64>,
    degrees: Vec<usize>,
    /// The nodes by degree, with those degrees that they have had before.
    queue: BinaryHeap<(Reverse<usize>, usize)>,
}

impl SparseLu {
    /// Starts from `matrix`, with room for blocks between the pairs in `edges`. This adds the matrix's own pairs
    /// to `edges`, and sorts it.
    pub fn load(&mut self, matrix: &BlockMatrix, edges: &mut Vec<[usize; 2]>) {
        edges.extend(matrix.couplings.iter().map(|&Coupling { nodes: [a, b], .. }| [a.min(b), a.max(b)]));
        edges.sort_unstable();
        edges.dedup();
        if self.order.len() != matrix.diagonal.len() || !self.edges.iter().eq(edges.iter()) {
            self.edges.clone_from(edges);
            self.analyse(matrix.diagonal.len());
        }
        self.diagonal.clear();
        self.diagonal.extend(self.order.iter().map(|&node| matrix.diagonal[node]));
        self.panels.clear();
        self.panels.resize(self.neighbours.len(), [ZERO; 2]);
        for Coupling { nodes: [a, b], upper, lower } in &matrix.couplings {
            let (a, b) = (self.rank[*a], self.rank[*b]);
            let at = self.panel(a.min(b), a.max(b));
            let [right, below] = &mut self.panels[at];
            if a < b {
                (*right, *below) = (*upper, *lower);
            } else {
                (*right, *below) = (transposed(lower), transposed(upper));
            }
        }
    }

    fn analyse(&mut self, size: usize) {
        const DONE: usize = usize::MAX;
        let words = size.div_ceil(64);
        refill(&mut self.adjacency, size * words, 0);
        refill(&mut self.degrees, size, 0);
        refill(&mut self.rank, size, 0);
        for [a, b] in self.edges.iter().flat_map(|&[a, b]| [[a, b], [b, a]]) {
            self.adjacency[a * words + b / 64] |= 1 << (b % 64);
            self.degrees[a] += 1;
        }
        self.order.clear();
        self.neighbours.clear();
        refill(&mut self.starts, 1, 0);
        self.queue.extend(self.degrees.iter().enumerate().map(|(node, &degree)| (Reverse(degree), node)));
        while let Some((Reverse(degree), pivot)) = self.queue.pop() {
            if degree != self.degrees[pivot] {
                continue;
            }
            let first = self.neighbours.len();
            for word in 0..words {
                let mut bits = self.adjacency[pivot * words + word];
                while bits != 0 {
                    self.neighbours.push(word * 64 + bits.trailing_zeros() as usize);
                    bits &= bits - 1;
                }
            }
            // Eliminating a node joins all its neighbours to each other.
            for &node in &self.neighbours[first..] {
                for word in 0..words {
                    self.adjacency[node * words + word] |= self.adjacency[pivot * words + word];
                }
                let row = &mut self.adjacency[node * words..][..words];
                row[node / 64] &= !(1 << (node % 64));
                row[pivot / 64] &= !(1 << (pivot % 64));
                let degree = row.iter().filter(|&&bits| bits != 0).map(|bits| bits.count_ones() as usize).sum();
                if std::mem::replace(&mut self.degrees[node], degree) != degree {
                    self.queue.push((Reverse(degree), node));
                }
            }
            self.degrees[pivot] = DONE;
            self.rank[pivot] = self.order.len();
            self.order.push(pivot);
            self.starts.push(self.neighbours.len());
        }
        self.neighbours.iter_mut().for_each(|node| *node = self.rank[*node]);
        for span in self.starts.windows(2) {
            self.neighbours[span[0]..span[1]].sort_unstable();
        }
    }

    /// Where the blocks between two places are.
    #[inline]
    fn panel(&self, earlier: usize, later: usize) -> usize {
        let start = self.starts[earlier];
        start + self.neighbours[start..self.starts[earlier + 1]].partition_point(|&place| place < later)
    }

    /// Adds `leftᵀ right` to the block in the rows of node `a` and the columns of node `b`.
    #[inline(always)]
    pub fn add_product<const D: usize>(
        &mut self,
        fused: bool,
        [a, b]: [usize; 2],
        left: &[Part; D],
        right: &[Part; D],
    ) {
        let (a, b) = (self.rank[a], self.rank[b]);
        let (target, left, right) = if a == b {
            (&mut self.diagonal[a], left, right)
        } else {
            let at = self.panel(a.min(b), a.max(b));
            if a < b { (&mut self.panels[at][0], left, right) } else { (&mut self.panels[at][1], right, left) }
        };
        block::add_product(fused, target, 1.0, left, right);
    }

    /// Factorises in place. A zero pivot shows as a solution that is not finite.
    pub fn factor(&mut self) {
        widely!(|fused| self.eliminate(fused));
    }

    #[inline(always)]
    fn eliminate(&mut self, fused: bool) {
        for pivot in 0..self.order.len() {
            let (start, end) = (self.starts[pivot], self.starts[pivot + 1]);
            let (own, later) = self.panels[start..].split_at_mut(end - start);
            block::factor(&mut self.diagonal[pivot]);
            for [right, below] in own.iter_mut() {
                block::divide(fused, &self.diagonal[pivot], right, below);
            }
            let update =
                Update { own, places: &self.neighbours[start..end], starts: &self.starts, all: &self.neighbours };
            let targets = Targets { diagonal: &mut self.diagonal[pivot + 1..], first_place: pivot + 1, panels: later };
            if own.len() >= SHARED_PIVOT && rayon::current_num_threads() > 1 {
                update.share(0..own.len(), targets);
            } else {
                update.apply(fused, 0..own.len(), targets);
            }
        }
    }

    /// `x = A⁻¹ x`, or `A⁻ᵀ x` if transposed.
    #[inline(always)]
    pub fn solve<L: Linear, const TRANSPOSED: bool>(&self, x: &mut [Part<L>]) {
        let (right, below) = (usize::from(TRANSPOSED), usize::from(!TRANSPOSED));
        for (pivot, &node) in self.order.iter().enumerate() {
            let mut part = x[node];
            block::substitute_forward::<L, TRANSPOSED>(&self.diagonal[pivot], &mut part);
            x[node] = part;
            for at in self.starts[pivot]..self.starts[pivot + 1] {
                block::add_transposed_times(
                    &mut x[self.order[self.neighbours[at]]],
                    Minus,
                    &self.panels[at][below],
                    &part,
                );
            }
        }
        for (pivot, &node) in self.order.iter().enumerate().rev() {
            let mut part = x[node];
            for at in self.starts[pivot]..self.starts[pivot + 1] {
                block::subtract(&mut part, &block::times(&self.panels[at][right], &x[self.order[self.neighbours[at]]]));
            }
            block::substitute_backward::<L, TRANSPOSED>(&self.diagonal[pivot], &mut part);
            x[node] = part;
        }
    }
}

/// What eliminating one pivot takes from the rest of the matrix.
#[derive(Clone, Copy)]
struct Update<'a> {
    own: &'a [[Block; 2]],
    /// The pivot's later neighbours.
    places: &'a [usize],
    /// The lists of [`SparseLu`]: `starts` and `neighbours`.
    starts: &'a [usize],
    all: &'a [usize],
}

/// The blocks of the pivots from one place on.
struct Targets<'a> {
    first_place: usize,
    diagonal: &'a mut [Block],
    panels: &'a mut [[Block; 2]],
}

impl Update<'_> {
    /// Updates the rows and the columns of some of the neighbours.
    #[inline(always)]
    fn apply(self, fused: bool, neighbours: Range<usize>, Targets { first_place, diagonal, panels }: Targets) {
        for i in neighbours {
            let ([right_i, below_i], place) = (&self.own[i], self.places[i]);
            block::add_product(fused, &mut diagonal[place - first_place], -1.0, below_i, right_i);
            let span = self.starts[place]..self.starts[place + 1];
            let mut row = self.all[span.clone()].iter().zip(&mut panels[span.start - self.starts[first_place]..]);
            for ([right_j, below_j], other) in self.own[i + 1..].iter().zip(&self.places[i + 1..]) {
                let Some((_, [right, below])) = row.find(|(neighbour, _)| *neighbour == other) else { break };
                block::add_product(fused, right, -1.0, below_i, right_j);
                block::add_product(fused, below, -1.0, right_i, below_j);
            }
        }
    }

    /// The same on several threads. Each block gets the same sum, so they change no bit.
    #[inline(never)]
    fn share(self, neighbours: Range<usize>, targets: Targets) {
        let (Range { start, end }, count) = (neighbours, self.own.len());
        // The work for a neighbour is in proportion to those after it.
        let [from, to] = [start, end].map(|index| (count - index).pow(2));
        if from - to < SHARED_PIVOT.pow(2) || end - start < 2 {
            return widely!(|fused| self.apply(fused, start..end, targets));
        }
        let middle = (count - ((from + to) / 2).isqrt()).clamp(start + 1, end - 1);
        let (Targets { first_place, diagonal, panels }, place) = (targets, self.places[middle]);
        let diagonals = diagonal.split_at_mut(place - first_place);
        let panels = panels.split_at_mut(self.starts[place] - self.starts[first_place]);
        rayon::join(
            || self.share(start..middle, Targets { first_place, diagonal: diagonals.0, panels: panels.0 }),
            || self.share(middle..end, Targets { first_place: place, diagonal: diagonals.1, panels: panels.1 }),
        );
    }
}

#[inline(always)]
fn transposed(block: &Block) -> Block {
    let mut out = ZERO;
    for i in 0..WIDTH {
        (0..WIDTH).for_each(|j| out[i][j] = block[j][i]);
    }
    out
}

/// Makes a vector `length` copies of `value`, keeping its memory.
#[inline(always)]
pub(crate) fn refill<T: Clone>(list: &mut Vec<T>, length: usize, value: T) {
    list.clear();
    list.resize(length, value);
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn solving_undoes_multiplying_on_random_patterns() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut lu = SparseLu::default();
        for size in [1, 2, 5, 20, 90] {
            let mut block = |shift: f64| -> Block {
                std::array::from_fn(|i| {
                    std::array::from_fn(|j| random.random_range(-1.0..1.0) + shift * f64::from(i == j))
                })
            };
            let pairs =
                (0..size).flat_map(|a| (a + 1..size).map(move |b| [a, b])).filter(|[a, b]| (a * 7 + b * 3) % 11 < 4);
            let couplings = pairs.map(|nodes| Coupling { nodes, upper: block(0.0), lower: block(0.0) }).collect();
            let matrix = BlockMatrix { couplings, diagonal: (0..size).map(|_| block(40.0)).collect() };
            let expected: Vec<Part> = (0..size).map(|_| block(0.0)[0]).collect();
            let [alone, shared] = [1, 3].map(|threads| {
                lu.load(&matrix, &mut Vec::new());
                rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| lu.factor());
                lu.panels.clone()
            });
            assert!(
                alone == shared && (size < 90 || lu.starts.windows(2).any(|span| span[1] - span[0] > SHARED_PIVOT))
            );
            let (mut plain, mut transposed) = (vec![[0.0; WIDTH]; size], vec![[0.0; WIDTH]; size]);
            matrix.add_times::<_, false>(&expected, &mut plain);
            matrix.add_times::<_, true>(&expected, &mut transposed);
            lu.solve::<_, false>(&mut plain);
            lu.solve::<_, true>(&mut transposed);
            for found in [plain, transposed] {
                assert!(found.as_flattened().iter().zip(expected.as_flattened()).all(|(a, b)| (a - b).abs() < 1e-12));
            }
        }
    }
}
