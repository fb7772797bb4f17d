//! AMD's cards under HIP. The stand-in executes nothing there, so these look at the code that it is handed.

use crate::{embedded, frozen, profiled, rewrite, with_real_driver};
use frozen_kernels_bundle::{Bundle, Platform};
use frozen_kernels_host::report::Reason;
use frozen_kernels_tests::{CodeObjects, Run, Site, files_below, freezes_for_hip, variable};
use std::process::Command;

const LIBRARIES: &str = "CUBECL_ROCM_DEVICE_LIB_PATH";

fn by_jit(site: &Site, cards: &str, steps: &str) -> CodeObjects {
    // That step waits for the runtime.
    let steps = steps.replace("quiet", "");
    site.code_objects(site.on(cards, &format!("./fixture {steps}")).env("FIXTURE_SETUP", "none"))
}

/// Asserts that the runtime changes no code, and gives the kernels that came from bundles.
#[track_caller]
fn hits(site: &Site, cards: &str, steps: &str) -> u64 {
    let handed = site.code_objects(&mut site.on(cards, &format!("./fixture {steps}")));
    let report = site.report();
    assert!(!handed.is_empty() && handed == by_jit(site, cards, steps), "as {cards}: {steps}");
    report.bundles.iter().map(|bundle| bundle.used).sum()
}

fn describe_card(site: &Site, name: &str, arch: &str, sms: u32) -> &'static str {
    site.write("card.toml", format!("name = {name:?}\r\narch = {arch:?}\r\nsms = {sms}\r\n"));
    "card.toml"
}

#[test]
fn vadd_freezes_to_the_bytes_that_jit_gives() {
    let site = Site::with(&["vadd"]);
    for arch in ["gfx942", "gfx90a", "gfx1100"] {
        assert_eq!(freezes_for_hip(&site, arch, "", "./vadd"), 1);
    }
    let first = site.read("vadd.kernels/gfx942.fkb");
    site.tool("--target gfx942 -- ./vadd")
        .ok()
        .says("serves every gfx942 card")
        .says("neither compiles");
    assert!(first == site.read("vadd.kernels/gfx942.fkb"), "a freeze is reproducible");
}

#[test]
fn every_architecture_has_the_number_that_llvm_gives_it() {
    let site = Site::with(&["fixture"]);
    let has_vega = std::env::var_os(frozen_kernels_tests::CUBECL).is_some();
    for arch in frozen_kernels_bundle::hip::Arch::known().skip(if has_vega { 0 } else { 6 }) {
        let arch = &arch.to_string();
        site.assert_llvm_accepts(&by_jit(&site, arch, "tangent").pop_first().unwrap().1, arch);
    }
}

#[test]
fn a_result_is_never_claimed() {
    let site = Site::with(&["fixture"]);
    let freeze = |steps| site.tool(&format!("--target mi300x -- ./fixture {steps}"));
    assert!(!freeze("unread:3").ok().stderr.contains("warning"));
    site.tool("run --target mi300x -- ./fixture unread:3").ok().says("1 from bundles");
    freeze("self-test:1").exits(1).says("note: the program reads results back");
    freeze("stand-in scale:3 graph:2").ok().says("stand-in: true").says("computes none");
    site.tool("run --target mi300x -- ./fixture scale:3").exits(1).says("were not computed");
}

#[test]
fn one_architectures_code_never_reaches_another() {
    let site = frozen("mi300x", "scale:1");
    site.on("mi210", "./fixture scale:1").run().warns(&["Freeze with --target gfx90a"]);
    assert_eq!(site.report().misses[0].reason, Reason::OtherArchitecture);
    assert_eq!(hits(&site, "mi210,mi300x", "hip:0 scale:1 hip:1 scale:1"), 1);

    // Not even from a bundle that names the wrong one.
    let relabel = |manifest: &mut frozen_kernels_bundle::Manifest| {
        let Platform::Hip(platform) = &mut manifest.platform else { panic!() };
        (platform.arch, platform.cards[0].sm_count) = ("gfx90a".parse().unwrap(), 104);
    };
    rewrite(&site.path("fixture.kernels/mi300x.fkb"), relabel, |_, kernel| Some(kernel));
    site.on("mi210", "./fixture scale:1").run().ok().says("code for another architecture");
    assert_eq!((site.origins(), site.journal().refused.len()), ([0, 0, 1], 0));
}

