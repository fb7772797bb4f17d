//! Kernels that look at their card while they compile.

use crate::frozen;
use frozen_kernels_host::report::Reason;
use frozen_kernels_tests::{CUBECL, Run, Site};
use rand::prelude::*;

/// What the fixture prints as `card` with no runtime.
fn by_jit(site: &Site, card: &str, steps: &str) -> String {
    site.on(card, &format!("./fixture {steps}")).env("FIXTURE_SETUP", "none").run().ok().stdout
}

/// Asserts that the runtime changes no result, and gives the kernels that came from bundles.
#[track_caller]
fn hits(site: &Site, card: &str, steps: &str) -> u64 {
    let frozen = site.on(card, &format!("./fixture {steps}")).run().ok().stdout;
    assert_eq!(frozen, by_jit(site, card, steps), "as {card}: {steps}");
    site.report().bundle
}

fn describe_card(site: &Site, name: &str, arch: &str, sms: u32, memory_mib: u32) -> &'static str {
    let fields =
        format!("name = {name:?}\narch = {arch:?}\nsms = {sms}\nmemory_mib = {memory_mib}");
    site.write("card.toml", fields);
    "card.toml"
}

#[test]
fn a_kernel_that_singles_out_one_card_gets_that_cards_code() {
    let (steps, site) = ("card:sms-are=82 scale:1", Site::with(&["fixture"]));
    site.tool(&format!("--target sm_86 -- ./fixture {steps}")).ok();
    assert!(by_jit(&site, "rtx3090", steps).starts_with("[1, "));
    assert_eq!([hits(&site, "rtx3090", steps), hits(&site, "a10", steps)], [2, 2]);
    assert_eq!(hits(&site, describe_card(&site, "Other", "sm_86", 83, 8192), steps), 1);
    site.tool(&format!("check --target sm_86 -- ./fixture {steps}")).ok();
}

#[test]
fn a_kernel_that_reads_the_memory_is_left_to_jit_with_its_reason() {
    for target in ["sm_90", "h100"] {
        let (site, line) =
            (Site::with(&["fixture"]), format!("-t {target} -- ./fixture card:page"));
        site.tool(&line).ok().says("leaves answer to JIT").says("memory size");
        site.on("h200", "./fixture card:page").run().warns(&["memory size"]).says("[34, ");
        assert_eq!(site.report().misses[0].reason, Reason::DependsOnCard);
        site.tool(&format!("check {line}")).exits(1).says("depends on the card");
    }
}

#[test]
fn a_kernel_that_reads_the_name_serves_the_cards_of_that_name() {
    let steps = "card:name-has=H200";
    let site = frozen("h100", steps);
    assert_eq!([hits(&site, "h100", steps), hits(&site, "h200", steps)], [1, 0]);
    let site = frozen("sm_90", steps);
    assert_eq!(["h100", "h200", "h200-nvl"].map(|card| hits(&site, card, steps)), [1; 3]);
    assert_eq!(hits(&site, describe_card(&site, "H200 X", "sm_90", 132, 8192), steps), 0);
}

#[test]
fn a_kernel_that_reads_the_l2_cache_serves_the_cards_with_that_size() {
    let site = frozen("h100", "card:l2");
    // CubeCL 0.11 does not ask the driver for it.
    let is_read = std::env::var_os(CUBECL).is_some();
    assert_eq!(hits(&site, "h100", "card:l2"), 1);
    assert_eq!(hits(&site, "h200", "card:l2"), u64::from(!is_read));
}

#[test]
fn a_kernel_that_reads_its_cards_address_is_compiled_for_each() {
    let site = frozen("a10g", "card:bus");
    assert_eq!(hits(&site, "a10g,a10g", "cuda:1 card:bus"), 0);
}

#[test]
fn a_freeze_on_the_card_serves_cards_with_the_same_memory() {
    let (site, steps) = (crate::with_real_driver(), "card:page card:warps=2");
    let card = describe_card(&site, "Card", "sm_86", 80, 24000);
    site.on(card, &format!("freeze-kernels --target cuda -- ./fixture {steps}")).run().ok();
    assert_eq!(hits(&site, card, steps), 2);
    assert_eq!(hits(&site, describe_card(&site, "Card", "sm_86", 80, 48000), steps), 1);
}

