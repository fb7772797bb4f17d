//! CubeCL's own keys and values, as text that people can review.

use ciborium::Value;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use std::fmt;

/// Any value, as compact JSON with its fields in CubeCL's order.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Json(String);

impl Json {
    pub(super) fn from_cbor(bytes: &[u8]) -> Option<Self> {
        ciborium::from_reader(bytes).ok()
    }

    pub(super) fn to_cbor(&self) -> Vec<u8> {
        crate::cbor::encode(self)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(&self.0).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = serde_json::to_string(&Value::deserialize(deserializer)?);
        // CBOR can nest deeper than JSON is read.
        let readable = text.and_then(|text| serde_json::from_str::<Value>(&text).map(|_| text));
        readable.map(Self).map_err(de::Error::custom)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
