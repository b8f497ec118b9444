//! Reads a formula by recursive descent.
//!
//! Names may hold the operators' own signs, as `finger+box.distance` and `left/wrist.q` do. So the scene settles where one
//! ends: a name is the longest stretch of text that is a quantity.

use std::fmt::Display;

use super::{Formula, Node, Operation};
use crate::error::{Error, Result, input_error};
use crate::plan::measure::{Argument, Lag};
use crate::{Quantity, Scene};

/// Limits that no formula of a person's comes near, and that bound the stack and the time.
const LONGEST_TEXT: usize = 4000;
const LONGEST_NAME: usize = 200;
const DEEPEST: usize = 50;
const MOST_NODES: usize = 20_000;

const OPERATORS: [char; 5] = ['+', '-', '*', '/', '^'];

/// The nodes of a value: one for a number, and several for a vector or a pattern.
pub(super) type Value = Vec<usize>;

pub(super) struct Parser<'a> {
    pub scene: &'a Scene,
    text: &'a str,
    /// The byte that comes next.
    pub at: usize,
    depth: usize,
    /// When the quantities that are being read are taken.
    pub lag: Lag,
    pub graph: Formula,
}

/// A formula for each number that a text stands for.
pub(in crate::plan) fn compile(scene: &Scene, text: &str) -> Result<Vec<Formula>> {
    if text.len() > LONGEST_TEXT {
        return Err(input_error!("the formula is over {LONGEST_TEXT} characters long; split it, or use a pattern"));
    }
    let mut parser = Parser { scene, text, at: 0, depth: 0, lag: Lag::Now, graph: Formula::default() };
    let value = parser.sum()?;
    if !parser.rest().is_empty() {
        return Err(parser.error(parser.at, "expected `+`, `-`, `*`, `/`, `^` or the end"));
    }
    if parser.graph.arguments.iter().all(|own| own.lag == Lag::Start) {
        return Err(parser.error(0, "nothing in it changes; name a quantity, such as `block.x`"));
    }
    Ok(value.into_iter().map(|node| parser.graph.of_node(node)).collect())
}

impl<'a> Parser<'a> {
    /// An error that shows the text, with a mark under one byte.
    pub fn error(&self, at: usize, message: impl Display) -> Error {
        let (column, text) = (self.text[..at].chars().count(), self.text.replace(char::is_whitespace, " "));
        input_error!("at character {} of the formula: {message}\n  {text}\n  {}^", column + 1, " ".repeat(column))
    }

    /// Moves past any spaces, and returns what follows.
    pub fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    /// Moves past this sign if it comes next.
    pub fn take(&mut self, sign: &str) -> bool {
        let is_next = self.rest().starts_with(sign);
        self.at += if is_next { sign.len() } else { 0 };
        is_next
    }

    pub fn expect(&mut self, sign: &str) -> Result<()> {
        if self.take(sign) { Ok(()) } else { Err(self.error(self.at, format_args!("expected `{sign}`"))) }
    }

    /// Adds a node, which is a number if all its operands are.
    pub fn node(&mut self, operation: Operation, operands: &[usize]) -> usize {
        let numbers = operands.iter().map(|&own| self.number_of(own)).collect::<Option<Vec<f64>>>();
        self.graph.nodes.push(match numbers.filter(|_| !operands.is_empty()) {
            Some(all) => Node { operation: Operation::Number(operation.apply(0.0, &[], |k| all[k])), operands: vec![] },
            None => Node { operation, operands: operands.to_vec() },
        });
        self.graph.nodes.len() - 1
    }

    fn number_of(&self, node: usize) -> Option<f64> {
        if let Operation::Number(number) = self.graph.nodes[node].operation { Some(number) } else { None }
    }

    pub fn argument(&mut self, quantity: Quantity) -> usize {
        let argument = Argument { quantity, lag: self.lag };
        self.graph.arguments.push(argument);
        self.node(Operation::Argument(self.graph.arguments.len() - 1), &[])
    }

    /// Two values, number by number. A single number goes with each of the other's.
    pub fn pairs(&self, at: usize, left: &[usize], right: &[usize]) -> Result<Vec<[usize; 2]>> {
        match (left.len(), right.len()) {
            _ if self.graph.nodes.len() > MOST_NODES => Err(self.error(at, "it has too many terms; split it")),
            (a, b) if a == b || a == 1 || b == 1 => {
                Ok((0..a.max(b)).map(|index| [left[index % a], right[index % b]]).collect())
            }
            (a, b) => Err(self.error(at, format_args!("this joins {a} numbers with {b}; give as many, or one"))),
        }
    }

    pub fn combine(&mut self, at: usize, operation: Operation, left: &[usize], right: &[usize]) -> Result<Value> {
        Ok(self.pairs(at, left, right)?.iter().map(|pair| self.node(operation, pair)).collect())
    }

    /// Operands with these signs between them, joined from the left.
    fn chain(&mut self, signs: [(&str, Operation); 2], operand: fn(&mut Self) -> Result<Value>) -> Result<Value> {
        let mut value = operand(self)?;
        while let Some(&(_, operation)) = signs.iter().find(|(sign, _)| self.take(sign)) {
            let (at, right) = (self.at - 1, operand(self)?);
            value = self.combine(at, operation, &value, &right)?;
        }
        Ok(value)
    }

