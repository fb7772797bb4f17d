//! Programs whose kernels are WGSL.

use frozen_kernels_tests::{Run, Site};

const FEATURE: &str = "the `spirv` feature of frozen-kernels";

#[test]
fn a_program_on_wgsl_gets_the_drivers_cache_and_is_told_of_the_feature() {
    let site = Site::with(&["fixture"]);
    site.command("./fixture wgsl:3").run().warns(&[]).says("[0, 3, 6, 9]");
    site.tool("--target vulkan -- ./fixture wgsl:3").ok().says(FEATURE).says("0 kernels");
    let checked =
        site.tool("check --json --target vulkan -- ./fixture wgsl:3").exits(1).says(FEATURE).json();
    assert_eq!((&checked["wgsl"], &checked["paid"]), (&1.into(), &1.into()), "{checked}");
    assert!(checked["driver"]["linked"].as_u64() > Some(0));
    site.command("./fixture wgsl:3").run().warns(&[]).says("[0, 3, 6, 9]");
    site.tool("doctor ./fixture").ok().says(FEATURE);
}

#[test]
fn a_weak_device_keeps_its_tuning_results_and_is_given_no_spirv() {
    let site = Site::with(&["fixture"]);
    let weak = site.weak_vulkan();
    let run = |line: &str| site.command(line).envs(weak.clone()).run();
    run("freeze-kernels --target vulkan -- ./fixture vulkan tune").ok().says("fallen back to WGSL");
    run("./fixture vulkan tune").warns(&[]);
    let report = site.report();
    assert_eq!((report.wgsl, report.tuning.reused, report.tuning.measured), (1, 1, 0));

    site.tool("--target vulkan -- ./fixture vulkan scale:3").ok();
    run("./fixture vulkan scale:3").ok().says("[0, 3, 6, 9]");
    let report = site.report();
    assert_eq!((report.bundle, report.wgsl), (0, 1));
}
