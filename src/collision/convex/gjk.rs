//! The distance between two cores, after Gilbert, Johnson and Keerthi.
//!
//! It is the distance from the origin to the set of all differences `a - b`. A simplex of such differences closes
//! in on it from above, while support planes bound it from below.

use super::Vector;
use super::body::Vertex;
use super::epa;
use super::pair::Pair;

/// Polytopes take under ten steps, and curved shapes a few for each digit.
const MAX_STEPS: usize = 100;

/// Within this share of the tolerance from the origin, the simplex no longer shows the normal.
const TOUCHING: f64 = 0.01;

/// A point of the first core less a point of the second.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Difference {
    pub at: Vector,
    pub ends: [Vertex; 2],
}

impl Difference {
    pub fn new(pair: &Pair, ends: [Vertex; 2]) -> Self {
        Self { at: pair.bodies[0].place(&ends[0].unit) - pair.bodies[1].place(&ends[1].unit), ends }
    }

    /// The one that is farthest along `direction`.
    #[inline]
    pub fn farthest(pair: &Pair, direction: &Vector) -> Self {
        Self::new(pair, [pair.bodies[0].top(direction), pair.bodies[1].top(&-direction)])
    }
}

/// Up to three differences, with the weights of their blend that is nearest to the origin.
#[derive(Clone, Copy, Debug)]
pub(super) struct Simplex {
    corners: [Difference; 3],
    weights: [f64; 3],
    count: usize,
    pub nearest: Vector,
}

impl Simplex {
    pub fn point(a: &Difference) -> Self {
        Self { corners: [*a; 3], weights: [1.0, 0.0, 0.0], count: 1, nearest: a.at }
    }

    fn segment(a: &Difference, b: &Difference) -> Self {
        let run = b.at - a.at;
        let share = -a.at.dot(&run) / run.norm_squared();
        if share >= 1.0 {
            Self::point(b)
        } else if share > 0.0 {
            // Projecting twice keeps the direction accurate when the origin is close to the line.
            let nearest = a.at + run * share;
            let nearest = nearest - run * (nearest.dot(&run) / run.norm_squared());
            Self { corners: [*a, *b, *b], weights: [1.0 - share, share, 0.0], count: 2, nearest }
        } else {
            Self::point(a)
        }
    }

    pub fn triangle(a: &Difference, b: &Difference, c: &Difference) -> Self {
        let normal = area(&a.at, &b.at, &c.at);
        let weight = |from: &Difference, to: &Difference| from.at.cross(&(to.at - from.at)).dot(&normal);
        let weights = [weight(b, c), weight(c, a), weight(a, b)];
        if weights.iter().all(|&weight| weight > 0.0) {
            let (total, nearest) = (weights.iter().sum::<f64>(), normal * (normal.dot(&a.at) / normal.norm_squared()));
            return Self { corners: [*a, *b, *c], weights: weights.map(|weight| weight / total), count: 3, nearest };
        }
        Self::segment(a, b).or_nearer(Self::segment(b, c)).or_nearer(Self::segment(a, c))
    }

    pub fn or_nearer(self, other: Self) -> Self {
        if other.nearest.norm_squared() < self.nearest.norm_squared() { other } else { self }
    }

    pub fn corners(&self) -> &[Difference] {
        &self.corners[..self.count]
    }

    /// The nearest point's share in one side's unit core.
    pub fn witness(&self, side: usize) -> Vector {
        self.corners.iter().zip(self.weights).map(|(corner, weight)| corner.ends[side].unit * weight).sum()
    }

    /// The nearest simplex that one more corner allows, unless they enclose the origin.
    fn with(&self, new: &Difference) -> Option<Self> {
        let [a, b, c] = &self.corners;
        match self.count {
            1 => Some(Self::segment(a, new)),
            2 => Some(Self::triangle(a, b, new)),
            _ => {
                let sides = [(a, b, c), (b, c, a), (c, a, b)].into_iter().filter(|(a, b, opposite)| {
                    let normal = area(&a.at, &b.at, &new.at);
                    normal.dot(&new.at) * normal.dot(&(opposite.at - new.at)) >= 0.0
                });
                sides.map(|(a, b, _)| Self::triangle(a, b, new)).reduce(Self::or_nearer)
            }
        }
    }
}

/// A triangle's normal times twice its area, from its two shorter sides, which round least.
pub(super) fn area(a: &Vector, b: &Vector, c: &Vector) -> Vector {
    let sides = [b - a, c - b, a - c];
    let longest = Vector::from_fn(|k, _| sides[k].norm_squared()).imax();
    sides[(longest + 1) % 3].cross(&sides[(longest + 2) % 3])
}

/// Roughly where two cores are closest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub simplex: Simplex,
    /// The best normal that was tried.
    pub normal: Vector,
    /// The separation along it (m).
    pub separation: f64,
}

impl Estimate {
    /// Tries a unit normal, and returns the difference that is farthest along it.
    pub fn probe(&mut self, pair: &Pair, normal: &Vector) -> Difference {
        let farthest = Difference::farthest(pair, normal);
        let separation = -normal.dot(&farthest.at);
        if separation > self.separation {
            (self.normal, self.separation) = (*normal, separation);
        }
        farthest
    }
}

/// Finds the normal of the exact features near an estimate.
pub(super) type Polish = fn(&Pair, &Estimate) -> Option<Vector>;

/// The cores' signed distance to within `tolerance` (m), unless it is above `range` (m).
pub(super) fn estimate(pair: &Pair, range: f64, tolerance: f64, polish: Polish) -> Option<Estimate> {
    let normal = (pair.bodies[1].middle() - pair.bodies[0].middle()).try_normalize(0.0).unwrap_or_else(Vector::z);
    let first = Difference::farthest(pair, &normal);
    let mut best = Estimate { simplex: Simplex::point(&first), normal, separation: -normal.dot(&first.at) };
    let mut enclosing = None;
    for _ in 0..MAX_STEPS {
        let distance = best.simplex.nearest.norm();
        if best.separation > range || !distance.is_finite() {
            return None;
        }
        if distance <= pair.noise.max(TOUCHING * tolerance) {
            break;
        }
        let new = best.probe(pair, &(best.simplex.nearest / -distance));
        if distance - best.separation <= tolerance {
            return (best.separation <= range).then_some(best);
        }
        match best.simplex.with(&new) {
            Some(next) if next.nearest.norm() < distance => best.simplex = next,
            Some(_) => break,
            None => {
                enclosing = Some(new);
                break;
            }
        }
    }
    if best.separation <= pair.noise || enclosing.is_some() {
        epa::expand(pair, &mut best, enclosing, tolerance, polish);
    }
    (best.separation <= range).then_some(best)
}

/// Whether a plane separates the cores by more than `range` (m). The search starts from `normal`, and leaves there the one
/// that it ends with.
pub(super) fn separate(pair: &Pair, range: f64, normal: &mut Vector) -> bool {
    let mut simplex = None::<Simplex>;
    for _ in 0..MAX_STEPS {
        let new = Difference::farthest(pair, normal);
        if -normal.dot(&new.at) > range {
            return true;
        }
        let nearer =
            |last: Simplex| last.with(&new).filter(|next| next.nearest.norm_squared() < last.nearest.norm_squared());
        simplex = simplex.map_or(Some(Simplex::point(&new)), nearer);
        match simplex.map(|own| (own.nearest, own.nearest.norm())) {
            Some((nearest, distance)) if distance > range => *normal = nearest / -distance,
            _ => break,
        }
    }
    false
}
