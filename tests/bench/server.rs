//! The example server: frozen by its own configuration, and under many requests at once.

use crate::measure::{Goal::*, *};
use frozen_kernels_host::report::Report;
use frozen_kernels_tests::{JOURNAL, Run, Site};
use rand::prelude::*;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

const REQUESTS: usize = 500;
const SEEDS: u64 = 20;

fn site() -> Site {
    let site = Site::with(&["serve"]);
    site.link_server_files();
    site
}

/// The server as production would start it, with its port.
fn server(site: &Site, context: usize) -> (Command, u16) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server =
        site.on("l4", &format!("./serve --model model --listen {address} --context {context}"));
    server.env("FREEZE_KERNELS_STAND_IN_BUDGET", "none");
    (server, address.port())
}

/// Runs `client` against the server, and then kills that.
fn drive<T>(
    site: &Site,
    (mut server, port): (Command, u16),
    client: impl FnOnce(u16) -> T,
) -> (T, Report) {
    let mut server = server.spawn().unwrap();
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert!(server.try_wait().unwrap().is_none(), "the server has ended");
        std::thread::sleep(Duration::from_millis(50));
    }
    let result = client(port);
    // The runtime writes its report soon after each change.
    std::thread::sleep(Duration::from_secs(1));
    server.kill().unwrap();
    server.wait().unwrap();
    (result, site.report())
}

/// Nothing is computed, so an answer may be any text, or none.
fn is_answered(site: &Site, port: u16, tokens: usize, count: usize) -> bool {
    site.command(&format!("./ask {port} {tokens} {count}")).run().code == 0
}

/// The seconds of one JIT process that takes every length, with its driver's stage and without its probes.
///
/// It gets the bundle's winners, and none of its kernels. Left to its own races, it picks an attention
/// kernel that panics at the next length. The races that it is spared would only make it slower.
fn sweep(site: &Site, context: usize) -> f64 {
    std::fs::create_dir(site.path("winners")).unwrap();
    site.without_kernels("serve.kernels/l4.fkb", "winners/l4.fkb");
    let (mut command, port) = server(site, 2048);
    let kept = tempfile::tempdir_in(site.path("tmp")).unwrap();
    command.env(frozen_kernels_tests::KEEP_MODULES, kept.path()).env(JOURNAL, site.path("journal"));
    command.env("FROZEN_KERNELS_PATH", "winners");
    site.journal();
    let started = std::time::Instant::now();
    let (host, report) = drive(site, (command, port), |port| {
        assert!((1..=context).all(|tokens| is_answered(site, port, tokens, 3)));
        started.elapsed().as_secs_f64()
    });
    assert!(report.bundle == 0 && report.jit > 0, "{report:?}");
    host - site.journal().probing + driver_stage(site, kept.path())
}

/// Sends requests of drawn sizes all at once.
fn ask_at_once(site: &Site, context: usize) {
    let (mut random, number) = (StdRng::seed_from_u64(1), REQUESTS.min(context));
    let (answered, report) = drive(site, server(site, context), |port| {
        std::thread::scope(|scope| {
            let requests = Vec::from_iter((0..number).map(|_| {
                let (tokens, count) =
                    (random.random_range(1..=context), random.random_range(1..=8));
                scope.spawn(move || is_answered(site, port, tokens, count))
            }));
            requests.into_iter().flat_map(|request| request.join()).filter(|&is_ok| is_ok).count()
        })
    });
    target("Requests answered", answered as f64, "", AtLeast(number as f64));
    target("Compiled or measured for them", report.paid as f64, "", AtMost(0.0));
}

pub fn measure() {
    let (site, context) = (&site(), longest_prompt(2048));
    let line = format!("--json --assembly-cache off --vary tokens=1..{context}");
    let (frozen, memory) = with_peak_memory(site, || site.tool(&line).ok());
    let (wall, bundle) = (frozen.usage.wall.as_secs_f64(), &frozen.json()["bundles"][0]);
    figure(&format!("Freezing 1 to {context} with `--tuning fixed`"), wall, "s");
    figure("Kernels in the bundle", bundle["kernels"].as_f64().unwrap(), "");
    figure("Its size", site.read("serve.kernels/l4.fkb").len() as f64 / 1e6, "MB");
    ask_at_once(site, context);

    let (sweep, jit_memory) = with_peak_memory(site, || sweep(site, context));
    figure("A sweep", sweep, "s");
    target("The freeze in sweeps", wall / sweep, "", AtMost(2.0));
    target(
        "Peak memory, against a sweep for each job",
        memory / jit_memory / cores(),
        "x",
        AtMost(1.3),
    );
}

/// Each seed makes other candidates win, and some of Burn's cannot run at every length.
pub fn measure_with_measured_winners() {
    let (site, context) = (&site(), longest_prompt(64));
    let frozen = site.tool(&format!("--json --tuning measure --vary tokens=1..{context}")).ok();
    let json = frozen.json();
    figure(&format!("Freezing 1 to {context}"), frozen.usage.wall.as_secs_f64(), "s");
    figure("Kernels in the bundle", json["bundles"][0]["kernels"].as_f64().unwrap(), "");
    figure("Replays", json["coverage"][0]["replays"].as_f64().unwrap(), "");
    figure("Races that got a safe winner", json["tuning"][0]["made_safe"].as_f64().unwrap(), "");

    let (mut failed, mut compiled) = (0, 0);
    for seed in 1..=SEEDS {
        let (mut command, port) = server(site, context);
        command.env("FREEZE_KERNELS_STAND_IN_SEED", seed.to_string());
        // The first request takes the cache through the short lengths, at which candidates differ.
        let requests = [(2, 7), (StdRng::seed_from_u64(seed).random_range(1..=context), 4)];
        let ask =
            |port| requests.iter().all(|&(tokens, count)| is_answered(site, port, tokens, count));
        let (is_ok, report) = drive(site, (command, port), ask);
        (failed, compiled) = (failed + u32::from(!is_ok), compiled + u32::from(report.jit > 0));
    }
    target(&format!("Starts that fail, of {SEEDS} seeds"), failed.into(), "", AtMost(0.0));
    figure("Starts that compile", compiled.into(), "");
}
