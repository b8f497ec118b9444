//! Terrain on a regular grid.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use super::{Extent, Mesh};
use crate::error::{Error, Result, input_error};
use crate::model::validate;

/// Heights along z over a regular grid centred on the origin, solid down to a flat base. Clones share their data.
///
/// Each cell is two triangles, split from its corner of least x and y to the opposite one.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Grid", into = "Grid")]
pub struct HeightField(Arc<(Grid, Extent, OnceLock<Mesh>)>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Grid {
    half_sizes: [f64; 2],
    base: f64,
    columns: usize,
    heights: Vec<f64>,
}

impl From<HeightField> for Grid {
    fn from(field: HeightField) -> Self {
        field.0.0.clone()
    }
}

impl TryFrom<Grid> for HeightField {
    type Error = Error;

    fn try_from(grid: Grid) -> Result<Self> {
        Self::new(grid.half_sizes, grid.base, grid.columns, grid.heights)
    }
}

impl PartialEq for HeightField {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl fmt::Debug for HeightField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HeightField({} heights in {} columns)", self.0.0.heights.len(), self.0.0.columns)
    }
}

impl HeightField {
    /// A field that reaches `half_sizes` along x and y, and `base` below z = 0 (m).
    ///
    /// `heights` (m) holds rows of `columns` values. Each row runs towards +x, and the first is at the least y.
    pub fn new(half_sizes: [f64; 2], base: f64, columns: usize, heights: Vec<f64>) -> Result<Self> {
        validate::positive("size", &[half_sizes[0], half_sizes[1], base])?;
        validate::finite("a height", &heights)?;
        Self::check_counts(heights.len() / columns.max(1), columns)?;
        if !heights.len().is_multiple_of(columns) {
            return Err(input_error!("{} heights do not fill rows of {columns}; give whole rows", heights.len()));
        }
        if let Some(low) = heights.iter().find(|&&height| height <= -base) {
            return Err(input_error!("the height {low} is not above the base at -{base}; give a deeper base"));
        }
        let top = heights.iter().copied().fold(-base, f64::max);
        let (center, half) =
            (Vector3::ith(2, (top - base) / 2.0), Vector3::new(half_sizes[0], half_sizes[1], (top + base) / 2.0));
        let extent = Extent { center, half, radius: (center.abs() + half).norm() };
        Ok(Self(Arc::new((Grid { half_sizes, base, columns, heights }, extent, OnceLock::new()))))
    }

