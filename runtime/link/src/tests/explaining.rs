//! The reason and the advice for each miss.

use super::rig::*;
use frozen_kernels_bundle::{BuildId, Kernel, Manifest};
use frozen_kernels_host::report::{Miss, Reason};

fn miss_of(rig: &Rig, width: u128) -> Miss {
    let process = rig.start();
    assert_eq!(process.launch(width), "compiled just now");
    let [miss] = process.report().misses.try_into().unwrap();
    miss
}

#[test]
fn each_mismatch_has_its_own_reason_and_advice() {
    let on = |device: frozen_kernels_bundle::Device| Manifest {
        platform: device.platform(),
        ..manifest()
    };
    let too_new = Kernel { portable: code("new", "13.0"), machine: None, ..kernel(1) };
    let cases = [
        (
            Manifest { cubecl: "9".into(), ..manifest() },
            kernel(1),
            Reason::OtherCubeclVersion,
            "CubeCL 9",
        ),
        (
            Manifest { build: BuildId::new(&[2]), ..manifest() },
            kernel(1),
            Reason::OtherBuild,
            "on this executable",
        ),
        (on(card("sm_75", 80, "12.4")), kernel(1), Reason::OtherArchitecture, "--target sm_86"),
        (on(card("sm_86", 28, "12.4")), kernel(1), Reason::OtherArchitecture, "this very card"),
        (manifest(), too_new, Reason::DriverTooOld, "Update the driver"),
    ];
    for (manifest, kernel, reason, advice) in cases {
        let rig = Rig::new();
        rig.ship("a", manifest, [(1, kernel)]);
        let miss = miss_of(&rig, 1);
        assert!(miss.reason == reason && miss.detail.contains(advice), "{miss:?}");
    }
    assert_eq!(miss_of(&Rig::new(), 1).reason, Reason::NoBundle);
}

#[test]
fn a_kernel_that_was_not_recorded_names_the_values_that_differ() {
    let miss = miss_of(&Rig::shipping([1920]), 3840);
    assert_eq!(miss.to_string(), "scale: not recorded (width: 1920, now 3840)");
}

#[test]
fn the_bundle_that_came_closest_gives_the_reason() {
    let rig = Rig::shipping([1]);
    let platform = card("sm_75", 40, "12.4").platform();
    rig.ship("b", Manifest { platform, ..manifest() }, [(2, kernel(2))]);
    assert_eq!(miss_of(&rig, 2).reason, Reason::NotRecorded);
}

#[test]
fn a_file_that_is_no_bundle_counts_as_damaged() {
    let rig = Rig::new();
    std::fs::write(rig.path("a.fkb"), [7; 200]).unwrap();
    assert_eq!(miss_of(&rig, 1).reason, Reason::Damaged);
}
