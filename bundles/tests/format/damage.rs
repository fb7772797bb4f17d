//! Every truncation and every flipped bit is noticed, and none changes what a reader is given.

use crate::samples::*;
use frozen_kernels_bundle::{Bundle, Manifest};

fn original() -> (Manifest, Rows, Vec<u8>) {
    // All four kinds, and a kernel with two images.
    let mut rows = [&cuda_rows()[..1], &cuda_rows()[2..], &vulkan_rows()[2..]].concat();
    sort(&mut rows);
    let bytes = write(cuda_manifest(), &rows).unwrap();
    (cuda_manifest(), rows, bytes)
}

/// Returns the number of entries that could still be read.
fn check(damaged: Vec<u8>, manifest: &Manifest, rows: &Rows, how: &str) -> usize {
    let Ok(bundle) = Bundle::from_bytes(damaged) else { return 0 };
    assert!(bundle.verify().is_err(), "{how} verifies");
    assert_eq!(bundle.manifest(), manifest, "{how}");
    let survivors = read_each(&bundle).zip(rows).filter_map(|(read, row)| Some((read.ok()?, row)));
    survivors.inspect(|(read, row)| assert_eq!(read, *row, "{how}")).count()
}

#[test]
fn every_truncation_is_noticed() {
    let (manifest, rows, bytes) = original();
    let cut = |len| check(bytes[..len].to_vec(), &manifest, &rows, &format!("a cut at {len}"));
    let survivors: usize = (0..bytes.len()).map(cut).sum();
    assert!(survivors > 0, "no entry was ever compared");
}

#[test]
fn every_flipped_bit_is_noticed() {
    let (manifest, rows, bytes) = original();
    let flip = |bit: usize| {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        check(damaged, &manifest, &rows, &format!("a flip of bit {bit}"))
    };
    let survivors: usize = (0..bytes.len() * 8).map(flip).sum();
    assert!(survivors > 0, "no entry was ever compared");
}
