//! `<dcmotor>`, as a motor whose current follows its voltage at once.

use super::{Layered, Reader};
use crate::Actuator;
use crate::error::Result;

/// What the control stands for.
#[derive(Clone, Copy, PartialEq)]
enum Input {
    Voltage,
    Position,
    Velocity,
    Torque,
}

const INPUTS: [(&str, Input); 4] =
    [("voltage", Input::Voltage), ("pos", Input::Position), ("vel", Input::Velocity), ("ff", Input::Torque)];

impl Reader<'_> {
    /// Gives an actuator the gain, the bias and the force range of its `<dcmotor>`.
    pub(super) fn read_dc_motor(&mut self, source: &Layered, actuator: &mut Actuator) -> Result<()> {
        let element = source.element;
        let [volts, stall, idle_speed] = source.partial("nominal", [0.0; 3])?;
        let [by_current, by_speed] = source.partial("motorconst", [0.0; 2])?;
        let constant = match (by_current > 0.0, by_speed > 0.0) {
            (true, true) => (by_current * by_speed).sqrt(),
            (false, false) => volts / idle_speed,
            _ => by_current.max(by_speed),
        };
        let [resistance] = source.partial("resistance", [0.0])?;
        let resistance = if resistance > 0.0 { resistance } else { constant * volts / stall };
        if ![constant, resistance].iter().all(|x| x.is_finite() && *x > 0.0) {
            return Err(element.error("needs a `motorconst` and a `resistance` above zero, or `nominal`; add them"));
        }

        let mut input = Input::Voltage;
        source.set("input", &mut input, |given| given.keyword(&INPUTS))?;
        let [kp, ki, kd, slew, _, most_volts] = source.partial("controller", [0.0; 6])?;
        let per_volt = constant / resistance;
        (actuator.gain[0], actuator.bias) = match input {
            Input::Voltage => (per_volt, [0.0, 0.0, -per_volt * constant]),
            Input::Position => (kp, [0.0, -kp, -kd]),
            Input::Velocity => (kd, [0.0, -kp, -kd]),
            Input::Torque => (1.0, [0.0, -kp, -kd]),
        };
        let [torque, current, current_rate] = source.partial("saturation", [0.0; 3])?;
        let most = if torque > 0.0 { torque } else { constant * current };
        actuator.force_range = (most > 0.0).then_some([-most, most]);
        if [ki, slew, most_volts, current_rate] != [0.0; 4] {
            self.warnings.push(format!(
                "{}: the integral gain of <dcmotor>, and its limits on the voltage and on rates, are not supported and are \
                 ignored.",
                element.place()
            ));
        }
        Ok(())
    }
}
