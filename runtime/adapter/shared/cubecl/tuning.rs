//! How CubeCL files what it measures: see `tune/tune_cache.rs` and `throughput/cache.rs` there.

use cubecl_server::tune::PersistentCacheValue;
use frozen_kernels_bundle::Verdict;
use std::io::Write;

const AUTOTUNE: &str = "autotune/";
const THROUGHPUT: &str = "throughput/";

/// Whether the namespace holds measurements.
pub fn owns(namespace: &str) -> bool {
    namespace.starts_with(AUTOTUNE) || namespace.starts_with(THROUGHPUT)
}

/// Keeps the outcome of a race, and drops its timings and error texts.
pub fn read(namespace: &str, value: Vec<u8>) -> Option<Verdict> {
    if namespace.starts_with(THROUGHPUT) {
        return Some(Verdict::Value(value));
    }
    let PersistentCacheValue { fastest_index, results, .. } =
        ciborium::from_reader(&*value).ok()?;
    let ran = results.into_iter().filter_map(|result| result.outcome.ok());
    let mut viable: Vec<_> = ran.map(|outcome| outcome.index as u32).collect();
    viable.sort();
    Some(Verdict::Race { winner: fastest_index as u32, viable })
}

pub fn winners_name(value: &[u8]) -> Option<String> {
    let PersistentCacheValue { fastest_index, results, .. } = ciborium::from_reader(value).ok()?;
    let mut ran = results.into_iter().filter_map(|result| result.outcome.ok());
    ran.find(|outcome| outcome.index == fastest_index).map(|outcome| outcome.name)
}

pub fn write(verdict: &Verdict, mut out: &mut [u8]) -> Option<()> {
    match verdict {
        Verdict::Value(bytes) => out.write_all(bytes).ok(),
        Verdict::Race { winner, .. } => {
            let fastest_index = *winner as usize;
            let value = PersistentCacheValue {
                fastest_index,
                results: Vec::new(),
                bounds: None,
                limit: None,
            };
            ciborium::into_writer(&value, out).ok()
        }
    }
}