#[test]
fn a_freeze_on_unlike_cards_says_which_to_choose() {
    let site = crate::with_real_driver();
    let mut freeze = site.on("a10,a10g", "freeze-kernels --target cuda -- ./fixture scale:1");
    freeze.run().exits(1).says("CUDA_VISIBLE_DEVICES");
}

#[test]
fn the_disk_cache_and_its_export_serve_only_the_very_same_card() {
    let site = Site::with(&["fixture"]);
    let cached = |card: &str| {
        let mut command = site.on(card, "./fixture card:page");
        let printed = command.env("FROZEN_KERNELS_CACHE", "cache").run().ok().stdout;
        assert_eq!(printed, by_jit(&site, card, "card:page"));
        site.report().disk
    };
    assert_eq!([cached("h100"), cached("h100")], [0, 1]);
    site.tool("cache export --dir cache -- ./fixture").ok();
    assert_eq!([hits(&site, "h100", "card:page"), hits(&site, "h200", "card:page")], [1, 0]);
    let other_host = describe_card(&site, "NVIDIA H100 80GB HBM3", "sm_90", 132, 40000);
    assert_eq!([cached("h200"), cached(other_host), cached(other_host)], [0, 0, 1]);
}

#[test]
fn a_radeons_kernel_that_reads_the_name_stays_with_its_card() {
    let site = frozen("rx6800", "vulkan card:name-length card:warps=1");
    let line = "run --json --target rx6900xt -- ./fixture vulkan card:name-length card:warps=1";
    let report = site.tool(line).json();
    assert_eq!([&report["bundle"], &report["jit"]], [1, 1]);
}

#[test]
fn unlike_cards_get_their_own_code_beside_an_observer_of_the_programs() {
    let site = Site::with(&["fixture"]);
    for before in ["observe", "scale:1 observe"] {
        let steps = format!("{before} cuda:0 sm-count cuda:1 sm-count cuda:0 min-sms");
        let outcome = site.tool(&format!("run --target a10g,rtx3090 -- ./fixture {steps}")).ok();
        let outcome = outcome.says("[80, 80, 80, 80]\n[82, 82, 82, 82]\n[64, ");
        assert!(!outcome.stderr.contains("never called"), "{}", outcome.stderr);
    }
}

#[test]
fn drawn_kernels_give_what_jit_gives_on_every_card() {
    const BUILT_IN: [(&str, u32); 4] =
        [("a10", 72), ("rtx3090", 82), ("a40", 84), ("rtx-a6000", 84)];
    const BLIND: &str = "card:warps=3 scale:2 tangent";
    for (seed, target) in (0..).zip(["sm_86", "a40", "rtx3090,a10", "sm_86"]) {
        let mut random = StdRng::seed_from_u64(seed);
        let mut sms = || match random.random() {
            true => BUILT_IN.choose(&mut random).unwrap().1,
            false => random.random_range(4..120),
        };
        let (equal, threshold, other_sms) = (sms(), sms(), [sms(), sms()]);
        let word = ["RTX", "A40", "GeForce", "Laptop"].choose(&mut random).unwrap();
        let mut questions = [
            format!("sms-are={equal}"),
            format!("sms-exceed={threshold}"),
            format!("sms-modulo={}", random.random_range(2..12)),
            format!("memory-exceeds={}", random.random_range(8..48)),
            format!("name-has={word}"),
            "name-length".into(),
            "page".into(),
        ];
        questions.shuffle(&mut random);
        let asked = Vec::from_iter(questions[..5].iter().map(|it| format!("card:{it}"))).join(" ");
        let site = frozen(target, &format!("{asked} {BLIND}"));

        let compare = |card: &str, is_served: bool| {
            hits(&site, card, &asked);
            assert_eq!(
                hits(&site, card, BLIND),
                if is_served { 3 } else { 0 },
                "{target} as {card}"
            );
        };
        let serves = |sms| {
            target == "sm_86" || BUILT_IN.iter().any(|it| it.1 == sms && target.contains(it.0))
        };
        BUILT_IN.into_iter().for_each(|(card, sms)| compare(card, serves(sms)));
        for sms in other_sms.into_iter().chain([equal]) {
            let memory = random.random_range(4..64) << 10;
            compare(describe_card(&site, &format!("A {word}"), "sm_86", sms, memory), serves(sms));
        }
    }
}
