//! Finds the constraints that touch and carry nothing, yet can never open, as the two walls of an exact fit do.
//!
//! A derivative takes an unloaded constraint for open, which is right on one side of it. Between opposed ones it
//! would be right on neither. Those show when all are asked to open at once: their compliance takes up the demand.

use super::law::{Grip, Law, Mode, NO_LOAD, NO_SLIP};
use super::problem::{Problem, each_family};
use super::solver::Solver;
use crate::math::block::WIDTH;

/// The share of the demand that a locked row's compliance takes up, at least. Walls within 0.3° of parallel lock.
const LOCKED: f64 = 0.05;

/// A load is only what the compliance left behind if it changes the speed of the island's lightest row by less than
/// this (m/s) or the speed at which the compliance lets any row sink, and by less than this share of the largest change.
/// The slope with such a contact closed would hold over a change as tiny, and can be huge.
const RESIDUE: f64 = 1e-7;
const RESIDUE_SHARE: f64 = 1e-4;

const OPEN: Mode = Mode { bound: Some(0), grips: [Grip::Idle; 3] };
const CLOSED: Mode = Mode { bound: None, ..OPEN };

impl Solver {
    /// Gives every constraint the mode that a derivative at the solution should take.
    pub(super) fn settle_modes(&mut self, problem: &Problem<f64>) {
        let mut idle = self.classify(problem);
        // Each round lets go of those that could open, until only locked ones are left.
        while idle > 1 {
            let left = self.keep_locked(problem);
            if left == std::mem::replace(&mut idle, left) {
                break;
            }
        }
        self.system.is_locked = idle > 1;
        each_family!(let locals = (&mut self.system.locals); {
            for local in locals {
                local.mode = if local.is_idle && self.system.is_locked { CLOSED } else { local.settled };
            }
        });
    }

    /// Notes each constraint's own mode and whether it touches without a load, and returns how many do.
    fn classify(&mut self, problem: &Problem<f64>) -> usize {
        let (mut largest, mut sinking, mut lightest) = (0.0_f64, RESIDUE, f64::INFINITY);
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals) {
                largest = largest.max(self.impulses[own.row].abs() * local.scales.mobilities[0]);
                sinking = sinking.max(self.impulses[own.row].abs() * local.scales.compliance);
                lightest = lightest.min(local.scales.masses[0]);
            }
        });
        let (residue, mut idle) = (lightest * (RESIDUE_SHARE * largest).min(sinking), 0);
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals) {
                let (p, u) = (family.rows(own, &self.impulses), family.rows(own, &self.speeds));
                let least = (residue * local.scales.mobilities[0]).max(NO_LOAD);
                local.settled = own.mode(p, u, &local.scales, Some(least));
                local.is_idle = local.settled.bound.is_some()
                    && matches!(own.law, Law::Rigid { bias, .. } if (u[0] + bias).abs() < NO_SLIP);
                idle += usize::from(local.is_idle);
            }
        });
        idle
    }

    /// Asks all the idle constraints to open at unit speed, and returns how many of them cannot. Those stay idle.
    #[cold]
    fn keep_locked(&mut self, problem: &Problem<f64>) -> usize {
        self.momentum_residual.fill([0.0; WIDTH]);
        self.law_residual.fill(0.0);
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals) {
                local.mode = if local.is_idle { CLOSED } else { OPEN };
                self.law_residual[own.row] = if local.is_idle { -local.scales.masses[0] } else { 0.0 };
            }
        });
        self.system.linearize(problem, &self.impulses, &self.speeds, false);
        self.system.correct(problem, &mut self.momentum_residual, &mut self.law_residual);
        let mut left = 0;
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals) {
                local.is_idle &= self.law_residual[own.row] * local.scales.compliance > LOCKED;
                left += usize::from(local.is_idle);
            }
        });
        left
    }
}