#[test]
fn unlike_cards_in_one_process_each_get_their_own_code() {
    let site = frozen("mi300x,mi300a", "sm-count");
    let steps = "hip:1 sm-count hip:0 sm-count quiet min-sms hip:2 sm-count min-sms hip:1 min-sms";
    assert_eq!(hits(&site, "mi300a,mi300x,mi300x-cpx", steps), 2);
    let codes = by_jit(&site, "mi300a,mi300x", "hip:0 sm-count hip:1 sm-count");
    let [first, second] = &Vec::from_iter(codes.into_values())[..] else { panic!() };
    assert!(first != second);
}

#[test]
fn a_card_gets_its_kernels_and_winners_in_every_mode() {
    let site = Site::with(&["fixture"]);
    site.tool("--target gfx90a --tuning fixed -- ./fixture tune sm-count card:name-has=MI").ok();
    for modes in [":sramecc+:xnack+", ":SRAMECC-:XNACK-"] {
        let card = describe_card(&site, "AMD Instinct MI210", &format!("gfx90a{modes}"), 104);
        site.on(card, "./fixture tune sm-count").run().warns(&[]);
        assert_eq!(site.report().paid, 0);
        // A kernel that reads the name may read the modes too.
        assert_eq!(hits(&site, card, "card:name-has=MI"), 0);
    }
    assert_eq!(hits(&site, describe_card(&site, "Other", "gfx90a", 7), "sm-count"), 0);
    describe_card(&site, "Other", "gfx1100:xnack+", 7);
    site.tool("--target card.toml -- ./fixture scale:1").exits(2).says("no such modes");
}

#[test]
fn a_miss_is_explained_kept_and_shared() {
    let site = frozen("mi300x", "scale:1");
    site.disguise_driver();
    let with_cache =
        |mut command: Command, name: &str| command.env("FROZEN_KERNELS_CACHE", name).run();
    let start = |cache| with_cache(site.on("mi300x", "./fixture scale:1 scale:2 tune"), cache);
    start("first").ok().says("now 2");
    assert_eq!(site.report().tuning.races, 1);
    for replica in ["first", "second"] {
        with_cache(site.on("mi300x", "freeze-kernels sync store -- ./fixture"), replica).ok();
    }
    start("second").warns(&[]);
    let report = site.report();
    assert!(report.bundle == 1 && report.disk >= 2 && report.paid == 0, "{report:?}");

    crate::damage(&site.path("fixture.kernels/mi300x.fkb"), |_, kernel| kernel.portable.blob);
    site.on("mi300x", "./fixture scale:1").run().warns(&["is damaged"]);
    site.on("mi300x", "./fixture scale:2")
        .env("FROZEN_KERNELS_STRICT", "1")
        .run()
        .exits(1)
        .says("no bundle holds");
}

#[test]
fn what_is_compiled_beside_a_card_of_another_generation_serves_no_other_process() {
    let site = Site::with(&["fixture"]);
    let from_disk = |cards, steps: &str| {
        site.on(cards, &format!("./fixture {steps}"))
            .env("FROZEN_KERNELS_CACHE", "cache")
            .run()
            .ok();
        site.report().disk
    };
    from_disk("gfx1100,gfx1201", "hip:0 scale:1 hip:1 scale:2");
    assert_eq!([(); 2].map(|()| from_disk("gfx1201,gfx1100", "scale:2")), [0, 1]);
    site.disguise_driver();
    let freeze = "freeze-kernels --target hip -- ./fixture hip:0 scale:1 hip:1 scale:2";
    site.on("gfx1100,gfx1201", freeze).run().exits(1).says("RDNA 4");
}

#[test]
fn a_miss_compiles_with_the_shipped_device_libraries() {
    for (site, home) in [
        (frozen("mi300x", "scale:1"), "fixture.kernels"),
        (embedded("mi300x", "scale:1"), "fixture"),
    ] {
        let handed =
            site.code_objects(site.on("mi300x", "./fixture tangent").env_remove(LIBRARIES));
        assert!(handed.len() == 1 && handed == by_jit(&site, "mi300x", "tangent"));
        site.tool(&format!("verify {home}")).ok().says("rocm-device-libs-");
    }
    let site = frozen("mi300x", "scale:1");
    let files = files_below(&site.path("fixture.kernels"));
    let licence = files.iter().find(|file| file.ends_with("License.txt")).unwrap();
    assert!(std::fs::read_to_string(licence).unwrap().contains("Advanced Micro Devices"));
    site.tool("--target mi300x --no-libdevice -- ./fixture scale:1").ok();
    assert_eq!(files_below(&site.path("fixture.kernels")).len(), 1);
}

