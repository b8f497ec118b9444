//! Seeded random scenes, which between them hold every feature.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Quantity, Scene};

use super::Case;
use crate::common::with;

pub const SHAPES: [&str; 6] = [
    r#"type="sphere" size="0.06""#,
    r#"type="capsule" size="0.04 0.05""#,
    r#"type="box" size="0.07 0.05 0.04""#,
    r#"type="cylinder" size="0.06 0.04""#,
    r#"type="ellipsoid" size="0.07 0.05 0.04""#,
    r#"type="mesh" mesh="gem""#,
];

const ASSETS: &str = r#"<asset>
    <hfield name="hills" nrow="4" ncol="4" size="1 1 0.05 0.1" elevation="0 1 2 1 2 3 1 0 1 2 4 2 0 1 2 1"/>
    <mesh name="gem" scale="0.012 0.012 0.012" vertex="0 3 5  0 3 -5  0 -3 5  0 -3 -5  3 5 0  3 -5 0  -3 5 0  -3 -5 0
        5 0 3  -5 0 3  5 0 -3  -5 0 -3"/>
</asset>"#;

pub const PLANE: &str = r#"<geom name="floor" type="plane" size="1 1 1" condim="1" contype="3" conaffinity="3"/>"#;
pub const HILLS: &str =
    r#"<geom name="floor" type="hfield" hfield="hills" pos="0 0 -0.05" contype="3" conaffinity="3"/>"#;

/// The joints that a body may have. None of these sets is redundant.
pub const JOINTS: [&[&str]; 8] = [
    &["hinge"],
    &["slide"],
    &["ball"],
    &["hinge", "hinge"],
    &["slide", "hinge"],
    &["slide", "ball"],
    &["hinge", "slide", "hinge"],
    &[],
];

/// Writes a random scene as MJCF, and notes the names of its coordinates in the order of the state.
pub struct Maker {
    seed: u64,
    rng: ChaCha8Rng,
    bodies: usize,
    positions: Vec<String>,
    velocities: Vec<String>,
    controls: Vec<String>,
    actuators: String,
    values: Vec<(String, f64)>,
    activations: Vec<String>,
    /// What else may be differentiated by, and the hinges and slides.
    parameters: Vec<String>,
    joints: Vec<String>,
    /// More sections of the file.
    sections: String,
}

impl Maker {
    pub fn new(seed: u64) -> Self {
        let (positions, velocities, controls, actuators, values) = Default::default();
        let (activations, parameters, joints, sections) = Default::default();
        let rng = ChaCha8Rng::seed_from_u64(seed);
        Self {
            seed,
            rng,
            bodies: 0,
            positions,
            velocities,
            controls,
            actuators,
            values,
            activations,
            parameters,
            joints,
            sections,
        }
    }

