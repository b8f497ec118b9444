//! Formulas: arithmetic on quantities, as a graph that any scalar can evaluate.
//!
//! A value in the text is a list of numbers, and each of those is one node. Vectors and patterns so leave no trace here.

mod functions;
mod parse;

pub(super) use self::parse::compile;
use super::measure::{Argument, Function};
use crate::Real;
use crate::math::rotation::Quat;

/// An operation on earlier nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Number(f64),
    Argument(usize),
    Time,
    Add,
    Subtract,
    Multiply,
    Divide,
    Negate,
    /// To a constant exponent, which a negative base may have.
    Power(f64),
    Sqrt,
    Abs,
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Tanh,
    Min,
    Max,
    /// One component of the rotation vector that leads from a second quaternion to a first, in the frame of either.
    Turn(usize),
}

#[derive(Clone, Debug)]
struct Node {
    operation: Operation,
    operands: Vec<usize>,
}

/// One number of a formula, which is its last node.
#[derive(Clone, Debug, Default)]
pub(super) struct Formula {
    nodes: Vec<Node>,
    pub arguments: Vec<Argument>,
}

impl Formula {
    /// The formula of one node, with only what that depends on.
    fn of_node(&self, last: usize) -> Self {
        let mut is_needed = vec![false; last + 1];
        is_needed[last] = true;
        for index in (0..=last).rev() {
            if is_needed[index] {
                self.nodes[index].operands.iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        let (mut part, mut places) = (Self::default(), vec![0; last + 1]);
        for (index, Node { operation, operands }) in self.nodes.iter().enumerate().take(last + 1) {
            if is_needed[index] {
                let operation = match *operation {
                    Operation::Argument(own) => {
                        part.arguments.push(self.arguments[own].clone());
                        Operation::Argument(part.arguments.len() - 1)
                    }
                    other => other,
                };
                places[index] = part.nodes.len();
                part.nodes.push(Node { operation, operands: operands.iter().map(|&own| places[own]).collect() });
            }
        }
        part
    }
}

impl Operation {
    fn apply<T: Real>(self, time: f64, values: &[T], at: impl Fn(usize) -> T) -> T {
        match self {
            Self::Number(number) => T::constant(number),
            Self::Argument(index) => values[index],
            Self::Time => T::constant(time),
            Self::Add => at(0) + at(1),
            Self::Subtract => at(0) - at(1),
            Self::Multiply => at(0) * at(1),
            Self::Divide => at(0) / at(1),
            Self::Negate => -at(0),
            Self::Power(exponent) => at(0).powf(exponent),
            Self::Sqrt => at(0).sqrt(),
            Self::Abs => at(0).abs(),
            Self::Exp => at(0).exp(),
            Self::Log => at(0).ln(),
            Self::Sin => at(0).sin(),
            Self::Cos => at(0).cos(),
            Self::Tan => at(0).tan(),
            Self::Asin => at(0).asin(),
            Self::Acos => at(0).acos(),
            Self::Atan => at(0).atan(),
            Self::Atan2 => at(0).atan2(at(1)),
            Self::Tanh => at(0).tanh(),
            Self::Min => at(0).smaller(at(1)),
            Self::Max => at(0).larger(at(1)),
            Self::Turn(axis) => {
                let [own, aim] = [0, 4].map(|first| Quat::read(&[0, 1, 2, 3].map(|k| at(first + k))).normalized());
                aim.inverse().times(&own).log()[axis]
            }
        }
    }
}

impl Function for Formula {
    fn evaluate<T: Real>(&self, time: f64, values: &[T]) -> T {
        let mut found = Vec::<T>::with_capacity(self.nodes.len());
        for Node { operation, operands } in &self.nodes {
            found.push(operation.apply(time, values, |operand| found[operands[operand]]));
        }
        found[self.nodes.len() - 1]
    }
}
