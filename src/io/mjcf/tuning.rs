//! `springdamper` and `dampratio`, which set springs and dampers from the inertia that they meet at rest.

use nalgebra::{DMatrix, DVector};

use super::Reader;
use crate::error::{Result, input_error};
use crate::{Actuator, Blueprint};

impl Reader<'_> {
    pub(super) fn tune_to_inertia(&mut self) -> Result<()> {
        if self.spring_dampers.is_empty() && self.damping_ratios.is_empty() {
            return Ok(());
        }
        // With plain motors and no weight, a control of one shows the direction in which its actuator pushes.
        let motor = |one: &Actuator| Actuator {
            place: one.place.clone(),
            ..Actuator::motor(&one.name, one.transmission.clone()).gear(one.gear)
        };
        let actuators = self.blueprint.actuators.iter().map(motor).collect();
        let mut probe = Blueprint { actuators, gravity: [0.0; 3], ..self.blueprint.clone() }.build()?;
        let (size, mass) = (probe.model.nv(), probe.mass_matrix());
        let factor = DMatrix::from_fn(size, size, |row, column| mass[[row, column]]).cholesky();
        // The acceleration along a direction for a unit force along it.
        let mobility = |direction: DVector<f64>, place: &Option<String>| match &factor {
            Some(factor) => Ok(factor.solve(&direction).dot(&direction)),
            None => Err(input_error!(
                "{}: this needs the inertia at rest, where the mass matrix is singular; add `armature` to the joints",
                place.as_deref().unwrap_or_default()
            )),
        };

        let mut joints = Vec::from_iter(self.blueprint.bodies.iter_mut().flat_map(|body| &mut body.joints));
        for &(index, [time, ratio]) in &self.spring_dampers {
            let (joint, dofs) = (&mut joints[index], probe.model.joints[index].dofs.clone());
            let along = |dof| mobility(DVector::from_fn(size, |row, _| f64::from(row == dof)), &joint.place);
            let inertia = dofs.len() as f64 / dofs.map(along).sum::<Result<f64>>()?;
            (joint.stiffness, joint.damping) = (inertia / (time * ratio).powi(2), 2.0 * inertia / time);
        }

        let idle = probe.smooth_force();
        for &(index, ratio) in &self.damping_ratios {
            let actuator = &mut self.blueprint.actuators[index];
            probe.state.ctrl.iter_mut().enumerate().for_each(|(each, control)| *control = f64::from(each == index));
            let direction = DVector::from_vec((probe.smooth_force() - &idle).to_vec());
            let mobility = mobility(direction, &actuator.place)?;
            if mobility > 0.0 {
                actuator.bias[2] = -2.0 * ratio * (actuator.gain[0].max(0.0) / mobility).sqrt();
            }
        }
        Ok(())
    }
}
