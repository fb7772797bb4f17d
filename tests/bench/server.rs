//! The example server, frozen by its own configuration, under many requests at once.

use crate::measure::{Goal::*, *};
use frozen_kernels_tests::{Run, Site};
use rand::prelude::*;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

const REQUESTS: usize = 500;
const CONTEXT: u32 = 64;

pub fn measure() {
    let site = Site::with(&["serve"]);
    site.link_server_files();
    let frozen = site.tool("--json --assembly-cache off").ok();
    figure("Freezing for three cards, with no profile", frozen.usage.wall.as_secs_f64(), "s");
    for (seed, card) in (1..).zip(["a10g", "l4", "h100"]) {
        serve_requests(&site, card, seed);
        let report = site.report();
        figure(&format!("{card}: kernels from the bundle"), report.bundle as f64, "");
        let compiled = report.jit.max(site.journal().ptx) as f64;
        target(&format!("{card}: compilations in {REQUESTS} requests"), compiled, "", AtMost(0.0));
    }
}

/// Starts the server as production would, and kills it after the last answer.
fn serve_requests(site: &Site, card: &str, seed: u64) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = site.on(card, &format!("./serve --model model --listen {address}"));
    server.env("FREEZE_KERNELS_STAND_IN_BUDGET", "none").env("FROZEN_KERNELS_EXPLAIN", "1");
    let mut server = server.spawn().unwrap();
    while TcpStream::connect(address).is_err() {
        assert!(server.try_wait().unwrap().is_none(), "the server has ended");
        std::thread::sleep(Duration::from_millis(50));
    }

    let mut random = StdRng::seed_from_u64(seed);
    let answered = std::thread::scope(|scope| {
        let requests = Vec::from_iter((0..REQUESTS).map(|_| {
            let (tokens, count) = (random.random_range(1..=CONTEXT), random.random_range(1..=8));
            let line = format!("./ask {} {tokens} {count}", address.port());
            // Nothing is computed, so an answer may be any text, or none.
            scope.spawn(move || site.command(&line).run().code == 0)
        }));
        requests.into_iter().flat_map(|request| request.join()).filter(|&is_ok| is_ok).count()
    });
    // The runtime writes its report soon after each change.
    std::thread::sleep(Duration::from_secs(2));
    server.kill().unwrap();
    server.wait().unwrap();
    target(&format!("{card}: requests answered"), answered as f64, "", AtLeast(REQUESTS as f64));
}
