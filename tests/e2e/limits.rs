//! Programs and freezes under limits on files, descriptors and memory.

use crate::{embedded, frozen};
use frozen_kernels_host::report::Reason;
use frozen_kernels_tests::{Run, Site, built};

#[test]
fn a_limit_on_the_size_of_files_costs_a_warning() {
    let site = embedded("a10g", "scale:1");
    for (limit, victim) in [(102_400, "libdevice"), (600, "disk cache"), (0, "report")] {
        // The output goes through a pipe, to which the limit does not apply.
        site.script(
            "limited",
            &format!("(prlimit --fsize={limit} ./fixture scale:8; echo exit $?) 2>&1 | cat"),
        );
        let mut command = site.on("a10g", "./limited");
        command.env_remove(frozen_kernels_tests::JOURNAL).env("CUDA_PATH", "/nonexistent");
        let outcome = command.env("FROZEN_KERNELS_CACHE", format!("cache-{limit}")).run();
        let output = outcome.says("[0, 8, 16, 24]").says("exit 0").stdout;
        let is_named = |line: &str| line.contains(victim) && line.contains("ulimit -f");
        assert!(output.lines().any(is_named), "{output}");
    }
}

#[test]
fn the_tool_names_a_limit_on_the_size_of_files() {
    let site = Site::with(&["fixture"]);
    let mut command = site.command("prlimit --fsize=102400");
    command.arg(built("freeze-kernels")).args("--target a10g -- ./fixture scale:1".split(' '));
    command.run().exits(1).says("ulimit -f");
}

#[test]
fn descriptors_follow_the_bundles_in_use() {
    let site = frozen("a10g,t4", "many:5");
    let copy = |from: &str, to: String| std::fs::copy(site.path(from), site.path(to)).unwrap();
    for n in 0..80 {
        let file = format!("fixture.kernels/{n}.fkb");
        copy("fixture.kernels/t4.fkb", file.clone());
        if n < 40 {
            let other_build = frozen_kernels_bundle::BuildId::new(&[n]);
            crate::rewrite(&site.path(file), |it| it.build = other_build, |_, kernel| Some(kernel));
        }
    }
    site.on("a10g", "prlimit --nofile=32 ./fixture many:5").run().warns(&[]);
    assert_eq!(site.origins(), [5, 0, 0]);
}

#[test]
fn a_file_that_cannot_be_opened_is_not_called_damaged() {
    let site = frozen("a10g", "scale:1");
    let mut command = site.on("a10g", "./fixture scale:1");
    let outcome = site.inject(&mut command, "PATHS=a10g.fkb CALLS=open ERRNO=24").run();
    assert!(!outcome.warns(&["ulimit -n"]).stderr.contains("damaged"));
    assert_eq!(site.report().misses[0].reason, Reason::Unreadable);
}

#[test]
fn a_run_that_is_killed_once_is_tried_again() {
    let site = Site::with(&["fixture"]);
    site.write("once", "if mkdir killed; then kill -KILL $PPID; fi");
    site.tool("--target a10g -- ./fixture scale:1 shell:once").ok().says("Retrying");
    site.tool("check --target a10g -- ./fixture scale:1").ok();

    site.write("always", "kill -KILL $PPID");
    let failed = site.tool("--target a10g -- ./fixture scale:1 shell:always").exits(1);
    assert!(!failed.says("SIGKILL").says("limit on memory").stderr.contains("these arguments"));
}

#[test]
fn runs_that_collide_are_tried_again_alone() {
    let site = Site::with(&["fixture"]);
    // The first run holds the folder until a second has failed to make it.
    let hold = "until [ -e collided ]; do sleep 0.05; done; rmdir taken";
    site.write("collide", format!("mkdir taken || {{ touch collided; exit 1; }}\n{hold}"));
    let line = "--target a10g,l4 --jobs 2 -- ./fixture shell:collide scale:1";
    site.tool(line).ok().says("this time alone").says("a10g.fkb").says("l4.fkb");
    std::fs::remove_file(site.path("collided")).unwrap();
    site.tool(&format!("check {line}")).ok().says("this time alone").says("in 2 runs");
}

#[test]
fn many_jobs_fit_few_descriptors() {
    let site = Site::with(&["fixture"]);
    let mut command = site.command("prlimit --nofile=48");
    let line = "--target a10g --jobs 64 --vary n=1..40 -- ./fixture sleep:200 scale:{n}";
    command.arg(built("freeze-kernels")).args(line.split(' ')).run().ok().says("40 kernels");
}
