//! What an operator and the program itself see of a start.

use crate::{eventually, frozen, signal, with_real_driver};
use frozen_kernels_host::report::Report;
use frozen_kernels_tests::{Run, Site};
use std::process::Stdio;

#[test]
fn the_program_hears_of_each_miss_and_tuning_under_its_labels() {
    let site = frozen("a10g", "scale:1 tune");
    let steps = "scale:1 quiet label:a label:b scale:7 unlabel label:c tune unlabel scale:8";
    let mut command = site.on("a10g", &format!("./fixture {steps}"));
    let output = command.env("FIXTURE_SETUP", "events").run().ok().stdout;
    let mut events = Vec::from_iter(output.lines().filter_map(|line| line.strip_prefix("event: ")));
    events.sort();
    let [labelled, unlabelled, tuning] = events[..] else { panic!("{output}") };
    assert_eq!(labelled, r#"miss scale, timed true, ["a", "b"]"#);
    assert_eq!(unlabelled, "miss scale, timed true, []");
    assert!(tuning.starts_with("tuning candidate ") && tuning.ends_with(r#"timed true, ["c"]"#));
}

#[test]
fn a_start_has_paid_until_neither_cubecl_nor_the_driver_compiles() {
    let site = with_real_driver();
    let paid = |steps: &str| {
        let mut command = site.on("a10g", &format!("./fixture {steps}"));
        command.env("FROZEN_KERNELS_CACHE", "cache").env("FROZEN_KERNELS_MACHINE_CODE", "off");
        command.run().ok();
        let report = site.report();
        [report.jit, report.paid]
    };
    assert_eq!([paid("many:2"), paid("many:2")], [[2, 2], [0, 2]]);

    site.tool("--target a10g -- ./fixture tune").ok();
    site.on("a10g", "./fixture tune").run().ok();
    assert_eq!(site.report().paid, 1);
}

/// The file is read as an operator would, and must be whole at every moment.
fn current(site: &Site) -> Option<Report> {
    Some(serde_json::from_slice(&std::fs::read(site.path("report.json")).ok()?).unwrap())
}

#[test]
fn the_report_is_current_after_a_signal_that_ends_the_program() {
    let site = frozen("a10g", "scale:1");
    for ending in [libc::SIGTERM, libc::SIGKILL] {
        let mut command = site.on("a10g", "./fixture scale:1 scale:7 sleep:600000");
        let mut program = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("the miss is reported", || current(&site).is_some_and(|now| now.jit == 1));
        signal(program.id(), ending);
        let status = program.wait().unwrap();
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(ending));
        let report = site.report();
        assert_eq!((report.bundle, report.paid, report.misses.len()), (1, 1, 1));
    }
}

#[test]
fn the_report_counts_children_and_forks_but_no_earlier_run() {
    let site = frozen("a10g", "scale:1");
    let run = |steps: &str| {
        site.on("a10g", &format!("./fixture {steps}")).run().ok();
        let report = current(&site).unwrap();
        [report.bundle, report.jit, report.paid, report.misses.len() as u64]
    };
    assert_eq!(run("scale:1 scale:5 live child:7 child:1 scale:6"), [2, 3, 3, 3]);
    assert_eq!(run("fork:3 scale:1 scale:7"), [3, 3, 3, 3]);
    assert_eq!(run("scale:1"), [1, 0, 0, 0]);
}

#[test]
fn a_gtx_card_is_told_of_the_target_that_serves_it() {
    let site = frozen("sm_75", "scale:1");
    std::fs::remove_file(site.path("fixture.kernels/sm_75-gtx.fkb")).unwrap();
    site.on("gtx1660", "./fixture scale:1").run().warns(&["--target sm_75-gtx"]);
    site.tool("--target sm_75-gtx -- ./fixture scale:1").ok();
    site.on("gtx1660", "./fixture scale:1").run().warns(&[]);
}

#[test]
fn without_a_thread_of_its_own_the_runtime_calls_back_outside_launches() {
    let site = Site::with(&["fixture"]);
    let mut command = site.on("a10g", "prlimit --data=2000000000 ./fixture many:3 print:done");
    let output = command.env("FIXTURE_SETUP", "events").run().ok().stdout;
    let (_, at_exit) = output.split_once("done").unwrap();
    assert_eq!(at_exit.matches("event: miss").count(), 3, "{output}");
}

#[test]
fn a_health_check_leaves_the_report_of_a_live_server_alone() {
    let site = frozen("a10g", "scale:1");
    let mut command = site.on("a10g", "./fixture scale:7 wait-for:stop");
    let mut server = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the miss is reported", || current(&site).is_some_and(|now| now.jit == 1));
    let after_a_health_check = || {
        site.command("./fixture print:healthy").run().ok();
        current(&site).map(|report| report.jit)
    };
    let while_it_lives = after_a_health_check();
    site.write("stop", "yes");
    server.wait().unwrap();
    assert_eq!([while_it_lives, after_a_health_check()], [Some(1), Some(0)]);
}
