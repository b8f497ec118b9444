//! The functions that a formula may call.

use super::Operation;
use super::parse::{Parser, Value};
use crate::Quantity;
use crate::error::{Result, suggest};
use crate::plan::measure::Lag;

/// Those that act on each number alone, with how many values they take.
const ELEMENTARY: [(&str, Operation, usize); 14] = [
    ("sqrt", Operation::Sqrt, 1),
    ("abs", Operation::Abs, 1),
    ("exp", Operation::Exp, 1),
    ("log", Operation::Log, 1),
    ("sin", Operation::Sin, 1),
    ("cos", Operation::Cos, 1),
    ("tan", Operation::Tan, 1),
    ("asin", Operation::Asin, 1),
    ("acos", Operation::Acos, 1),
    ("atan", Operation::Atan, 1),
    ("tanh", Operation::Tanh, 1),
    ("atan2", Operation::Atan2, 2),
    ("min", Operation::Min, 2),
    ("max", Operation::Max, 2),
];

const POSITION: &[&str] = &["x", "y", "z"];
const ORIENTATION: &[&str] = &["qw", "qx", "qy", "qz"];

/// Those that give several properties of a body or site.
const VECTORS: [(&str, &[&str]); 4] = [
    ("position", POSITION),
    ("velocity", &["vx", "vy", "vz"]),
    ("orientation", ORIENTATION),
    ("com", &["comx", "comy", "comz"]),
];

const OTHERS: [&str; 8] = ["start", "rate", "sum", "dot", "norm", "distance", "orientation_error", "angle"];

impl Parser<'_> {
    /// Reads what stands between the brackets of a function, whose name is at `at`.
    pub(super) fn call(&mut self, at: usize, name: &str) -> Result<Value> {
        if let Some(&(_, operation, count)) = ELEMENTARY.iter().find(|own| own.0 == name) {
            let first = self.sum()?;
            return match count {
                1 => Ok(first.iter().map(|&own| self.node(operation, &[own])).collect()),
                _ => self
                    .expect(",")
                    .and_then(|()| self.sum())
                    .and_then(|other| self.combine(at, operation, &first, &other)),
            };
        }
        if let Some(&(_, words)) = VECTORS.iter().find(|own| own.0 == name) {
            let (length, found) = self.properties(words, if name == "com" { "body:0" } else { "" });
            let found = found.map_err(|error| self.error(self.at, error))?;
            self.at += length;
            return Ok(found.into_iter().map(|quantity| self.argument(quantity)).collect());
        }
        match name {
            "start" => self.lagged(at, Lag::Start),
            "rate" => self.rate(at),
            "sum" => self.sum().map(|value| self.total(&value)),
            "norm" => self.sum().and_then(|value| self.norm(at, &value)),
            "dot" => {
                let first = self.sum()?;
                let second = self.expect(",").and_then(|()| self.sum())?;
                self.combine(at, Operation::Multiply, &first, &second).map(|value| self.total(&value))
            }
            "distance" => {
                let [from, to] = self.two_of(POSITION)?;
                self.combine(at, Operation::Subtract, &from, &to).and_then(|value| self.norm(at, &value))
            }
            "orientation_error" | "angle" => {
                let both = self.two_of(ORIENTATION)?.concat();
                let turn = Vec::from_iter((0..3).map(|axis| self.node(Operation::Turn(axis), &both)));
                if name == "angle" { self.norm(at, &turn) } else { Ok(turn) }
            }
            _ => {
                let known = OTHERS.into_iter().chain(VECTORS.map(|own| own.0)).chain(ELEMENTARY.map(|own| own.0));
                Err(self.error(at, format_args!("there is no function `{name}`; {}", suggest(name, known))))
            }
        }
    }

    /// The length of the name that comes next, and those properties of its thing, or of `unnamed` if it is empty.
    fn properties(&mut self, words: &[&str], unnamed: &str) -> (usize, Result<Vec<Quantity>>) {
        let (rest, mut is_quoted) = (self.rest(), false);
        let end = rest.find(|letter: char| {
            is_quoted ^= letter == '"';
            !is_quoted && ",)".contains(letter)
        });
        let name = rest[..end.unwrap_or(rest.len())].trim_end();
        let thing = if name.is_empty() { unnamed } else { name };
        (name.len(), words.iter().map(|word| Quantity::parse(&self.scene.model, &format!("{thing}.{word}"))).collect())
    }

    /// Two vectors, each written out or given as the body or site that has it.
    fn two_of(&mut self, words: &[&str]) -> Result<[Value; 2]> {
        let mut both = [Vec::new(), Vec::new()];
        for (index, value) in both.iter_mut().enumerate() {
            if index > 0 {
                self.expect(",")?;
            }
            let ((length, found), at) = (self.properties(words, ""), self.at);
            *value = match found {
                Ok(found) => {
                    self.at += length;
                    found.into_iter().map(|quantity| self.argument(quantity)).collect()
                }
                Err(error) if !self.rest()[..length].contains(['(', '[', '.']) => return Err(self.error(at, error)),
                Err(_) => self.sum()?,
            };
            if value.len() != words.len() {
                return Err(self.error(at, format_args!("give a body, a site, or {} numbers in `[ ]`", words.len())));
            }
        }
        Ok(both)
    }

    fn total(&mut self, value: &[usize]) -> Value {
        vec![value[1..].iter().fold(value[0], |sum, &own| self.node(Operation::Add, &[sum, own]))]
    }

    fn norm(&mut self, at: usize, value: &[usize]) -> Result<Value> {
        let squares = self.combine(at, Operation::Multiply, value, value)?;
        let total = self.total(&squares);
        Ok(vec![self.node(Operation::Sqrt, &total)])
    }

    /// A value whose quantities are taken at another instant.
    fn lagged(&mut self, at: usize, lag: Lag) -> Result<Value> {
        if self.lag != Lag::Now {
            return Err(self.error(at, "`start` and `rate` cannot stand within each other; keep one"));
        }
        let first = self.graph.arguments.len();
        self.lag = lag;
        let value = self.sum()?;
        self.lag = Lag::Now;
        for quantity in self.graph.arguments[first..].iter().map(|own| &own.quantity) {
            let fault = match lag {
                Lag::Before if !quantity.is_held_input() => "is not a control; a position's rate is its velocity",
                Lag::Start if quantity.is_mean() => "is a mean over a step, so has no value at the start; leave it out",
                _ => continue,
            };
            return Err(self.error(at, format_args!("`{quantity}` {fault}")));
        }
        Ok(value)
    }

    /// The change in a second, from the step before. The text is read once for each of the two.
    fn rate(&mut self, at: usize) -> Result<Value> {
        let (first, before) = (self.at, self.lagged(at, Lag::Before)?);
        self.at = first;
        let now = self.sum()?;
        let (change, timestep) = (self.combine(at, Operation::Subtract, &now, &before)?, self.scene.params.timestep);
        let timestep = self.node(Operation::Number(timestep), &[]);
        self.combine(at, Operation::Divide, &change, &[timestep])
    }
}
