//! A Vulkan driver's cache never makes things worse.

use crate::{eventually, frozen, rewrite, vulkan_bundle, vulkan_device};
use frozen_kernels_bundle::vulkan::Family;
use frozen_kernels_host::cache::Cache;
use frozen_kernels_host::driver_files::{self, Listing};
use frozen_kernels_host::session::{self, Request, Session};
use frozen_kernels_tests::{Run, Site};
use std::fs;
use std::path::Path;

const LINE: &str = "./fixture vulkan scale:3";

/// What Mesa has in its usual folder.
fn usual_files(site: &Site) -> Listing {
    driver_files::list(&site.path("home/.cache/mesa_shader_cache"))
}

/// Runs `steps`, and keeps the program alive until Mesa's idle thread has written a file.
fn run_until_written(site: &Site, steps: &str) {
    let before = usual_files(site).len();
    let _ = fs::remove_file(site.path("written"));
    std::thread::scope(|scope| {
        scope.spawn(|| site.command(&format!("./fixture {steps} wait-for:written")).run().ok());
        eventually("Mesa has written to its usual folder", || usual_files(site).len() > before);
        site.write("written", "yes");
    });
}

#[test]
fn a_cache_that_the_user_has_turned_off_or_changed_is_reported_as_lost() {
    let site = frozen("vulkan", "vulkan scale:3");
    for (name, value) in [
        ("MESA_SHADER_CACHE_DISABLE", "True"),
        ("MESA_DISK_CACHE_SINGLE_FILE", "1"),
        ("MESA_DISK_CACHE_DATABASE", "1"),
    ] {
        site.command(LINE).env(name, value).run().warns(&[&format!("{name} is set")]);
        let report = site.report();
        assert_eq!((report.bundle, report.driver.linked, report.paid), (1, 0, 1));
    }
    site.command(LINE).env("MESA_SHADER_CACHE_DISABLE", "false").run().warns(&[]);
    assert!(site.report().driver.linked > 0);
}

#[test]
fn after_a_driver_update_the_driver_keeps_what_it_compiles() {
    let site = frozen("vulkan", "vulkan scale:3");
    let bundle = vulkan_bundle(&site, "fixture");
    rewrite(&bundle, |it| vulkan_device(it).driver.uuid[0] ^= 1, |_, kernel| Some(kernel));
    run_until_written(&site, "vulkan scale:3");

    rewrite(&bundle, |it| vulkan_device(it).driver.family = Family::Nvidia, |_, k| Some(k));
    run_until_written(&site, "vulkan scale:4");
    site.write("tell", "echo $__GL_SHADER_DISK_CACHE_PATH");
    let told = site.command("./fixture shell:tell").run().ok().stdout;
    assert_eq!(Path::new(told.trim()), site.path("home/.cache/nvidia"));
}

#[test]
fn the_drivers_part_is_used_though_threads_ran_before_the_installation() {
    let site = frozen("vulkan", "vulkan scale:3");
    let mut command = site.command(LINE);
    command.env("FIXTURE_SETUP", "threads").env("FROZEN_KERNELS_CACHE", "cache").run().warns(&[]);
    let report = site.report();
    assert!(report.driver.linked > 0 && report.paid == 0, "{report:?}");
    let mut check = site.command(&format!("freeze-kernels check --target vulkan -- {LINE}"));
    check.env("FIXTURE_SETUP", "threads").run().ok();
}

#[test]
fn a_start_is_not_called_free_where_the_driver_may_compile_unseen() {
    let site = Site::with(&["fixture"]);
    for origins in [[0, 5], [5, 0]] {
        site.command("./fixture vulkan many:5").env_remove("FROZEN_KERNELS_CACHE").run().ok();
        let report = site.report();
        assert_eq!(([report.disk, report.jit], report.paid), (origins, 5));
    }
}

#[test]
fn a_child_process_keeps_its_own_cache() {
    let site = frozen("vulkan", "vulkan scale:3");
    site.command(LINE).run().warns(&[]);
    site.write("other", "FIXTURE_SETUP=none ./fixture vulkan scale:5 wait-for:written");
    run_until_written(&site, "vulkan scale:3 shell:other");
}

#[test]
fn mesa_is_told_only_of_a_folder_that_exists() {
    let site = Site::with(&["fixture"]);
    site.write(
        "tell",
        "test -d \"$MESA_SHADER_CACHE_DIR\" && echo exists; echo \"[$MESA_SHADER_CACHE_DIR]\"",
    );
    let with_cache =
        |dir| site.command("./fixture shell:tell").env("FROZEN_KERNELS_CACHE", dir).run().ok();
    with_cache("new/cache").says("exists").says("new/cache");
    with_cache("/dev/null/cache").says("[]");
}

#[test]
fn runs_that_end_abruptly_leave_one_temporary_folder_at_most() {
    let site = frozen("vulkan", "vulkan scale:3");
    site.write("terminate", "kill $PPID");
    let stops = [("scale:4", "1", 1), ("scale:3 shell:terminate sleep:60000", "0", 143)];
    for (steps, strict, code) in stops.repeat(3) {
        let mut command = site.command(&format!("./fixture vulkan {steps}"));
        command.env("XDG_CACHE_HOME", "/dev/null/none").env("FROZEN_KERNELS_STRICT", strict);
        command.run().exits(code);
        assert_eq!(fs::read_dir(site.path("tmp")).unwrap().count(), 1);
    }
}

#[test]
fn the_drivers_files_count_towards_the_limit() {
    let site = Site::with(&["fixture"]);
    let held_under = |limit: &str| {
        // The exit then waits for Mesa's files.
        let folder = tempfile::tempdir().unwrap();
        Session::create(folder.path(), &Request::Observe).unwrap();
        let mut command = site.command("./fixture vulkan many:3");
        command.env("FROZEN_KERNELS_CACHE", limit).env("FROZEN_KERNELS_CACHE_SIZE", limit);
        command.env(session::VARIABLE, folder.path()).run().ok();
        let held = Cache::new(site.path(limit), 0).measure().bytes;
        (held, site.report().cache.bytes)
    };
    let (held, reported) = held_under("100M");
    assert!(held > 1 << 20 && reported == held, "{held} {reported}");
    let (held, reported) = held_under("100k");
    assert!(held <= 100_000 && reported == held, "{held} {reported}");
}
