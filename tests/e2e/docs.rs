//! The README's code and commands.

use frozen_kernels_tests::readme::blocks;
use frozen_kernels_tests::{Run, Site, built, root};

#[test]
fn the_readme_shows_the_example_that_the_tests_run() {
    let example = std::fs::read_to_string(root().join("examples/src/bin/vadd.rs")).unwrap();
    let shown = blocks("rust");
    assert!(!shown.is_empty() && shown.iter().all(|code| example.ends_with(code)));
}

/// The project's executable is the example, and Cargo is a script that says so: building CubeCL
/// again takes too long for this suite.
#[test]
fn the_readmes_session_prints_what_it_shows() {
    let site = Site::with(&[]);
    site.place(&built("vadd"), "target/release/vadd");
    site.unshare("target/release/vadd");
    site.write("Cargo.toml", "");
    let target = serde_json::json!({ "name": "vadd", "kind": ["bin"], "crate_types": ["bin"], "src_path": "/main.rs" });
    let profile = serde_json::json!({ "opt_level": "3", "debug_assertions": false, "overflow_checks": false, "test": false });
    let message = serde_json::json!({
        "reason": "compiler-artifact", "package_id": "vadd", "manifest_path": "/Cargo.toml", "target": target, "profile": profile,
        "features": [], "filenames": [], "executable": site.path("target/release/vadd"), "fresh": true,
    });
    site.write("build", format!("echo '{message}'"));

    let session = blocks("console").concat();
    let steps: Vec<_> = session.split("$ ").skip(1).collect();
    assert!(steps.len() >= 2);
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap();
        let outcome = site.command("sh -c").arg(command).env("CARGO", "sh").run().ok();
        let without_figures = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        for line in shown.lines() {
            assert!(
                without_figures(&outcome.stdout).contains(&without_figures(line)),
                "{line:?} is not in {}",
                outcome.stdout
            );
        }
    }
}
