//! Cards and drivers: which code each gets, and what is said of those that cannot run the program.

use crate::frozen;
use frozen_kernels_host::report::Reason;
use frozen_kernels_tests::{Run, Site};

const REFUSES_CUBINS: &str = "FREEZE_KERNELS_STAND_IN_REFUSES_CUBINS";

fn recordings(stderr: &str) -> usize {
    stderr.matches("Recording fixture as").count()
}

#[test]
fn unlike_cards_link_and_report_what_they_can() {
    let site = frozen("a10g", "sm-count");
    // After the pause, tracing would have stopped on a machine with one card.
    let steps = "cuda:1 sm-count cuda:0 sm-count quiet min-sms cuda:1 scale:5 cuda:0 scale:5";
    let mut command = site.on("a10,a10g", &format!("./fixture {steps}"));
    let outcome = command.env("FROZEN_KERNELS_CACHE", "cache").run().ok();
    assert!(crate::cache::entries(&site).is_empty());
    assert!(outcome.stdout.starts_with("[80, 80, 80, 80]\n[72, 72, 72, 72]\n"), "{outcome:?}");
    let (report, journal) = (site.report(), site.journal());
    assert_eq!((report.bundles[0].used, report.jit, &*report.misses[0].kernel), (1, 3, "sm_count"));
    assert_eq!((journal.cubins, journal.ptx, journal.refused.len()), (1, 4, 0));
}

#[test]
fn unlike_cards_that_open_after_another_back_end_get_their_own_code() {
    let site = Site::with(&["fixture"]);
    for before in ["vulkan sm-count", "wgsl:1"] {
        let line = format!("./fixture {before} cuda:1 sm-count cuda:0 sm-count");
        site.on("a10,a10g", &line).run().ok().says("[80, 80, 80, 80]\n[72, 72, 72, 72]");
    }
}

#[test]
fn a_kernel_that_is_equal_on_large_cards_does_not_reach_a_small_one() {
    let site = frozen("sm_86,h100", "min-sms scale:1");
    for arch in ["sm_86", "sm_90"] {
        site.write("card.toml", format!("name = 'Small'\narch = {arch:?}\nsms = 45\n"));
        site.on("card.toml", "./fixture min-sms").run().ok().says("[45, 45, 45, 45]");
    }
    site.on("rtx3060", "./fixture min-sms").run().warns(&[]).says("[28, 28, 28, 28]");
}

#[test]
fn an_architecture_records_its_cards_only_if_their_kernels_differ() {
    let site = Site::with(&["fixture"]);
    let freeze = |steps| site.tool(&format!("--target sm_86 -- ./fixture {steps}")).ok();
    assert_eq!(recordings(&freeze("scale:1").says("serves every sm_86 card").stderr), 3);
    site.tool("check --target a40,rtx3050 -- ./fixture scale:1").ok();

    let differing = freeze("scale:1 sm-count").says("any other sm_86 card with 1 kernel");
    let runs = site.tool("check --json --target sm_86 -- ./fixture scale:1 sm-count");
    assert!(
        recordings(&differing.stderr) >= 18 && runs.json()["runs"].as_array().unwrap().len() >= 18
    );
    site.tool("check --target a10g,rtx3090 -- ./fixture scale:1 sm-count").ok();

    // Here it is the program that reads the count, and each kernel is good for every card.
    freeze("scale:1 per-sm").says("in full, and any other sm_86 card");
    site.tool("check --target sm_86 -- ./fixture scale:1 per-sm").ok();
}

#[test]
fn a_program_that_needs_a_large_card_still_freezes_for_an_architecture() {
    let site = Site::with(&["fixture"]);
    let line = "--target sm_80 -- ./fixture needs-sms:10 scale:1";
    site.tool(line).ok().says("serves every sm_80 card");
    site.tool(&format!("check {line}")).ok();
}

