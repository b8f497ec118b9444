//! The extension module `stiction._core`. The package beside it, in `stiction/`, is what users call.

mod batch;
mod fit;
mod function;
mod jobs;
mod kept;
mod packed;
mod page;
mod plan;
mod runs;
mod scene;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::{Error, Result};

pyo3::create_exception!(stiction, InputError, PyValueError, "A file, name, shape or value was not acceptable.");
pyo3::create_exception!(stiction, RunError, PyRuntimeError, "The input was acceptable, but the run failed.");

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(text) => InputError::new_err(text),
            Error::Run(text) => RunError::new_err(text),
        }
    }
}

/// Turns a panic, which `except Exception` would not catch, into an error.
fn guarded<R>(job: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Run(format!("stiction has a bug; please report it with its input: {}", text.unwrap_or("a panic"))))
    })
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> PyResult<u8> {
    Ok(py.detach(|| guarded(|| Ok(crate::run_command(arguments))))?)
}

// An exported symbol would make the unit tests compile the whole crate again.
#[cfg_attr(not(test), pymodule(name = "_core"))]
#[cfg_attr(test, allow(dead_code))]
fn extension(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("InputError", module.py().get_type::<InputError>())?;
    module.add("RunError", module.py().get_type::<RunError>())?;
    module.add_class::<scene::Scene>()?;
    module.add_class::<fit::Recording>()?;
    module.add_class::<plan::Task>()?;
    module.add_class::<plan::Gains>()?;
    module.add_class::<function::Function>()?;
    module.add_class::<page::Page>()?;
    macro_rules! add_functions {
        ($($function:path),*) => { $(module.add_function(wrap_pyfunction!($function, module)?)?;)* };
    }
    add_functions!(main, jobs::set_threads, page::write_text, page::run_page, plan::write_table);
    add_functions!(runs::rollout, runs::pull, runs::grad, runs::jacobians, runs::check, plan::draw);
    add_functions!(fit::identify, fit::work, fit::save_fitted);
    Ok(())
}

/// As its code and its message.
impl<'py> IntoPyObject<'py> for crate::Diagnostic {
    type Target = pyo3::types::PyTuple;
    type Output = Bound<'py, Self::Target>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        (self.code.to_string(), self.message).into_pyobject(py)
    }
}
