//! Finds the pairs of geoms that are close enough to look at, by sweep and prune.

use nalgebra::Vector3;

use super::{Frame, Solid};
use crate::math::vector::column;
use crate::model::Model;

/// The most pairs within reach of each other: for each geom, and besides. A dense pile has ten for each.
const MOST_PAIRS: [usize; 2] = [100, 100_000];

/// A geom's box along the world's axes.
#[derive(Clone, Copy, Debug)]
struct Bounds {
    geom: usize,
    low: Vector3<f64>,
    high: Vector3<f64>,
}

/// Scratch for the search. What it finds does not depend on earlier searches.
#[derive(Clone, Debug, Default)]
pub(crate) struct Broadphase {
    boxes: Vec<Bounds>,
    planes: Vec<usize>,
    /// Whether the last search found too many pairs, and so stopped early.
    pub is_swamped: bool,
}

impl Broadphase {
    /// Writes, sorted, the pairs that may touch and could do so if each geom moved by its `reach` (m).
    pub fn find(
        &mut self,
        model: &Model,
        frames: &[Frame<f64>],
        reach: impl Fn(usize) -> f64,
        out: &mut Vec<[usize; 2]>,
    ) {
        out.clear();
        self.boxes.clear();
        self.planes.clear();
        for (geom, _) in model.geoms.iter().enumerate().filter(|(_, geom)| geom.collides) {
            let solid = Solid::outline(model, frames, geom);
            if solid.is_plane() {
                self.planes.push(geom);
            } else {
                let (center, half) = solid.bounds();
                let half = half.add_scalar(reach(geom));
                self.boxes.push(Bounds { geom, low: center - half, high: center + half });
            }
        }
        let offer = |a: usize, b: usize, out: &mut Vec<[usize; 2]>| {
            if model.may_touch(a, b) {
                out.push([a.min(b), a.max(b)]);
            }
        };
        for &plane in &self.planes {
            let (normal, origin) = (column(&frames[plane].rot, 2), frames[plane].pos);
            for bounds in &self.boxes {
                let lowest =
                    |k: usize| normal[k] * (if normal[k] > 0.0 { bounds.low[k] } else { bounds.high[k] } - origin[k]);
                if lowest(0) + lowest(1) + lowest(2) <= reach(plane) {
                    offer(plane, bounds.geom, out);
                }
            }
        }
        if model.pairs.is_empty() {
            // A robot's geoms often touch nothing but the floor.
            let masks = |bounds: &Bounds| [model.geoms[bounds.geom].contype, model.geoms[bounds.geom].conaffinity];
            let [types, affinities] = self.boxes.iter().map(masks).fold([0; 2], |[a, b], [c, d]| [a | c, b | d]);
            self.boxes.retain(|bounds| masks(bounds)[0] & affinities | masks(bounds)[1] & types != 0);
        }
        let axis = widest_axis(&self.boxes);
        self.boxes.sort_unstable_by(|a, b| a.low[axis].total_cmp(&b.low[axis]));
        let (second, third) = ((axis + 1) % 3, (axis + 2) % 3);
        let most = MOST_PAIRS[0] * model.geoms.len() + MOST_PAIRS[1];
        for (index, a) in self.boxes.iter().enumerate() {
            if out.len() > most {
                break;
            }
            for b in self.boxes[index + 1..].iter().take_while(|b| b.low[axis] <= a.high[axis]) {
                let overlaps = |k: usize| (a.low[k] <= b.high[k]) & (b.low[k] <= a.high[k]);
                if overlaps(second) & overlaps(third) {
                    offer(a.geom, b.geom, out);
                }
            }
        }
        self.is_swamped = out.len() > most;
        out.sort_unstable();
    }
}

/// The axis along which the boxes are most spread out for their size, so that the fewest overlap on it.
fn widest_axis(boxes: &[Bounds]) -> usize {
    /// With this many boxes or fewer, choosing costs more than it saves.
    const FEW: usize = 16;

    if boxes.len() <= FEW {
        return 0;
    }
    let mean = boxes.iter().map(|bounds| bounds.low).sum::<Vector3<f64>>() / boxes.len() as f64;
    let spread: Vector3<f64> = boxes.iter().map(|bounds| (bounds.low - mean).abs()).sum();
    spread.component_div(&boxes.iter().map(|bounds| bounds.high - bounds.low).sum()).imax()
}