    fn note(&mut self, thing: &str, properties: &str) {
        self.parameters.extend(properties.split(' ').map(|property| format!("{thing}.{property}")));
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())].clone()
    }

    fn numbers(&mut self, count: usize, most: f64) -> String {
        Vec::from_iter((0..count).map(|_| self.rng.random_range(-most..most).to_string())).join(" ")
    }

    /// An attribute with a value up to `most`, half of the time.
    fn perhaps(&mut self, attribute: &str, most: f64) -> String {
        let value = self.rng.random_range(0.1 * most..most);
        if self.rng.random() { format!(r#" {attribute}="{value}""#) } else { String::new() }
    }

    /// Gives some properties of a thing random values.
    fn shake(&mut self, thing: &str, properties: &str, most: f64) {
        for property in properties.split(' ') {
            self.values.push((format!("{thing}.{property}"), self.rng.random_range(-most..most)));
        }
    }

    fn coordinates(&mut self, thing: &str, positions: &str, velocities: &str) {
        self.positions.extend(positions.split(' ').map(|property| format!("{thing}.{property}")));
        self.velocities.extend(velocities.split(' ').map(|property| format!("{thing}.{property}")));
    }

    fn joint(&mut self, body: &str, kind: &str) -> String {
        if kind == "free" {
            self.coordinates(body, "x y z rx ry rz", "vx vy vz wx wy wz");
            self.shake(body, "vx vy", 0.5);
            self.shake(body, "wx wy wz", 3.0);
            return "<freejoint/>".to_owned();
        }
        let name = format!("j{}", self.positions.len());
        let mut more = self.perhaps("damping", 0.5) + &self.perhaps("armature", 0.02);
        self.note(&name, "damping stiffness armature frictionloss");
        if kind == "ball" {
            self.coordinates(&name, "rx ry rz", "wx wy wz");
            self.shake(&name, "wx wy wz", 2.0);
            if self.seed % 4 == 3 {
                more += r#" stiffness="2" range="0 0.5""#;
            }
        } else {
            self.coordinates(&name, "q", "qd");
            self.shake(&name, "qd tau", 0.5);
            more += &(self.perhaps("stiffness", 10.0) + &self.perhaps("frictionloss", 0.5));
            if kind == "slide" || self.rng.random() {
                more += r#" range="-0.08 0.1""#;
            }
            self.note(&name, "tau");
            self.actuator(&name);
            self.joints.push(name.clone());
        }
        let (pos, axis) = (self.numbers(3, 0.03), self.numbers(3, 1.0));
        format!(r#"<joint name="{name}" type="{kind}" pos="{pos}" axis="{axis}"{more}/>"#)
    }

    fn actuator(&mut self, joint: &str) {
        let kinds = ["motor", r#"position kp="8" kv="0.3""#, r#"position kp="5""#, r#"velocity kv="0.5""#];
        let Some(kind) = kinds.get(self.rng.random_range(0..=kinds.len())) else { return };
        let ranges = ["", r#"forcerange="-0.3 0.3""#, r#"forcerange="-20 20""#, r#"ctrlrange="-0.3 0.3""#];
        let (range, gear) = (ranges[self.rng.random_range(0..ranges.len())], self.rng.random_range(0.5..2.0));
        let name = format!("a{}", self.controls.len());
        self.actuators += &format!(r#"<{kind} name="{name}" joint="{joint}" gear="{gear}" {range}/>"#);
        self.note(&name, if range.starts_with("force") { "gear kp kv force_limit" } else { "gear kp kv" });
        self.shake(&name, "u", 0.6);
        self.controls.push(name + ".u");
    }

    /// An actuator whose gain follows its length and speed, with an activation two times in three.
    fn general(&mut self, mount: &str) {
        let dynamics =
            self.pick(&["", r#"dyntype="filterexact" dynprm="0.02""#, r#"dyntype="integrator" actrange="-1 1""#]);
        let (name, range) = (format!("a{}", self.controls.len()), self.pick(&["", r#"forcerange="-0.4 0.4""#]));
        let law = r#"gaintype="affine" gainprm="1.5 0.4 -0.1" biastype="affine" biasprm="0.1 -2 -0.2""#;
        self.actuators += &format!(r#"<general name="{name}" {mount} {law} {dynamics} {range}/>"#);
        self.activations.extend((!dynamics.is_empty()).then(|| format!("{name}.act")));
        self.note(&name, "gear kp kv");
        self.shake(&name, "u", 0.6);
        self.controls.push(name + ".u");
    }

    /// A body with a chain of `depth` more behind it, or a fork. Geoms touch only those of the other `side`.
    pub fn tree(&mut self, pos: &str, joints: &[&str], shape: &str, side: u8, depth: usize) -> String {
        let name = format!("b{}", self.bodies);
        self.bodies += 1;
        self.shake(&name, "fx fy fz", 0.5);
        self.shake(&name, "tx ty tz", 0.02);
        let (mass, center, products) = (self.rng.random_range(0.5..2.0), self.numbers(3, 0.015), self.numbers(3, 3e-4));
        let (gravcomp, euler) = (self.perhaps("gravcomp", 0.5), self.numbers(3, if side == 1 { 1.5 } else { 0.05 }));
        let condim = [3, 1, 4, 6][self.seed as usize % 4];
        let mut xml = format!(
            r#"<body name="{name}" pos="{pos}" euler="{euler}"{gravcomp}>
            <inertial mass="{mass}" pos="{center}" fullinertia="0.004 0.005 0.006 {products}"/>
            <geom name="g{name}" {shape} condim="{condim}" contype="{side}" conaffinity="{}"/>
            <site name="s{name}" size="0.1" pos="0.03 -0.02 0.04" euler="0.3 0.2 0.1"/>"#,
            3 - side
        );
        self.note(
            &name,
            if joints == ["free"] { "mass mass_scale cx cz iyy ixz fx tz" } else { "mass cy ixx px pz fy" },
        );
        self.note(&format!("g{name}"), "scale dx dz friction");
        xml.extend(joints.iter().map(|kind| self.joint(&name, kind)));
        for _ in 0..if depth > 0 { self.rng.random_range(1..=depth) } else { 0 } {
            let (pos, joints) = (self.numbers(3, 0.08), JOINTS[self.rng.random_range(0..JOINTS.len())]);
            let shape = SHAPES[self.rng.random_range(0..SHAPES.len())];
            xml += &self.tree(&pos, joints, shape, side, depth - 1);
        }
        xml + "</body>"
    }

    /// A tree whose root has the shape that the seed picks. Each shape meets each `condim` within 24 seeds.
    pub fn falling(&mut self, height: f64, depth: usize) -> String {
        let shape = SHAPES[(self.seed + self.seed / 12) as usize % SHAPES.len()];
        self.tree(&format!("0 0 {height}"), &["free"], shape, 1, depth)
    }

    /// In every other scene, a sensor of each kind that takes its own way through the step's outputs.
    fn sensors(&self) -> String {
        let bodies = (0..self.bodies).flat_map(|body| {
            ["force", "torque", "accelerometer", "touch", "gyro"]
                .map(|kind| format!(r#"<{kind} name="{kind}{body}" site="sb{body}"/>"#))
        });
        let joints = self.joints.iter().flat_map(|joint| {
            ["jointlimitfrc", "jointactuatorfrc"]
                .map(|kind| format!(r#"<{kind} name="{kind}{joint}" joint="{joint}"/>"#))
        });
        format!("<sensor>{}</sensor>", String::from_iter(bodies.chain(joints).filter(|_| self.seed % 2 == 1)))
    }

    pub fn finish(mut self, world: &str) -> Case {
        self.sections += &self.sensors();
        let xml = format!(
            r#"<mujoco><compiler angle="radian"/>{ASSETS}<worldbody>{world}</worldbody><actuator>{}</actuator>{}</mujoco>"#,
            self.actuators, self.sections
        );
        let mut values = Vec::from_iter(self.values.iter().map(|(name, value)| (name.as_str(), *value)));
        let restitution = if self.seed % 3 == 2 { 0.4 } else { 0.0 };
        values.extend([("friction", self.rng.random_range(0.1..1.0)), ("restitution", restitution)]);
        values.extend([("torsional_friction", 0.01), ("rolling_friction", 0.003)]);
        let scene = with(Scene::from_xml(&xml).unwrap(), &values);
        let parse =
            |names: &[String]| Vec::from_iter(names.iter().map(|name| Quantity::parse(&scene.model, name).unwrap()));
        let coordinates = parse(&[self.positions, self.velocities, self.activations].concat());
        let shared = ["friction", "restitution", "torsional_friction", "rolling_friction", "gravity.x", "gravity.z"]
            .map(str::to_owned);
        let (controls, parameters) = (parse(&self.controls), parse(&[&shared[..], &self.parameters].concat()));
        Case { seed: self.seed, scene, coordinates, controls, parameters }
    }
}

/// A tree that falls on a wide body, which is free on the floor or else has joints of its own.
pub fn two_trees(seed: u64) -> Case {
    let mut maker = Maker::new(seed);
    let tables = [r#"type="box" size="0.5 0.5 0.04""#, r#"type="cylinder" size="0.5 0.04""#];
    let (pos, joints) = if seed.is_multiple_of(3) { ("0 0 0.09", &["free"][..]) } else { ("0 0 0.15", &["slide"][..]) };
    let trees =
        maker.falling(0.35, usize::from(seed % 5 < 3)) + &maker.tree(pos, joints, tables[seed as usize / 2 % 2], 2, 0);
    maker.finish(&format!("{PLANE}{trees}"))
}

/// A tree that hangs from a moving mocap body or from a fixed one, and a free one that falls on a mocap table. They have
/// tendons, an equality and actuators of every kind, and the seed adds a fluid or compliant contact.
pub fn mechanism(seed: u64) -> Case {
    let mut maker = Maker::new(seed);
    let hanging = maker.tree("0.02 0 -0.05", &["hinge", "ball"], SHAPES[0], 1, 2);
    let (last, free) = (maker.bodies - 1, maker.bodies);
    let falling = maker.falling(0.16, 1);
    let is_mocap = seed.is_multiple_of(2);
    let world = format!(
        r#"<body name="hook" pos="0.1 0.3 0.6" euler="0.1 0.2 0.3" mocap="{is_mocap}"><site name="hook" pos="0 0.1 0"/>
          <body name="shackle" pos="0 0 -0.02" euler="0.2 0 0">{hanging}</body></body>
        <body name="table" mocap="true"><geom name="floor" type="box" size="0.6 0.6 0.05" contype="2"/></body>{falling}"#
    );
    for mocap in ["table", "hook"].into_iter().take(1 + usize::from(is_mocap)) {
        maker.shake(mocap, "vx vy wz", 0.2);
        maker.shake(mocap, "vz wx", 0.03);
        maker.note(mocap, "x z rx rz vx vz wy wz");
    }
    maker.note("shackle", "px pz");
    maker.note("floor", "hz dz");
    let (first, other) = (maker.joints[0].clone(), maker.pick(&maker.joints.clone()));
    let laws = [r#"stiffness="4" damping="0.3""#, r#"stiffness="20" springlength="0 0.02""#, r#"frictionloss="0.3""#];
    let (fixed, spatial) = (maker.pick(&laws), maker.pick(&laws));
    maker.sections += &format!(
        r#"<tendon><fixed name="sum" {fixed} range="-0.05 0.05">
          <joint joint="{first}" coef="0.7"/><joint joint="{other}" coef="0.4"/></fixed>
        <spatial name="cord" {spatial}><site site="hook"/><site site="sb{last}"/><site site="sb{free}"/></spatial></tendon>"#
    );
    let equality = match seed / 2 % 5 {
        0 => format!(r#"<connect body1="b{last}" body2="hook" anchor="0.02 0.01 0.03"/>"#),
        1 => format!(r#"<weld body1="hook" body2="b{free}"/>"#),
        2 => format!(r#"<connect body1="b{last}" body2="b{free}" anchor="0.02 0.01 0.03"/>"#),
        3 => r#"<tendon tendon1="cord" tendon2="sum" polycoef="0 0.3 0.2 0 0"/>"#.to_string(),
        _ => String::new(),
    };
    maker.sections += &format!("<equality>{equality}</equality>");
    if seed.is_multiple_of(3) {
        maker.sections += r#"<option density="300" viscosity="0.2" wind="0.4 -0.2 0.1"/>"#;
    }
    if seed % 3 == 1 {
        maker.values.extend([("contact_stiffness".to_owned(), 2e4), ("contact_damping".to_owned(), 50.0)]);
        maker.parameters.extend(["contact_stiffness", "contact_damping"].map(str::to_owned));
    }
    let mounts = [
        format!(r#"joint="{first}""#),
        r#"tendon="cord" gear="0.8""#.to_owned(),
        r#"joint="j1" gear="0.3 -0.2 0.5""#.to_owned(),
        format!(r#"site="sb{last}" gear="0.5 0.2 -0.3 0.02 0.01 0.03""#),
    ];
    mounts.iter().for_each(|mount| maker.general(mount));
    maker.finish(&world)
}

/// A case with every richer law that its things can have. Each is differentiated by.
pub fn enriched(mut case: Case) -> Case {
    let mut rng = ChaCha8Rng::seed_from_u64(case.seed);
    // Each with the least that is added to it, which is a third of the most.
    let laws = [
        ("static_friction", 0.1),
        ("stribeck_speed", 0.1),
        ("viscous_friction", 0.05),
        ("gb*.cross_friction", 0.1),
        ("gb*.rounding", 0.003),
        ("j*.static_frictionloss", 0.05),
        ("j*.frictionloss_speed", 0.2),
        ("j*.load_friction", 0.1),
        ("j*.reverse_frictionloss", 0.03),
        ("j*.reverse_damping", 0.1),
        ("j*.drag", 0.02),
        ("j*.cubic_damping", 0.01),
        ("j*.quadratic_stiffness", 0.5),
        ("j*.cubic_stiffness", 3.0),
        ("j*.ref", 0.005),
        ("j*.lower", 0.005),
        ("j*.upper", 0.005),
        ("b*.pry", 0.02),
        ("a*.time_constant", 0.01),
        ("tendon:*.stiffness", 1.0),
        ("tendon:*.damping", 0.1),
        ("tendon:*.rest_length", 0.003),
    ];
    for (pattern, least) in laws {
        for quantity in case.scene.quantities(pattern).unwrap_or_default() {
            let value = case.scene.get(quantity.name()).unwrap() + rng.random_range(least..3.0 * least);
            if value.is_finite() && rng.random_bool(0.7) {
                case.scene.set(quantity.name(), value).unwrap();
                case.parameters.push(quantity);
            }
        }
    }
    case
}
