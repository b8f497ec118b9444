//! Pairs with a concave mesh or a height field.
//!
//! A convex shape meets the triangles themselves, so nothing is approximated. Of two concave shapes one is replaced
//! by its convex pieces: a mesh before a height field, a moving one before a fixed one, and else the smaller.

mod manifold;
mod prune;
mod view;

use std::cell::RefCell;

use nalgebra::Vector3;

use self::view::View;
use super::narrowphase::{collide_pieces, nearest_pieces};
use super::piece::{Core, Piece};
use super::solid::Form;
use super::{Point, Solid};
use crate::math::hull::Hull;
use crate::math::vector::{apply, apply_transposed};
use crate::model::{Mesh, Shape};

/// How far beyond a piece its neighbour is looked for, as a share of the mesh's size.
const NUDGE: f64 = 1e-5;

/// Nothing is deeper in a mesh than in its hull. So the hull's answer stands where it has under this share of the depth.
const SHALLOWER: f64 = 0.99;

/// The distance within which two pieces' faces are flush, as a share of the mesh's size.
const FLUSH: f64 = 1e-8;

thread_local! {
    /// Kept for its memory alone.
    static SCRATCH: RefCell<manifold::Scratch> = RefCell::default();
}

impl Point {
    /// The same point of the pair in the other order.
    fn turned_round(mut self) -> Self {
        (self.feature.swapped, self.touch.normal) = (!self.feature.swapped, -self.touch.normal);
        self
    }

    /// Its place on the first surface (-1) or on the second (1).
    fn witness(&self, side: f64) -> Vector3<f64> {
        self.touch.point + self.touch.normal * (side * 0.5 * self.touch.gap)
    }

    /// With `part` in the high half of its id, and its old id hashed into the low half.
    fn of_part(self, part: u32) -> Self {
        Self { id: u64::from(part) << 32 | self.id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32, ..self }
    }
}

/// The mesh that keeps its triangles, the other solid, and whether that is the reverse of the order given.
fn arrange<'a, 'b>(
    first: &'b Solid<'a>,
    second: &'b Solid<'a>,
) -> Option<(&'a Mesh, &'b Solid<'a>, &'b Solid<'a>, bool)> {
    let rank = |solid: &Solid| {
        let is_terrain = matches!(solid.shape, Shape::HeightField(_));
        (solid.piece().is_none(), is_terrain, solid.frame.form == Form::FixedConcave, solid.spin_radius())
    };
    let is_reversed = rank(second) > rank(first);
    let (own, other) = if is_reversed { (second, first) } else { (first, second) };
    Some((own.mesh()?, own, other, is_reversed))
}

/// Visits the convex pieces of a solid that come within `margin` of `near`. A sheet's pieces are its triangles.
fn for_each_piece(solid: &Solid, near: &Solid, margin: f64, mut visit: impl FnMut(u32, &Piece)) {
    let frame = solid.frame;
    let mesh = match (solid.piece(), solid.mesh()) {
        (Some(piece), _) => return visit(0, &piece),
        (None, Some(mesh)) => mesh,
        (None, None) => return,
    };
    // The box of `near`, in the mesh's own coordinates.
    let (center, half) = near.bounds();
    let center = apply_transposed(&frame.rot, &(center - frame.pos));
    let half =
        apply_transposed(&frame.rot.abs(), &half).add_scalar(if near.is_plane() { f64::INFINITY } else { margin });
    let region @ [low, high] = [center - half, center + half].map(|corner| corner / frame.stretch.x);
    let pieces = if matches!(solid.shape, Shape::Mesh(_)) { mesh.pieces() } else { &[] };
    for (index, hull) in (0..).zip(pieces).filter(|(_, hull)| hull.bounds[0] <= high && low <= hull.bounds[1]) {
        visit(index, &Piece { core: Core::Hull(hull), frame });
    }
    if pieces.is_empty() {
        let surface = mesh.surface();
        for index in surface.within(region) {
            visit(index, &Piece { core: Core::Triangle(&surface.points(&surface.all[index as usize])), frame });
        }
    }
}

/// Appends the points of a pair with a concave shape in it, whose gaps are at most `margin`.
pub(super) fn collide(first: &Solid, second: &Solid, margin: f64, out: &mut Vec<Point>) {
    let Some((mesh, own, other, is_reversed)) = arrange(first, second) else { return };
    let start = out.len();
    match (other.piece(), mesh.hull_for(other)) {
        (Some(plane), Some(hull)) => {
            collide_pieces(&Piece { core: Core::Hull(hull), frame: own.frame }, &plane, margin, out)
        }
        (Some(plane), None) if other.is_plane() => for_each_piece(own, other, margin, |index, piece| {
            let before = out.len();
            collide_pieces(piece, &plane, margin, out);
            out[before..].iter_mut().for_each(|point| *point = point.of_part(index));
        }),
        (whole, _) => SCRATCH.with_borrow_mut(|scratch| {
            for_each_piece(other, own, margin, |index, piece| {
                let before = out.len();
                let found = scratch.collide(&View::new(mesh.surface(), own, piece), margin);
                match (whole, other.mesh()) {
                    (None, Some(mesh)) => {
                        let exposed = found.iter().filter(|point| !is_on_seam(mesh, piece, point));
                        out.extend(exposed.map(|point| point.of_part(index)));
                    }
                    _ => out.extend_from_slice(found),
                }
                if own.frame.form == Form::MovingConcave {
                    leave_by_hull(own, (index, piece), scratch.pierced, before, out);
                }
            });
        }),
    }
    prune::prune(out, start, &own.frame.rot);
    if is_reversed {
        out[start..].iter_mut().for_each(|point| *point = point.turned_round());
    }
}

