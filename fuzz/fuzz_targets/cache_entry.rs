//! No file in the disk cache makes its reader panic, hang or allocate without bound.
#![no_main]

use frozen_kernels_bundle::{Key, Kind};
use frozen_kernels_fuzz::{read_kernel, variants};
use frozen_kernels_host::cache::parse_entry;
use std::hint::black_box;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for entry in variants(input).into_iter().flat_map(parse_entry) {
        // The cache hashes these to check that an entry lies where it belongs.
        let manifest = entry.manifest();
        black_box((Key::of(&manifest.build), manifest.platform.code_key()));
        for row in entry.entries(Kind::KERNEL) {
            black_box(entry.find(Kind::KERNEL, row.key).next());
            read_kernel(&entry, &row);
            black_box(entry.whole_kernel(&row).is_ok());
        }
        for tuning in entry.entries(Kind::TUNING).flat_map(|row| entry.tuning(&row)) {
            black_box(Key::of(&(&manifest.platform, tuning.key())));
        }
    }
});
