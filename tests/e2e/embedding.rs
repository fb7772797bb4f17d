//! Bundles inside the executable.

use crate::embedded;
use crate::libdevice::{TANGENTS, without_toolkit};
use frozen_kernels_tests::{Run, Site, built};
use std::fs;

fn names_in(site: &Site) -> Vec<String> {
    let verified = site.tool("verify --json fixture --for fixture").ok().json();
    let name = |it: &serde_json::Value| it["path"].as_str().unwrap().replace("fixture/", "");
    verified["bundles"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn one_file_serves_every_target_wherever_it_goes() {
    let site = embedded("a10g,t4", "scale:1");
    assert!(!site.path("fixture.kernels").exists());
    assert_eq!(site.build_id("fixture"), Site::with(&["fixture"]).build_id("fixture"));
    site.tool("--target vulkan --append -- ./fixture vulkan scale:1").ok();

    let moved = Site::with(&[]);
    moved.place(&site.path("fixture"), "bin/renamed");
    for mut command in
        [moved.on("t4", "./bin/renamed scale:1"), moved.command("./bin/renamed vulkan scale:1")]
    {
        command.env("FROZEN_KERNELS_STRICT", "1").run().warns(&[]).says("[0, 1, 2, 3]");
        assert_eq!(moved.report().paid, 0);
    }
    site.tool("check --target a10g,t4 -- ./fixture scale:1").ok();
    site.tool("inspect fixture").ok().says("fixture/t4.fkb");
    site.tool("inspect fixture/a10g.fkb --ptx scale").ok().says(".entry");
    site.tool("doctor fixture").ok().says("the driver's part");
    site.tool("verify fixture").ok().says("fixture/libdevice-");
    site.on("a10g", "./fixture scale:1")
        .env("FROZEN_KERNELS_PATH", "none")
        .run()
        .warns(&["no bundle"]);
}

#[test]
fn freezing_again_replaces_and_appending_adds() {
    let site = embedded("a10g", "scale:1");
    let first = site.read("fixture");
    site.tool("--append --target a10g,l4 -- ./fixture scale:2").ok().says("a10g.fkb: 2 kernels");
    assert_eq!(names_in(&site), ["a10g.fkb", "l4.fkb"]);
    site.tool("--target a10g -- ./fixture scale:1").ok();
    assert!(site.read("fixture") == first);

    site.tool("--target l4 -- ./fixture scale:1 exit:3").exits(1);
    site.tool("--target l4 --out elsewhere -- ./fixture scale:1").ok();
    assert!(site.read("fixture") == first);
    site.tool("--target l4 --embed --out elsewhere -- ./fixture scale:1").exits(2);
    site.write("freeze-kernels.toml", "embed = true\ntargets = ['l4']");
    site.place(&built("fixture"), "fixture");
    site.unshare("fixture");
    site.tool("inspect fixture").exits(1).says("nothing is embedded");
    site.tool("-- ./fixture scale:1").ok();
    assert_eq!(names_in(&site), ["l4.fkb"]);
}

#[test]
fn stripping_and_damage_are_noticed_and_cost_only_time() {
    let site = embedded("a10g", "scale:1");
    let (whole, plain) = (site.read("fixture"), fs::metadata(built("fixture")).unwrap().len());
    let with_bytes = |bytes: &[u8]| {
        site.write("bytes", bytes);
        site.command("install bytes fixture").run().ok();
        site.on("a10g", "./fixture scale:1").run().says("[0, 1, 2, 3]")
    };
    with_bytes(&[&whole[..], b"a signature"].concat()).warns(&[]);
    with_bytes(&whole[..whole.len() - 1]).warns(&["gone or damaged"]);
    let mut flipped = whole.clone();
    flipped[plain as usize + 60] ^= 1;
    with_bytes(&flipped).warns(&["fixture/a10g.fkb is damaged"]);
    site.tool("verify fixture").exits(1);

    with_bytes(&whole);
    site.command("strip fixture").run().ok();
    site.on("a10g", "./fixture scale:1").run().warns(&["Strip first"]).says("[0, 1, 2, 3]");
    let commands = ["check --target a10g --", "--append --embed --target a10g --"];
    for command in ["verify", "doctor", "inspect"].into_iter().chain(commands) {
        let steps = if command.ends_with("--") { "scale:1" } else { "" };
        site.tool(&format!("{command} ./fixture {steps}")).exits(1).says("Strip first");
    }
    site.tool("--target a10g -- ./fixture scale:1").exits(1).says("Pass --embed");
    site.tool("--embed --target a10g -- ./fixture scale:1").ok();
    site.on("a10g", "./fixture scale:1").run().warns(&[]);
}

#[test]
fn libdevice_is_written_out_only_at_a_miss() {
    let site = embedded("a10g", "scale:1");
    site.write("look", "ls $CUDA_PATH/License.txt || echo unwritten");
    let run = |steps| without_toolkit(&site, steps).env("TMPDIR", "/opt").run();
    run("scale:1 quiet shell:look").warns(&[]).says("unwritten");
    let missed = run("scale:1 quiet tangent shell:look").warns(&["not recorded"]).says(TANGENTS);
    assert!(missed.stdout.contains("/License.txt"));
    without_toolkit(&site, "scale:1").run().warns(&[]);
    without_toolkit(&site, "tangent").run().says("Set TMPDIR to a writable folder");
}

#[test]
fn cargo_does_not_put_the_bare_executable_back() {
    let site = Site::with(&[]);
    site.write("release/.cargo-lock", "");
    site.command("install -D").arg(built("vadd")).arg("release/deps/vadd-1f").run().ok();
    fs::hard_link(site.path("release/deps/vadd-1f"), site.path("release/vadd")).unwrap();
    site.tool("--embed --target a10g -- release/vadd").ok();
    site.tool("verify release/deps/vadd-1f").ok();
}

#[test]
fn merging_takes_libdevice_out_of_the_executable_too() {
    let site = embedded("a10g", "scale:1");
    site.tool("merge --out merged fixture").ok();
    site.tool("verify merged").ok().says("merged/libdevice-");
}
