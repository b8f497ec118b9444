//! Random scenes, as MJCF, so that one that fails can be given to the command as it is.

use std::fmt::Write;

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

pub struct Case {
    pub xml: String,
    pub start: Start,
    /// About the half-size of a body (m).
    pub size: f64,
    /// A speed that suits the size (m/s).
    pub speed: f64,
    pub friction: f64,
    /// The bodies are `b0`, `b1` and so on, each with one geom of the same name.
    pub bodies: usize,
    /// Each body with a free joint, and its first velocity.
    pub free: Vec<(String, usize)>,
}

struct Maker {
    random: ChaCha8Rng,
    size: f64,
    /// The powers of ten that the masses span.
    decades: f64,
    bodies: usize,
    concave: String,
}

impl Maker {
    fn between(&mut self, low: f64, high: f64) -> f64 {
        self.random.random_range(low..high)
    }

    fn list(&mut self, count: usize, most: f64) -> String {
        Vec::from_iter((0..count).map(|_| (most * self.between(-1.0, 1.0)).to_string())).join(" ")
    }

    /// The geom of a new body, its name, and its half-sizes along x and z.
    fn geom(&mut self) -> (String, String, [f64; 2]) {
        let (name, size) = (format!("b{}", self.bodies), self.size);
        let [a, b, c] = [(); 3].map(|()| size * self.between(0.4, 1.0));
        let (shape, halves) = match self.random.random_range(0..8) {
            0 => (format!(r#"size="{a}""#), [a, a]),
            1 => (format!(r#"type="capsule" size="{} {}""#, a / 2.0, b / 2.0), [a / 2.0, a / 2.0 + b / 2.0]),
            2 => (format!(r#"type="cylinder" size="{a} {c}""#), [a, c]),
            3 => (format!(r#"type="ellipsoid" size="{a} {b} {c}""#), [a, c]),
            4 => (r#"type="mesh" mesh="frustum""#.to_owned(), [size, 0.6 * size]),
            5 => {
                write!(self.concave, r#"<numeric name="{name}.concave" data="1"/>"#).unwrap();
                (r#"type="mesh" mesh="ell""#.to_owned(), [size, 0.6 * size])
            }
            _ => (format!(r#"type="box" size="{a} {b} {c}""#), [a, c]),
        };
        // The first two take the ends of the span, in either order.
        let place = if self.bodies < 2 { self.bodies as f64 - 0.5 } else { self.between(-0.5, 0.5) };
        let mass = 4000.0 * size.powi(3) * 10_f64.powf(place * self.decades);
        self.bodies += 1;
        (format!(r#"<geom name="{name}" {shape} mass="{mass}"/>"#), name, halves)
    }

    /// A joint that is not free, and the number of its velocities, with their scale in sizes or radians.
    fn joint(&mut self, scales: &mut Vec<f64>) -> String {
        let (axis, is_limited) = (self.list(3, 1.0), self.random.random_bool(0.5));
        let (kind, range, own) = match self.random.random_range(0..4) {
            0 => ("ball", format!("0 {}", self.between(0.1, 1.0)), vec![1.0; 3]),
            1 => ("slide", format!("{} {}", -0.3 * self.size, 0.5 * self.size), vec![self.size]),
            _ => ("hinge", format!("{} {}", self.between(-1.0, 0.0), self.between(0.0, 1.0)), vec![1.0]),
        };
        let weight = 4000.0 * self.size.powi(4) * G / own[0];
        let rubbing = if self.random.random_bool(0.25) { weight * self.between(0.0, 0.5) } else { 0.0 };
        scales.extend(own);
        let range = if is_limited || kind == "slide" { format!(r#"range="{range}""#) } else { String::new() };
        format!(r#"<joint type="{kind}" axis="{axis}" pos="{} 0 0" frictionloss="{rubbing}" {range}/>"#, -self.size)
    }

    fn ground(&mut self, is_flat: bool) -> String {
        let (size, half) = (self.size, GROUND * self.size);
        match self.random.random_range(0..if is_flat { 3 } else { 5 }) {
            0 => format!(r#"<geom name="ground" type="box" size="{half} {half} {0}" pos="0 0 -{0}"/>"#, 0.05 * size),
            3 => format!(r#"<geom name="ground" type="hfield" hfield="hills" pos="0 0 -{size}"/>"#),
            4 => {
                self.concave.push_str(r#"<numeric name="ground.concave" data="1"/>"#);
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
    let mut maker = Maker { random, size: 1.0, decades: 0.0, bodies: 0, concave: String::new() };
    let (size, timestep) = (10_f64.powf(maker.between(-3.0, 2.0)), 1e-4 * 300_f64.powf(maker.between(0.0, 1.0)));
    (maker.size, maker.decades) = (size, maker.between(-9.0, 9.0).clamp(-6.0, 6.0));
    let friction = [0.0, maker.between(0.0, 1.0), maker.between(0.0, 1.0), maker.between(1.0, 5.0)];
    let friction = *friction.choose(&mut maker.random).unwrap();
    let restitution = maker.between(-0.6, 1.2).clamp(0.0, 1.0);
    let starts = [Start::Thrown, Start::Stacked, Start::Overlapping, Start::Wedged, Start::Space];
    let start = *starts.choose(&mut maker.random).unwrap();
    // Fast enough to meet within the run, unless that is far beyond the speeds of falling.
    let speed = (size / (20.0 * timestep)).clamp(0.3 * (G * size).sqrt(), 10.0 * (G * size).sqrt());
    let spin = (speed / size).min(0.3 / timestep);
    let is_upright = matches!(start, Start::Stacked | Start::Wedged);
    let is_jointed = maker.random.random_bool(0.3);
    let mut world = if start == Start::Space { String::new() } else { maker.ground(is_upright) };
    let (mut qvel, mut free, mut edge) = (Vec::new(), Vec::new(), 0.0);
    for root in 0..maker.random.random_range(if start == Start::Space { 2 } else { 1 }..=4) {
        let (geom, name, [wide, high]) = maker.geom();
        let (aside, level) = (maker.list(2, 0.7 * size), f64::from(root));
        let (pos, length) = match start {
            Start::Thrown => (format!("{aside} {}", size * (1.6 + 2.6 * level)), 0.0),
            Start::Space => (format!("{aside} {}", size * 2.6 * (level - 1.0)), 0.0),
            Start::Overlapping => (format!("{aside} {}", edge + 0.7 * high), 1.5 * high),
            Start::Stacked => (format!("0 0 {}", edge + high), 2.0 * high),
            Start::Wedged => (format!("{} 0 {}", edge + wide, 1.5 * size), 2.0 * wide),
        };
        edge += length;
        let (mut scales, is_still) = (Vec::new(), is_upright && maker.random.random_bool(0.6));
        let is_free = !is_jointed || start != Start::Thrown || maker.random.random_bool(0.6);
        // A chain near the ground starts level. One that is threaded through it has no way out.
        let is_level = is_upright || is_jointed && root < 2 && start != Start::Space;
        let quat = if is_level || !is_free { "1 0 0 0".to_owned() } else { maker.list(4, 1.0) };
        let joint = if is_free { "<freejoint/>".to_owned() } else { maker.joint(&mut scales) };
        if is_free {
            free.push((name.clone(), qvel.len()));
            let fall = if start == Start::Space { 0.7 - level } else { -maker.between(0.0, 1.0) };
            let linear = [0.3 * maker.between(-1.0, 1.0), 0.3 * maker.between(-1.0, 1.0), fall].map(|x| x * speed);
            let own = linear.into_iter().chain([(); 3].map(|()| spin * maker.between(-1.0, 1.0)));
            qvel.extend(own.map(|x| if is_still { 0.0 } else { x }));
        }
        write!(world, "\n<body name=\"{name}\" pos=\"{pos}\" quat=\"{quat}\">{joint}{geom}").unwrap();
        let links = if is_jointed && root < 2 { maker.random.random_range(1..=2) } else { 0 };
        for _ in 0..links {
            let ((geom, name, _), joint) = (maker.geom(), maker.joint(&mut scales));
            write!(world, "\n<body name=\"{name}\" pos=\"0 {} 0\">{joint}{geom}", 2.1 * size).unwrap();
        }
        world.push_str(&"</body>".repeat(links + 1));
        qvel.extend(scales.iter().map(|scale| if is_still { 0.0 } else { scale * spin * maker.between(-0.5, 0.5) }));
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
    let (assets, qvel) = (maker.assets(), Vec::from_iter(qvel.iter().map(f64::to_string)).join(" "));
    let Maker { bodies, concave, .. } = maker;
    let xml = format!(
        r#"<mujoco><compiler angle="radian"/><option timestep="{timestep}" gravity="0 0 {gravity}"/>
        <custom><numeric name="friction" data="{friction}"/><numeric name="restitution" data="{restitution}"/>{concave}</custom>
        <asset>{assets}</asset>
        <worldbody>{world}</worldbody>
        <keyframe><key name="start" qvel="{qvel}"/></keyframe></mujoco>"#
    );
    Case { xml, start, size, speed, friction, bodies, free }
}