/// Replaces a piece's points, those from `first` on, by those with the mesh's hull, if it is deep in the mesh and the
/// hull is the better way out.
///
/// A piece that cuts right through a mesh meets no face squarely, or only one that it would have to cross in its whole
/// length. No motion gets it there, but a start can. `pierced` is its deepest overlap with one triangle (m).
fn leave_by_hull(solid: &Solid, (index, piece): (u32, &Piece), pierced: f64, first: usize, out: &mut Vec<Point>) {
    let depth_of = |points: &[Point]| points.iter().map(|point| -point.touch.gap).fold(0.0, f64::max);
    let (depth, deep, end) = (depth_of(&out[first..]), solid.inner_radius(), out.len());
    let is_missed = pierced > deep && depth < 0.5 * deep;
    let Some(hull) = solid.mesh().filter(|_| is_missed || depth > deep).and_then(Mesh::hull) else { return };
    collide_pieces(&Piece { core: Core::Hull(hull), frame: solid.frame }, piece, 0.0, out);
    if is_missed || depth_of(&out[end..]) < SHALLOWER * depth {
        out.drain(first..end);
        out[first..].iter_mut().for_each(|point| *point = point.of_part(index));
    } else {
        out.truncate(end);
    }
}

impl Mesh {
    /// The hull, if `other` is a plane, which can tell no difference.
    fn hull_for(&self, other: &Solid) -> Option<&Hull> {
        if other.is_plane() { self.hull() } else { None }
    }
}

/// Whether a point on a piece, the second of its pair, faces into another piece that goes on flush with it.
fn is_on_seam(mesh: &Mesh, piece: &Piece, point: &Point) -> bool {
    let (Core::Hull(own), frame) = (piece.core, piece.frame) else { return false };
    let size = mesh.extent().half.norm();
    let place = point.witness(1.0) - frame.pos - point.touch.normal * (NUDGE * size * frame.stretch.x);
    let place = apply_transposed(&frame.rot, &place) / frame.stretch.x;
    let is_near = |hull: &&Hull| (hull.bounds[0] - place).max().max((place - hull.bounds[1]).max()) <= FLUSH * size;
    mesh.pieces().iter().filter(|hull| !std::ptr::eq(*hull, own)).filter(is_near).any(|hull| {
        hull.faces.iter().all(|face| {
            let height = |x: &Vector3<f64>| face.normal.dot(&(x - hull.vertices[face.corners[0] as usize])) / size;
            // A face that this piece sticks out from is the wall of a real corner.
            height(&place) < -FLUSH
                || height(&place) <= FLUSH && height(&own.vertices[own.farthest(&face.normal)]) <= FLUSH
        })
    })
}

/// The closest features of a pair with a concave shape in it, at any range. In overlap, the deepest point.
pub(super) fn nearest(first: &Solid, second: &Solid) -> Option<Point> {
    let (mesh, own, other, is_reversed) = arrange(first, second)?;
    let mut best: Option<Point> = None;
    let mut offer = |found: Option<Point>| {
        best = best.into_iter().chain(found).min_by(|a, b| a.touch.gap.total_cmp(&b.touch.gap));
    };
    match (other.piece(), mesh.hull_for(other)) {
        (Some(plane), Some(hull)) => offer(nearest_pieces(&Piece { core: Core::Hull(hull), frame: own.frame }, &plane)),
        (Some(plane), None) if other.is_plane() => {
            for_each_piece(own, other, f64::INFINITY, |_, piece| offer(nearest_pieces(piece, &plane)));
        }
        _ => SCRATCH.with_borrow_mut(|scratch| {
            for_each_piece(other, own, f64::INFINITY, |_, piece| {
                offer(scratch.nearest(&View::new(mesh.surface(), own, piece)));
            });
        }),
    }
    let is_deep = |point: &Point| own.frame.form == Form::MovingConcave && point.touch.gap < -own.inner_radius();
    if let (Some(deep), Some(piece)) = (best.filter(is_deep), other.piece()) {
        let outer =
            mesh.hull().and_then(|hull| nearest_pieces(&Piece { core: Core::Hull(hull), frame: own.frame }, &piece));
        best = outer.filter(|outer| outer.touch.gap > SHALLOWER * deep.touch.gap).or(best);
    }
    best.map(|point| if is_reversed { point.turned_round() } else { point })
}

/// A point well inside a piece, in the world.
fn middle(piece: &Piece) -> Vector3<f64> {
    let unit = match piece.core {
        Core::Hull(hull) => hull.center,
        Core::Triangle([a, b, c]) => (a + b + c) / 3.0,
        _ => Vector3::zeros(),
    };
    piece.frame.pos + apply(&piece.frame.rot, &piece.frame.local(&unit))
}
