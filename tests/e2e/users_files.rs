//! The user's files are theirs: none is copied, undone or stripped of what it had.

use crate::{embedded, eventually, signal};
use frozen_kernels_tests::{Run, STRANGER, Site, files_below};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Stdio;

/// The files in the user's cache folder that are not the tool's own.
fn cached(site: &Site) -> Vec<String> {
    let cache = site.path("home/.cache");
    let names = files_below(&cache).into_iter();
    let names = names.map(|file| file.strip_prefix(&cache).unwrap().to_str().unwrap().to_owned());
    names.filter(|name| !name.starts_with("freeze-kernels/")).collect()
}

#[test]
fn nothing_is_copied_and_what_a_killed_tool_leaves_is_private_and_swept() {
    let site = Site::with(&["fixture"]);
    site.write("home/.cache/private/token", "secret");
    site.write("tell", "touch started");
    let steps = "time-itself store:app/tuning.json=7 shell:tell sleep:600000";
    let mut tool = site.command(&format!("freeze-kernels --target a10g -- ./fixture {steps}"));
    let mut tool = tool.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the program runs", || site.path("started").exists());
    signal(tool.id(), libc::SIGKILL);
    tool.wait().unwrap();

    let named = |name: &str| {
        Vec::from_iter(files_below(&site.path("")).into_iter().filter(|file| file.ends_with(name)))
    };
    assert_eq!(named("token"), [site.path("home/.cache/private/token")]);
    let [left] = &named("tuning.json")[..] else { panic!() };
    let folder = left.ancestors().nth(2).unwrap();
    assert_eq!(folder.metadata().unwrap().mode() & 0o077, 0);
    site.tool("--target a10g -- ./fixture scale:1").ok();
    assert!(!folder.exists());
}

#[test]
fn under_run_the_programs_files_are_its_own() {
    let site = Site::with(&["fixture"]);
    site.write("home/.cache/app/rewritten", "old");
    site.write("home/.cache/app/deleted", "old");
    site.write("delete", "rm ${XDG_CACHE_HOME:-$HOME/.cache}/app/deleted");
    let steps = "time-itself store:app/state.json=100 store:app/rewritten=5 shell:delete";
    site.tool(&format!("run --target a10g -- ./fixture {steps}")).ok().says("are made up");
    assert_eq!(cached(&site), ["app/rewritten", "app/state.json"]);
    assert_eq!(site.read("home/.cache/app/rewritten"), b"xxxxx");
}

#[test]
fn a_program_that_takes_no_timing_has_the_users_cache_folder_throughout() {
    let site = Site::with(&["fixture"]);
    site.write("home/.cache/app/config.json", "mine");
    site.tool("--target a10g -- ./fixture tune load:app/config.json store:app/state.json=9").ok();
    assert_eq!(cached(&site), ["app/config.json", "app/state.json"]);
}

#[test]
fn a_programs_own_timings_are_discarded_and_its_downloads_fetched_once() {
    let site = Site::with(&["fixture"]);
    site.write("home/.cache/app/tuning.json", "real");
    let steps = "load:app/tuning.json fetch:hub/early.bin time-itself store:app/tuning.json=7 \
        store:other/tuning.json=7 fetch:hub/late/model.bin";
    for command in ["", "check"] {
        let outcome = site.tool(&format!("{command} --target a10g -- ./fixture {steps}")).ok();
        let outcome = outcome.says("tuning.json has 4").says("Discarded 2 cache files");
        assert!(!outcome.stderr.contains("warning:"), "{}", outcome.stderr);
    }
    assert_eq!(cached(&site), ["app/tuning.json", "hub/early.bin"]);
    assert_eq!(site.read("home/.cache/app/tuning.json"), b"real");
    assert_eq!(site.read("runs").len(), 2, "one fetch for each model");
}