    pub fn sum(&mut self) -> Result<Value> {
        self.chain([("+", Operation::Add), ("-", Operation::Subtract)], |parser| {
            parser.chain([("*", Operation::Multiply), ("/", Operation::Divide)], Self::signed)
        })
    }

    /// Every recursion passes through here.
    fn signed(&mut self) -> Result<Value> {
        if self.depth == DEEPEST || self.graph.nodes.len() > MOST_NODES {
            return Err(self.error(self.at, "it is nested too deeply, or has too many terms; split it"));
        }
        self.depth += 1;
        let value = match () {
            () if self.take("-") => {
                self.signed().map(|value| value.iter().map(|&own| self.node(Operation::Negate, &[own])).collect())
            }
            () if self.take("+") => self.signed(),
            () => self.power(),
        };
        self.depth -= 1;
        value
    }

    fn power(&mut self) -> Result<Value> {
        let mut base = self.operand()?;
        if self.take("[") {
            let (rest, at) = (self.rest(), self.at);
            let digits = &rest[..rest.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(rest.len())];
            let wrong = || self.error(at, format_args!("give an index from 0 to {}", base.len() - 1));
            base = vec![*digits.parse().ok().and_then(|index: usize| base.get(index)).ok_or_else(wrong)?];
            self.at += digits.len();
            self.expect("]")?;
        }
        if !(self.take("^") || self.take("**")) {
            return Ok(base);
        }
        let (at, exponent) = (self.at - 1, self.signed()?);
        let pairs = self.pairs(at, &base, &exponent)?;
        Ok(Vec::from_iter(pairs.into_iter().map(|[base, exponent]| match self.number_of(exponent) {
            Some(exponent) => self.node(Operation::Power(exponent), &[base]),
            None => {
                let log = self.node(Operation::Log, &[base]);
                let product = self.node(Operation::Multiply, &[log, exponent]);
                self.node(Operation::Exp, &[product])
            }
        })))
    }

    fn operand(&mut self) -> Result<Value> {
        for [open, close] in [["(", ")"], ["[", "]"]] {
            if self.take(open) {
                let mut value = self.sum()?;
                while open == "[" && self.take(",") {
                    value.extend(self.sum()?);
                }
                return self.expect(close).map(|()| value);
            }
        }
        let (rest, at, model) = (self.rest(), self.at, &self.scene.model);
        let word = &rest[..rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(rest.len())];
        if word.starts_with(char::is_alphabetic) && rest[word.len()..].trim_start().starts_with('(') {
            self.at += word.len();
            self.expect("(")?;
            let value = self.call(at, word)?;
            return self.expect(")").map(|()| value);
        }
        let names = possible_names(rest);
        if let Some((name, quantity)) =
            names.iter().rev().find_map(|own| Some((own, Quantity::parse(model, own).ok()?)))
        {
            self.at += name.len();
            return Ok(vec![self.argument(quantity)]);
        }
        if let Some((name, operation)) = names.iter().find_map(|name| Some((name, constant(name)?))) {
            if operation == Operation::Time && self.lag != Lag::Now {
                return Err(self.error(at, "`time` cannot stand within `start` or `rate`; move it outside"));
            }
            self.at += name.len();
            return Ok(vec![self.node(operation, &[])]);
        }
        if let Some((name, all)) = names.iter().find_map(|own| Some((own, Quantity::parse_all(model, own).ok()?))) {
            self.at += name.len();
            return Ok(all.into_iter().map(|quantity| self.argument(quantity)).collect());
        }
        // What was meant most likely ends with its first property.
        let meant = names.iter().find(|name| name.trim_end_matches('.').contains('.')).or(names.first());
        Err(match meant.and_then(|name| Quantity::parse_all(model, name).err()) {
            Some(error) => self.error(at, error),
            None => self.error(at, "expected a quantity, a number or `(`"),
        })
    }
}

/// A number, `pi` or `time`.
fn constant(text: &str) -> Option<Operation> {
    match text {
        "pi" => Some(Operation::Number(std::f64::consts::PI)),
        "time" => Some(Operation::Time),
        _ => text.parse().ok().filter(|number: &f64| number.is_finite()).map(Operation::Number),
    }
}

/// The beginnings of a text that may be a name or a number, from the shortest. Outside double quotes, each ends before an
/// operator, a space, a comma or a bracket.
fn possible_names(text: &str) -> Vec<&str> {
    let (mut names, mut is_quoted) = (Vec::new(), false);
    for (at, letter) in text.char_indices().chain([(text.len(), ' ')]).take(LONGEST_NAME) {
        is_quoted ^= letter == '"';
        let is_end = at == text.len() || !is_quoted && (letter.is_whitespace() || "()[],".contains(letter));
        if at > 0 && (is_end || !is_quoted && OPERATORS.contains(&letter)) {
            names.push(&text[..at]);
        }
        if is_end {
            break;
        }
    }
    names
}