#[test]
fn the_device_libraries_are_found_in_rocm_or_else_asked_for() {
    let site = Site::with(&["fixture"]);
    let tool = |command| {
        let mut tool =
            site.command(&format!("freeze-kernels {command} -t mi300x -- ./fixture tangent"));
        tool.env_remove(LIBRARIES).env("ROCM_PATH", site.path("rocm")).run()
    };
    tool("").exits(1).says("Install the package rocm-device-libs");
    site.write("rocm/amdgcn/other", "");
    std::os::unix::fs::symlink(variable(LIBRARIES), site.path("rocm/amdgcn/bitcode")).unwrap();
    tool("run").says("1 compiled");
    tool("").ok().says("1 kernel");
}

#[test]
fn ranges_servers_and_races_are_frozen() {
    let site = Site::with(&["fixture"]);
    let server = |command| {
        let mut tool =
            site.command(&format!("freeze-kernels {command} -t mi300x --vary n=1..9 --client"));
        tool.args(["./fixture ask:{port}={n}", "--", "./fixture", "listen:{port}", "serve:tuned"])
            .run()
    };
    server("").ok().says("all 9 values");
    server("check").ok();
    site.tool("--target mi300x -- ./fixture tune").ok().says("8 kernels");
    site.tool("check --target mi300x --seed 5,6,7,8,9 -- ./fixture tune").ok().says("in 5 runs");
}

#[test]
fn a_profile_settles_the_races_of_its_card_in_every_mode() {
    let site = profiled("mi300x", "tune");
    site.change_build_id("fixture");
    site.tool("--target gfx942 --profile-use card.profile -- ./fixture tune")
        .ok()
        .says("MI300X (gfx942, 304 SMs): the profile settles 1 of 1 race");
    let other_mode = describe_card(&site, "AMD Instinct MI300X", "gfx942:sramecc+:xnack+", 304);
    for (card, races) in [("mi300x", 0), (other_mode, 0), ("mi300a", 1)] {
        site.on(card, "./fixture tune").run().warns(&[]);
        assert_eq!((site.report().tuning.races, card), (races, card));
    }
}

#[test]
fn an_attached_card_is_frozen_described_and_diagnosed() {
    let site = with_real_driver();
    site.tool("--target hip -- ./fixture tune").exits(1).says("--target gfx942");
    let tool = |card, line: &str| site.on(card, &format!("freeze-kernels {line}")).run();
    tool("mi210", "--target hip -- ./fixture tune").ok().says("hip-amd-instinct-mi210.fkb");
    tool("mi210", "check --target hip --deny-tuning -- ./fixture tune").ok();
    tool("mi210", "doctor ./fixture").ok().says("as machine code, for gfx90a");
    tool("mi300x", "doctor ./fixture").exits(1).says("Freeze with --target gfx942");

    site.write("card.toml", tool("gfx1100", "targets --attached").ok().stdout);
    site.tool("--target card.toml -- ./fixture sm-count").ok();
    assert_eq!(hits(&site, "gfx1100", "sm-count"), 1);
}

#[test]
fn inspect_shows_the_format_registers_and_spills() {
    let site = frozen("mi300x,a10g", "tangent");
    let shown = site.tool("inspect --json fixture.kernels/mi300x.fkb").ok().json();
    let kernel = &shown["kernels"][0];
    site.tool(&format!(
        "inspect fixture.kernels --hsaco {} -o k.hsaco",
        kernel["name"].as_str().unwrap()
    ))
    .ok();
    let notes = site.command("llvm-readelf-22 --notes k.hsaco").run().ok().stdout.replace(' ', "");
    assert!(notes.contains(&format!(".vgpr_count:{}\n", kernel["registers"])), "{notes}");
    assert_eq!((&shown["format_version"], &kernel["spills"]), (&2.into(), &0.into()));
    assert_eq!(site.read("fixture.kernels/a10g.fkb")[8], 1);
    Bundle::open(&site.path("fixture.kernels/mi300x.fkb")).unwrap().verify().unwrap();
    for card in ["mi300x", "a10g"] {
        site.on(card, "./fixture tangent").run().warns(&[]);
    }
}

#[test]
fn a_program_that_does_not_fit_its_target_is_told_why() {
    let site = Site::with(&["fixture"]);
    let freeze =
        |target, steps| site.tool(&format!("--target {target} -- ./fixture {steps}")).exits(1);
    freeze("mi300x", "open-cpp-table:hip scale:1").says("`hip-cpp`");
    freeze("a10g", "hip:0 scale:1").says("It opens a HIP device");
    freeze("mi300x", "cuda:0 scale:1").says("It opens a CUDA device");
}
