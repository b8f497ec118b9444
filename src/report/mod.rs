//! Pages: one HTML file that shows a run, a fit or a plan, and works offline.
//!
//! The Rust here decides what a page holds, and thins it. The scripts in `web` draw whatever they are given.

mod film;
mod fit;
mod friction;
mod page;
mod plan;
mod plot;
mod run;
mod shapes;
mod simplify;
mod strips;
mod visuals;

pub(crate) use fit::fit_page;
pub(crate) use plan::plan_page;
pub(crate) use run::RunRecorder;

// These limits keep a page under 20 MB. Base64 makes 17.3 MB of the first three and the strips, and the libraries are 0.7 MB.

/// The bytes of poses and contacts in all the replays of a page.
const FILM_BYTES: usize = 6_000_000;
/// The bytes of vertices and triangles.
const MESH_BYTES: usize = 4_000_000;
/// The bytes of points in all the plots.
const PLOT_BYTES: usize = 2_400_000;
/// The geoms and other shapes that are drawn.
const MOST_GEOMS: usize = 5000;
/// The quantities that are plotted for one run.
const MOST_QUANTITIES: usize = 96;
/// The rows of a table, and the warnings.
const MOST_ROWS: usize = 500;
