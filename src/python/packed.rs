//! A state as two arrays: its positions, velocities and activations, and an opaque memory of 32-bit words.
//!
//! Words pass unchanged through frameworks that round to single precision. They hold the state's exact numbers too, so
//! that rounding between steps changes nothing. The layout is: the format version, the number of words that follow, a
//! checksum, those words, and padding. All zeros is no memory.

use std::iter::repeat;

use crate::error::{Result, input_error};
use crate::math::sparse::refill;
use crate::model::memory::{Origin, Remembered};
use crate::model::outputs::{IMPULSE_NUMBERS, Impulse, Recent, Source};
use crate::{Model, Scene, Shape, State};

/// Version 1 has six numbers for every constraint, and none of the last step's outputs. It is still read.
const FORMAT_VERSION: i32 = 2;
const HEADER: usize = 3;

/// The words of a constraint and of an output, besides two for each number of its impulse up to the last that is not zero.
const CONSTRAINT: usize = 7;
const POINT: usize = 3;
const OUTPUT: usize = 3;

/// The most points of a manifold, and those that a moving geom is taken to have against all the others.
const MOST_POINTS: usize = 8;
const POINTS_FOR_A_GEOM: usize = 12;
const SPARE_POINTS: usize = 16;

/// A change of a position or velocity (SI) up to which a state is nudged, as by a finite difference, and not set anew.
const NUDGE: f64 = 1e-4;

/// The differentiable numbers of a state.
pub(super) fn numbers<T: crate::Real>(state: &State<T>) -> impl Iterator<Item = T> {
    state.qpos.iter().chain(&state.qvel).chain(&state.act).copied()
}

pub(super) fn size(model: &Model) -> usize {
    model.nq() + model.nv() + model.na()
}

/// The words that every memory of a model has.
fn fixed_words(model: &Model) -> usize {
    HEADER + 2 + 2 * (1 + size(model) + 3 * model.nv() + 13 * model.mocaps.len() + Recent::count(model))
}

/// The words of a memory with room for this many loaded constraints of any kind.
pub(super) fn width_for(model: &Model, constraints: usize) -> usize {
    fixed_words(model) + constraints * (CONSTRAINT + POINT + 2 * 6 + OUTPUT + 2 * IMPULSE_NUMBERS)
}

/// The words of a memory with room for all that a scene's pairs can carry. Where there are many pairs, few touch at once,
/// and the room is by the number of geoms.
pub(super) fn width(Scene { model, params, .. }: &Scene) -> usize {
    let moving = model.geoms.iter().filter(|geom| geom.collides && model.bodies[geom.body].tree.is_some()).count();
    let most = SPARE_POINTS + POINTS_FOR_A_GEOM * moving;
    let (mut points, mut pairs, mut rows) = (0, 0, 3);
    for geoms @ [a, b] in model.touching_pairs().take(most) {
        let shapes = geoms.map(|geom| &model.geoms[geom].shape);
        let is_concave =
            |side: usize| params.geoms[geoms[side]].concave || matches!(shapes[side], Shape::HeightField(_));
        points += match shapes {
            _ if is_concave(0) || is_concave(1) => most,
            [Shape::Sphere { .. }, _] | [_, Shape::Sphere { .. }] => 1,
            [Shape::Capsule { .. } | Shape::Plane, Shape::Capsule { .. } | Shape::Plane] => 2,
            _ => MOST_POINTS,
        };
        let condim = model.written_pair(a, b).map_or(model.geoms[a].condim.max(model.geoms[b].condim), |_| 6);
        (pairs, rows) = (pairs + 1, if condim > 3 { 6 } else { rows });
    }
    let points = points.min(most);
    // Any joint may be given limits and dry friction, and any actuator a row.
    let lines = 2 * model.nv() + 4 * model.tendons.len() + model.nu() + 6 * model.equalities.len();
    let outputs = pairs.min(points) * (OUTPUT + 2 * IMPULSE_NUMBERS)
        + (model.sensors.len() + 6 * model.equalities.len()) * (OUTPUT + 2);
    fixed_words(model) + points * (CONSTRAINT + POINT + 2 * rows) + lines * (CONSTRAINT + 2) + outputs
}

