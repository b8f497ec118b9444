//! When each pair of geoms sticks, slips and is open. Every step counts, also those that the replay skips.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::page::Packed;
use crate::State;
use crate::model::memory::Origin;

/// The pairs that are watched, and those of them that are shown.
const MOST_WATCHED: usize = 1000;
const MOST_SHOWN: usize = 32;

/// What a pair did in a stretch of time, as bits in the order of `BEHAVIOURS` in `contacts.js`. With none it was open.
const STICKS: u8 = 1;
const SLIPS: u8 = 2;
const STRIKES: u8 = 4;

/// Strips that are being recorded.
#[derive(Default)]
pub(super) struct Watch {
    /// The time at which each stretch ends.
    ends: Vec<f64>,
    pairs: BTreeMap<[usize; 2], Vec<u8>>,
}

#[derive(Serialize)]
pub(super) struct Strips {
    /// As `f64`.
    ends: Packed,
    /// Two geoms, and a byte for each stretch.
    pairs: Vec<([usize; 2], Packed)>,
    /// Whether these are all the pairs that touched.
    is_whole: bool,
}

impl Watch {
    /// Adds the step that led to a state to a stretch, which is the last one or the next.
    pub fn push(&mut self, stretch: usize, time: f64, state: &State) {
        self.ends.resize(stretch + 1, time);
        self.ends[stretch] = time;
        // A pair that has an impulse and no loaded point has only been struck.
        let mut now = BTreeMap::from_iter(
            state
                .impulses
                .iter()
                .filter(|pair| pair.total.norm() > 0.0)
                .filter_map(|pair| Some((pair.geoms()?, STRIKES))),
        );
        for entry in state.memory.constraints.iter().filter(|entry| entry.impulse[..3] != [0.0; 3]) {
            let Origin::Contact(a, b) = entry.origin else { continue };
            let bits = now.entry([a as usize, b as usize]).or_default();
            *bits = *bits & !STRIKES | if entry.slipping { SLIPS } else { STICKS };
        }
        for (geoms, bits) in now {
            if self.pairs.len() < MOST_WATCHED || self.pairs.contains_key(&geoms) {
                let strip = self.pairs.entry(geoms).or_default();
                strip.resize(stretch + 1, 0);
                strip[stretch] |= bits;
            }
        }
    }

    /// Keeps the pairs that change most often.
    pub fn finish(self) -> Strips {
        let (mut pairs, is_whole) = (Vec::from_iter(self.pairs.iter()), self.pairs.len() <= MOST_SHOWN);
        pairs.sort_by_cached_key(|(_, strip)| Reverse(strip.chunk_by(u8::eq).count()));
        pairs.truncate(MOST_SHOWN);
        pairs.sort_unstable_by_key(|(geoms, _)| **geoms);
        Strips {
            ends: self.ends.iter().map(|time| time.to_le_bytes()).collect(),
            pairs: pairs
                .into_iter()
                .map(|(geoms, strip)| (*geoms, strip.iter().map(|&bits| [bits]).collect()))
                .collect(),
            is_whole,
        }
    }
}
