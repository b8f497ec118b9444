//! The words of MJCF, and what becomes of each one that the reader leaves unread.
//!
//! To support a feature, read it: whatever has been read is no longer reported.

use std::collections::HashMap;

use crate::error::{Result, input_error, suggest};
use crate::io::xml::{Attribute, Element};

/// What an element may hold. Each field is a list of words.
struct Rule {
    /// The elements that it applies to. One that is written `parent/name` comes before a bare name.
    names: &'static str,
    children: &'static str,
    /// Attributes that bear on the motion. Unread, each is named in a warning.
    physical: &'static str,
    /// Attributes that tune MuJoCo's solver. They share one warning.
    solver: &'static str,
    /// Attributes that concern only pictures, memory or other programs.
    quiet: &'static str,
}

const EMPTY: Rule = Rule { names: "", children: "", physical: "", solver: "", quiet: "" };

const EQUALITY: Rule = Rule { solver: "solref solimp", ..EMPTY };

const TENDON: Rule = Rule {
    physical: "name class limited range stiffness springlength damping frictionloss armature actuatorfrclimited \
               actuatorfrcrange springyield tensionref margin",
    solver: "solimpfriction solimplimit solreffriction solreflimit",
    quiet: "group material rgba user width",
    ..EMPTY
};

/// The inside of an element that has no rule is not looked at.
const RULES: &[Rule] = &[
    Rule {
        names: "mujoco",
        children: "compiler option default worldbody keyframe custom asset contact tendon equality actuator sensor \
                   deformable extension size statistic visual",
        quiet: "model",
        ..EMPTY
    },
    Rule {
        names: "compiler",
        children: "lengthrange",
        physical: "angle eulerseq coordinate inertiafromgeom inertiagrouprange alignfree balanceinertia boundinertia \
                   boundmass settotalmass autolimits",
        quiet: "assetdir conflict convexhull discardvisual exactmeshinertia fitaabb fusestatic meshdir \
                passthrough savecanonical savecompiled saveinertial strippath texturedir usethread",
        ..EMPTY
    },
    Rule {
        names: "option",
        children: "flag",
        physical: "timestep gravity density viscosity wind actuatorgroupdisable fricmix o_friction o_margin",
        solver: "integrator cone solver iterations tolerance impratio jacobian ccd_iterations ccd_tolerance collision \
                 ls_iterations ls_tolerance mpr_iterations mpr_tolerance noslip_iterations noslip_tolerance \
                 o_solimp o_solref sdf_initpoints sdf_iterations sleep_tolerance solmix",
        quiet: "apirate magnetic",
    },
    Rule {
        names: "flag",
        physical: "gravity contact constraint actuation clampctrl damper equality filterparent frictionloss limit \
                   override passive spring",
        solver: "autoreset diagexact eulerdamp invdiscrete ipc island midphase multiccd nativeccd \
                 primalnoslip refsafe sleep speculative warmstart",
        quiet: "energy fwdinv sensor sensornoise",
        ..EMPTY
    },
    Rule {
        names: "default",
        children: "default geom joint site mesh texture material camera light flex pair equality tendon general motor \
                   position velocity intvelocity orientation pid damper cylinder muscle adhesion dcmotor",
        physical: "class",
        ..EMPTY
    },
    Rule {
        names: "actuator",
        children: "general motor position velocity intvelocity orientation pid damper cylinder muscle adhesion dcmotor \
                   plugin",
        ..EMPTY
    },
    Rule {
        names: "general motor position velocity intvelocity damper cylinder",
        physical: "name class group joint jointinparent tendon site refsite body cranksite slidersite gear ctrllimited \
                   ctrlrange forcelimited forcerange actlimited actrange actearly dyntype gaintype biastype dynprm \
                   gainprm biasprm kp kv dampratio timeconst inheritrange area diameter bias armature damping delay \
                   input ffrange velrange",
        quiet: "actdim cranklength interp lengthrange nsample user",
        ..EMPTY
    },
    Rule {
        names: "dcmotor",
        physical: "name class group joint jointinparent tendon site refsite cranksite slidersite gear ctrllimited ctrlrange \
                   armature damping delay input motorconst resistance nominal saturation controller inductance thermal \
                   cogging lugre",
        quiet: "cranklength interp lengthrange nsample user",
        ..EMPTY
    },
    Rule {
        names: "touch accelerometer velocimeter gyro force torque magnetometer rangefinder jointpos jointvel jointactuatorfrc \
                jointlimitpos jointlimitvel jointlimitfrc ballquat ballangvel tendonpos tendonvel tendonactuatorfrc \
                tendonlimitpos tendonlimitvel tendonlimitfrc actuatorpos actuatorvel actuatorfrc framepos framequat framexaxis \
                frameyaxis framezaxis framelinvel frameangvel framelinacc frameangacc subtreecom subtreelinvel subtreeangmom",
        physical: "name site joint tendon actuator body objtype objname reftype refname camera data cutoff delay interval",
        quiet: "noise interp nsample user",
        ..EMPTY
    },
    Rule { names: "tendon", children: "fixed spatial", ..EMPTY },
    Rule { names: "fixed", children: "joint", ..TENDON },
    Rule { names: "spatial", children: "site geom pulley", ..TENDON },
    Rule { names: "default/tendon", ..TENDON },
    Rule { names: "fixed/joint", physical: "joint coef", ..EMPTY },
    Rule { names: "spatial/site", physical: "site capstan", ..EMPTY },
    Rule { names: "spatial/geom", physical: "geom", quiet: "sidesite capstan turns", ..EMPTY },
    Rule { names: "pulley", physical: "divisor", ..EMPTY },
    Rule { names: "equality", children: "connect weld joint tendon distance flex flexvert flexstrain", ..EMPTY },
    Rule { names: "default/equality", physical: "active", ..EQUALITY },
    Rule { names: "connect", physical: "name class active body1 body2 site1 site2 anchor", ..EQUALITY },
    Rule {
        names: "weld",
        physical: "name class active body1 body2 site1 site2 anchor relpose torquescale",
        ..EQUALITY
    },
    Rule { names: "equality/joint", physical: "name class active joint1 joint2 polycoef", ..EQUALITY },
    Rule { names: "equality/tendon", physical: "name class active tendon1 tendon2 polycoef", ..EQUALITY },
    Rule { names: "asset", children: "mesh hfield model skin texture material", ..EMPTY },
    Rule {
        names: "mesh",
        children: "plugin",
        physical: "name class file content_type vertex face scale refpos refquat inertia maxhullvert builtin params",
        quiet: "normal texcoord facetexcoord smoothnormal material",
        ..EMPTY
    },
    Rule { names: "hfield", physical: "name file nrow ncol size elevation skin", quiet: "content_type", ..EMPTY },
    Rule { names: "deformable", children: "flex skin", ..EMPTY },
    Rule {
        names: "worldbody",
        children: "body geom site camera light frame replicate attach composite flexcomp plugin",
        ..EMPTY
    },
    Rule {
        names: "frame",
        children: "body inertial joint freejoint geom site camera light frame replicate attach composite flexcomp \
                   plugin",
        physical: "class childclass pos quat axisangle euler xyaxes zaxis",
        quiet: "name",
        ..EMPTY
    },
    Rule {
        names: "body",
        children: "body inertial joint freejoint geom site camera light frame replicate attach composite flexcomp \
                   plugin",
        physical: "name childclass pos quat axisangle euler xyaxes zaxis gravcomp mocap",
        solver: "simple sleep",
        quiet: "fuse user",
    },
    Rule { names: "inertial", physical: "pos mass diaginertia fullinertia quat axisangle euler xyaxes zaxis", ..EMPTY },
    Rule { names: "freejoint", physical: "name align", quiet: "group", ..EMPTY },
    Rule {
        names: "joint",
        physical: "name class type pos axis ref springref damping stiffness armature frictionloss limited range \
                   springdamper springyield actuatorfrclimited actuatorfrcrange actuatorgravcomp margin",
        solver: "solimpfriction solimplimit solreffriction solreflimit",
        quiet: "group user",
        ..EMPTY
    },
    Rule {
        names: "geom",
        children: "plugin",
        physical: "name class type size pos quat axisangle euler xyaxes zaxis fromto mass density friction condim \
                   priority contype conaffinity mesh hfield fitscale shellinertia fluidcoef fluidshape \
                   adhesion surfacevel margin",
        solver: "solref solimp solmix",
        quiet: "rgba group material castshadow gap user",
    },
    Rule {
        names: "site",
        physical: "name class pos quat axisangle euler xyaxes zaxis fromto",
        quiet: "type size rgba group material mesh user",
        ..EMPTY
    },
    Rule { names: "contact", children: "pair exclude", ..EMPTY },
    Rule {
        names: "pair",
        physical: "class geom1 geom2 condim friction adhesion margin",
        solver: "solref solreffriction solimp",
        quiet: "name gap",
        ..EMPTY
    },
    Rule { names: "exclude", physical: "body1 body2", quiet: "name", ..EMPTY },
    Rule { names: "keyframe", children: "key", ..EMPTY },
    Rule { names: "key", physical: "name time qpos qvel ctrl act mpos mquat plastic", ..EMPTY },
    Rule { names: "custom", children: "numeric text tuple", ..EMPTY },
    Rule { names: "numeric", physical: "name data size", ..EMPTY },
];