    /// Refuses a grid that is too small or too large, before memory is taken for it.
    pub(crate) fn check_counts(rows: usize, columns: usize) -> Result<()> {
        const MOST: usize = Mesh::MAX_TRIANGLES / 2;
        if rows < 2 || columns < 2 || rows.saturating_mul(columns) > MOST {
            return Err(input_error!(
                "the height field has {rows} by {columns} points; give at least 2 by 2, and at most {MOST} in all"
            ));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn extent(&self) -> &Extent {
        &self.0.1
    }

    /// The columns and the rows of the points whose cells are under a box, given by its lowest and highest corner.
    fn points_under(&self, [low, high]: &[Vector3<f64>; 2]) -> [RangeInclusive<usize>; 2] {
        let Grid { half_sizes, columns, heights, .. } = &self.0.0;
        [(0, *columns), (1, heights.len() / columns)].map(|(axis, count)| {
            let place = |corner: &Vector3<f64>| (0.5 * corner[axis] / half_sizes[axis] + 0.5) * (count - 1) as f64;
            (place(low) as usize).min(count - 1)..=(place(high).ceil() as usize).min(count - 1)
        })
    }

    /// The greatest height of the cells under a box.
    pub(crate) fn top_under(&self, region: &[Vector3<f64>; 2]) -> f64 {
        let (Grid { columns, heights, .. }, [across, along]) = (&self.0.0, self.points_under(region));
        let under = along.flat_map(|row| &heights[row * columns..][across.clone()]);
        under.fold(f64::NEG_INFINITY, |top, &own| if own > top { own } else { top })
    }

    /// The triangles of the [mesh](Self::mesh) that may meet a box, unless it reaches the walls or the base.
    pub(crate) fn within(&self, region @ [low, high]: &[Vector3<f64>; 2]) -> Option<impl Iterator<Item = u32>> {
        let (Grid { half_sizes, base, columns, heights }, [across, along]) = (&self.0.0, self.points_under(region));
        let is_inside =
            low.z > -base && (0..2).all(|axis| -half_sizes[axis] < low[axis] && high[axis] < half_sizes[axis]);
        let cells = (*along.start()..*along.end())
            .flat_map(move |row| (*across.start()..*across.end()).map(move |column| (row, row * columns + column)));
        let halves = cells
            .flat_map(move |(row, k)| [(0, 1), (1, *columns)].map(|(half, corner)| (2 * (k - row) + half, k, corner)));
        let meets = move |&(_, k, corner): &(usize, usize, usize)| {
            let [a, b, c] = [heights[k], heights[k + corner], heights[k + columns + 1]];
            a.max(b).max(c) >= low.z && a.min(b).min(c) <= high.z
        };
        is_inside.then(|| halves.filter(meets).map(|(index, ..)| index as u32))
    }

    /// Whether a point is inside the solid.
    pub(crate) fn contains(&self, point: &Vector3<f64>) -> bool {
        let Grid { half_sizes, base, columns, heights } = &self.0.0;
        let [(column, x), (row, y)] = [(0, *columns), (1, heights.len() / columns)].map(|(axis, count)| {
            let place = (0.5 * point[axis] / half_sizes[axis] + 0.5) * (count - 1) as f64;
            let cell = (place as usize).min(count - 2);
            (cell, place - cell as f64)
        });
        let at = |across: usize, along: usize| heights[(row + along) * columns + column + across];
        let corner = if x > y { at(1, 0) } else { at(0, 1) };
        let top = at(0, 0) + (corner - at(0, 0)) * x.max(y) + (at(1, 1) - corner) * x.min(y);
        [x, y].iter().all(|share| (0.0..=1.0).contains(share)) && -base < point.z && point.z < top
    }

    /// The closed surface: the terrain, its four walls and its base.
    pub(crate) fn mesh(&self) -> &Mesh {
        let (Grid { half_sizes: [x, y], base, columns, heights }, _, mesh) = &*self.0;
        mesh.get_or_init(|| {
            let (rows, columns) = ((heights.len() / columns) as u32, *columns as u32);
            let spread = |index: u32, count: u32| f64::from(2 * index) / f64::from(count - 1) - 1.0;
            let place = |(k, &z): (u32, &f64)| [x * spread(k % columns, columns), y * spread(k / columns, rows), z];
            let mut vertices = Vec::from_iter((0..).zip(heights).map(place));
            let cells = (0..rows - 1).flat_map(|row| (0..columns - 1).map(move |column| row * columns + column));
            let halves = |k: u32| [[k, k + 1, k + columns + 1], [k, k + columns + 1, k + columns]];
            let mut triangles = Vec::from_iter(cells.flat_map(halves));

            // Anticlockwise from above.
            let half_rim = || (0..columns - 1).chain((1..rows).map(|row| row * columns - 1));
            let rim = Vec::from_iter(half_rim().chain(half_rim().map(|k| rows * columns - 1 - k)));
            let (first, count) = (rows * columns, rim.len() as u32);
            for (index, &top) in (0..).zip(&rim) {
                let (next, [x, y, _]) = ((index + 1) % count, vertices[top as usize]);
                let (low, next_low) = (first + index, first + next);
                vertices.push([x, y, -base]);
                triangles.extend([
                    [top, low, next_low],
                    [top, next_low, rim[next as usize]],
                    [first + count, next_low, low],
                ]);
            }
            vertices.push([0.0, 0.0, -base]);
            Mesh::of_welded(vertices, triangles)
        })
    }
}
