//! Random scenes, as MJCF, so that one that fails can be given to the command as it is.

use std::fmt::Write;

use nalgebra::{Quaternion, UnitQuaternion, Vector3};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::common::G;

/// An L of two boxes, within a cube of half-size 1.
const ELL: &str = r#"vertex="-1 -1 -.6  1 -1 -.6  1 0 -.6  0 0 -.6  0 1 -.6  -1 1 -.6
    -1 -1 .6  1 -1 .6  1 0 .6  0 0 .6  0 1 .6  -1 1 .6"
    face="3 2 1  3 1 0  3 0 5  3 5 4  9 7 8  9 6 7  9 11 6  9 10 11  0 1 7  0 7 6  1 2 8  1 8 7
    2 3 9  2 9 8  3 4 10  3 10 9  4 5 11  4 11 10  5 0 6  5 6 11""#;

/// A frustum within the same cube.
const FRUSTUM: &str = r#"vertex="-1 -.8 -.6  1 -.8 -.6  1 .8 -.6  -1 .8 -.6  -.6 -.5 .6  .7 -.4 .6  .1 .6 .6""#;

/// Half the width of the ground, in sizes of a body.
pub const GROUND: f64 = 40.0;

/// The share of the scenes that have 9 to 50 bodies.
const CROWDED: f64 = 0.02;

/// The share of the scenes that have the richer laws of friction, and rounded edges.
const RICH: f64 = 0.2;

/// Bodies that take no part, in a scene that is written with them.
const BYSTANDERS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// In the air above the ground, and moving.
    Thrown,
    /// Upright, each exactly on the last.
    Stacked,
    /// Sunk into each other and the ground.
    Overlapping,
    /// In a row between two walls that leave no room, or a hair less.
    Wedged,
    /// With nothing fixed and no gravity, and flying at each other.
    Space,
}

/// Ways to write one scene that must not change its motion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing {
    Plain,
    /// With the origin of every free body somewhere else.
    Shifted,
    /// With the bodies in the opposite order.
    Reversed,
    /// With more bodies, which slack ropes put into one group with the first.
    Watched,
}

/// A body with a joint to the world, and all that hangs on it.
struct Root {
    name: String,
    /// Of its geom, as the velocities are.
    pos: Vector3<f64>,
    quat: UnitQuaternion<f64>,
    joint: String,
    /// The attributes of its geom.
    geom: String,
    /// From the body's origin to the geom.
    offset: Vector3<f64>,
    /// A point mass within the geom, by its place.
    ballast: Option<(Vector3<f64>, f64)>,
    links: String,
    qvel: Vec<f64>,
}

/// A body with a free joint.
pub struct Free {
    pub name: String,
    /// Its first velocity.
    pub dof: usize,
    /// Whether nothing hangs on it.
    pub is_alone: bool,
    /// Its radius, if it is a ball with its centre of mass in its middle.
    pub ball: Option<f64>,
}

pub struct Case {
    pub start: Start,
    /// About the half-size of a body (m).
    pub size: f64,
    /// A speed that suits the size (m/s).
    pub speed: f64,
    pub friction: f64,
    /// If the contacts have a richer law, the most that its coefficient can be.
    pub rich_friction: Option<f64>,
    /// The bodies are `b0`, `b1` and so on, each with one geom of the same name. The site `b0c` is at the geom's origin.
    pub bodies: usize,
    pub free: Vec<Free>,
    pub has_flat_ground: bool,
    /// All that comes before the bodies.
    head: String,
    roots: Vec<Root>,
}

fn spaced(numbers: impl IntoIterator<Item = f64>) -> String {
    Vec::from_iter(numbers.into_iter().map(|x| x.to_string())).join(" ")
}

impl Root {
    fn is_lone(&self) -> bool {
        self.joint == "<freejoint/>" && self.links.is_empty()
    }

