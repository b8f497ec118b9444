//! The records of forward passes, which wait for their backward pass.
//!
//! A record is found by a hash of all that its run depends on. So a call stays a pure function of its arrays, as JAX needs,
//! and a record that has been dropped only costs the time to take its run again.

use std::collections::{BTreeMap, HashMap};

use crate::diff::History;

/// The most that one simulator's records take (bytes). Beyond it the oldest go.
const MOST_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(super) struct Kept {
    /// Each with its turn.
    records: HashMap<u128, (u64, Box<History>), foldhash::fast::FixedState>,
    turns: BTreeMap<u64, u128>,
    next: u64,
    bytes: usize,
}

impl Kept {
    pub fn put(&mut self, key: u128, history: History) {
        self.take(key);
        (self.next, self.bytes) = (self.next + 1, self.bytes + history.bytes());
        self.records.insert(key, (self.next, Box::new(history)));
        self.turns.insert(self.next, key);
        while let Some((_, &oldest)) = self.turns.first_key_value().filter(|_| self.bytes > MOST_BYTES) {
            self.take(oldest);
        }
    }

    pub fn take(&mut self, key: u128) -> Option<History> {
        let (turn, history) = self.records.remove(&key)?;
        self.turns.remove(&turn);
        self.bytes -= history.bytes();
        Some(*history)
    }
}
