//! Programs that use CubeCL's autotuner.

use crate::frozen;
use frozen_kernels_bundle::{Bundle, CardSet, Kind, Manifest, Tuning, Verdict, Writer};
use frozen_kernels_host::cache::Cache;
use frozen_kernels_tests::{Run, Site};
use std::collections::HashSet;

#[test]
fn a_bundle_holds_whichever_candidate_wins() {
    let site = frozen("sm_86", "tune");
    let inspected = site.tool("inspect --json fixture.kernels/sm_86.fkb").json();
    assert_eq!(
        (inspected["kernels"].as_array().unwrap().len(), &inspected["rejected"]),
        (8, &1.into())
    );
    site.tool("check --target a10,a2,a40 -- ./fixture tune").ok().says("in 12 runs");
    site.tool("check --target a10,a2,a40 --seed 11,12,13,14,15,16,17,18,19,20 -- ./fixture tune")
        .ok()
        .says("in 30 runs");
    site.on("a10g", "./fixture tune").env("FROZEN_KERNELS_STRICT", "1").run().warns(&[]);
}

#[test]
fn seeds_make_different_candidates_win() {
    let site = frozen("a10g", "scale:1000 scale:1001 scale:1002 scale:1003");
    let winner = |seed| {
        let checked = site
            .tool(&format!("check --json --target a10g --seed {seed} -- ./fixture tune"))
            .exits(1)
            .json();
        checked["misses"][0]["nearest"]["differences"][0]
            .as_str()
            .unwrap()
            .rsplit(' ')
            .next()
            .unwrap()
            .to_owned()
    };
    assert!((1..=12).map(winner).collect::<HashSet<_>>().len() > 1);
    assert_eq!(winner(3), winner(3));
}

#[test]
fn made_up_timings_reach_neither_a_bundle_nor_the_cache() {
    let site = frozen("a10g", "tune");
    let bundle = Bundle::open(&site.path("fixture.kernels/a10g.fkb")).unwrap();
    assert_eq!(bundle.entries(Kind::TUNING).count(), 0);
    for _ in 0..2 {
        site.on("a10g", "./fixture tune").env("FROZEN_KERNELS_CACHE", "cache").run().ok();
        let tuning = site.report().tuning;
        assert_eq!((tuning.measured, tuning.reused), (1, 0));
    }
    assert!(Cache::new(site.path("cache"), 0).tunings(&bundle.manifest().build).is_empty());
    // Nor when the stand-in poses as the attached card.
    let frozen =
        site.on("a10g", "freeze-kernels --json --target cuda -- ./fixture tune").run().ok().json();
    assert_eq!(frozen["bundles"][0]["tunings"], 0);
}

/// A real result from the Vulkan device, made out to be an H200's under CUDA 12.8.
fn planted(site: &Site) -> (Manifest, Tuning) {
    site.tool("--target h200 --driver 12.8 -- ./fixture tune").ok();
    let mut manifest =
        Bundle::open(&site.path("fixture.kernels/h200.fkb")).unwrap().manifest().clone();
    if let frozen_kernels_bundle::Platform::Cuda(platform) = &mut manifest.platform {
        (platform.ptxas, platform.oldest_driver) = (None, "12.8".parse().unwrap());
    }
    site.command("./fixture vulkan tune").env("FROZEN_KERNELS_CACHE", "real").run().ok();
    let (_, real) = Cache::new(site.path("real"), 0).tunings(&manifest.build).remove(0);
    let card = match manifest.cubecl.starts_with("0.11.") {
        true => "device-0-0-cuda",
        false => "layout-v1/cuda_ptx-sm90_NVIDIA-H200_par132",
    };
    let table = format!("autotune/{}/{card}/fixture-race", manifest.cubecl);
    (manifest, Tuning { table, verdict: Verdict::Race { winner: 2, viable: vec![] }, ..real })
}

#[test]
fn one_cards_tuning_is_never_used_on_another() {
    let site = Site::with(&["fixture"]);
    let (manifest, tuning) = planted(&site);
    let reuses = |card, cache| {
        site.on(card, "./fixture tune").env("FROZEN_KERNELS_CACHE", cache).run().ok();
        let report = site.report();
        assert_eq!((report.tuning.reused + report.tuning.measured, report.jit), (1, 0));
        report.bundle == 1
    };
    // The H100 has the same architecture and SM count, and so takes the same kernels.
    Cache::new(site.path("cache"), u64::MAX).put_tuning(&manifest, tuning.clone()).unwrap();
    assert_eq!(
        ["h200@12.8", "h200@13.0", "h100@12.8"].map(|card| reuses(card, "cache")),
        [true, false, false]
    );

    let mut writer = Writer::new(manifest);
    writer.add_tuning(CardSet::only(0), tuning);
    writer.save(&site.path("fixture.kernels/tuning.fkb")).unwrap();
    assert_eq!(
        ["h200@12.8", "h200@13.0", "h100@12.8"].map(|card| reuses(card, "off")),
        [true, true, false]
    );
}

#[test]
fn a_real_device_tunes_once() {
    let site = Site::with(&["fixture"]);
    let run = |cache| {
        let outcome =
            site.command("./fixture vulkan tune").env("FROZEN_KERNELS_CACHE", cache).run().ok();
        let report = site.report();
        (report.tuning.measured, report.jit, outcome.stdout)
    };
    let (measured, _, output) = run("cache");
    assert_eq!((measured, run("cache")), (1, (0, 0, output)));

    site.tool("--target vulkan -- ./fixture vulkan tune").ok().says("5 kernels, 1 tuning result");
    assert!(matches!(run("off"), (0, 0, _)));
    site.tool("--target vulkan --prune -- ./fixture vulkan tune")
        .ok()
        .says("1 kernel, 1 tuning result");
    assert!(matches!(run("off"), (0, 0, _)));
    site.tool("check --target vulkan -- ./fixture vulkan tune").ok();
}

#[test]
fn an_export_takes_the_winners_of_the_newest_driver() {
    let site = Site::with(&["fixture"]);
    let (mut manifest, tuning) = planted(&site);
    site.on("h200", "./fixture scale:1").env("FROZEN_KERNELS_CACHE", "cache").run().ok();
    let cache = Cache::new(site.path("cache"), u64::MAX);
    manifest.target = "cuda-nvidia-h200".into();
    for (winner, driver) in (0..).zip(["12.0", "12.2", "12.4", "12.6", "12.8", "12.9", "13.0"]) {
        if let frozen_kernels_bundle::Platform::Cuda(platform) = &mut manifest.platform {
            platform.oldest_driver = driver.parse().unwrap();
        }
        let verdict = Verdict::Race { winner, viable: vec![] };
        cache.put_tuning(&manifest, Tuning { verdict: verdict.clone(), ..tuning.clone() }).unwrap();
        site.tool("cache --dir cache export --out exported -- ./fixture").ok();
        let bundle = Bundle::open(&site.path("exported/cuda-nvidia-h200.fkb")).unwrap();
        let entry = bundle.entries(Kind::TUNING).next().unwrap();
        assert_eq!(bundle.tuning(&entry).unwrap().verdict, verdict, "after {driver}");
    }
}
