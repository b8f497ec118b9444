//! The page of a simulation.

use serde_json::json;

use super::film::Film;
use super::page::{Page, Tone, View};
use super::plot::{Plot, Style, TIME, Thinner, grouped, points_for_each};
use super::shapes::Shapes;
use super::{FILM_BYTES, MOST_QUANTITIES};
use crate::{Quantity, Result, Run, Sample, Scene, Summary};

impl Scene {
    /// Runs a copy of the scene, and returns an HTML page with a 3D replay and plots of `of` and the energy.
    ///
    /// The page works offline. A long run is thinned as it goes, so the page stays under 20 MB.
    pub fn simulate_to_html(&self, run: &Run, of: &[Quantity]) -> Result<String> {
        let mut recorder = RunRecorder::new(self, run, of)?;
        let summary = self.simulate_with(run, |sample| recorder.observe(sample))?;
        Ok(recorder.into_html("", &summary))
    }
}

/// Watches a run, and keeps what its page will show.
pub(crate) struct RunRecorder<'a> {
    scene: &'a Scene,
    steps: usize,
    film: Film<'a>,
    /// Those that are plotted, then the total and the kinetic energy.
    quantities: Vec<Quantity>,
    lines: Vec<Thinner>,
    notes: Vec<String>,
}

impl<'a> RunRecorder<'a> {
    pub fn new(scene: &'a Scene, run: &Run, of: &[Quantity]) -> Result<Self> {
        Self::beside(scene, run, of, 0)
    }

    /// For a page that has `other_lines` in its other plots.
    pub(super) fn beside(scene: &'a Scene, run: &Run, of: &[Quantity], other_lines: usize) -> Result<Self> {
        let plotted = &of[..of.len().min(MOST_QUANTITIES)];
        let note = || format!("The first {MOST_QUANTITIES} of the {} quantities are plotted.", of.len());
        let notes = Vec::from_iter((plotted.len() < of.len()).then(note));
        let (quantities, count) =
            ([plotted, &scene.quantities("energy,kinetic_energy")?].concat(), run.steps.saturating_add(1));
        let lines = vec![Thinner::new(count, points_for_each(quantities.len() + other_lines)); quantities.len()];
        Ok(Self { scene, steps: run.steps, film: Film::new(scene, count, FILM_BYTES), quantities, lines, notes })
    }

    pub fn observe(&mut self, sample: &mut Sample) -> Result<()> {
        let (time, values) = (sample.state().time(), sample.read(&self.quantities)?);
        self.lines.iter_mut().zip(values).for_each(|(line, value)| line.push([time, value]));
        self.film.push(time, sample.state(), None);
        Ok(())
    }

    pub fn into_html(self, file: &str, summary: &Summary) -> String {
        let (steps, seconds) = (self.steps, summary.end.state.time() - self.scene.state.time());
        let (is_good, unconverged) = (summary.unconverged_steps == 0, summary.unconverged_steps);
        let page = self.into_page(|_, _| ());
        Page {
            kind: "Simulation",
            file: file.to_owned(),
            verdict: match is_good {
                true => "Every step converged".to_owned(),
                false => format!("{unconverged} of {steps} steps did not converge"),
            },
            tone: if is_good { Tone::Good } else { Tone::Bad },
            facts: vec![
                ("Duration", json!(seconds), "s"),
                ("Steps", json!(steps), ""),
                ("Impacts", json!(summary.impacts), ""),
                ("Deepest overlap", json!(summary.max_penetration), "m"),
                ("Change in energy", json!(summary.energy.last - summary.energy.initial), "J"),
                ("Largest rise in a step", json!(summary.energy.max_rise), "J"),
            ],
            warnings: [&summary.warnings[..], &page.warnings].concat(),
            ..page
        }
        .into_html()
    }

    /// A page with just the replay and its plots. `annotate` is shown each plot of quantities, with their indices.
    pub(super) fn into_page(mut self, mut annotate: impl FnMut(&mut Plot, &[usize])) -> Page {
        let energies = self.lines.split_off(self.lines.len() - 2).into_iter().zip(["total", "kinetic"]);
        let energies = energies.enumerate().map(|(colour, (line, name))| line.into_line(name, Style::Solid, colour));
        let groups = grouped(&self.scene.model, &self.quantities[..self.lines.len()]);
        let mut plots = Vec::from_iter(groups.iter().map(|group| {
            let lines = group.members.iter().enumerate().map(|(colour, &index)| {
                self.lines[index].clone().into_line(self.quantities[index].name(), Style::Solid, colour)
            });
            let mut plot = Plot::new(&group.title, TIME, group.unit, lines.collect());
            annotate(&mut plot, &group.members);
            plot
        }));
        plots.push(Plot::new("Energy", TIME, "J", energies.collect()));
        let film = self.film.finish();
        if film.stride > 1 {
            self.notes.push(format!("The replay shows one step in {}. The plots keep every peak.", film.stride));
        }
        Page {
            title: self.scene.model.blueprint.name.clone(),
            shapes: Shapes::new(self.scene),
            views: vec![View { name: String::new(), film, plots }],
            warnings: self.scene.warnings.clone(),
            notes: self.notes,
            ..Page::default()
        }
    }
}
