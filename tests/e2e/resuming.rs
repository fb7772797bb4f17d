//! Freezes that are cut off, and asked for again.

use frozen_kernels_tests::{Run, Site, files_below};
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
    for (line, is_recalled) in
        [("--vary n=4..5 -- ./program tune-shape:{n}", true), ("-- ./program tune", false)]
    {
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
        assert_eq!(site.read("starts").len() < starts, is_recalled);
        assert!(files_below(&site.path(UNFINISHED)).is_empty());
    }
}

#[test]
fn nothing_is_recalled_once_the_build_or_its_behaviour_has_changed_or_with_fresh() {
    let changes: [(_, _, fn(&Site)); 4] = [
        ("", false, |_| {}),
        ("--fresh", true, |_| {}),
        ("", true, |site| site.change_build_id("fixture")),
        ("", true, |site| site.write("widths", "8\n")),
    ];
    for (option, starts_over, change) in changes {
        let site = site_that_stops("TERM");
        let freeze = |option: &str| {
            let line = "--target a10g --jobs 1 --vary n=1..6 -- ./program stdin scale:{n}";
            let widths = std::fs::File::open(site.path("widths")).unwrap();
            site.command(&format!("freeze-kernels {option} {line}")).stdin(widths).run()
        };
        site.write("widths", "7\n");
        stop_at(&site, 5);
        freeze("").exits(1).says("a freeze resumes");
        change(&site);
        stop_at(&site, 1000);
        freeze(option).ok();
        assert_eq!(site.read("starts").len() == 6, starts_over, "{option}");
    }
}

#[test]
fn a_run_that_fails_loses_none_that_have_finished() {
    let site = Site::with(&["fixture"]);
    let fail = "[ $(wc -l <starts) -lt $(cat stop-at) ] || exit 3";
    site.script("program", &format!("echo >>starts; {fail}; exec ./fixture \"$@\""));
    let freeze = |failing_start| {
        stop_at(&site, failing_start);
        site.tool("--target a10g --jobs 1 --vary n=1..6 -- ./program scale:{n}")
    };
    freeze(1).exits(1);
    assert!(files_below(&site.path(UNFINISHED)).is_empty());
    freeze(6).exits(1);
    freeze(1000).ok().says("Resuming").says("6 kernels");
    assert_eq!(site.read("starts").len(), 2, "the first, and the one that failed");
}
