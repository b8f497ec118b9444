//! A state as two arrays: its positions, velocities and activations, and an opaque memory of 32-bit words.
//!
//! Words pass unchanged through frameworks that round to single precision. They hold the state's exact numbers too, so
//! that rounding between steps changes nothing. The layout is: the format version, the number of words that follow, a
//! checksum, those words, and padding. All zeros is no memory.

use crate::error::{Result, input_error};
use crate::math::sparse::refill;
use crate::model::memory::{Origin, Remembered};
use crate::{Model, State};

const FORMAT_VERSION: i32 = 1;
const HEADER: usize = 3;
const WORDS_FOR_A_CONSTRAINT: usize = 23;

/// A change of a position or velocity (SI) up to which a state is nudged, as by a finite difference, and not set anew.
const NUDGE: f64 = 1e-4;

/// The differentiable numbers of a state.
pub(super) fn numbers<T: crate::Real>(state: &State<T>) -> impl Iterator<Item = T> {
    state.qpos.iter().chain(&state.qvel).chain(&state.act).copied()
}

pub(super) fn size(model: &Model) -> usize {
    model.nq() + model.nv() + model.na()
}

/// The words of a memory with room for this many loaded constraints.
pub(super) fn width(model: &Model, constraints: usize) -> usize {
    HEADER + 1 + 2 * (1 + size(model) + 3 * model.nv() + 13 * model.mocaps.len()) + WORDS_FOR_A_CONSTRAINT * constraints
}

/// FNV-1a, begun with the model's sizes.
fn checksum(model: &Model, words: &[i32]) -> i32 {
    let sizes = [model.nq(), model.nv(), model.na(), model.geoms.len(), model.mocaps.len()].map(|size| size as i32);
    sizes.iter().chain(words).fold(0x011c_9dc5_i32, |sum, word| (sum ^ word).wrapping_mul(0x0100_0193))
}

fn halves(bits: u64) -> [i32; 2] {
    [bits as i32, (bits >> 32) as i32]
}

fn whole(halves: &[i32]) -> u64 {
    u64::from(halves[0] as u32) | u64::from(halves[1] as u32) << 32
}

pub(super) fn pack(model: &Model, state: &State) -> Vec<i32> {
    let mocaps = state.mocaps.iter().flat_map(|mocap| mocap.pose.into_iter().chain(mocap.velocity));
    let earlier = state.memory.earlier.iter().flatten().chain(std::iter::repeat(&0.0)).take(2 * model.nv());
    let kicks = state.memory.kick.iter().chain(earlier).copied();
    let floats = [state.time].into_iter().chain(numbers(state)).chain(kicks).chain(mocaps);
    let mut words = vec![FORMAT_VERSION, 0, 0, i32::from(state.memory.settled)];
    words.extend(floats.flat_map(|x| halves(x.to_bits())));
    for Remembered { origin, feature, point, impulse, sag, held, slipping } in &state.memory.constraints {
        let origin = match *origin {
            Origin::Contact(a, b) => [0, a, b],
            Origin::Limits(own) => [1, own, 0],
            Origin::Friction(own) => [2, own, 0],
            Origin::Tendon(own) => [3, own, 0],
            Origin::Actuator(own) => [4, own, 0],
            Origin::Equality(own) => [5, own, 0],
        };
        words.extend(
            origin
                .into_iter()
                .chain([u32::from(*held) | u32::from(*slipping) << 1])
                .chain(point.map(f32::to_bits))
                .map(|word| word as i32),
        );
        words.extend([*feature, sag.to_bits()].into_iter().chain(impulse.map(f64::to_bits)).flat_map(halves));
    }
    (words[1], words[2]) = ((words.len() - HEADER) as i32, checksum(model, &words[HEADER..]));
    words
}

fn constraint(words: &[i32]) -> Remembered {
    let (own, float) = (words[1] as u32, |at: usize| f64::from_bits(whole(&words[at..])));
    let origin = match words[0] {
        0 => Origin::Contact(own, words[2] as u32),
        1 => Origin::Limits(own),
        2 => Origin::Friction(own),
        3 => Origin::Tendon(own),
        4 => Origin::Actuator(own),
        _ => Origin::Equality(own),
    };
    let (point, impulse) =
        ([4, 5, 6].map(|at| f32::from_bits(words[at] as u32)), std::array::from_fn(|k| float(11 + 2 * k)));
    Remembered {
        origin,
        held: words[3] & 1 != 0,
        slipping: words[3] & 2 != 0,
        point,
        feature: whole(&words[7..]),
        sag: float(9),
        impulse,
    }
}

/// Gives `state` these numbers and this memory. Its inputs stay.
pub(super) fn unpack(model: &Model, given: &[f64], words: &[i32], state: &mut State) -> Result<()> {
    if given.len() != size(model) {
        return Err(input_error!("a state has {} numbers, and this scene needs {}", given.len(), size(model)));
    }
    let (mut given, mut settled, fixed) = (given.to_vec(), false, width(model, 0) - HEADER);
    state.memory.constraints.clear();
    state.memory.kick.fill(0.0);
    refill(&mut state.memory.earlier, model.nv(), [0.0; 2]);
    state.impulses.clear();
    state.recent.fill(0.0);
    if words.iter().any(|&word| word != 0) {
        let body = match *words {
            [FORMAT_VERSION, count, sum, ref rest @ ..] => {
                rest.get(..count as usize).filter(|body| body.len() >= fixed && checksum(model, body) == sum)
            }
            _ => None,
        };
        let remedy = "pass it on as it was returned, or give zeros for none";
        let body =
            body.ok_or_else(|| input_error!("the state's memory was changed, or is of another scene; {remedy}"))?;
        let mut floats = body[1..fixed].chunks_exact(2).map(|pair| f64::from_bits(whole(pair)));
        (settled, state.time) = (body[0] != 0, floats.next().unwrap_or(0.0));
        for (number, exact) in given.iter_mut().zip(&mut floats) {
            *number = if *number == f64::from(exact as f32) { exact } else { *number };
            settled &= (*number - exact).abs() <= NUDGE;
        }
        let mocaps = state.mocaps.iter_mut().flat_map(|mocap| mocap.pose.iter_mut().chain(&mut mocap.velocity));
        let kicks = state.memory.kick.iter_mut().chain(state.memory.earlier.as_flattened_mut());
        kicks.chain(mocaps).zip(floats).for_each(|(slot, value)| *slot = value);
        state.memory.constraints.extend(body[fixed..].chunks_exact(WORDS_FOR_A_CONSTRAINT).map(constraint));
    }
    set_numbers(model, &given, state)?;
    state.memory.settled = settled;
    Ok(())
}

/// Sets the numbers, and normalises the quaternions.
pub(super) fn set_numbers<T: crate::Real>(model: &Model, numbers: &[T], state: &mut State<T>) -> Result<()> {
    let (qpos, rest) = numbers.split_at(model.nq());
    state.set_qpos(model, qpos)?;
    state.set_qvel(&rest[..model.nv()])?;
    state.set_act(&rest[model.nv()..])
}
