//! The cold start of NL4D, and the cost of a launch.

use crate::measure::{Goal::*, *};
use frozen_kernels_tests::{Run, Site};

pub fn measure() {
    let site = Site::with(&["fixture"]);
    let freeze = seconds(
        &mut site.command(&format!("freeze-kernels {A10G} --assembly-cache off -- {DENOISE}")),
    );
    make_peer(&site, |line| on_card(&site, line), DENOISE);
    let set_up = |setup| {
        let mut command = on_card(&site, DENOISE);
        command.env("FIXTURE_SETUP", setup);
        command
    };
    let (jit, stage) = with_driver_stage(&site, &mut set_up("none"));
    let (_, peer_stage) = with_driver_stage(&site, &mut set_up("peer:peer.db"));
    let (_, our_stage) = with_driver_stage(&site, &mut set_up(""));
    assert_eq!(our_stage, 0.0, "the driver was handed PTX");
    let linking = || {
        set_up("").run().ok();
        site.report().link_seconds
    };
    let [peer, ours, linking] = medians(
        31,
        [
            &|| seconds(&mut set_up("peer:peer.db")),
            &|| all_from(Origin::Bundle, &site, &mut set_up("")),
            &linking,
        ],
    );
    let [peer_size, our_size] =
        ["peer.db", "fixture.kernels/a10g.fkb"].map(|file| site.read(file).len() as f64);

    figure("JIT, host time", jit, "s");
    figure("JIT, the driver's stage", stage, "s");
    figure("CubeCL's bundle, host time", peer * 1e3, "ms");
    figure("CubeCL's bundle, the driver's stage", peer_stage, "s");
    figure("Frozen, host time; no driver's stage", ours * 1e3, "ms");
    figure("Of that, linking", linking * 1e3, "ms");
    figure("CubeCL's bundle, size", peer_size / 1e3, "kB");
    figure("Our bundle, size", our_size / 1e3, "kB");
    figure("Freezing for `a10g`", freeze, "s");
    target("Faster than JIT, with the driver's stage", (jit + stage) / ours, "x", AtLeast(100.0));
    target(
        "Faster than CubeCL's bundle, with the driver's stage",
        (peer + peer_stage) / ours,
        "x",
        AtLeast(50.0),
    );
    target("Faster than CubeCL's bundle, host time alone", peer / ours, "x", AtLeast(2.0));
    target("Size against CubeCL's bundle", our_size / peer_size, "x", AtMost(0.2));
    target(
        "Freezing against a JIT start with its driver's stage",
        freeze / (jit + stage),
        "x",
        AtMost(1.0),
    );
    target(
        "Frozen start against the same with linking free",
        ours / (ours - linking),
        "x",
        AtMost(1.2),
    );
    small_program(&site);
}

fn small_program(site: &Site) {
    site.tool("--target a10g -- ./fixture scale:1").ok();
    let launch = |setup| {
        let mut command = on_card(site, "./fixture scale:1 sleep:1200 launch-time:10000");
        let output = command.env("FIXTURE_SETUP", setup).run().ok().stdout;
        output.lines().last().unwrap().parse().unwrap()
    };
    let [without, with] = medians(31, [&|| launch("none"), &|| launch("")]);
    figure("A launch without the runtime", without, "ns");
    target("Added cost of a launch, once linked", (with / without - 1.0) * 100.0, "%", AtMost(1.0));
}

pub fn measure_embedded() {
    let [separate, embedded] = ["", "--embed"].map(|option| {
        let site = Site::with(&["fixture"]);
        site.unshare("fixture");
        site.tool(&format!("{A10G} {option} -- {DENOISE}")).ok();
        site.tool(&format!("--target all --execute none {option} --append -- ./fixture scale:1"))
            .ok();
        site
    });
    let start = |site: &Site| all_from(Origin::Bundle, site, &mut on_card(site, DENOISE));
    let launch = |site: &Site| {
        let mut command = on_card(site, "./fixture scale:1 sleep:1200 launch-time:10000");
        let output = command.env("CUDA_PATH", "/nonexistent").run().ok().stdout;
        output.lines().last().unwrap().parse().unwrap()
    };
    let [beside, inside] = medians(101, [&|| start(&separate), &|| start(&embedded)]);
    let [quiet, traced] = medians(5, [&|| launch(&separate), &|| launch(&embedded)]);
    figure("Bundles beside the executable, host time", beside * 1e3, "ms");
    figure("Embedded, host time", inside * 1e3, "ms");
    target("Embedded against separate", inside / beside, "x", AtMost(1.05));
    figure("A launch with no toolkit, and libdevice beside the executable", quiet, "ns");
    figure("The same with libdevice embedded", traced, "ns");
}
