//! `stiction info`.

use serde_json::json;

use super::options::{RunOptions, SceneOptions};
use super::outcome::Outcome;
use super::text::{counted, number, numbers, table, titled_table};
use crate::error::Result;
use crate::model::layout::Kind;
use crate::{Contact, Scene};

/// The most velocities for which a person is shown the whole mass matrix.
const WIDEST_MATRIX: usize = 12;

/// The most rows of a mass matrix that is given at all. Its JSON would otherwise take gigabytes.
const LARGEST_MATRIX: usize = 2000;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    scene: SceneOptions,
    #[command(flatten)]
    run: RunOptions,
}

pub(super) fn run(args: &Args) -> Result<Outcome> {
    let mut scene = args.scene.load()?;
    if args.run.asks_for_steps() {
        args.run.resolve(&args.scene, &mut scene)?;
        scene
            .warnings
            .push("`info` describes the start state; --time, --steps and --controls have no effect on it.".to_owned());
    }
    let mut mass_matrix: Option<Vec<Vec<f64>>> = None;
    if scene.model.nv() <= LARGEST_MATRIX {
        mass_matrix = Some(scene.mass_matrix().rows().into_iter().map(|row| row.to_vec()).collect());
    } else {
        scene.warnings.push(format!("The mass matrix is left out, since it has more than {LARGEST_MATRIX} rows."));
    }
    let (model, force, contacts) = (&scene.model, scene.smooth_force().to_vec(), scene.contacts());
    let contact = |contact: &Contact| json!({"geoms": contact.geoms, "distance": contact.distance, "normal": contact.normal, "point": contact.point});
    let json = json!({
        "nq": model.nq(),
        "nv": model.nv(),
        "nu": model.nu(),
        "timestep": scene.params.timestep(),
        "dofs": model.dof_names(),
        "qpos": scene.state.qpos(),
        "qvel": scene.state.qvel(),
        "mass_matrix": mass_matrix,
        "smooth_force": force,
        "contacts": Vec::from_iter(contacts.iter().map(contact)),
    });
    let sections =
        [overview(args, &scene), bodies(&scene), dynamics(&scene, mass_matrix.as_deref(), &force), list(&contacts)];
    let text = sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n");
    Ok(Outcome { json, text, diagnostics: scene.diagnostics(), failure: None })
}

fn overview(args: &Args, Scene { model, params, .. }: &Scene) -> String {
    let keyframes: Vec<&str> = model.blueprint.keyframes.iter().map(|key| key.name.as_str()).collect();
    let rows = [
        ("size", format!("nq {}, nv {}, nu {}", model.nq(), model.nv(), model.nu())),
        ("timestep", format!("{} s", number(params.timestep()))),
        ("gravity", format!("{} m/s²", numbers(params.gravity.as_slice()))),
        ("keyframes", if keyframes.is_empty() { "none".to_owned() } else { keyframes.join(", ") }),
    ];
    format!("{}\n{}", args.scene.path.display(), table(rows.map(|(label, value)| [label.to_owned(), value])))
}

fn bodies(Scene { model, params, .. }: &Scene) -> String {
    let rows = model.bodies.iter().zip(&params.bodies).enumerate().map(|(index, (body, own))| {
        let names = |kind, indices: std::ops::Range<usize>| {
            indices.map(|index| model.label(kind, index)).collect::<Vec<_>>().join(", ")
        };
        [
            model.label(Kind::Body, index),
            if index == 0 { String::new() } else { number(own.mass * own.mass_scale) },
            names(Kind::Joint, body.joints.clone()),
            names(Kind::Geom, body.geoms.clone()),
        ]
    });
    titled_table(["body", "mass (kg)", "joints", "geoms"], rows)
}

fn dynamics(scene: &Scene, mass_matrix: Option<&[Vec<f64>]>, force: &[f64]) -> String {
    if force.is_empty() {
        return String::new();
    }
    let is_whole = force.len() <= WIDEST_MATRIX;
    let velocities = crate::Quantity::whole_state(&scene.model);
    let rows = velocities[velocities.len() - force.len()..].iter().enumerate().map(|(dof, name)| {
        let masses = mass_matrix.map_or(&[][..], |rows| if is_whole { &rows[dof] } else { &rows[dof][dof..=dof] });
        [name.to_string(), number(scene.state.qvel()[dof]), number(force[dof]), numbers(masses)]
    });
    titled_table(["velocity", "value", "smooth force", if is_whole { "mass matrix" } else { "mass diagonal" }], rows)
}

fn list(contacts: &[Contact]) -> String {
    if contacts.is_empty() {
        return "No contacts at the start\n".to_owned();
    }
    let rows = contacts.iter().map(|contact| {
        [contact.geoms.join("+"), number(contact.distance), numbers(&contact.normal), numbers(&contact.point)]
    });
    let table = titled_table(["geoms", "distance (m)", "normal", "point (m)"], rows);
    format!("{} at the start\n{table}", counted(contacts.len(), "contact"))
}
