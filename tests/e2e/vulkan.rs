//! Vulkan, where kernels really run.

use crate::{damage, rewrite, vulkan_bundle, vulkan_device};
use frozen_kernels_bundle::Kind;
use frozen_kernels_bundle::vulkan::Properties;
use frozen_kernels_host::session::{self, Request, Session};
use frozen_kernels_tests::{Run, Site};
use std::fs;

/// Runs `line` in every way that it can get its kernels. Returns the one output of them all.
fn output_in_every_way(program: &str, line: &str, kernels: u64) -> Vec<u8> {
    let site = Site::with(&[program]);
    let mut outputs = Vec::new();
    let mut run = |cache: &str, warnings: &[&str]| {
        let (mut command, folder) = (site.command(line), tempfile::tempdir().unwrap());
        // On busy cores Mesa may write what it compiled only if the exit waits, as it does for the tool.
        if !warnings.is_empty() {
            Session::create(folder.path(), &Request::Observe).unwrap();
            command.env(session::VARIABLE, folder.path());
        }
        let outcome = command.env("FROZEN_KERNELS_CACHE", cache).run().warns(warnings);
        outputs.push(fs::read(site.path("out.y4m")).unwrap_or(outcome.stdout.into_bytes()));
        let _ = fs::remove_file(site.path("out.y4m"));
        let report = site.report();
        ([report.bundle, report.disk, report.jit], report.driver)
    };
    assert_eq!(run("cache", &["no bundle"]).0, [0, 0, kernels]);
    let (origins, driver) = run("cache", &[]);
    assert_eq!((origins, driver.compiled), ([0, kernels, 0], 0));

    site.tool(&format!("--target vulkan -- {line}")).ok();
    site.tool(&format!("check --target vulkan -- {line}")).ok();
    let path = vulkan_bundle(&site, program);
    let whole = fs::read(&path).unwrap();
    let (origins, driver) = run("off", &[]);
    assert!(origins == [kernels, 0, 0] && driver.linked > 0 && driver.compiled == 0, "{driver:?}");

    rewrite(&path, |_| {}, |n, kernel| (n % 2 == 1).then_some(kernel));
    assert_eq!(run("off", &["not recorded"]).0, [kernels / 2, 0, kernels.div_ceil(2)]);

    fs::write(&path, &whole).unwrap();
    damage(&path, |_, kernel| kernel.portable.blob);
    damage(&path, |bundle, _| bundle.entries(Kind::DRIVER_FILE).next().unwrap().record);
    let (origins, damaged) = run("off", &["is damaged. Copy or freeze it", "driver's part"]);
    assert_eq!((origins, damaged.linked), ([kernels - 1, 0, 1], driver.linked - 1));

    fs::write(&path, &whole).unwrap();
    rewrite(
        &path,
        |manifest| vulkan_device(manifest).driver.uuid[0] ^= 1,
        |_, kernel| Some(kernel),
    );
    let (origins, driver) = run("off", &["another build of"]);
    assert!(
        origins == [kernels, 0, 0]
            && driver.linked == 0
            && driver.compiled > 0
            && driver.lost.is_some()
    );

    assert!(outputs.iter().all(|output| *output == outputs[0]));
    assert_eq!(fs::read_dir(site.path("tmp")).unwrap().count(), 0);
    outputs.remove(0)
}

#[test]
fn vadd_gives_the_sums_that_the_host_computes() {
    let sums: Vec<f32> = (1..=4).map(|n| n as f32 + 10.0 * n as f32).collect();
    assert_eq!(output_in_every_way("vadd", "./vadd", 1), format!("{sums:?}\n").as_bytes());
}

#[test]
fn denoise_writes_the_same_bytes() {
    let clip =
        output_in_every_way("fixture", "./fixture denoise --device vulkan --output out.y4m", 56);
    let samples = clip[clip.len() - 64 * 64 * 2..]
        .as_chunks()
        .0
        .iter()
        .map(|bytes| u16::from_le_bytes(*bytes));
    assert!(
        clip.len() > 6 * 64 * 64 * 2 && samples.clone().all(|sample| (250..850).contains(&sample))
    );
    assert!(samples.clone().max().unwrap() - samples.min().unwrap() > 250, "the pattern survives");
}

#[test]
fn one_executable_ships_both_back_ends_and_moves() {
    let site = Site::with(&["vadd"]);
    site.tool("--target vulkan,a10g -- ./vadd").ok();
    let moved = Site::with(&["vadd"]);
    fs::rename(site.path("vadd.kernels"), moved.path("vadd.kernels")).unwrap();
    moved.command("./vadd").env_remove("FROZEN_KERNELS_CACHE").run().warns(&[]).says("44.0");
    let report = moved.report();
    assert_eq!((report.jit, report.driver.compiled, report.bundles[1].used), (0, 0, 1));
    moved.on("a10g", "./vadd").run().warns(&[]);
    assert_eq!((moved.report().bundles[0].used, moved.journal().cubins), (1, 1));
    moved.tool("doctor ./vadd").ok().says("the driver's part").says("no such device is attached");

    moved.tool("inspect vadd.kernels --spirv vadd --out vadd.spv").ok();
    assert_eq!(moved.read("vadd.spv")[..4], 0x0723_0203_u32.to_le_bytes());
    moved.tool("verify vadd.kernels --for ./vadd").ok();
}

