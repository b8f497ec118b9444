//! Reads the heights of terrain from PNG images and from MuJoCo's binary files.

use std::io::Cursor;
use std::path::Path;

use super::text::read_bytes;
use crate::HeightField;
use crate::error::{Result, input_error};

/// A grid of heights in any unit, with the row of least y first.
pub(super) struct Elevation {
    pub columns: usize,
    pub values: Vec<f64>,
}

impl Elevation {
    /// From rows as a picture has them, with that of greatest y first.
    pub fn from_picture(columns: usize, values: &[f64]) -> Self {
        Self { columns, values: values.rchunks(columns).flatten().copied().collect() }
    }

    pub fn load(path: &Path) -> Result<Self> {
        let read = |bytes: Vec<u8>| if bytes.starts_with(b"\x89PNG") { image(&bytes) } else { binary(&bytes) };
        read_bytes(path).and_then(read).map_err(|error| error.at(path.display()))
    }

    /// The field of MJCF's `size`. The values are stretched to run from zero to its height.
    pub fn into_field(self, [x, y, height, base]: [f64; 4]) -> Result<HeightField> {
        let low = self.values.iter().copied().fold(f64::INFINITY, f64::min);
        let span = self.values.iter().map(|value| value - low).fold(f64::MIN_POSITIVE, f64::max);
        HeightField::new(
            [x, y],
            base,
            self.columns,
            self.values.iter().map(|value| (value - low) / span * height).collect(),
        )
    }
}

/// The grey of each pixel, or as in MuJoCo its red.
fn image(bytes: &[u8]) -> Result<Elevation> {
    let invalid = |error: png::DecodingError| input_error!("this is not a valid PNG image ({error}); save it again");
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info().map_err(invalid)?;
    let (columns, rows) = (reader.info().width as usize, reader.info().height as usize);
    HeightField::check_counts(rows, columns)?;
    let mut pixels = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let frame = reader.next_frame(&mut pixels).map_err(invalid)?;
    let width = if frame.bit_depth == png::BitDepth::Sixteen { 2 } else { 1 };
    let level = |pixel: &[u8]| pixel[..width].iter().fold(0.0, |high, &low| high * 256.0 + f64::from(low));
    let values = Vec::from_iter(pixels.chunks_exact(width * frame.color_type.samples()).map(level));
    Ok(Elevation::from_picture(columns, &values))
}

/// The counts of rows and columns as 32-bit integers, then the heights in single precision.
fn binary(bytes: &[u8]) -> Result<Elevation> {
    let invalid =
        || input_error!("this is neither a PNG image nor MuJoCo's binary height field of the size that it states");
    let ([rows, columns, data @ ..], []) = bytes.as_chunks::<4>() else { return Err(invalid()) };
    let [rows, columns] = [rows, columns].map(|&count| u32::from_le_bytes(count) as usize);
    if rows.checked_mul(columns) != Some(data.len()) {
        return Err(invalid());
    }
    HeightField::check_counts(rows, columns)?;
    let values = Vec::from_iter(data.iter().map(|&value| f64::from(f32::from_le_bytes(value))));
    match values.iter().find(|value| !value.is_finite()) {
        Some(bad) => Err(input_error!("a height is {bad}; give finite numbers")),
        None => Ok(Elevation { columns, values }),
    }
}
