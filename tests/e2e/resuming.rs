//! Freezes that are cut off, and asked for again.

use frozen_kernels_tests::{Outcome, Site, files_below};
use rand::prelude::*;

const BUNDLE: &str = "fixture.kernels/a10g.fkb";
const UNFINISHED: &str = "home/.cache/freeze-kernels/unfinished";

/// `./program` notes each start, and the start that makes it `stop-at` sends the tool `signal`.
fn site_that_stops(signal: &str) -> Site {
    let site = Site::with(&["fixture"]);
    let stop = format!("[ $(wc -l <starts) -lt $(cat stop-at) ] || kill -{signal} $PPID");
    site.script("program", &format!("echo >>starts; {stop}; exec ./fixture \"$@\""));
    site
}

fn stop_at(site: &Site, start: usize) {
    site.write("starts", "");
    site.write("stop-at", start.to_string());
}

#[test]
fn a_freeze_that_is_killed_at_seeded_moments_resumes_and_gives_the_same_bytes() {
    let mut random = StdRng::seed_from_u64(13);
    for line in ["--vary n=4..5 -- ./program tune-shape:{n}", "-- ./program tune"] {
        let (site, line) = (site_that_stops("KILL"), format!("--target a10g {line}"));
        stop_at(&site, 1000);
        site.tool(&format!("--jobs 1 --assembly-cache off {line}")).ok();
        let (bytes, starts) = (site.read(BUNDLE), site.read("starts").len());
        std::fs::remove_file(site.path(BUNDLE)).unwrap();

        for _ in 0..3 {
            stop_at(&site, random.random_range(4..starts / 4));
            site.tool(&format!("--jobs 2 {line}")).exits(128 + libc::SIGKILL);
        }
        stop_at(&site, 1000);
        site.tool(&line).ok().says("Resuming");
        assert!(site.read(BUNDLE) == bytes);
        assert!(files_below(&site.path(UNFINISHED)).is_empty());
    }
}

/// Freezes six values. The fifth start fails if `fails`.
fn freeze_six(site: &Site, options: &str, fails: bool) -> Outcome {
    let fail = "[ $(wc -l <starts) -lt $(cat stop-at) ] || exit 3";
    site.script("program", &format!("echo >>starts; {fail}; exec ./fixture \"$@\" <input-$N"));
    stop_at(site, if fails { 5 } else { 1000 });
    let workload = "args = ['stdin', 'live']\nenv = { N = '{n}' }\nvary = { n = '1..6' }";
    site.write("freeze-kernels.toml", format!("program = './program'\n[workloads.a]\n{workload}"));
    site.tool(&format!("--target a10g --jobs 1 --verbose {options}"))
}

fn site_that_has_failed_midway() -> Site {
    let site = Site::with(&["fixture"]);
    (1..=6).for_each(|n| site.write(&format!("input-{n}"), n.to_string()));
    freeze_six(&site, "", true).exits(1);
    site
}

#[test]
fn a_resumed_freeze_compiles_only_what_is_new_unless_the_build_has_changed_or_with_fresh() {
    let changes: [(_, _, fn(&Site)); 3] =
        [("", 2, |_| {}), ("--fresh", 6, |_| {}), ("", 6, |site| site.change_build_id("fixture"))];
    for (option, compiled, change) in changes {
        let site = site_that_has_failed_midway();
        change(&site);
        let frozen = freeze_six(&site, option, false).ok().says("6 kernels");
        assert_eq!(frozen.stdout.matches(r#""jit":1"#).count(), compiled, "{option}");
    }
}

#[test]
fn a_resumed_freeze_sees_an_input_that_has_changed() {
    let site = site_that_has_failed_midway();
    site.write("input-2", "99");
    freeze_six(&site, "", false).ok().says("Resuming");
    site.tool("check --target a10g").ok();
}

#[test]
fn a_freeze_that_has_compiled_nothing_leaves_nothing() {
    let site = Site::with(&["fixture"]);
    site.tool("--target a10g -- ./fixture exit:3").exits(1);
    assert!(files_below(&site.path(UNFINISHED)).is_empty());
}
