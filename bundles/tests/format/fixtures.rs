//! Files of format version 1. They stand for bundles already shipped, so they are never rewritten.

use crate::samples::*;
use frozen_kernels_bundle::{Bundle, CardSet, Key, Kind};
use std::path::Path;

/// The path is relative, since clones share a build and this one may have been compiled in another.
fn open(name: &str) -> Bundle {
    let path = Path::new("tests/fixtures").join(name);
    let bundle = Bundle::open(&path).unwrap();
    bundle.verify().unwrap();
    bundle
}

#[test]
fn a_cuda_bundle_of_version_1_still_reads() {
    let bundle = open("cuda-v1.fkb");
    assert_eq!(*bundle.manifest(), cuda_manifest());
    assert_eq!(read(&bundle), cuda_rows());

    let has = |key, cards| bundle.select(Kind::KERNEL, Key::from(key), cards).is_some();
    assert!(has(1, CardSet::OTHERS) && has(2, CardSet::only(1)));
    assert!(!has(2, CardSet::only(0) | CardSet::OTHERS));
}

#[test]
fn a_vulkan_bundle_of_version_1_still_reads() {
    let bundle = open("vulkan-v1.fkb");
    assert_eq!(*bundle.manifest(), vulkan_manifest());
    assert_eq!(read(&bundle), vulkan_rows());
}
