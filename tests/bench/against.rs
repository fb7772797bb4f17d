//! This checkout beside an earlier commit: cold starts, and freezes for a card and an architecture.

use crate::measure::{Goal::*, *};
use frozen_kernels_tests::{Run, Site, built, variable};
use std::path::PathBuf;

/// The folder with the earlier commit's programs, which `scripts/bench against COMMIT` builds.
const BASELINE: &str = "FREEZE_KERNELS_BASELINE";

/// A site with `program` and the tool of the earlier commit, and one with ours.
fn both(program: &str) -> [Site; 2] {
    let origins: [fn(&str) -> PathBuf; 2] = [|name| variable(BASELINE).join(name), built];
    origins.map(|origin| {
        let site = Site::with(&[]);
        site.place(&origin(program), program);
        site.place(&origin("freeze-kernels"), "tool");
        site
    })
}

fn compare(what: &str, sites: &[Site; 2], rounds: usize, seconds: impl Fn(&Site) -> f64) {
    let [earlier, now] = medians(rounds, [&|| seconds(&sites[0]), &|| seconds(&sites[1])]);
    figure(&format!("{what}, earlier"), earlier, "s");
    figure(&format!("{what}, now"), now, "s");
    target(&format!("{what}, now against earlier"), now / earlier, "x", AtMost(1.0));
}

fn freeze(site: &Site, target: &str, line: &str) -> f64 {
    let options = "--execute none --assembly-cache off";
    seconds(&mut site.command(&format!("./tool --target {target} {options} -- {line}")))
}

fn start(site: &Site, line: &str) -> f64 {
    all_from(Origin::Bundle, site, &mut on_card(site, line))
}

pub fn measure() {
    denoiser();
    small_program();
    model();
}

fn denoiser() {
    let sites = both("fixture");
    compare("Freezing NL4D for `a10g`", &sites, 5, |site| freeze(site, "a10g", DENOISE));
    compare("Its cold start", &sites, 101, |site| start(site, DENOISE));
    compare("Freezing NL4D for `sm_86`", &sites, 3, |site| freeze(site, "sm_86", DENOISE));
}

fn small_program() {
    let (sites, line) = (both("fixture"), "./fixture scale:1");
    compare("Freezing one kernel", &sites, 15, |site| freeze(site, "a10g", line));
    for site in &sites {
        for (folder, file) in (0..40).flat_map(|folder| (0..200).map(move |file| (folder, file))) {
            site.write(&format!("home/.cache/{folder}/{file}"), [0; 37_500]);
        }
    }
    compare("The same with 300 MB in `~/.cache`", &sites, 15, |site| freeze(site, "a10g", line));
}

fn model() {
    let (sites, line) = (both("embed"), "./embed --model model hello");
    sites.iter().for_each(Site::link_model);
    compare("Freezing MiniLM for `a10g`", &sites, 3, |site| freeze(site, "a10g", line));
    compare("Its cold start, with the weights", &sites, 15, |site| start(site, line));
    compare("Freezing MiniLM for `sm_86`", &sites, 1, |site| freeze(site, "sm_86", line));
    for (site, when) in sites.iter().zip(["earlier", "now"]) {
        site.write("card.toml", "name = 'Not built in'\narch = 'sm_86'\nsms = 56");
        site.on("card.toml", line).env("FREEZE_KERNELS_STAND_IN_BUDGET", "none").run().ok();
        let [bundle, _, jit] = site.origins().map(|kernels| kernels as f64);
        let share = 100.0 * bundle / (bundle + jit);
        figure(&format!("Its hits on a card that is not built in, {when}"), share, "%");
    }
}