#[test]
fn gtx_cards_get_a_bundle_of_their_own() {
    let site = frozen("sm_75", "scale:1");
    site.write("gtx.toml", "name = 'NVIDIA GeForce GTX 1660'\narch = 7.5\nsms = 40\n");
    site.on("gtx.toml", "./fixture scale:1").run().warns(&[]);
    let used = site.report().bundles.into_iter().find(|bundle| bundle.used == 1).unwrap();
    assert!(used.path.ends_with("sm_75-gtx.fkb"));
    site.tool("run --target sm_75,l4 -- ./fixture cuda:1 sm-count").ok().says("[58, ");
}

#[test]
fn a_slice_of_a_card_is_told_the_true_cause() {
    let site = frozen("sm_80", "scale:1 sm-count");
    site.write("mig.toml", "name = 'NVIDIA A100 MIG 1g.5gb'\narch = 'sm_80'\nsms = 13\n");
    site.on("mig.toml", "./fixture sm-count").run().warns(&["depend on the number of SMs"]);
    site.on("mig.toml", "freeze-kernels doctor ./fixture").run().says("targets --attached");

    site.tool("--target sm_80 -- ./fixture scale:1").ok();
    site.on("mig.toml", "./fixture scale:2").run().warns(&["did not launch it"]);
}

#[test]
fn a_refused_cubin_gives_way_to_its_ptx() {
    let site = frozen("a10g", "many:3");
    site.disguise_driver();
    let mut command = site.on("a10g", "./fixture many:3");
    command.env(REFUSES_CUBINS, "200").env("FROZEN_KERNELS_CACHE", "cache");
    command.run().warns(&["refused a cubin (error 200)"]).says("[0, 3, 6, 9]");
    let report = site.report();
    assert_eq!([report.bundle, report.disk, report.driver.ptx], [3, 0, 3]);
}

#[test]
fn a_refusal_that_is_not_the_cubins_fault_names_its_cause() {
    let site = frozen("a10g", "scale:1");
    for (status, cause) in [("700", "earlier kernel used an illegal address"), ("2", "no memory")] {
        let outcome = site.on("a10g", "./fixture scale:1").env(REFUSES_CUBINS, status).run();
        assert!(!outcome.warns(&[cause]).stderr.contains("ptxas"));
    }
}

#[test]
fn a_damaged_cubin_gives_way_to_another_bundles() {
    let site = frozen("a10g,sm_86", "scale:1");
    crate::damage(&site.path("fixture.kernels/a10g.fkb"), |_, kernel| kernel.machine.unwrap().blob);
    site.on("a10g", "./fixture scale:1").run().warns(&["a10g.fkb is damaged"]);
    assert_eq!((site.report().paid, site.journal().cubins), (0, 1));
}

#[test]
fn a_refused_cubin_whose_ptx_is_too_new_is_compiled() {
    let site = Site::with(&["fixture"]);
    site.tool("--target a10g --driver 12.8 -- ./fixture scale:2").ok();
    site.disguise_driver();
    let mut command = site.on("a10g@12.0", "./fixture scale:2");
    command.env(REFUSES_CUBINS, "209").run().ok().says("[0, 2, 4, 6]").says("error 209");
    assert_eq!(site.origins(), [0, 0, 1]);
}

#[test]
fn machine_code_can_be_turned_off() {
    let site = frozen("a10g", "many:3");
    site.on("a10g", "./fixture many:3")
        .env("FROZEN_KERNELS_MACHINE_CODE", "OFF\r")
        .run()
        .warns(&[]);
    let journal = site.journal();
    assert_eq!((site.origins(), journal.cubins, journal.ptx), ([3, 0, 0], 0, 3));

    site.tool("--target vulkan -- ./fixture vulkan scale:1").ok();
    let mut vulkan = site.command("./fixture vulkan scale:1");
    vulkan.env("FROZEN_KERNELS_MACHINE_CODE", "off").run().warns(&[]);
    let report = site.report();
    assert_eq!((report.bundle, report.driver.linked), (1, 0));
}

