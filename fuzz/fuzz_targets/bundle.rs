//! No bytes make a bundle's reader panic, hang or allocate without bound.
#![no_main]

use frozen_kernels_bundle::{BuildId, Bundle, CardSet, Device, Platform, Printable, Writer, cuda};
use frozen_kernels_fuzz::{entries, read_kernel, variants};
use std::hint::black_box;
use std::path::{Component, Path};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for bundle in variants(input).into_iter().flat_map(Bundle::from_bytes) {
        let verified = bundle.verify().is_ok();
        assert!(!verified || bundle.verify_trailer().is_ok());
        match_devices(&bundle);
        read_entries(&bundle);
        rewrite(&bundle, verified);
    }
});

fn match_devices(bundle: &Bundle) {
    let manifest = bundle.manifest();
    let platform = &manifest.platform;
    black_box((bundle.size(), platform.code_key(), platform.oldest_driver()));
    black_box(Printable(platform).to_string());
    black_box(manifest.check_program(&BuildId::new(&[1]), "0.11.4").is_ok());

    let mut devices = vec![Device::Cuda(cuda::Device {
        arch: cuda::Arch::new(7, 5),
        card: cuda::Card::new("GTX 1660", 22),
        compiler: cuda::Compiler::Llvm,
        driver: frozen_kernels_bundle::DriverVersion::new(12, 4),
    })];
    // A fixed device would seldom fit, so the manifest's own are tried too.
    match platform {
        Platform::Cuda(ours) => devices.extend(ours.cards.iter().cloned().map(|card| {
            let (arch, compiler, driver) = (ours.arch, ours.compiler, ours.oldest_driver);
            Device::Cuda(cuda::Device { arch, card, compiler, driver })
        })),
        Platform::Vulkan(ours) => devices.push(Device::Vulkan(ours.clone())),
        _ => {}
    }
    for (index, device) in devices.iter().enumerate() {
        let fit = platform.fit(device).map_err(|mismatch| mismatch.to_string());
        assert!(index == 0 || fit.is_ok_and(|fit| fit.meets(CardSet::only(index - 1))));
        black_box((platform.same_model(device), device.bundle_name(), device.target()));
    }
}

fn read_entries(bundle: &Bundle) {
    for entry in entries(bundle) {
        black_box(bundle.find(entry.kind, entry.key).count());
        black_box(bundle.select(entry.kind, entry.key, CardSet::only(0) | CardSet::OTHERS));
        black_box(bundle.read(&entry.record).is_ok());
        // Each accessor gets every kind, as nothing in an `Entry` stops a caller from that.
        read_kernel(bundle, &entry);
        black_box(bundle.whole_kernel(&entry).is_ok());
        black_box(bundle.tuning(&entry).map(|tuning| tuning.key()).is_ok());
        if let Ok(file) = bundle.driver_file(&entry) {
            assert!(Path::new(&file.path).components().all(|c| matches!(c, Component::Normal(_))));
            black_box(file.contents.decompress().is_ok());
        }
    }
}

fn rewrite(bundle: &Bundle, verified: bool) {
    let mut writer = Writer::new(bundle.manifest().clone());
    if let Ok(bytes) = writer.merge(bundle).and_then(|()| writer.to_bytes()) {
        let copy = Bundle::from_bytes(bytes).expect("what was written opens");
        assert!(!verified || copy.verify().is_ok(), "merging spoiled a sound bundle");
    }
}
