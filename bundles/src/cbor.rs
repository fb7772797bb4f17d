//! The encoding of manifests and records.

use crate::Error;
use serde::{Serialize, de::DeserializeOwned};

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("plain data always encodes into memory");
    bytes
}

pub(crate) fn decode<T: DeserializeOwned>(part: &'static str, bytes: &[u8]) -> Result<T, Error> {
    ciborium::from_reader(bytes).map_err(|error| Error::malformed(part, error))
}
