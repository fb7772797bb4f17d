//! The disk cache.

use crate::{eventually, frozen, signal};
use frozen_kernels_bundle::Bundle;
use frozen_kernels_host::report::Reason;
use frozen_kernels_tests::{Run, Site, as_stranger, built, files_below};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

/// A command with the cache in `cache`, on a machine without `ptxas`.
pub fn cached(site: &Site, cards: &str, line: &str) -> Command {
    let mut command = site.on(cards, line);
    command
        .env("FROZEN_KERNELS_CACHE", "cache")
        .env("CUDA_PATH", "/nonexistent")
        .env("PATH", "/nonexistent");
    command
}

pub fn entries(site: &Site) -> Vec<PathBuf> {
    let mut files = files_below(&site.path("cache"));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "fkb"));
    files
}

#[test]
fn denoise_compiles_each_kernel_once() {
    let site = Site::with(&["fixture"]);
    let run = |cache: &str, args: &str| {
        let mut command = site.command(&format!(
            "freeze-kernels run --json --target a10g -- ./fixture denoise {args}"
        ));
        let report = command.env("FROZEN_KERNELS_CACHE", cache).run().ok().json();
        ["bundle", "disk", "jit"].map(|origin| report[origin].as_u64().unwrap())
    };
    assert_eq!([run("", ""), run("", "")], [[0, 0, 56], [0, 56, 0]]);
    let default = site.path("home/.cache/frozen-kernels");
    assert_eq!(fs::metadata(default).unwrap().permissions().mode() & 0o777, 0o700);

    site.tool("--target a10g -- ./fixture denoise").ok();
    let [shared, _, differing] = run("other", "--width 128");
    assert!(shared > 0 && differing > 0 && shared + differing == 56);
    assert_eq!(run("other", "--width 128"), [shared, differing, 0]);
}

#[test]
fn builds_and_cards_do_not_share_entries() {
    let site = Site::with(&["fixture"]);
    for expected in [[0, 0, 1], [0, 1, 0]] {
        for card in ["t4", "a10", "a10g"] {
            cached(&site, card, "./fixture sm-count").run().ok();
            assert_eq!(site.origins(), expected, "{card}");
        }
    }
    // A newer driver loads the PTX, and an older one gets its own.
    for (driver, expected) in [("13.0", [0, 1, 0]), ("12.0", [0, 0, 1]), ("12.8", [0, 1, 0])] {
        cached(&site, &format!("t4@{driver}"), "./fixture sm-count").run().ok();
        assert_eq!(site.origins(), expected, "{driver}");
    }
    assert!(site.journal().refused.is_empty());
}

#[test]
fn a_server_that_is_killed_has_kept_its_kernels() {
    let site = Site::with(&["fixture"]);
    let mut server = cached(&site, "a10g", "./fixture many:3 sleep:600000");
    let mut server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("all are stored", || entries(&site).len() == 3);
    server.kill().and_then(|()| server.wait()).unwrap();
    cached(&site, "a10g", "./fixture many:3").run().warns(&[]);
    assert_eq!(site.origins(), [0, 3, 0]);
}

