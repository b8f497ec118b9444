//! What an actuator's element and defaults say of its gain, bias and dynamics.
//!
//! A class has one default for all actuators, which each of `<general>` and its shortcuts changes in turn.

use std::f64::consts::PI;

use super::Layered;
use crate::Activation;
use crate::error::Result;
use crate::io::xml::{Attribute, Element};

const GAINS: [&str; 7] = ["fixed", "affine", "muscle", "dcmotor", "so3", "pid", "user"];
const BIASES: [&str; 6] = ["none", "affine", "muscle", "dcmotor", "so3", "user"];
const DYNAMICS: [&str; 8] = ["none", "integrator", "filter", "filterexact", "muscle", "dcmotor", "pid", "user"];

/// The length of MJCF's lists of parameters.
const PARAMETERS: usize = 10;

/// The settings of a `<general>`.
pub(super) struct ForceLaw<'a> {
    /// The element that wrote it last.
    shortcut: &'a str,
    gain_type: &'a str,
    bias_type: &'a str,
    dynamics_type: &'a str,
    gain: [f64; PARAMETERS],
    bias: [f64; PARAMETERS],
    dynamics: [f64; PARAMETERS],
    /// The share of its target's range that its own takes; zero for none.
    pub inherited_share: f64,
}

impl<'a> ForceLaw<'a> {
    pub fn read(source: &Layered<'a>) -> Result<Self> {
        source.layers().try_fold(Self::motor(), Self::changed_by)
    }

    fn motor() -> Self {
        let one = std::array::from_fn(|index| if index == 0 { 1.0 } else { 0.0 });
        Self {
            shortcut: "general",
            gain_type: "fixed",
            bias_type: "none",
            dynamics_type: "none",
            gain: one,
            bias: [0.0; PARAMETERS],
            dynamics: one,
            inherited_share: 0.0,
        }
    }

    fn changed_by(mut self, element: Element<'a>) -> Result<Self> {
        let (shortcut, layer) = (element.name(), Layered::bare(element));
        if shortcut == "general" {
            let among = |words: &'static [&'static str]| {
                move |given: Attribute| given.keyword(&Vec::from_iter(words.iter().map(|&word| (word, word))))
            };
            layer.set("gaintype", &mut self.gain_type, among(&GAINS))?;
            layer.set("biastype", &mut self.bias_type, among(&BIASES))?;
            layer.set("dyntype", &mut self.dynamics_type, among(&DYNAMICS))?;
            layer.set("inheritrange", &mut self.inherited_share, Attribute::number)?;
            self.gain = layer.partial("gainprm", self.gain)?;
            self.bias = layer.partial("biasprm", self.bias)?;
            self.dynamics = layer.partial("dynprm", self.dynamics)?;
            return Ok(Self { shortcut, ..self });
        }

        // A shortcut inherits from its own kind, and from a `<general>` with its type of gain.
        let gain_type = if shortcut == "damper" { "affine" } else { "fixed" };
        let inherits = self.shortcut == shortcut || self.shortcut == "general" && self.gain_type == gain_type;
        let old = if inherits { self } else { Self::motor() };
        let mut new = Self { shortcut, gain_type, ..Self::motor() };
        let number = |name: &str, inherited: f64| element.attribute(name).map_or(Ok(inherited), Attribute::number);
        let not_negative = |name: &str, inherited: f64| match element.attribute(name) {
            Some(given) if given.number()? < 0.0 => Err(given.error("is negative; give zero or more")),
            _ => number(name, inherited),
        };
        match shortcut {
            "motor" | "dcmotor" => {}
            "position" | "intvelocity" => {
                if let (Some(_), Some(ratio)) = (element.attribute("kv"), element.attribute("dampratio")) {
                    return Err(ratio.error("cannot go with `kv`; keep one"));
                }
                let kp = number("kp", old.gain[0])?;
                // As in MuJoCo, a positive last coefficient stands for a damping ratio.
                let damping = not_negative("dampratio", -not_negative("kv", -old.bias[2])?)?;
                (new.gain[0], new.bias[1], new.bias[2], new.bias_type) = (kp, -kp, damping, "affine");
                new.inherited_share = number("inheritrange", old.inherited_share)?;
                if shortcut == "intvelocity" {
                    new.dynamics_type = "integrator";
                } else {
                    let inherited = if old.dynamics_type == "filterexact" { old.dynamics[0] } else { 0.0 };
                    new.dynamics[0] = not_negative("timeconst", inherited)?;
                    new.dynamics_type = if new.dynamics[0] > 0.0 { "filterexact" } else { "none" };
                }
            }
            "velocity" => {
                let kv = number("kv", old.gain[0])?;
                (new.gain[0], new.bias[2], new.bias_type) = (kv, -kv, "affine");
            }
            "damper" => (new.gain[0], new.gain[2]) = (0.0, -not_negative("kv", -old.gain[2])?),
            "cylinder" => {
                let diameter = element.attribute("diameter").map(Attribute::number).transpose()?;
                let area = number("area", old.gain[0])?;
                new.gain[0] = diameter.map_or(area, |diameter| PI / 4.0 * diameter * diameter);
                new.bias[..3].copy_from_slice(&layer.partial("bias", leading(old.bias))?);
                new.dynamics[0] = not_negative("timeconst", old.dynamics[0])?;
                (new.bias_type, new.dynamics_type) = ("affine", "filter");
            }
            "muscle" => (new.gain_type, new.bias_type, new.dynamics_type) = (shortcut, shortcut, shortcut),
            _ => new.gain_type = shortcut,
        }
        Ok(new)
    }

    /// The type, such as `muscle`, that keeps it from being simulated.
    pub fn unsupported_type(&self) -> Option<&'a str> {
        let supported = ["none", "fixed", "affine", "integrator", "filter", "filterexact"];
        [self.gain_type, self.bias_type, self.dynamics_type].into_iter().find(|word| !supported.contains(word))
    }

    pub fn gain(&self) -> [f64; 3] {
        if self.gain_type == "affine" { leading(self.gain) } else { [self.gain[0], 0.0, 0.0] }
    }

    pub fn bias(&self) -> [f64; 3] {
        if self.bias_type == "affine" { leading(self.bias) } else { [0.0; 3] }
    }

    /// Dynamics that are not supported still keep their place among the activations.
    pub fn activation(&self) -> Option<Activation> {
        /// The shortest time constant (s), which MuJoCo puts in the place of zero.
        const SHORTEST: f64 = 1e-15;
        match self.dynamics_type {
            "none" => None,
            "integrator" => Some(Activation::Integrator),
            _ => Some(Activation::Filter(self.dynamics[0].max(SHORTEST))),
        }
    }

    /// Whether its length follows its control or activation.
    pub fn is_servo(&self) -> bool {
        self.gain_type == "fixed" && self.bias_type == "affine" && self.gain[0] == -self.bias[1]
    }
}

fn leading([a, b, c, ..]: [f64; PARAMETERS]) -> [f64; 3] {
    [a, b, c]
}
