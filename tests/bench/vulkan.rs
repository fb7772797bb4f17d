//! Starts on Vulkan: on lavapipe, and as a Radeon.

use crate::measure::{Goal::*, *};
use frozen_kernels_tests::{Run, Site};
use std::process::Command;

const LINE: &str = "./fixture denoise --device vulkan";

pub fn measure() {
    let site = Site::with(&["fixture"]);
    // The driver's default cache is below the home folder, so a new home is an empty cache.
    let at_home = |home: &str, setup: &str| {
        let mut command = site.command(LINE);
        command.env("HOME", site.path(home)).env("FIXTURE_SETUP", setup);
        command
    };
    site.tool(&format!("--target vulkan -- {LINE}")).ok();
    make_peer(&site, |line| site.command(line), LINE);
    let jit = seconds(&mut at_home("first", "none"));
    let peer = seconds(&mut at_home("second", "peer:peer.db"));
    let peer_again = seconds(&mut at_home("second", "peer:peer.db"));
    let frozen = || {
        let _ = std::fs::remove_dir_all(site.path("third"));
        all_from(Origin::Bundle, &site, &mut at_home("third", ""))
    };
    let [warm, ours] = medians(5, [&|| seconds(&mut at_home("home", "peer:warm.db")), &frozen]);
    figure("JIT", jit, "s");
    figure("CubeCL's bundle", peer, "s");
    figure("The same again, with the driver's cache filled", peer_again, "s");
    figure("Every cache warm", warm, "s");
    figure("Frozen", ours, "s");
    target("Faster than JIT", jit / ours, "x", AtLeast(8.0));
    target("Faster than CubeCL's bundle", peer / ours, "x", AtLeast(4.0));
    target("Against every cache warm", ours / warm, "x", AtMost(1.2));
    after_an_update(&site);
}

/// Mesa's cache goes by the number of cores, so with one it is another driver to the bundle. Each
/// contender has had its first start, and has the default disk cache.
fn after_an_update(site: &Site) {
    let start = |home: &str, bundles: &str| {
        let mut command = site.command(&format!("taskset -c 0 {LINE}"));
        command.env("HOME", site.path(home)).env("FROZEN_KERNELS_PATH", bundles);
        std::fs::create_dir_all(site.path(home)).unwrap();
        seconds(command.env_remove("FROZEN_KERNELS_CACHE"))
    };
    let contenders: [&dyn Fn() -> f64; 2] =
        [&|| start("bare", "none"), &|| start("stale", "fixture.kernels")];
    medians(2, contenders);
    assert!(site.report().driver.lost.is_some(), "this needs two cores");
    let [without, with] = medians(5, contenders);
    figure("A later start after a driver update, with no bundle", without, "s");
    target("With the stale bundle, against that", with / without, "x", AtMost(1.0));
}

pub fn measure_radeon() {
    let site = Site::with(&["fixture"]);
    // The tool's own time is left out: a script stands between it and the program.
    site.script("timed", "a=$(date +%s%N); \"$@\" && echo $(($(date +%s%N) - a)) >took");
    // `run` exits with 1, since the program reads results that no Radeon computed.
    let run = "freeze-kernels run --target rx6800 -- ./timed env -u FROZEN_KERNELS_SESSION";
    site.script("as-radeon", &format!("rm -f took; {run} \"$@\"; [ -e took ]"));
    let as_radeon = |line: &str| {
        let mut command = site.command(&format!("./as-radeon {line}"));
        command.env("HOME", tempfile::tempdir_in(site.path("tmp")).unwrap().keep());
        command
    };
    let took = |command: &mut Command| {
        command.run().ok();
        String::from_utf8(site.read("took")).unwrap().trim().parse::<f64>().unwrap() / 1e9
    };
    let freeze = seconds(&mut site.command(&format!("freeze-kernels --target rx6800 -- {LINE}")));
    make_peer(&site, as_radeon, LINE);
    let set_up = |setup| took(as_radeon(LINE).env("FIXTURE_SETUP", setup));
    let jit = set_up("none");
    let [peer, ours] = medians(5, [&|| set_up("peer:peer.db"), &|| set_up("")]);
    assert_eq!(site.report().paid, 0);
    figure("JIT, host time", jit, "s");
    figure("CubeCL's bundle, host time", peer, "s");
    figure("Frozen, host time", ours, "s");
    figure("Freezing for `rx6800`", freeze, "s");
    target("Faster than JIT", jit / ours, "x", AtLeast(30.0));
    target("Faster than CubeCL's bundle", peer / ours, "x", AtLeast(5.0));
}

/// The executable is the same on both sides. CubeCL takes WGSL where lavapipe hides its memory model.
pub fn measure_burn() {
    let (site, line) =
        (Site::with(&["generate"]), "./generate --device vulkan --timings timings.json");
    let weak = site.weak_vulkan();
    let first_result = |command: &mut Command| {
        command.env("HOME", tempfile::tempdir_in(site.path("tmp")).unwrap().keep()).run().ok();
        timings(&site)[1]
    };
    let on_wgsl = || first_result(site.command(line).envs(weak.clone()));
    let freeze = || site.command(&format!("freeze-kernels --target vulkan --prune -- {line}"));
    let wgsl = on_wgsl();
    freeze().envs(weak.clone()).run().ok();
    let [left] = medians(3, [&on_wgsl]);
    freeze().run().ok();
    let [ours] = medians(5, [&|| first_result(&mut site.command(line))]);
    figure("WGSL with no bundle, to the first result", wgsl, "s");
    figure("WGSL with its tuning results and the driver's cache frozen", left, "s");
    figure("SPIR-V, frozen", ours, "s");
    target("Faster than WGSL with no bundle", wgsl / ours, "x", AtLeast(10.0));
}