/// FNV-1a, begun with the model's sizes.
fn checksum(model: &Model, words: &[i32]) -> i32 {
    let sizes = [model.nq(), model.nv(), model.na(), model.geoms.len(), model.mocaps.len()].map(|size| size as i32);
    sizes.iter().chain(words).fold(0x011c_9dc5_i32, |sum, word| (sum ^ word).wrapping_mul(0x0100_0193))
}

fn halves(bits: u64) -> [i32; 2] {
    [bits as i32, (bits >> 32) as i32]
}

/// The numbers up to the last that is not zero.
fn trimmed(numbers: &[f64]) -> &[f64] {
    &numbers[..numbers.iter().rposition(|x| x.to_bits() != 0).map_or(0, |last| last + 1)]
}

fn push_floats(words: &mut Vec<i32>, floats: impl IntoIterator<Item = f64>) {
    words.extend(floats.into_iter().flat_map(|x| halves(x.to_bits())));
}

/// An entry begins with a word for its kind, its flags and the numbers of its impulse, and two that say whose it is.
fn push_head(words: &mut Vec<i32>, [kind, first, second]: [u32; 3], flags: u32, impulse: &[f64]) {
    words.extend([kind | flags << 8 | (impulse.len() as u32) << 16, first, second].map(|word| word as i32));
}

pub(super) fn pack(model: &Model, state: &State) -> Vec<i32> {
    let (memory, mut words) = (&state.memory, Vec::with_capacity(2 * fixed_words(model)));
    words.extend([FORMAT_VERSION, 0, 0, i32::from(memory.settled)]);
    push_floats(&mut words, [state.time].into_iter().chain(numbers(state)).chain(memory.kick.iter().copied()));
    push_floats(&mut words, memory.earlier.iter().flatten().copied().chain(repeat(0.0)).take(2 * model.nv()));
    push_floats(&mut words, state.mocaps.iter().flat_map(|mocap| mocap.pose.into_iter().chain(mocap.velocity)));
    push_floats(&mut words, (0..Recent::count(model)).map(|index| state.recent(index)));
    words.push(state.impulses.len() as i32);
    for own in &state.impulses {
        let source = match own.source {
            Source::Pair([a, b]) => [0, a, b],
            Source::Sensor { sensor } => [1, sensor, 0],
            Source::Equality { equality, row } => [2, equality, row],
        };
        push_head(&mut words, source.map(|word| word as u32), 0, trimmed(&own.numbers()));
        push_floats(&mut words, trimmed(&own.numbers()).iter().copied());
    }
    for Remembered { origin, feature, point, impulse, sag, held, slipping } in &memory.constraints {
        let origin = match *origin {
            Origin::Contact(a, b) => [0, a, b],
            Origin::Limits(own) => [1, own, 0],
            Origin::Friction(own) => [2, own, 0],
            Origin::Tendon(own) => [3, own, 0],
            Origin::Actuator(own) => [4, own, 0],
            Origin::Equality(own) => [5, own, 0],
        };
        push_head(&mut words, origin, u32::from(*held) | u32::from(*slipping) << 1, trimmed(impulse));
        words.extend(point.iter().filter(|_| origin[0] == 0).map(|x| x.to_bits() as i32));
        words.extend(halves(*feature));
        push_floats(&mut words, [sag].into_iter().chain(trimmed(impulse)).copied());
    }
    (words[1], words[2]) = ((words.len() - HEADER) as i32, checksum(model, &words[HEADER..]));
    words
}

/// The words of a memory that have yet to be read. Past their end they are zeros.
struct Words<'a>(std::slice::Iter<'a, i32>);

