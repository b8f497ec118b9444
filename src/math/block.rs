//! Dense blocks.
pub(crate) const WIDTH: usize = 6;
