//! Finds the things that a blueprint names.

use std::collections::HashMap;

use super::Model;
use super::layout::Kind;
use crate::error::{Result, input_error, suggest};

/// The things of one kind, by name.
pub(super) struct Index<'a> {
    model: &'a Model,
    kind: Kind,
    by_name: HashMap<&'a str, usize>,
}

impl<'a> Index<'a> {
    pub fn new(model: &'a Model, kind: Kind) -> Self {
        Self { model, kind, by_name: model.names(kind).zip(0..).filter(|(name, _)| !name.is_empty()).collect() }
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        self.by_name.get(name).copied().ok_or_else(|| {
            let hint = suggest(name, self.model.names(self.kind).filter(|name| !name.is_empty()));
            input_error!("there is no {} `{name}`; {hint}", self.kind.word())
        })
    }

    pub fn both(&self, [first, second]: &[String; 2]) -> Result<[usize; 2]> {
        Ok([self.find(first)?, self.find(second)?])
    }
}
