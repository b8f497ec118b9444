//! Plots the fitted friction laws, over the speeds and loads that the replays reach.

use nalgebra::Vector3;

use super::film::place_all;
use super::page::Section;
use super::plot::{Plot, Style, Thinner};
use crate::collision::Solid;
use crate::dynamics::{Direct, Dry, Sliding};
use crate::identify::Comparison;
use crate::model::layout::Kind;
use crate::model::memory::Origin;
use crate::model::quantity::Target;
use crate::model::surface::{Property, Scope};
use crate::sim::{Stage, World};
use crate::{Fit, JointKind, Scene};

/// The points of a curve on either side of zero.
const POINTS: i32 = 100;
/// The joints, and the pairs, that are plotted.
const MOST_PLOTTED: usize = 24;

/// Points from zero to `end`, which crowd near zero, where a Stribeck curve bends.
fn towards(end: f64) -> impl DoubleEndedIterator<Item = f64> {
    (0..=POINTS).map(move |point| end * (f64::from(point) / f64::from(POINTS)).powi(2))
}

fn curve(name: &str, colour: usize, points: impl Iterator<Item = [f64; 2]>) -> super::plot::Line {
    Thinner::of(Vec::from_iter(points).into_iter(), usize::MAX).into_line(name, Style::Solid, colour)
}

pub(super) fn section(fit: &Fit, compared: &[Comparison]) -> Section {
    let (mut joints, mut scopes) = (Vec::new(), Vec::new());
    for quantity in fit.parameters.iter().filter_map(|own| own.quantity.as_ref()) {
        match &quantity.target {
            Target::Joint(joint, field) if field.is_dry() || field.is_damping() => joints.push(*joint),
            Target::Surface(scope, property) if property.least_condim() == Property::Friction.least_condim() => {
                scopes.push(scope)
            }
            _ => {}
        }
    }
    joints.sort_unstable();
    joints.dedup();
    let mut plots = Vec::from_iter(joints.into_iter().take(MOST_PLOTTED).flat_map(|joint| of_joint(compared, joint)));
    plots.extend(of_pairs(compared, &scopes));
    Section {
        title: "Fitted friction",
        caption: "Each law over the speeds and loads that the replays reach. The data says nothing of it beyond them.",
        plots,
        ..Section::default()
    }
}

/// For a hinge or slide that moves: its friction against speed without a load, and against load at the least speed.
fn of_joint(compared: &[Comparison], joint: usize) -> Vec<Plot> {
    let Some(Scene { model, params, .. }) = compared.first().map(|first| &first.scene) else { return Vec::new() };
    let (own, layout) = (&params.joints[joint], &model.joints[joint]);
    let (speed_unit, unit) = match layout.kind {
        JointKind::Hinge => ("rad/s", "N m"),
        JointKind::Slide => ("m/s", "N"),
        _ => return Vec::new(),
    };
    let (dof, dry, mut speeds, mut most_load) = (layout.dofs.start, Dry::of_joint(own), [0.0_f64; 2], 0.0_f64);
    let level = |speed: f64| dry.levels(speed)[usize::from(speed.is_sign_negative())] * speed.signum();
    for Comparison { scene, states, .. } in compared {
        for (_, state, _) in states {
            let (speed, h) = (state.qvel[dof], scene.params.timestep);
            let drive = Direct::total(model, &scene.params, state, &state.qpos, dof, speed);
            let net = -drive.impulse(speed - state.memory.kick[dof], speed, Some(h)) / h - level(speed);
            let load = net.abs() / (1.0 + dry.share * (net * speed).signum());
            (speeds, most_load) = ([speeds[0].min(speed), speeds[1].max(speed)], most_load.max(load));
        }
    }
    let mut passive = [Direct::zero()];
    Direct::of_joint(model, layout, own, &[layout.spring_reference], &[0.0], &mut passive);
    let resistance = |speed: f64| [speed, level(speed) + passive[0].impulse(speed, speed, Some(1.0))];
    let reached = |end: f64| towards(end).filter(move |_| end != 0.0);
    let by_speed = curve("friction", 0, reached(speeds[0]).rev().chain(reached(speeds[1])).map(resistance));
    let by_load = curve("friction", 0, [0.0, most_load].map(|load| [load, level(0.0) + dry.share * load]).into_iter());
    let name = model.plain_name(Kind::Joint, joint);
    let plots = [
        Plot::new(
            &format!("{name}: against speed, with no load"),
            &format!("speed ({speed_unit})"),
            unit,
            vec![by_speed],
        ),
        Plot::new(&format!("{name}: against load, at rest"), &format!("load ({unit})"), unit, vec![by_load]),
    ];
    plots.into_iter().filter(|_| speeds != [0.0; 2]).collect()
}

/// For each pair in the scopes that slips: its coefficient against the slip, and its force against the normal load.
fn of_pairs(compared: &[Comparison], scopes: &[&Scope]) -> Vec<Plot> {
    let Some(Scene { model, params, .. }) = compared.first().map(|first| &first.scene) else { return Vec::new() };
    let (mut stage, mut reached) = (Stage::new(model), std::collections::BTreeMap::<[usize; 2], [f64; 2]>::new());
    for Comparison { scene, states, .. } in compared.iter().filter(|_| !scopes.is_empty()) {
        for (_, state, _) in states {
            place_all(&mut stage, World { model, params: &scene.params, start: state });
            for entry in state.memory.constraints.iter().filter(|entry| entry.slipping) {
                let Origin::Contact(a, b) = entry.origin else { continue };
                let geoms = [a as usize, b as usize];
                if scopes.iter().any(|scope| scope.covers(geoms[0], geoms[1])) {
                    let frame = Solid::smaller(&geoms.map(|geom| Solid::outline(model, &stage.frames, geom))).frame;
                    let point = frame.pos + frame.rot * Vector3::from(entry.point.map(f64::from));
                    let [first, second] =
                        geoms.map(|geom| stage.kinematics.motion_at(model, model.geoms[geom].body, &point).linear);
                    let load = Vector3::from_column_slice(&entry.impulse[..3]).norm() / scene.params.timestep;
                    let most = reached.entry(geoms).or_default();
                    *most = [most[0].max((second - first).norm()), most[1].max(load)];
                }
            }
        }
    }
    let plots = reached.into_iter().take(MOST_PLOTTED).flat_map(|([a, b], [slip, force])| {
        let get = |property: Property| params.surfaces.of_pair(model, property, a, b);
        let coefficient = |slip: f64, way: usize| Sliding::coefficients(get, slip)[way];
        let is_round = get(Property::Friction) == get(Property::CrossFriction);
        let ways = if is_round { &["friction"][..] } else { &["along the axis", "across it"] };
        let load = force / coefficient(0.0, 0).hypot(1.0);
        let lines = |line: &dyn Fn(usize) -> Vec<[f64; 2]>| {
            ways.iter().enumerate().map(|(way, name)| curve(name, way, line(way).into_iter())).collect()
        };
        let by_slip = lines(&|way| towards(slip).map(|slip| [slip, coefficient(slip, way)]).collect());
        let by_load = lines(&|way| vec![[0.0; 2], [load, load * coefficient(0.0, way)]]);
        let name = [a, b].map(|geom| model.plain_name(Kind::Geom, geom)).join("+");
        [
            Plot::new(&format!("{name}: coefficient against slip"), "slip (m/s)", "", by_slip),
            Plot::new(&format!("{name}: against one point's load, at rest"), "normal force (N)", "N", by_load),
        ]
    });
    plots.collect()
}
