//! Lets a caller end a long job from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Result};

/// A flag that a job looks at between its steps. The default is never set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop(pub Option<Arc<AtomicBool>>);

impl Stop {
    pub fn is_set(&self) -> bool {
        self.0.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    /// An error once it is set.
    pub fn check(&self) -> Result<()> {
        if self.is_set() { Err(Error::Run("it was interrupted".to_owned())) } else { Ok(()) }
    }
}

/// It is no part of what a job does.
impl PartialEq for Stop {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