impl Words<'_> {
    fn word(&mut self) -> u32 {
        self.0.next().map_or(0, |&word| word as u32)
    }

    fn long(&mut self) -> u64 {
        u64::from(self.word()) | u64::from(self.word()) << 32
    }

    fn float(&mut self) -> f64 {
        f64::from_bits(self.long())
    }

    /// The kind of an entry with the two that say whose it is, its flags, and the numbers of its impulse.
    fn head(&mut self) -> ([u32; 3], u32, usize) {
        let word = self.word();
        ([word & 0xff, self.word(), self.word()], word >> 8 & 0xff, (word >> 16) as usize)
    }

    fn output(&mut self) -> Impulse<f64> {
        let (source, _, count) = self.head();
        let source = match source.map(|word| word as usize) {
            [0, a, b] => Source::Pair([a, b]),
            [1, sensor, _] => Source::Sensor { sensor },
            [_, equality, row] => Source::Equality { equality, row },
        };
        let mut impulse = Impulse::along(source, 0.0);
        impulse.numbers_mut().into_iter().take(count).for_each(|slot| *slot = self.float());
        impulse
    }

    fn constraint(&mut self, version: i32) -> Remembered {
        let ([kind, own, other], flags, count) = self.head();
        let (flags, count) = if version == 1 { (self.word(), 6) } else { (flags, count) };
        let origin = match kind {
            0 => Origin::Contact(own, other),
            1 => Origin::Limits(own),
            2 => Origin::Friction(own),
            3 => Origin::Tendon(own),
            4 => Origin::Actuator(own),
            _ => Origin::Equality(own),
        };
        let point = [(); POINT].map(|()| if kind == 0 || version == 1 { f32::from_bits(self.word()) } else { 0.0 });
        let (feature, sag) = (self.long(), self.float());
        let impulse = std::array::from_fn(|index| if index < count { self.float() } else { 0.0 });
        Remembered { origin, held: flags & 1 != 0, slipping: flags & 2 != 0, point, feature, sag, impulse }
    }
}

/// Gives `state` these numbers and this memory. Its inputs stay.
pub(super) fn unpack(model: &Model, given: &[f64], words: &[i32], state: &mut State) -> Result<()> {
    if given.len() != size(model) {
        return Err(input_error!("a state has {} numbers, and this scene needs {}", given.len(), size(model)));
    }
    let (mut given, mut settled) = (given.to_vec(), false);
    state.memory.constraints.clear();
    state.memory.kick.fill(0.0);
    refill(&mut state.memory.earlier, model.nv(), [0.0; 2]);
    state.impulses.clear();
    refill(&mut state.recent, Recent::count(model), 0.0);
    if words.iter().any(|&word| word != 0) {
        let body = match *words {
            [1..=FORMAT_VERSION, count, sum, ref rest @ ..] => {
                rest.get(..count as usize).filter(|body| checksum(model, body) == sum)
            }
            _ => None,
        };
        let remedy = "pass it on as it was returned, or give zeros for none";
        let body =
            body.ok_or_else(|| input_error!("the state's memory was changed, or is of another scene; {remedy}"))?;
        let (version, mut body) = (words[0], Words(body.iter()));
        (settled, state.time) = (body.word() != 0, body.float());
        for (number, exact) in given.iter_mut().map(|number| (number, body.float())) {
            *number = if *number == f64::from(exact as f32) { exact } else { *number };
            settled &= (*number - exact).abs() <= NUDGE;
        }
        let mocaps = state.mocaps.iter_mut().flat_map(|mocap| mocap.pose.iter_mut().chain(&mut mocap.velocity));
        let kicks = state.memory.kick.iter_mut().chain(state.memory.earlier.as_flattened_mut());
        kicks.chain(mocaps).for_each(|slot| *slot = body.float());
        if version > 1 {
            state.recent.iter_mut().for_each(|slot| *slot = body.float());
            let count = (body.word() as usize).min(words.len());
            state.impulses.extend((0..count).map(|_| body.output()));
        }
        while body.0.len() > 0 {
            state.memory.constraints.push(body.constraint(version));
        }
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
