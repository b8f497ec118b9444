//! Checks actuators, tendons and equalities, and finds what they name.

use std::collections::HashSet;

use nalgebra::Vector3;

use super::{
    Activation, Actuator, ActuatorLayout, EqualityLayout, GainSource, Line, Mount, Strand, Tendon, TendonLayout, Tie,
    TieLayout, Transmission,
};
use crate::error::{Result, input_error};
use crate::math::rotation::Quat;
use crate::model::index::Index;
use crate::model::layout::{JointLayout, Kind};
use crate::model::validate::{self, describe};
use crate::model::{JointKind, Model};

/// A position and an orientation in the world.
type Rest = (Vector3<f64>, Quat<f64>);

struct Resolver<'a> {
    model: &'a Model,
    bodies: Index<'a>,
    joints: Index<'a>,
    sites: Index<'a>,
    tendon_names: Index<'a>,
    /// Of each body: as written, and with every spring relaxed.
    rests: Vec<Rest>,
    relaxed: Vec<Rest>,
    tendons: Vec<TendonLayout>,
}

/// The frame of each body, with every hinge and slide at `coordinate`.
fn frames(model: &Model, coordinate: impl Fn(&JointLayout) -> f64) -> Vec<Rest> {
    let mut frames: Vec<Rest> = Vec::new();
    for (body, layout) in model.blueprint.bodies.iter().zip(&model.bodies) {
        let (mut pos, mut quat) = frames.get(body.parent.0).copied().unwrap_or((Vector3::zeros(), Quat::identity()));
        (pos, quat) = (pos + quat.matrix() * Vector3::from(body.pos), quat.times(&Quat::read(&body.quat).normalized()));
        for joint in &model.joints[layout.joints.clone()] {
            let (motion, anchor) =
                (joint.axis * (coordinate(joint) - joint.reference), joint.anchor.unwrap_or_default());
            if joint.kind == JointKind::Slide {
                pos += quat.matrix() * motion;
            } else if joint.kind == JointKind::Hinge {
                let turned = quat.times(&Quat::exp(&motion));
                (pos, quat) = (pos + (quat.matrix() - turned.matrix()) * anchor, turned);
            }
        }
        frames.push((pos, quat));
    }
    frames
}

/// Enters the blueprint's actuators, tendons and equalities in the model.
pub(in crate::model) fn resolve(model: &mut Model) -> Result<()> {
    let blueprint = std::sync::Arc::clone(&model.blueprint);
    let (rests, relaxed) = (frames(model, |joint| joint.reference), frames(model, |joint| joint.spring_reference));
    let [bodies, joints, sites, tendon_names] =
        [Kind::Body, Kind::Joint, Kind::Site, Kind::Tendon].map(|kind| Index::new(model, kind));
    let mut resolver = Resolver { model, bodies, joints, sites, tendon_names, rests, relaxed, tendons: Vec::new() };
    let mut seen = HashSet::new();
    let mut unique = |kind: &'static str, name: &str| match name.is_empty() || seen.insert((kind, name.to_owned())) {
        true => Ok(()),
        false => Err(input_error!("the name is used twice; rename one")),
    };
    for each in &blueprint.tendons {
        let layout = unique("tendon", &each.name).and_then(|()| resolver.tendon(each));
        resolver.tendons.push(layout.map_err(|error| error.at(describe(&each.place, "tendon", &each.name)))?);
    }
    let (mut actuators, mut equalities, mut activations) = (Vec::new(), Vec::new(), 0);
    for each in &blueprint.actuators {
        let layout = unique("actuator", &each.name).and_then(|()| resolver.actuator(each, activations));
        actuators.push(layout.map_err(|error| error.at(describe(&each.place, "actuator", &each.name)))?);
        activations += usize::from(each.activation.is_some());
    }
    for each in &blueprint.equalities {
        let layout = unique("equality", &each.name).and_then(|()| resolver.equality(&each.tie));
        equalities.push(layout.map_err(|error| error.at(describe(&each.place, "equality", &each.name)))?);
    }
    (model.tendons, model.actuators, model.equalities) = (resolver.tendons, actuators, equalities);
    model.activations = activations;
    for (index, actuator) in model.actuators.iter().enumerate().filter(|(_, actuator)| actuator.dof.is_some()) {
        model.trees[actuator.trees[0]].actuators.push(index);
    }
    Ok(())
}

