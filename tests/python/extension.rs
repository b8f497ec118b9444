//! The extension module, linked from the library that the Rust tests have compiled. A wheel would compile it again.

extern crate stiction;