/// Elements that concern only pictures or MuJoCo's memory.
const QUIET: &str = "camera light material texture skin visual statistic size";

/// Elements that only group others, which are judged one by one.
const SECTIONS: &str = "asset deformable contact tendon equality actuator sensor extension";

/// Elements that bring bodies with them. Without those the scene would be another one, so they are refused.
const STRUCTURAL: &str = "replicate attach composite flexcomp";

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|each| each == word)
}

fn rule_of(element: Element, parent: Element) -> Option<&'static Rule> {
    let named = |name: &str| RULES.iter().find(|rule| has(rule.names, name));
    named(&format!("{}/{}", parent.name(), element.name())).or_else(|| named(element.name()))
}

/// Refuses what is not MJCF or cannot be left out. It runs first, since a misspelling would mislead other messages.
pub(super) fn check(root: Element) -> Result<()> {
    if root.name() != "mujoco" {
        return Err(root.error("cannot start a scene; give an MJCF file, which starts with <mujoco>"));
    }
    let mut pending = vec![(root, root)];
    while let Some((element, parent)) = pending.pop() {
        if has(STRUCTURAL, element.name()) {
            return Err(element.error("is not supported; write out what it stands for"));
        }
        let Some(rule) = rule_of(element, parent) else { continue };
        let known = || [rule.physical, rule.solver, rule.quiet].into_iter().flat_map(str::split_whitespace);
        if let Some(unknown) = element.all_attributes().find(|one| !known().any(|name| name == one.name())) {
            let (place, name, hint) = (unknown.place(), unknown.name(), suggest(unknown.name(), known()));
            return Err(input_error!("{place}: <{}> has no attribute `{name}`; {hint}", element.name()));
        }
        if let Some(unknown) = element.all_children().find(|child| !has(rule.children, child.name())) {
            let hint = match RULES.iter().rfind(|rule| has(rule.children, unknown.name())) {
                Some(home) => format!("move it into a <{}>", home.names),
                None => suggest(unknown.name(), rule.children.split_whitespace()),
            };
            return Err(unknown.error(format_args!("cannot stand in <{}>; {hint}", element.name())));
        }
        pending.extend(element.all_children().rev().map(|child| (child, element)));
    }
    Ok(())
}

