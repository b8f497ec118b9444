//! The serialised form of models, parameters and states.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Blueprint, Model};

/// The version of every format written here. Each adds only fields that may be missing, so an earlier one reads as it is.
const CURRENT: u32 = 2;

/// A field that is written as the current format version, and refuses to be read from a later one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FormatVersion;

impl Serialize for FormatVersion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        CURRENT.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for FormatVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            1..=CURRENT => Ok(Self),
            other => Err(D::Error::custom(format!(
                "the format version is {other}, and this release reads versions 1 to {CURRENT}; upgrade stiction"
            ))),
        }
    }
}

/// A model is stored as its blueprint, so that reading it checks it again and the layout is free to change.
#[derive(Serialize, Deserialize)]
struct StoredModel<B> {
    format_version: FormatVersion,
    blueprint: B,
}

impl Serialize for Model {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredModel { format_version: FormatVersion, blueprint: &*self.blueprint }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = StoredModel::<Blueprint>::deserialize(deserializer)?;
        stored.blueprint.build().map(|scene| scene.model).map_err(D::Error::custom)
    }
}
