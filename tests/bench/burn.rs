//! The time to the first embedding of all-MiniLM-L6-v2.

use crate::measure::{Goal::*, *};
use frozen_kernels_tests::{Outcome, Run, Site};

const LINE: &str = "./embed --model model --timings timings.json hello";
const STARTS: usize = 200;

pub fn measure() {
    let site = Site::with(&["embed"]);
    site.link_model();
    let timings = || serde_json::from_slice::<[f64; 2]>(&site.read("timings.json")).unwrap();
    let (_, stage) = with_driver_stage(&site, &mut on_card(&site, LINE));
    let ([_, jit], kernels) = (timings(), site.report().jit);
    let frozen = site.tool(&format!("--json {A10G} --assembly-cache off -- {LINE}")).ok();
    let [ours] = medians(
        5,
        [&|| {
            all_from(Origin::Bundle, &site, &mut on_card(&site, LINE));
            timings()[1]
        }],
    );
    let bundle = &frozen.json()["bundles"][0];
    figure("Loading the weights, counted apart", timings()[0], "s");
    figure("Kernels that one JIT start compiles", kernels as f64, "");
    figure("JIT, host time to the first result", jit, "s");
    figure("JIT, the driver's stage", stage, "s");
    figure("Frozen, host time to the first result", ours, "s");
    target("Faster than JIT, with the driver's stage", (jit + stage) / ours, "x", AtLeast(50.0));
    figure("Kernels in the `a10g` bundle", bundle["kernels"].as_f64().unwrap(), "");
    figure("Its size", bundle["bytes"].as_f64().unwrap() / 1e6, "MB");
    figure("Freezing it", frozen.usage.wall.as_secs_f64(), "s");
    figure("Peak memory of its largest process", megabytes(&frozen.usage), "MB");
    with_a_profile(&site, jit + stage, &frozen);
}

/// The runtime takes the stand-in for a real driver here. The profile is of an earlier build.
fn with_a_profile(site: &Site, jit: f64, without: &Outcome) {
    let timings = || serde_json::from_slice::<[f64; 2]>(&site.read("timings.json")).unwrap();
    site.disguise_driver();
    on_card(site, LINE).env("FROZEN_KERNELS_PROFILE", "a10g.profile").run().ok();
    site.change_build_id("embed");
    let options = "--assembly-cache off --profile-use a10g.profile --prune";
    let frozen = site.tool(&format!("--json {A10G} {options} -- {LINE}")).ok();

    let start = |_| {
        on_card(site, LINE).run().ok();
        (timings()[1], site.report().paid)
    };
    let (mut times, paid): (Vec<_>, Vec<_>) = (0..STARTS).map(start).unzip();
    times.sort_by(f64::total_cmp);
    let ours = times[STARTS / 2];
    let bytes = |frozen: &Outcome| frozen.json()["bundles"][0]["bytes"].as_f64().unwrap();
    let time = frozen.usage.wall.as_secs_f64() / without.usage.wall.as_secs_f64();
    let paying = paid.iter().filter(|paid| **paid > 0).count();
    figure("With a profile and `--prune`: host time to the first result", ours, "s");
    target("Faster than JIT then", jit / ours, "x", AtLeast(50.0));
    target("Time to freeze, against no profile", time, "x", AtMost(0.33));
    target("Size, against no profile", bytes(&frozen) / bytes(without), "x", AtMost(0.33));
    figure(
        &format!("Starts that compile or tune, of {STARTS} on an idle machine"),
        paying as f64,
        "",
    );
}