#[test]
fn sixteen_processes_share_a_cache_while_some_are_killed() {
    let (site, mut random) = (Site::with(&["fixture"]), StdRng::seed_from_u64(9));
    let spawn = |n| {
        let mut command = site.on("a10g", "./fixture many:40");
        command
            .env("FROZEN_KERNELS_CACHE", "cache")
            .env("FROZEN_KERNELS_REPORT", format!("report-{n}.json"));
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let mut processes: Vec<_> = (0..16).map(spawn).collect();
    // The kills follow the filling of the cache, so they hit processes at work on any machine.
    let mut killed = 0;
    for (n, process) in processes.iter().take(10).enumerate() {
        eventually("the cache grows", || entries(&site).len() > n * 3);
        thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
        signal(process.id(), libc::SIGKILL);
    }
    for (n, process) in processes.iter_mut().enumerate() {
        let status = process.wait().unwrap();
        killed += u32::from(status.code().is_none());
        assert!(status.success() || (n < 10 && status.code().is_none()), "{n}: {status}");
    }
    assert!(killed > 0 && site.journal().refused.is_empty());
    entries(&site).iter().for_each(|file| Bundle::open(file).unwrap().verify().unwrap());
    cached(&site, "a10g", "./fixture many:40").run().warns(&[]);
    let report = site.report();
    assert_eq!((report.disk, report.jit, report.cache.damaged), (40, 0, 0));
}

#[test]
fn a_damaged_entry_is_compiled_again_once() {
    let site = Site::with(&["fixture"]);
    cached(&site, "a10g", "./fixture many:5").run().ok();
    let files = entries(&site);
    let whole = fs::read(&files[2]).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    fs::write(&files[0], []).unwrap();
    fs::write(&files[1], &whole[..whole.len() / 2]).unwrap();
    fs::write(&files[2], flipped).unwrap();
    // Whole, but under another kernel's name.
    fs::write(&files[3], &whole).unwrap();

    cached(&site, "a10g", "./fixture many:5").run().warns(&["was damaged"]);
    let report = site.report();
    assert_eq!((report.disk, report.jit, report.cache.damaged), (1, 4, 4));
    assert!(report.misses.iter().all(|miss| miss.reason == Reason::Damaged));
    cached(&site, "a10g", "./fixture many:5").run().warns(&[]);
    assert_eq!(site.origins(), [0, 5, 0]);
    assert!(site.journal().refused.is_empty());
}

#[test]
fn another_user_with_no_home_and_no_room_still_runs() {
    let site = frozen("a10g", "scale:1");
    cached(&site, "a10g", "./fixture scale:2").run().ok();
    let run = |mounts: &[&str], cache: Option<&str>, warnings| {
        let mounts = [&["--ro-bind", "/", "/", "--dev", "/dev"], mounts].concat();
        let mut command = as_stranger(&site, &mounts, "./fixture many:9 live");
        command.envs(site.machine("a10g")).envs(cache.map(|dir| ("FROZEN_KERNELS_CACHE", dir)));
        if cache.is_none() {
            command.env_remove("FROZEN_KERNELS_CACHE");
        }
        let outcome =
            command.env_remove("HOME").env_remove("FROZEN_KERNELS_REPORT").run().warns(warnings);
        let report: frozen_kernels_host::report::Report =
            serde_json::from_str(outcome.stdout.lines().last().unwrap()).unwrap();
        [report.bundle, report.disk, report.jit]
    };
    assert_eq!(run(&[], None, &["not recorded"]), [1, 0, 8]);
    assert_eq!(run(&[], Some("cache"), &["not recorded", "Read-only file system"]), [1, 1, 7]);
    assert_eq!(
        run(
            &["--size", "8192", "--tmpfs", "/mnt"],
            Some("/mnt/cache"),
            &["not recorded", "No space left"]
        ),
        [1, 0, 8]
    );
}

#[test]
fn the_cache_stays_within_its_limit_and_evicts_old_builds_first() {
    let site = Site::with(&["fixture", "vadd"]);
    let limited = |line| cached(&site, "a10g", line).env("FROZEN_KERNELS_CACHE_SIZE", "12K").run();
    let bytes = || entries(&site).iter().map(|file| fs::metadata(file).unwrap().len()).sum::<u64>();
    limited("./fixture many:5").warns(&["no bundle"]);
    limited("./vadd").ok();
    limited("./fixture scale:1 many:40").warns(&["no bundle", "FROZEN_KERNELS_CACHE_SIZE"]);
    let report = site.report();
    assert!(
        report.cache.evictions > 20 && report.cache.bytes == bytes() && bytes() <= 12_000,
        "{report:?}"
    );
    limited("./fixture scale:40 scale:2").ok();
    assert_eq!(site.origins(), [0, 1, 1], "the newest stays and the oldest goes");
    limited("./vadd").ok();
    assert_eq!(site.origins(), [0, 0, 1]);
}

#[test]
fn a_prune_makes_room_on_a_full_disk_that_has_lost_its_ledger() {
    let site = Site::with(&["fixture"]);
    site.place(&built("freeze-kernels"), "tool");
    cached(&site, "a10g", "./fixture many:3").run().ok();
    fs::remove_file(site.path("cache/kernels-1/ledger")).unwrap();
    let mounts = ["--bind", "/", "/", "--dev", "/dev", "--size", "65536", "--tmpfs", "/mnt"];
    let fill = "cp -R cache /mnt && ! cat /dev/zero >/mnt/rest";
    as_stranger(&site, &mounts, "sh -c")
        .arg(format!("{fill} && ./tool cache prune --dir /mnt/cache --size 1"))
        .run()
        .ok()
        .says("removed 3 entries");
}

#[test]
fn only_our_own_files_are_ever_deleted() {
    let site = Site::with(&["fixture"]);
    cached(&site, "a10g", "./fixture many:3").run().ok();
    let beside_entries = entries(&site)[0].with_file_name("notes.txt");
    let theirs = [
        "cache/notes.txt",
        "cache/0123456789abcdef0123456789abcdef.fkb",
        "cache/kernels-1/mine.fkb",
        "out/notes.txt",
    ];
    let theirs = [&theirs[..], &[beside_entries.to_str().unwrap()]].concat();
    theirs.iter().for_each(|name| site.write(name, "mine"));

    let stats = site.tool("cache stats --json --dir cache").ok().json();
    assert_eq!((&stats["entries"], &stats["builds"]), (&3.into(), &1.into()));
    site.tool(&format!("cache prune --dir cache --size {}", stats["bytes"].as_u64().unwrap() - 1))
        .ok()
        .says("removed 1 entries");
    cached(&site, "a10g", "./fixture many:9").env("FROZEN_KERNELS_CACHE_SIZE", "3K").run().ok();
    site.tool("cache clear --dir cache").ok();
    site.tool("--target a10g --out out -- ./fixture scale:1").ok();
    assert_eq!(site.tool("cache stats --json --dir cache").json()["entries"], 0);
    theirs.iter().for_each(|name| assert_eq!(site.read(name), b"mine"));
}

#[test]
fn export_closes_the_holes_of_a_recording() {
    let site = frozen("a10g", "scale:1");
    site.tool("cache export --dir cache -- ./fixture")
        .exits(1)
        .says("holds nothing for this build");
    cached(&site, "a10g", "./fixture many:3").run().ok();
    site.place(&built("vadd"), "vadd");
    cached(&site, "a10g", "./vadd").run().ok();
    site.tool("check --target a10g -- ./fixture many:3").exits(1);
    site.tool("cache export --dir cache --out fixture.kernels -- ./fixture").ok().says("2 kernels");
    site.tool("check --target a10g -- ./fixture many:3").ok();
}

#[test]
fn the_folder_can_be_asked_for_moved_and_turned_off() {
    let site = Site::with(&["fixture"]);
    site.command("freeze-kernels cache dir")
        .env_remove("FROZEN_KERNELS_CACHE")
        .run()
        .ok()
        .says("home/.cache/frozen-kernels");
    site.tool("cache dir").exits(1).says("is off");
    site.on("a10g", "./fixture scale:1 cache-dir")
        .env("FROZEN_KERNELS_CACHE", "OFF\r")
        .run()
        .ok()
        .says("None Some(");
    assert!(files_below(&site.path("home")).is_empty());
    cached(&site, "a10g", "./fixture cache-dir")
        .run()
        .ok()
        .says(&format!("Some({:?})", site.path("cache")));
    cached(&site, "a10g", "./fixture scale:1")
        .env("FROZEN_KERNELS_CACHE_SIZE", "lots")
        .run()
        .warns(&["512M", "no bundle"]);
}
