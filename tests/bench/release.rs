//! What freezing costs a release.

use crate::measure::{Goal::*, *};
use frozen_kernels_tests::Site;

pub fn measure() {
    let site = Site::with(&["fixture"]);
    let freeze =
        |options: &str| site.tool(&format!("--json --execute none {options} -- {DENOISE}")).ok();
    let four = freeze("--target a10g,t4,l4,h200").usage;
    let cores = std::thread::available_parallelism().unwrap().get() as f64;

    // A rebuild that changes no kernel differs only in its build id.
    site.change_build_id("fixture");
    let ptxas_runs = std::cell::Cell::new(0.0);
    let again = || {
        let outcome = freeze("--target a10g");
        ptxas_runs.set(ptxas_runs.get() + outcome.json()["ptxas_runs"].as_f64().unwrap());
        outcome.usage.wall.as_secs_f64()
    };
    let [jit, again] =
        medians(3, [&|| seconds(on_card(&site, DENOISE).env("FIXTURE_SETUP", "none")), &again]);
    figure("Four cards", four.wall.as_secs_f64(), "s");
    target(
        "Four cards keep the cores busy",
        four.cpu.div_duration_f64(four.wall) / cores * 100.0,
        "%",
        AtLeast(85.0),
    );
    target(
        "Re-freezing `a10g` for a new build id starts `ptxas`",
        ptxas_runs.get(),
        "times",
        AtMost(0.0),
    );
    target("The same, against the program's JIT run", again / jit, "x", AtMost(1.15));
}
