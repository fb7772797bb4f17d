//! Radeons: the real RADV on Mesa's no-op shim.

use crate::{frozen, rewrite, vulkan_device};
use frozen_kernels_bundle::vulkan::Properties;
use frozen_kernels_tests::{Run, Site};

const STEPS: &str = "vulkan scale:3 plane";

fn check(site: &Site, target: &str, steps: &str) -> frozen_kernels_tests::Outcome {
    site.tool(&format!("check --json --target {target} -- ./fixture {steps}"))
}

#[test]
fn a_bundle_serves_its_family_and_no_other() {
    let site = Site::with(&["fixture"]);
    let freeze = || site.tool(&format!("--target RX-6800 -- ./fixture {STEPS}")).ok();
    freeze().says("rx6800.fkb: 2 kernels").says("every Radeon of the NAVI21 family, under Mesa");
    let first = site.read("fixture.kernels/rx6800.fkb");
    freeze();
    assert!(first == site.read("fixture.kernels/rx6800.fkb"), "a freeze is reproducible");

    // The second has another device id.
    for card in ["rx6800", "rx6950xt"] {
        let report = check(&site, card, STEPS).ok().json();
        assert_eq!((&report["bundle"], &report["paid"]), (&2.into(), &0.into()));
    }
    check(&site, "rx6800", "vulkan scale:4").exits(1).says("the driver had to compile");
    site.tool(&format!("run --target rx7900xtx -- ./fixture {STEPS}"))
        .exits(1)
        .says("results that were not computed")
        .says("is for Vulkan on AMD Radeon RX 6800 (RADV NAVI21)")
        .says("Freeze with --target navi31");
    assert_eq!(site.origins(), [0, 0, 2]);
}

#[test]
fn under_another_mesa_the_spirv_serves_where_its_options_are_the_same() {
    let site = frozen("navi21", STEPS);
    let bundle = site.path("fixture.kernels/navi21.fkb");
    rewrite(&bundle, |it| vulkan_device(it).driver.version = "Mesa 99".into(), |_, k| Some(k));
    let mut run = site.command(&format!("freeze-kernels run --target rx6800 -- ./fixture {STEPS}"));
    // The program prints results, and a Radeon without a card computes none.
    run.run().exits(1).says("driver: Mesa 99, now");
    assert_eq!(site.origins(), [2, 0, 0]);
    rewrite(&bundle, |it| vulkan_device(it).properties = Some(Properties([7; 8])), |_, k| Some(k));
    run.run().exits(1).says("under Mesa 99");
    assert_eq!(site.origins(), [0, 0, 2]);
}

#[test]
fn every_candidate_is_frozen_and_no_timing() {
    let site = frozen("rx6800", "vulkan tune");
    let bundle = site.tool("inspect --json fixture.kernels/rx6800.fkb").json();
    assert_eq!((bundle["kernels"].as_array().unwrap().len(), &bundle["tunings"]), (8, &0.into()));
    assert_eq!(
        check(&site, "rx6800", "vulkan tune").ok().json()["runs"].as_array().unwrap().len(),
        4
    );
}

#[test]
fn a_profile_settles_the_races_of_its_card() {
    let site = Site::with(&["fixture"]);
    let profile = |prefix: &str| {
        let line = format!("freeze-kernels run --target w6800 -- {prefix} ./fixture vulkan tune");
        site.command(&line).env("FROZEN_KERNELS_PROFILE", "card.profile").run()
    };
    profile("").exits(1).says("nothing is added to the profile");
    // Without the variable, the runtime takes the card for a real one.
    profile("env -u FREEZE_KERNELS_SHIM").ok();
    site.change_build_id("fixture");
    let options = "--target rx6800 --profile-use card.profile";
    site.tool(&format!("{options} --prune -- ./fixture vulkan tune"))
        .ok()
        .says("Pro W6800 (Vulkan): the profile settles 1 of 1 race")
        .says("1 kernel, 1 tuning result");
    check(&site, "w6800 --deny-tuning --profile-use card.profile", "vulkan tune").ok();
}

#[test]
fn a_range_brings_the_drivers_code_for_every_value() {
    let site = Site::with(&["fixture"]);
    let rest = "--target rx580 --vary n=1..5 -- ./fixture vulkan scale:{n}";
    site.tool(rest).ok().says("5 kernels");
    site.tool(&format!("check {rest}")).ok().says("in 5 runs");
}

#[test]
fn a_program_that_reads_results_is_told_that_they_are_zeros() {
    let site = Site::with(&["fixture"]);
    let freeze = |steps| site.tool(&format!("--target rx6800 -- ./fixture vulkan {steps}"));
    freeze("stand-in scale:3").ok().says("stand-in: true").says("it gets zeros");
    freeze("self-test:1").exits(1).says("note: the program reads results back");
    assert!(!freeze("unread:3").ok().stderr.contains("warning"));
}

#[test]
fn what_is_missing_is_named() {
    let site = Site::with(&["fixture"]);
    let freeze =
        |target| site.command(&format!("freeze-kernels --target {target} -- ./fixture {STEPS}"));
    let with_mesa = || freeze("rx6800").env("FREEZE_KERNELS_MESA", "mesa").run().exits(1);
    with_mesa().says("Install mesa-vulkan-drivers and mesa-drm-shim");
    site.write("mesa/libvulkan_radeon.so", "");
    site.write("mesa/libamdgpu_noop_drm_shim.so", "navi10");
    with_mesa().says("cannot answer as the navi21 family");
    site.write("mesa/libamdgpu_noop_drm_shim.so", "navi21");
    with_mesa().says("RADV does not load");
    freeze("rx6700").run().exits(2).says("--target vulkan");
    site.tool("targets").ok().says("rx6800, rx6800xt");
}