    /// Writes it with its geom at `offset`.
    fn write(&self, offset: Vector3<f64>, world: &mut String, qvel: &mut Vec<f64>) {
        let (Self { name, joint, geom, links, quat, .. }, first) = (self, qvel.len());
        let at = |point: Vector3<f64>| format!(r#"pos="{}""#, spaced(point.data.0[0]));
        let (place, turn, own) = (at(self.pos - quat * offset), spaced([quat.w, quat.i, quat.j, quat.k]), at(offset));
        write!(world, r#"<body name="{name}" {place} quat="{turn}">{joint}<geom {geom} {own}/>"#).unwrap();
        if let Some((inside, mass)) = self.ballast {
            let place = at(offset + inside);
            write!(world, r#"<geom size="1e-9" {place} mass="{mass}" contype="0" conaffinity="0"/>"#).unwrap();
        }
        writeln!(world, r#"<site name="{name}c" {own}/>{links}</body>"#).unwrap();
        qvel.extend(&self.qvel);
        if self.is_lone() {
            let swing = quat * Vector3::from_column_slice(&self.qvel[3..]).cross(&offset);
            (0..3).for_each(|k| qvel[first + k] -= swing[k]);
        }
    }
}

impl Case {
    pub fn xml(&self, writing: Writing) -> String {
        let (mut world, mut ropes, mut qvel, size) = (String::new(), String::new(), Vec::new(), self.size);
        let mut roots = Vec::from_iter(&self.roots);
        if writing == Writing::Reversed {
            roots.reverse();
        }
        for root in roots {
            let shift = if writing == Writing::Shifted && root.is_lone() { size } else { 0.0 };
            root.write(root.offset + Vector3::new(3.0, -2.0, 1.0) * shift, &mut world, &mut qvel);
        }
        for index in (0..BYSTANDERS).filter(|_| writing == Writing::Watched) {
            let (pos, mass) = (spaced([2.001 * size * index as f64, 0.0, 1e3 * size]), 4000.0 * size.powi(3));
            let ball = format!(r#"<geom size="{size}" mass="{mass}"/><site name="watcher{index}"/>"#);
            writeln!(world, r#"<body pos="{pos}"><freejoint/>{ball}</body>"#).unwrap();
            let ends = format!(r#"<site site="b0c"/><site site="watcher{index}"/>"#);
            write!(ropes, r#"<spatial range="0 {}">{ends}</spatial>"#, 1e9 * size).unwrap();
            qvel.extend([0.0; 6]);
        }
        let (head, qvel) = (&self.head, spaced(qvel));
        format!(
            r#"{head}{world}</worldbody><tendon>{ropes}</tendon>
            <keyframe><key name="start" qvel="{qvel}"/></keyframe></mujoco>"#
        )
    }
}

/// The geom of a new body.
struct Made {
    name: String,
    attributes: String,
    /// Along x and z.
    halves: [f64; 2],
    mass: f64,
    is_ball: bool,
}

struct Maker {
    random: ChaCha8Rng,
    size: f64,
    /// The powers of ten that the masses span.
    decades: f64,
    bodies: usize,
    joints: usize,
    /// The `<numeric>` entries.
    custom: String,
    /// In a scene with the richer laws, what draws them.
    laws: Option<ChaCha8Rng>,
}

impl Maker {
    fn between(&mut self, low: f64, high: f64) -> f64 {
        self.random.random_range(low..high)
    }

    fn vector(&mut self, most: f64) -> Vector3<f64> {
        Vector3::from_fn(|_, _| most * self.between(-1.0, 1.0))
    }

    /// In a scene with the richer laws, half of the time: gives a quantity a value of `least` and up to `span` more.
    fn law(&mut self, name: &str, least: f64, span: f64) {
        if let Some(share) = self.laws.as_mut().map(|own| own.random_range(-1.0..1.0)).filter(|share| *share > 0.0) {
            write!(self.custom, r#"<numeric name="{name}" data="{}"/>"#, least + span * share).unwrap();
        }
    }

    fn geom(&mut self) -> Made {
        let (name, size) = (format!("b{}", self.bodies), self.size);
        let [a, b, c] = [(); 3].map(|()| size * self.between(0.4, 1.0));
        let kind = self.random.random_range(0..8);
        let (shape, halves) = match kind {
            0 => (format!(r#"size="{a}""#), [a, a]),
            1 => (format!(r#"type="capsule" size="{} {}""#, a / 2.0, b / 2.0), [a / 2.0, a / 2.0 + b / 2.0]),
            2 => (format!(r#"type="cylinder" size="{a} {c}""#), [a, c]),
            3 => (format!(r#"type="ellipsoid" size="{a} {b} {c}""#), [a, c]),
            4 => (r#"type="mesh" mesh="frustum""#.to_owned(), [size, 0.6 * size]),
            5 => {
                write!(self.custom, r#"<numeric name="{name}.concave" data="1"/>"#).unwrap();
                (r#"type="mesh" mesh="ell""#.to_owned(), [size, 0.6 * size])
            }
            _ => (format!(r#"type="box" size="{a} {b} {c}""#), [a, c]),
        };
        self.law(&format!("{name}.cross_friction"), 0.0, 1.0);
        if matches!(kind, 2 | 4 | 6..) {
            self.law(&format!("{name}.rounding"), 0.0, 0.25 * size);
        }
        // The first two take the ends of the span, in either order.
        let place = if self.bodies < 2 { self.bodies as f64 - 0.5 } else { self.between(-0.5, 0.5) };
        let mass = 4000.0 * size.powi(3) * 10_f64.powf(place * self.decades);
        self.bodies += 1;
        Made { attributes: format!(r#"name="{name}" {shape} mass="{mass}""#), name, halves, mass, is_ball: kind == 0 }
    }

    /// A joint that is not free, and the number of its velocities, with their scale in sizes or radians.
    fn joint(&mut self, scales: &mut Vec<f64>) -> String {
        let (axis, is_limited) = (spaced(self.vector(1.0).data.0[0]), self.random.random_bool(0.5));
        let (kind, range, own) = match self.random.random_range(0..4) {
            0 => ("ball", format!("0 {}", self.between(0.1, 1.0)), vec![1.0; 3]),
            1 => ("slide", format!("{} {}", -0.3 * self.size, 0.5 * self.size), vec![self.size]),
            _ => ("hinge", format!("{} {}", self.between(-1.0, 0.0), self.between(0.0, 1.0)), vec![1.0]),
        };
        let weight = 4000.0 * self.size.powi(4) * G / own[0];
        let rubbing = if self.random.random_bool(0.25) { weight * self.between(0.0, 0.5) } else { 0.0 };
        let (name, speed) = (format!("j{}", self.joints), own[0] * (G / self.size).sqrt());
        self.joints += 1;
        self.law(&format!("{name}.static_frictionloss"), rubbing, 0.3 * weight);
        self.law(&format!("{name}.frictionloss_speed"), 0.01 * speed, speed);
        self.law(&format!("{name}.reverse_frictionloss"), 0.0, 0.3 * weight);
        self.law(&format!("{name}.load_friction"), 0.0, 0.5);
        self.law(&format!("{name}.reverse_damping"), 0.0, 0.1 * weight / speed);
        self.law(&format!("{name}.drag"), 0.0, 0.1 * weight / (speed * speed));
        scales.extend(own);
        let range = if is_limited || kind == "slide" { format!(r#"range="{range}""#) } else { String::new() };
        format!(
            r#"<joint name="{name}" type="{kind}" axis="{axis}" pos="{} 0 0" frictionloss="{rubbing}" {range}/>"#,
            -self.size
        )
    }

    fn ground(&mut self, is_flat: bool) -> String {
        let (size, half) = (self.size, GROUND * self.size);
        match self.random.random_range(0..if is_flat { 3 } else { 5 }) {
            0 => format!(r#"<geom name="ground" type="box" size="{half} {half} {0}" pos="0 0 -{0}"/>"#, 0.05 * size),
            3 => format!(r#"<geom name="ground" type="hfield" hfield="hills" pos="0 0 -{size}"/>"#),
            4 => {
                self.custom.push_str(r#"<numeric name="ground.concave" data="1"/>"#);
                format!(r#"<geom name="ground" type="mesh" mesh="funnel" pos="0 0 -{size}"/>"#)
            }
            _ => r#"<geom name="ground" type="plane" size="1 1 1"/>"#.to_owned(),
        }
    }

    fn assets(&mut self) -> String {
        let (size, half) = (self.size, GROUND * self.size);
        let heights = Vec::from_iter((0..21 * 21).map(|_| self.random.random_range(0..10).to_string())).join(" ");
        format!(
            r#"<mesh name="ell" scale="{size} {size} {size}" {ELL}/>
            <mesh name="frustum" scale="{size} {size} {size}" {FRUSTUM}/>
            <mesh name="funnel" scale="{half} {half} {size}" vertex="0 0 0  -1 -1 9  1 -1 9  1 1 9  -1 1 9  0 0 -1"
              face="0 1 2  0 2 3  0 3 4  0 4 1  5 2 1  5 3 2  5 4 3  5 1 4"/>
            <hfield name="hills" nrow="21" ncol="21" size="{half} {half} {size} {size}" elevation="{heights}"/>"#
        )
    }
}

pub fn generate(seed: u64) -> Case {
    let random = ChaCha8Rng::seed_from_u64(seed);
    let mut laws = ChaCha8Rng::seed_from_u64(!seed);
    let laws = laws.random_bool(RICH).then_some(laws);
    let mut maker = Maker { random, size: 1.0, decades: 0.0, bodies: 0, joints: 0, custom: String::new(), laws };
    let (size, timestep) = (10_f64.powf(maker.between(-3.0, 2.0)), 1e-4 * 300_f64.powf(maker.between(0.0, 1.0)));
    (maker.size, maker.decades) = (size, maker.between(-9.0, 9.0).clamp(-6.0, 6.0));
    let friction = [0.0, maker.between(0.0, 1.0), maker.between(0.0, 1.0), maker.between(1.0, 5.0)];
    let friction = *friction.choose(&mut maker.random).unwrap();
    let restitution = maker.between(-0.6, 1.2).clamp(0.0, 1.0);
    let starts = [Start::Thrown, Start::Stacked, Start::Overlapping, Start::Wedged, Start::Space];
    let start = *starts.choose(&mut maker.random).unwrap();
    let is_crowded = start != Start::Wedged && maker.random.random_bool(CROWDED / 0.8);
    // A crowd keeps to the advised timestep. Beyond it every step has dozens of impacts, and one scene takes minutes.
    let timestep = if is_crowded { timestep.min(0.1 * (size / G).sqrt()) } else { timestep };
    // Fast enough to meet within the run, unless that is far beyond the speeds of falling.
    let speed = (size / (20.0 * timestep)).clamp(0.3 * (G * size).sqrt(), 10.0 * (G * size).sqrt());
    let spin = (speed / size).min(0.3 / timestep);
    let is_upright = matches!(start, Start::Stacked | Start::Wedged);
    let is_jointed = maker.random.random_bool(0.3);
    let mut world = if start == Start::Space { String::new() } else { maker.ground(is_upright) };
    let has_flat_ground = world.contains("plane") || world.contains("box");
    let counts = if is_crowded { 9..=50 } else { 1 + usize::from(start == Start::Space)..=4 };
    let (mut roots, mut free, mut edge, mut dof) = (Vec::new(), Vec::new(), 0.0, 0);
    for root in 0..maker.random.random_range(counts) {
        let Made { name, attributes: geom, halves: [wide, high], mass, is_ball } = maker.geom();
        // A crowd stands in columns of four, side by side. The links of a chain point away from them.
        let (column, level) = (root / 4, (root % 4) as f64);
        let foot = Vector3::new((column % 4) as f64, -((column / 4) as f64), 0.0) * 2.5 * size;
        let aside = |z: f64, across: Vector3<f64>| foot + Vector3::new(across.x, across.y, z);
        edge = if level == 0.0 { 0.0 } else { edge };
        let (pos, length) = match start {
            Start::Thrown => (aside(size * (1.6 + 2.6 * level), maker.vector(0.7 * size)), 0.0),
            Start::Space => (aside(size * 2.6 * (level - 1.0), maker.vector(0.7 * size)), 0.0),
            Start::Overlapping => (aside(edge + 0.7 * high, maker.vector(0.7 * size)), 1.5 * high),
            Start::Stacked => (aside(edge + high, Vector3::zeros()), 2.0 * high),
            Start::Wedged => (Vector3::new(edge + wide, 0.0, 1.5 * size), 2.0 * wide),
        };
        edge += length;
        let (mut scales, is_still) = (Vec::new(), is_upright && maker.random.random_bool(0.6));
        let is_free = !is_jointed || start != Start::Thrown || root >= 4 || maker.random.random_bool(0.6);
        // A chain near the ground starts level. One that is threaded through it has no way out.
        let is_level = is_upright || is_jointed && root < 2 && start != Start::Space;
        let turn = UnitQuaternion::new_normalize(Quaternion::from_parts(maker.between(-1.0, 1.0), maker.vector(1.0)));
        let quat = if is_level || !is_free { UnitQuaternion::identity() } else { turn };
        let joint = if is_free { "<freejoint/>".to_owned() } else { maker.joint(&mut scales) };
        let mut qvel = Vec::new();
        if is_free {
            let fall = if start == Start::Space { 0.7 - level } else { -maker.between(0.0, 1.0) };
            qvel.extend([0.3 * maker.between(-1.0, 1.0), 0.3 * maker.between(-1.0, 1.0), fall].map(|x| x * speed));
            qvel.extend(&maker.vector(spin));
        }
        let (count, mut links) =
            (if is_jointed && root < 2 { maker.random.random_range(1..=2) } else { 0 }, String::new());
        for _ in 0..count {
            let (Made { name, attributes, .. }, joint) = (maker.geom(), maker.joint(&mut scales));
            let inside = format!(r#"{joint}<geom {attributes}/><site name="{name}c"/>"#);
            write!(links, r#"<body name="{name}" pos="0 {} 0">{inside}"#, 2.1 * size).unwrap();
        }
        links.push_str(&"</body>".repeat(count));
        qvel.extend(scales.iter().map(|scale| scale * spin * maker.between(-0.5, 0.5)));
        qvel.iter_mut().filter(|_| is_still).for_each(|x| *x = 0.0);
        let is_alone = is_free && count == 0;
        let offset =
            if is_alone && maker.random.random_bool(0.4) { maker.vector(3.0 * size) } else { Vector3::zeros() };
        let ballast = maker.random.random_bool(0.2).then(|| (maker.vector(0.2 * size), mass * maker.between(0.0, 3.0)));
        let ball = (is_ball && ballast.is_none()).then_some(wide);
        free.extend(is_free.then(|| Free { name: name.clone(), dof, is_alone, ball }));
        dof += qvel.len();
        roots.push(Root { name, pos, quat, joint, geom, offset, ballast, links, qvel });
    }
    if start == Start::Wedged {
        let squeeze = if maker.random.random_bool(0.5) { 0.0 } else { size * 10_f64.powf(maker.between(-9.0, -3.0)) };
        for (name, x) in [("left", -size), ("right", edge + size - squeeze)] {
            let half = 3.0 * size;
            write!(world, "\n<geom name=\"{name}\" type=\"box\" pos=\"{x} 0 0\" size=\"{size} {size} {half}\"/>")
                .unwrap();
        }
    }
    let gravity = if start == Start::Space { 0.0 } else { -G };
    let assets = maker.assets();
    maker.law("static_friction", friction, 0.5);
    maker.law("stribeck_speed", 0.01 * speed, speed);
    maker.law("viscous_friction", 0.0, 0.05 / speed);
    let Maker { bodies, custom, laws, .. } = maker;
    // The last term allows for a slip of twenty times the usual speed.
    let rich_friction = laws.map(|_| friction.max(1.0) + 0.5 + 1.0);
    let head = format!(
        r#"<mujoco><compiler angle="radian"/><option timestep="{timestep}" gravity="0 0 {gravity}"/>
        <custom><numeric name="friction" data="{friction}"/><numeric name="restitution" data="{restitution}"/>{custom}</custom>
        <asset>{assets}</asset>
        <worldbody>{world}"#
    );
    Case { start, size, speed, friction, rich_friction, bodies, free, has_flat_ground, head, roots }
}
