//! The commands that read bundles, and the manners of the command line.

use crate::frozen;
use frozen_kernels_tests::{Run, Site};

#[test]
fn inspect_shows_and_sorts_kernels() {
    let site = frozen("a10g", "many:2 tangent");
    site.tool("inspect fixture.kernels").ok().says("12.9.86").says("CUDA 12.0").says("REGISTERS");
    for (order, field) in [("size", "machine_bytes"), ("registers", "registers")] {
        let inspected =
            site.tool(&format!("inspect --json --sort {order} fixture.kernels/a10g.fkb")).json();
        let values: Vec<_> = inspected["kernels"]
            .as_array()
            .unwrap()
            .iter()
            .map(|k| k[field].as_u64().unwrap())
            .collect();
        assert!(values.iter().rev().is_sorted() && values[0] > values[2], "{values:?}");
    }
    let listed = site.tool("inspect fixture.kernels --ptx scale").exits(1).says("2 kernels match");
    let key = &listed.stderr.lines().nth(1).unwrap().trim()[..12];
    site.tool(&format!("inspect fixture.kernels --ptx {key}")).ok().says(".entry scale_");
    site.tool("inspect fixture.kernels --ptx tangnet").exits(1).says("Did you mean tangent?");
    site.tool("inspect fixture").exits(1).says("not a kernel bundle");
    site.tool("verify home").exits(1).says("no .fkb file");
}

#[test]
fn merge_unites_workloads_and_cards_and_diff_tells_them_apart() {
    let site = Site::with(&["fixture"]);
    for (out, target, steps) in [
        ("a", "a10", "many:2 sm-count"),
        ("b", "a10", "scale:2 tangent"),
        ("c", "a10g", "sm-count"),
        ("d", "t4", "scale:1"),
    ] {
        site.tool(&format!("--target {target} --out {out} -- ./fixture {steps}")).ok();
    }
    site.tool("diff a b").ok().says("1 added, 2 removed, 0 changed, 1 unchanged");
    assert_eq!(site.tool("diff --json a b").json()["added"][0]["name"], "tangent");
    site.tool("merge --out fixture.kernels a b c").ok().says("5 kernels");
    site.tool("check --target a10 -- ./fixture many:2 sm-count tangent").ok();
    site.tool("check --target a10g -- ./fixture sm-count").ok();
    site.tool("merge --out no.fkb a d").exits(1).says("differ in architecture: sm_86 and sm_75");
    assert!(!site.path("no.fkb").exists());
}

#[test]
fn doctor_says_whether_bundles_would_be_used() {
    let site = frozen("a10g", "scale:1");
    site.on("a10g", "freeze-kernels doctor ./fixture")
        .run()
        .ok()
        .says("1 as machine code")
        .says("12.9.86");
    site.on("l4", "freeze-kernels doctor ./fixture").run().exits(1).says("--target sm_89");
    assert_eq!(
        site.on("l4", "freeze-kernels doctor --json").run().ok().json()["devices"][0]["arch"],
        "sm_89"
    );
}

#[test]
fn run_passes_the_exit_code_on() {
    let site = Site::with(&["fixture"]);
    site.tool("run --target a10g -- ./fixture scale:1 exit:7").exits(7).says("1 compiled");
    let outcome = site.tool("run --json --target a10g -- ./fixture print:noise scale:1").ok();
    assert!(outcome.json()["jit"] == 1 && outcome.stderr.contains("noise"));
}

#[test]
fn wrong_usage_is_explained() {
    let site = Site::with(&[]);
    for (line, advice) in [
        ("-- true", "no target was given"),
        ("--target a10gg -- true", "Did you mean a10g?"),
        ("--target sm_61 -- true", "targets --attached"),
        ("--target x86_64-unknown-linux-gnu", "CARGO_BUILD_TARGET=x86_64-unknown-linux-gnu"),
        ("--target sm_86", "not a Cargo project"),
        ("--target sm_86 --driver 550 -- true", "such as 12.4"),
        ("--target sm_86 check", "command's name first"),
    ] {
        site.tool(line).exits(2).says(advice);
    }
}

#[test]
fn output_has_manners() {
    let site = Site::with(&["fixture"]);
    let quiet = site.tool("--quiet --target a10g -- ./fixture scale:1").ok();
    assert!(quiet.stderr.is_empty() && !quiet.stdout.contains('['));
    site.tool("--verbose --target a10g -- ./fixture scale:1").ok().says("Compiled scale");
    site.tool("completions bash").ok().says("--ptx-only");

    let hostile =
        site.command("freeze-kernels --target a10g --").arg("./no\x1b[2Jsuch").run().exits(1);
    assert!(!hostile.stderr.contains('\x1b'));
    let coloured = |no_color| {
        site.command("freeze-kernels -- true")
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_color)
            .run()
            .stderr
    };
    assert!(coloured("").contains('\x1b') && !coloured("1").contains('\x1b'));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = site.command("freeze-kernels targets").stdout(writer).output().unwrap();
    assert!(closed.status.success() && closed.stderr.is_empty());
}