/// One warning for each kind of thing that was left unread, in the order of the file.
pub(super) fn report_unread(root: Element) -> Vec<String> {
    let mut report = Report::default();
    let mut pending = vec![(root, root)];
    while let Some((element, parent)) = pending.pop() {
        // An unread default is one that nothing takes, or whose takers are reported themselves.
        if has(QUIET, element.name()) || parent.name() == "default" && !element.is_read() {
            continue;
        }
        let is_section = parent.name() == "mujoco" && has(SECTIONS, element.name());
        if !element.is_read() && !is_section {
            report.ignore(format!("<{}> in <{}> is not supported and", element.name(), parent.name()), element.place());
            continue;
        }
        if let Some(place) = element.text_place() {
            report.ignore("text between the tags".to_owned(), place);
        }
        if let Some(rule) = rule_of(element, parent) {
            element.all_attributes().filter(|one| !one.is_read()).for_each(|one| report.attribute(rule, one));
        }
        pending.extend(element.all_children().rev().map(|child| (child, element)));
    }
    report.sentences()
}

#[derive(Default)]
struct Report<'a> {
    /// What was ignored, with its first place.
    ignored: Vec<(String, String)>,
    counts: HashMap<String, usize>,
    solver: Vec<Attribute<'a>>,
}

impl<'a> Report<'a> {
    fn ignore(&mut self, what: String, place: String) {
        let count = self.counts.entry(what.clone()).or_default();
        *count += 1;
        if *count == 1 {
            self.ignored.push((what, place));
        }
    }

    fn attribute(&mut self, rule: &Rule, attribute: Attribute<'a>) {
        let name = attribute.name();
        if has(rule.solver, name) {
            if self.solver.iter().all(|seen| seen.name() != name) {
                self.solver.push(attribute);
            }
        } else if has(rule.physical, name) && !asks_for_nothing(attribute) {
            self.ignore(format!("`{name}` of <{}> is not supported and", attribute.element.name()), attribute.place());
        }
    }

    fn sentences(self) -> Vec<String> {
        let mut sentences = Vec::from_iter(self.ignored.iter().map(|(what, place)| match self.counts[what] {
            1 => format!("{place}: {what} is ignored."),
            count => format!("{place}: {what} is ignored ({count} times)."),
        }));
        if let Some(first) = self.solver.first() {
            let names = Vec::from_iter(self.solver.iter().map(|one| format!("`{}`", one.name()))).join(", ");
            sentences.push(format!("{}: MuJoCo's solver settings do not apply here: {names}.", first.place()));
        }
        sentences
    }
}

/// Whether a value, such as `adhesion="0"` or `alignfree="false"`, asks for what happens without it.
fn asks_for_nothing(attribute: Attribute) -> bool {
    has("false auto enable none", attribute.text().trim())
        || attribute.numbers().is_ok_and(|numbers| numbers.iter().all(|&x| x == 0.0))
}