#[test]
fn spirv_still_hits_where_the_drivers_part_cannot() {
    let site = crate::frozen("vulkan", "vulkan scale:3");
    let line = "./fixture vulkan scale:3";
    site.command(line)
        .env("MESA_SHADER_CACHE_DIR", site.path("theirs"))
        .run()
        .warns(&["left alone"])
        .says("[0, 3, 6, 9]");
    let report = site.report();
    assert_eq!([report.bundle, report.disk, report.jit], [1, 0, 0]);
    assert_eq!(report.paid, 1, "the driver has compiled unseen");

    let mut nowhere_to_write = site.command(&format!("bwrap --ro-bind / / --dev /dev {line} live"));
    // lavapipe itself needs a place for shared memory.
    nowhere_to_write.env_remove("FROZEN_KERNELS_REPORT").env("XDG_RUNTIME_DIR", "/dev/shm");
    nowhere_to_write.run().warns(&["no writable folder"]).says(r#""bundle":1,"disk":0,"jit":0"#);

    let path = vulkan_bundle(&site, "fixture");
    rewrite(
        &path,
        |manifest| {
            vulkan_device(manifest).driver.cpu.as_mut().expect("a software device").cores += 1
        },
        |_, k| Some(k),
    );
    site.tool(&format!("check --target vulkan -- {line}")).exits(1).says("cores: ");
}

#[test]
fn spirv_for_other_properties_is_not_used() {
    let site = crate::frozen("vulkan", "vulkan scale:3");
    rewrite(
        &vulkan_bundle(&site, "fixture"),
        |manifest| vulkan_device(manifest).properties = Some(Properties([7; 8])),
        |_, k| Some(k),
    );
    site.command("./fixture vulkan scale:3").run().warns(&["properties 0707"]).says("[0, 3, 6, 9]");
    assert_eq!(site.origins(), [0, 0, 1]);
    site.command("./fixture vulkan scale:3").env("FROZEN_KERNELS_STRICT", "1").run().exits(1);
}

#[test]
fn check_and_strict_mode_work_on_the_device() {
    let site = crate::frozen("vulkan", "vulkan scale:3");
    site.tool("check --target vulkan -- ./fixture vulkan scale:4")
        .exits(1)
        .says("width: 3, now 4")
        .says("driver had to compile");
    let strict = |steps| {
        site.command(&format!("./fixture vulkan {steps}")).env("FROZEN_KERNELS_STRICT", "1").run()
    };
    strict("scale:3").warns(&[]);
    assert!(strict("scale:4").exits(1).says("kernel scale: not recorded").stdout.is_empty());
    site.command("freeze-kernels --target vulkan -- ./fixture vulkan scale:3")
        .env("VK_DRIVER_FILES", "/nonexistent")
        .env("VK_ICD_FILENAMES", "/nonexistent")
        .run()
        .exits(1)
        .says("needs the device");
}

#[test]
fn spirv_for_other_options_is_not_used() {
    let site = crate::frozen("vulkan", "vulkan scale:3");
    let old = site.old_vulkan();
    let older = |origins, warnings: &[&str]| {
        let mut command = site.command("./fixture vulkan scale:3");
        command.envs(old.clone()).env("FROZEN_KERNELS_CACHE", "cache");
        command.run().warns(warnings).says("[0, 3, 6, 9]");
        assert_eq!(site.origins(), origins);
    };
    older([0, 0, 1], &["with properties"]);
    older([0, 1, 0], &["with properties"]);
    fs::remove_dir_all(site.path("fixture.kernels")).unwrap();
    site.command("./fixture vulkan scale:3").env("FROZEN_KERNELS_CACHE", "cache").run().ok();
    assert_eq!(site.origins(), [0, 0, 1]);
}

#[test]
fn a_device_that_opens_late_hits() {
    let site = crate::frozen("vulkan", "vulkan scale:3");
    site.tool("--target a10g -- ./fixture scale:1 scale:3").ok();
    for before in ["scale:1 quiet", "scale:3 quiet", "scale:3"] {
        site.on("a10g", &format!("./fixture cuda:0 {before} vulkan scale:3")).run().warns(&[]);
        assert_eq!(site.report().jit, 0, "after {before}");
    }
}

#[test]
fn a_wrong_target_names_the_right_one() {
    let site = Site::with(&["fixture"]);
    for command in ["", "check"] {
        let tool = |rest| site.command(&format!("freeze-kernels {command} --target {rest}"));
        tool("a10g -- ./fixture vulkan scale:1")
            .run()
            .exits(1)
            .says("Freeze it with --target vulkan");
        let mut no_device = tool("a10g -- ./fixture vulkan scale:1");
        no_device.env("VK_DRIVER_FILES", "/nonexistent").env("VK_ICD_FILENAMES", "/nonexistent");
        no_device.run().exits(1).says("for want of a device").says("--target rx6800");
        tool("vulkan -- ./fixture cuda:0 scale:1").run().exits(1).says("BURN_DEVICE=wgpu");
    }
}

#[test]
fn a_program_that_wgpu_leaves_waiting_is_started_again() {
    let site = Site::with(&["fixture"]);
    let tool = |command: &str, hangs: u32| {
        let _ = std::fs::remove_file(site.path("runs"));
        let steps = format!("vulkan scale:3 hang-in-runs:{hangs} scale:4");
        site.tool(&format!("{command} --target vulkan --timeout 120 -- ./fixture {steps}"))
    };
    tool("", 2).ok().says("2 kernels").says("hung, and was started again: wgpu 30 panicked");
    tool("check", 1).ok().says("It can do so in production too");
    tool("", 1000).exits(1).says("the program hung in every try");
}
