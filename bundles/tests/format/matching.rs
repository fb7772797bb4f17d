//! A bundle that differs in one field is refused in words that name the difference.

use crate::samples::*;
use frozen_kernels_bundle::*;

fn with<T>(mut value: T, alter: impl FnOnce(&mut T)) -> T {
    alter(&mut value);
    value
}

/// Through a bundle's bytes, so that a field which is not stored fails too.
fn bundle(manifest: Manifest) -> Bundle {
    Bundle::from_bytes(Writer::new(manifest).to_bytes().unwrap()).unwrap()
}

fn for_cuda(alter: impl FnOnce(&mut cuda::Device)) -> Manifest {
    manifest(Device::Cuda(with(a10g(), alter)))
}

fn for_vulkan(alter: impl FnOnce(&mut vulkan::Device)) -> Manifest {
    manifest(Device::Vulkan(with(llvmpipe(), alter)))
}

fn fit(frozen: Manifest, device: &Device) -> Result<CardSet, String> {
    let bundle = bundle(frozen);
    let frozen = bundle.manifest();
    let program = frozen.check_program(&BuildId::new(&[1, 2, 3]), "0.11.4");
    program.and_then(|()| frozen.platform.fit(device)).map_err(|mismatch| mismatch.to_string())
}

#[test]
fn another_program_is_named() {
    let fit = |alter: fn(&mut Manifest)| fit(with(cuda_manifest(), alter), &Device::Cuda(a10g()));
    assert_eq!(fit(|m| m.target = "anything".into()), Ok(CardSet::only(0) | CardSet::OTHERS));
    assert_eq!(
        fit(|m| m.build = BuildId::new(&[0xff])).unwrap_err(),
        "it was frozen for build ff, and this is build 010203"
    );
    assert_eq!(
        fit(|m| m.cubecl = "0.11.3".into()).unwrap_err(),
        "it was frozen with CubeCL 0.11.3, and this program has CubeCL 0.11.4"
    );
}

#[test]
fn another_cuda_device_is_named() {
    let fit = |frozen| fit(frozen, &Device::Cuda(a10g()));
    assert_eq!(fit(for_cuda(|d| d.card.sm_count = 82)), Ok(CardSet::OTHERS));
    assert_eq!(
        fit(for_cuda(|d| d.arch = cuda::Arch::new(8, 0))).unwrap_err(),
        "it is for sm_80 (NVIDIA A10G), and this device is sm_86 (NVIDIA A10G, 80 SMs, CUDA 12.0)"
    );
    assert!(fit(for_cuda(|d| d.compiler = cuda::Compiler::Cpp)).is_err());
    assert!(fit(vulkan_manifest()).unwrap_err().starts_with("it is for Vulkan on llvmpipe"));
}

#[test]
fn another_vulkan_device_is_named() {
    let fit = |frozen| fit(frozen, &Device::Vulkan(llvmpipe()));
    assert_eq!(
        fit(for_vulkan(|d| d.properties = Some(vulkan::Properties([0; 8])))).unwrap_err(),
        "it is for Vulkan on llvmpipe with properties 0000000000000000, \
         and this device is Vulkan on llvmpipe with properties abababababababab"
    );
    assert!(fit(for_vulkan(|d| d.vendor += 1)).is_err());
    assert!(fit(for_vulkan(|d| d.id += 1)).is_err());
    // SPIR-V outlives a driver.
    assert_eq!(fit(for_vulkan(|d| d.driver.uuid = [0; 16])), Ok(CardSet::only(0)));
}

#[test]
fn under_radv_the_family_counts_and_not_the_id() {
    let radeon = |name: &str, id| vulkan::Device { name: name.into(), id, ..llvmpipe() };
    let frozen = || manifest(Device::Vulkan(radeon("RX 6800 (RADV NAVI21)", 1)));
    let fits = |name| fit(frozen(), &Device::Vulkan(radeon(name, 2))).is_ok();
    assert!(fits("RX 6950 XT (RADV NAVI21)") && fits("Unknown (RADV NAVI21 (LLVM 15))"));
    assert!(!fits("RX 6700 (RADV NAVI22)") && !fits("RX 6800"));
}

#[test]
fn another_vulkan_driver_is_named() {
    let difference = |alter: fn(&mut vulkan::Driver)| {
        with(llvmpipe().driver, alter).difference(&llvmpipe().driver).unwrap_or_default()
    };
    assert_eq!(difference(|_| ()), "");
    assert_eq!(difference(|d| d.version = "Mesa 24".into()), "driver: Mesa 24, now Mesa 25.0.7");
    assert_eq!(difference(|d| d.uuid = [0; 16]), "driver: another build of Mesa 25.0.7");
    assert_eq!(difference(|d| d.cpu.as_mut().unwrap().cores = 8), "cores: 8, now 2");
    assert_eq!(
        difference(|d| d.cpu.as_mut().unwrap().features.clear()),
        "the processor has other features"
    );
}

#[test]
fn merging_names_the_field_that_forbids_it() {
    let ours = || for_cuda(|_| ());
    for (theirs, difference) in [
        (with(ours(), |m| m.build = BuildId::new(&[0xff])), "build: 010203 and ff"),
        (with(ours(), |m| m.cubecl = "0.12.0".into()), "CubeCL version: 0.11.4 and 0.12.0"),
        (for_cuda(|d| d.arch = cuda::Arch::new(9, 0)), "architecture: sm_86 and sm_90"),
        (for_cuda(|d| d.compiler = cuda::Compiler::Cpp), "CUDA compiler: llvm and cpp"),
        (
            for_vulkan(|d| d.properties = None),
            "back end: sm_86 (NVIDIA A10G) and Vulkan on llvmpipe",
        ),
    ] {
        let refusal = Writer::new(ours()).merge(&bundle(theirs)).unwrap_err();
        assert_eq!(refusal.to_string(), format!("the bundles differ in {difference}"));
    }
}