#[test]
fn timings_beside_a_download_never_reach_the_users_own() {
    let site = Site::with(&["fixture"]);
    site.write("home/.cache/app/tuning.json", "real");
    site.tool("--target a10g -- ./fixture time-itself fetch:app/model.bin store:app/tuning.json=7")
        .ok();
    assert_eq!(cached(&site), ["app/tuning.json"]);
    assert_eq!(site.read("home/.cache/app/tuning.json"), b"real");
}

#[test]
fn a_program_that_makes_its_folder_before_it_takes_a_timing_still_freezes() {
    let site = Site::with(&["fixture"]);
    site.write("make", "mkdir -p $XDG_CACHE_HOME/app");
    site.write("save", "echo 7 > $XDG_CACHE_HOME/app/tuning.json");
    site.tool("--target a10g -- ./fixture shell:make time-itself shell:save")
        .ok()
        .says("Discarded");
    assert_eq!(cached(&site), [""; 0]);
}

const EMBED: &str = "freeze-kernels --embed --target a10g -- ./fixture scale:1";

#[test]
fn embedding_keeps_the_owner_the_mode_and_the_attributes() {
    let site = Site::with(&["fixture"]);
    site.unshare("fixture");
    // Only root can give a file away. Anybody else embeds into their own.
    let _ = std::os::unix::fs::chown(site.path("fixture"), Some(STRANGER), Some(STRANGER));
    let attribute =
        |call: &str| site.command("python3 -c").arg(format!("import os; {call}")).run().ok();
    attribute("os.setxattr('fixture', 'user.origin', b'ci')");
    fs::set_permissions(site.path("fixture"), PermissionsExt::from_mode(0o6555)).unwrap();
    let facts =
        || site.path("fixture").metadata().map(|it| (it.uid(), it.gid(), it.mode())).unwrap();
    let before = facts();

    // A setuid program ignores LD_PRELOAD, unless new privileges are forbidden.
    site.command("setpriv --no-new-privs")
        .arg(frozen_kernels_tests::built("freeze-kernels"))
        .args(EMBED.split(' ').skip(1))
        .run()
        .ok();
    site.tool("verify fixture").ok();
    assert_eq!(facts(), before);
    attribute("print(os.getxattr('fixture', 'user.origin'))").says("b'ci'");
}

#[test]
fn embedding_is_refused_where_a_hard_link_would_be_lost() {
    let site = Site::with(&["fixture"]);
    site.unshare("fixture");
    fs::hard_link(site.path("fixture"), site.path("second-name")).unwrap();
    site.command(EMBED).run().exits(1).says("other hard links");
    assert_eq!(site.path("fixture").metadata().unwrap().nlink(), 2);
}

#[test]
fn a_signed_program_is_changed_only_on_request() {
    let site = embedded("a10g", "scale:1");
    let signed = [&site.read("fixture")[..], b"a signature"].concat();
    site.write("signed", &signed);
    site.command("install signed fixture").run().ok();
    for option in ["", "--append"] {
        site.tool(&format!("{option} --target l4 -- ./fixture scale:1"))
            .exits(1)
            .says("was signed");
    }
    site.tool("--target l4 --out elsewhere -- ./fixture scale:1").ok();
    assert!(site.read("fixture") == signed);
    site.command(EMBED).run().ok().says("11 bytes that were appended");
}

#[test]
fn a_file_that_is_replaced_keeps_its_owner_and_mode() {
    let site = crate::frozen("a10g", "scale:1");
    site.write("report.json", "");
    let files = ["fixture.kernels/a10g.fkb", "report.json"].map(|name| site.path(name));
    for file in &files {
        let _ = std::os::unix::fs::chown(file, Some(STRANGER), Some(STRANGER));
        fs::set_permissions(file, PermissionsExt::from_mode(0o640)).unwrap();
    }
    let facts =
        || files.each_ref().map(|it| it.metadata().map(|it| (it.uid(), it.mode())).unwrap());
    let before = facts();
    site.tool("--target a10g -- ./fixture scale:2").ok();
    site.on("a10g", "./fixture scale:2").run().ok();
    assert_eq!(facts(), before);
}
