//! What a cost or constraint measures.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use num_dual::Dual64;

use super::formula::{Formula, compile};
use crate::error::Result;
use crate::{Quantity, Real, Scene};

/// A function of some quantities, written once for any scalar. See [`Measure::function`].
pub trait Function: Send + Sync + 'static {
    /// Its value at `time` (s, on the scene's clock). `values` are in the order in which they were named.
    fn evaluate<T: Real>(&self, time: f64, values: &[T]) -> T;
}

/// A [`Function`] behind a pointer.
pub(super) trait Erased: Send + Sync {
    fn value(&self, time: f64, values: &[f64]) -> f64;
    fn dual(&self, time: f64, values: &[Dual64]) -> Dual64;
}

impl<F: Function> Erased for F {
    fn value(&self, time: f64, values: &[f64]) -> f64 {
        self.evaluate(time, values)
    }
    fn dual(&self, time: f64, values: &[Dual64]) -> Dual64 {
        self.evaluate(time, values)
    }
}

/// A number that a cost or constraint is about: the name of a quantity, a formula, or a function of several quantities.
#[derive(Clone)]
pub struct Measure {
    pub(super) name: String,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Quantity,
    Formula,
    Function(Vec<String>, Arc<dyn Erased>),
}

/// The instant at which a goal takes one of its quantities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lag {
    Now,
    /// A step earlier.
    Before,
    Start,
}

impl Lag {
    pub fn from(self, instant: usize) -> usize {
        match self {
            Self::Now => instant,
            Self::Before => instant.saturating_sub(1),
            Self::Start => 0,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Argument {
    pub quantity: Quantity,
    pub lag: Lag,
}

/// One number of a measure, in a scene.
#[derive(Clone)]
pub(super) struct Resolved {
    pub name: String,
    /// Those with the same text have the same unit.
    pub unit: String,
    pub arguments: Vec<Argument>,
    /// None if it is its one argument.
    pub function: Option<Arc<dyn Erased>>,
}

impl Measure {
    /// A function of the quantities `of`. Results and messages call it `name`.
    pub fn function<'a>(name: &str, of: impl IntoIterator<Item = &'a str>, function: impl Function) -> Self {
        Self {
            name: name.to_owned(),
            kind: Kind::Function(of.into_iter().map(str::to_owned).collect(), Arc::new(function)),
        }
    }

    /// Arithmetic on quantities, such as `distance(hand, box)` or `*.q - start(*.q)`. A formula that gives several numbers
    /// stands for a goal on each. `docs/tasks.md` lists its functions.
    pub fn formula(text: &str) -> Self {
        Self { name: text.trim().to_owned(), kind: Kind::Formula }
    }

    /// One for each match of a pattern, or each number of a formula. A function takes all the matches at once.
    pub(super) fn resolve(&self, scene: &Scene) -> Result<Vec<Resolved>> {
        let (Self { name, kind }, model) = (self, &scene.model);
        let now = |quantity: Quantity| Argument { quantity, lag: Lag::Now };
        Ok(match kind {
            Kind::Quantity => Vec::from_iter(Quantity::parse_all(model, name)?.into_iter().map(|own| Resolved {
                name: own.name.clone(),
                unit: own.unit(model).to_owned(),
                arguments: vec![now(own)],
                function: None,
            })),
            Kind::Function(names, function) => {
                let all = names.iter().map(|name| Quantity::parse_all(model, name)).collect::<Result<Vec<_>>>()?;
                let arguments = all.into_iter().flatten().map(now).collect();
                vec![Resolved { name: name.clone(), unit: name.clone(), arguments, function: Some(function.clone()) }]
            }
            Kind::Formula => {
                let parts = compile(scene, name)?;
                let names = part_names(name, &parts);
                Vec::from_iter(parts.into_iter().zip(names).map(|(part, own)| Resolved {
                    name: own,
                    unit: name.clone(),
                    arguments: part.arguments.clone(),
                    function: Some(Arc::new(part)),
                }))
            }
        })
    }
}

/// What each number of a formula is called: after a quantity that only it reads, or else by its index.
fn part_names(text: &str, parts: &[Formula]) -> Vec<String> {
    let read = Vec::from_iter(
        parts.iter().map(|part| BTreeSet::from_iter(part.arguments.iter().map(|own| own.quantity.name()))),
    );
    let mut readers = BTreeMap::<&str, usize>::new();
    read.iter().flatten().for_each(|name| *readers.entry(name).or_default() += 1);
    let name = |(index, own): (usize, &BTreeSet<&str>)| match own.iter().find(|name| readers[**name] == 1) {
        _ if parts.len() == 1 => text.to_owned(),
        Some(quantity) => format!("{text} for {quantity}"),
        None => format!("({text})[{index}]"),
    };
    read.iter().enumerate().map(name).collect()
}

impl From<&str> for Measure {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned(), kind: Kind::Quantity }
    }
}

impl fmt::Debug for Resolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl fmt::Debug for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Measure").field(&self.name).finish()
    }
}
