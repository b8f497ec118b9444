//! Pages, which are made only when they are looked at.

use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;

use super::batch::{Batch, Described};
use super::jobs;
use super::scene::parse;
use crate::Result;
use crate::io::OutputFile;

/// It pickles as its text.
#[pyclass(frozen, module = "stiction._core")]
pub(super) struct Page(Box<dyn Fn() -> Result<String> + Send + Sync>);

impl Page {
    pub fn later(make: impl Fn() -> Result<String> + Send + Sync + 'static) -> Self {
        Self(Box::new(make))
    }
}

#[pymethods]
impl Page {
    #[new]
    fn new(text: String) -> Self {
        Self::later(move || Ok(text.clone()))
    }

    fn __getnewargs__(&self, py: Python) -> PyResult<(String,)> {
        Ok((self.html(py)?,))
    }

    fn html(&self, py: Python) -> PyResult<String> {
        jobs::run(py, |_| self.0())
    }
}

/// The page of each member's run.
#[pyfunction]
pub(super) fn run_page(py: Python, batch: Described, of: Vec<String>) -> PyResult<Vec<String>> {
    let batch = Batch::new(&batch)?;
    let of = parse(&batch.scene.model, &of)?;
    batch.each(py, false, |_, scene, run| scene.simulate_to_html(&run, &of))
}

#[pyfunction]
pub(super) fn write_text(path: PathBuf, text: &str) -> PyResult<()> {
    let mut file = OutputFile::create(path)?;
    file.write_all(text.as_bytes()).map_err(|error| file.failure(error))?;
    Ok(file.commit()?)
}