#[test]
fn a_real_drivers_timings_are_kept_and_a_missing_call_panics() {
    let site = Site::with(&["fixture"]);
    site.disguise_driver();
    let tune = || site.on("a10g", "./fixture tune").env("FROZEN_KERNELS_CACHE", "cache").run();
    for expected in [(1, 0), (0, 1)] {
        tune().ok();
        let tuning = site.report().tuning;
        assert_eq!((tuning.measured, tuning.reused), expected);
    }
    // CubeCL survives the panic, which is why `check` cannot go by the exit code.
    site.hide_from_driver(&["cuEventElapsedTime"]);
    site.on("a10g", "./fixture tune").run().ok().says("panicked").says("cuEventElapsedTime");
}

#[test]
fn a_driver_has_only_the_calls_of_its_version() {
    let (site, line) = (Site::with(&["fixture"]), "--target a10g -- ./fixture scale:1 time-as-13");
    let cure = "CUDARC_CUDA_VERSION=12080";
    site.tool(line).ok().says("on drivers for CUDA 12.8 and later").says(cure);
    let bundle = &site.tool(&format!("--json {line}")).ok().json()["bundles"][0];
    assert_eq!([&bundle["oldest_driver"], &bundle["program_oldest_driver"]], ["12.0", "12.8"]);
    for command in ["check", "run"] {
        let outcome = site.tool(&format!("{command} --json {line}")).ok().says(cure);
        assert_eq!(outcome.json()["program_oldest_driver"], "12.8");
    }
    for command in ["", "check"] {
        site.tool(&format!("{command} --driver 12.2 {line}")).exits(1).says(cure);
    }
    site.tool(&format!("run --driver 12.2 {line}")).exits(101).says("no cuEventElapsedTime_v2");
    assert!(!site.tool(&format!("check --driver 12.8 {line}")).ok().stderr.contains(cure));
}

#[test]
fn our_own_programs_tune_on_the_oldest_driver() {
    frozen("a10g", "tune").tool("check --target a10g --driver 12.0 -- ./fixture tune").ok();
}

#[test]
fn the_cpp_compiler_is_refused_by_name() {
    let site = Site::with(&["fixture"]);
    for command in ["", "check"] {
        let line = format!("{command} --target a10g -- ./fixture open-cpp-table scale:1");
        site.tool(&line).exits(1).says("`cuda-cpp` feature");
    }
    site.on("a10g", "./fixture open-cpp-table scale:2").run().ok().says("`cuda-cpp` feature");
}

#[test]
fn the_toolkits_stub_is_named() {
    let site = frozen("a10g", "scale:1");
    site.write("stubs/stub.c", "int cuInit(int flags) { return 34; }\n");
    site.command("cc -shared -fPIC -o stubs/libcuda.so stubs/stub.c").run().ok();
    for line in ["doctor ./fixture", "--target cuda -- ./fixture"] {
        let mut tool = site.command(&format!("freeze-kernels {line}"));
        tool.env("LD_LIBRARY_PATH", site.path("stubs")).run().exits(1).says("the toolkit's stub");
    }
}

#[test]
fn an_observer_of_the_programs_own_costs_only_time() {
    let site = frozen("a10g", "scale:2");
    let outcome = site.on("a10g", "./fixture observe scale:2").run();
    outcome.warns(&["its launch was not seen"]).says("[0, 2, 4, 6]");
    assert_eq!(site.report().misses[0].reason, Reason::NotRecorded);
    site.on("a10g", "./fixture scale:2 observe scale:2").run().warns(&[]);
}

#[test]
fn a_switch_of_environment_is_reported() {
    let outcome = frozen("a10g", "many:2").on("a10g", "./fixture scale:1 switch scale:2").run();
    outcome.warns(&["switched CubeCL's environment"]).says("[0, 2, 4, 6]");
}