impl Resolver<'_> {
    /// The trees that move some bodies, sorted.
    fn trees(&self, bodies: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut trees: Vec<usize> = bodies.into_iter().filter_map(|body| self.model.bodies[body].tree).collect();
        trees.sort_unstable();
        trees.dedup();
        trees
    }

    fn scalar_joint(&self, name: &str) -> Result<usize> {
        let joint = self.joints.find(name)?;
        match self.model.joints[joint].dofs.len() {
            1 => Ok(joint),
            _ => Err(input_error!("joint `{name}` has several axes; name a hinge or a slide")),
        }
    }

    /// A tendon's length with the bodies at `frames`, and each joint at `coordinate`.
    fn length(&self, tendon: &TendonLayout, frames: &[Rest], coordinate: impl Fn(usize) -> f64) -> f64 {
        let place = |site: usize| {
            let site = &self.model.sites[site];
            frames[site.body].0 + frames[site.body].1.matrix() * site.pos
        };
        let spans = tendon.spans.iter().map(|&([a, b], share)| share * (place(b) - place(a)).norm());
        spans.chain(tendon.joints.iter().map(|&(joint, share)| share * coordinate(joint))).sum()
    }

    fn tendon(&self, tendon: &Tendon) -> Result<TendonLayout> {
        validate::not_negative(
            "stiffness, damping or frictionloss",
            &[tendon.stiffness, tendon.damping, tendon.frictionloss],
        )?;
        validate::finite("stiffness or damping", [tendon.higher_stiffness, tendon.higher_damping].as_flattened())?;
        validate::range("range", tendon.range)?;
        validate::range("springlength", tendon.spring_lengths)?;
        if tendon.strands.is_empty() {
            return Err(input_error!("it is empty; give it a joint, or two sites"));
        }
        let mut layout =
            TendonLayout { joints: Vec::new(), spans: Vec::new(), spring_lengths: [0.0; 2], trees: Vec::new() };
        for strand in &tendon.strands {
            let (Strand::Joint(_, share) | Strand::Sites(_, share)) = strand;
            validate::finite("a coefficient", &[*share])?;
            match strand {
                Strand::Joint(name, _) => layout.joints.push((self.scalar_joint(name)?, *share)),
                Strand::Sites(names, _) => layout.spans.push((self.sites.both(names)?, *share)),
            }
        }
        let of_sites = layout.spans.iter().flat_map(|(sites, _)| sites.map(|site| self.model.sites[site].body));
        layout.trees =
            self.trees(of_sites.chain(layout.joints.iter().map(|&(joint, _)| self.model.joints[joint].body)));
        let relaxed = self.length(&layout, &self.relaxed, |joint| self.model.joints[joint].spring_reference);
        layout.spring_lengths = tendon.spring_lengths.unwrap_or([relaxed; 2]);
        Ok(layout)
    }

    fn actuator(&self, actuator: &Actuator, activations: usize) -> Result<ActuatorLayout> {
        validate::finite("gear, gain or bias", &[&actuator.gear[..], &actuator.gain, &actuator.bias].concat())?;
        validate::range("ctrlrange", actuator.ctrl_range)?;
        validate::range("forcerange", actuator.force_range)?;
        validate::range("actrange", actuator.act_range)?;
        if let Some(Activation::Filter(time)) = actuator.activation {
            validate::positive("the time constant", &[time])?;
        }
        let (mount, trees, dof) = match &actuator.transmission {
            Transmission::Joint(name) => {
                let index = self.joints.find(name)?;
                let joint = &self.model.joints[index];
                (Mount::Joint(index), self.trees([joint.body]), (joint.dofs.len() == 1).then_some(joint.dofs.start))
            }
            Transmission::Tendon(name) => {
                let tendon = self.tendon_names.find(name)?;
                (Mount::Tendon(tendon), self.tendons[tendon].trees.clone(), None)
            }
            Transmission::Site(name) => {
                let site = self.sites.find(name)?;
                (Mount::Site(site), self.trees([self.model.sites[site].body]), None)
            }
        };
        let ([gain, ..], [_, by_length, by_speed]) = (actuator.gain, actuator.bias);
        let gain_source = match () {
            () if gain == -by_length && (gain != 0.0 || by_speed == 0.0) => GainSource::Kp,
            () if gain == -by_speed && by_length == 0.0 => GainSource::Kv,
            () => GainSource::Written,
        };
        let limited = actuator.force_range.zip(actuator.force_limit()).filter(|(_, limit)| *limit > 0.0);
        Ok(ActuatorLayout {
            mount,
            direction: actuator
                .ratio()
                .map_or([1.0, 0.0, 0.0, 0.0, 0.0, 0.0], |ratio| actuator.gear.map(|x| x / ratio)),
            gain_source,
            limit_shares: limited.map_or([-1.0, 1.0], |(range, limit)| range.map(|x| x / limit)),
            act: actuator.activation.map(|_| activations),
            dof,
            trees,
        })
    }

    /// The point of body `to` that is at `point` of body `from`, in the scene as written.
    fn carry(&self, point: &[f64; 3], from: usize, to: usize) -> Vector3<f64> {
        let (from, to) = (&self.rests[from], &self.rests[to]);
        to.1.matrix().transpose() * (from.0 - to.0 + from.1.matrix() * Vector3::from(*point))
    }

    fn equality(&self, tie: &Tie) -> Result<EqualityLayout> {
        let frames = |bodies: [usize; 2], points, turns| {
            Ok(EqualityLayout { tie: TieLayout::Frames { bodies, points, turns }, trees: self.trees(bodies) })
        };
        match tie {
            Tie::Connect(names, anchor) => {
                validate::finite("anchor", anchor)?;
                let [a, b] = self.bodies.both(names)?;
                frames([a, b], [(*anchor).into(), self.carry(anchor, a, b)], None)
            }
            Tie::ConnectSites(names) | Tie::WeldSites(names) => {
                let sites = self.sites.both(names)?.map(|site| &self.model.sites[site]);
                let turns = matches!(tie, Tie::WeldSites(_)).then(|| sites.map(|site| site.turn));
                frames(sites.map(|site| site.body), sites.map(|site| site.pos), turns)
            }
            Tie::Weld { bodies, anchor, pose } => {
                validate::finite("anchor", anchor)?;
                let [a, b] = self.bodies.both(bodies)?;
                let (point, turn) = match pose {
                    Some([x, y, z, quat @ ..]) => {
                        validate::pose(&[*x, *y, *z], quat)?;
                        (Vector3::new(*x, *y, *z), Quat::read(quat).normalized())
                    }
                    None => (self.carry(anchor, b, a), self.rests[a].1.inverse().times(&self.rests[b].1)),
                };
                frames([a, b], [point, (*anchor).into()], Some([turn, Quat::identity()]))
            }
            Tie::Joints(first, second, polynomial) | Tie::Tendons(first, second, polynomial) => {
                validate::finite("polycoef", polynomial)?;
                let mut trees = Vec::new();
                let mut line = |name: &String| -> Result<(Line, f64)> {
                    let written = |joint: usize| self.model.joints[joint].reference;
                    if matches!(tie, Tie::Joints(..)) {
                        let joint = self.scalar_joint(name)?;
                        trees.extend(self.trees([self.model.joints[joint].body]));
                        return Ok((Line::Joint(joint), written(joint)));
                    }
                    let tendon = self.tendon_names.find(name)?;
                    trees.extend(&self.tendons[tendon].trees);
                    Ok((Line::Tendon(tendon), self.length(&self.tendons[tendon], &self.rests, written)))
                };
                let (first, second) = (line(first)?, second.as_ref().map(line).transpose()?);
                Ok(EqualityLayout { tie: TieLayout::Lines { first, second, polynomial: *polynomial }, trees })
            }
        }
    }
}
