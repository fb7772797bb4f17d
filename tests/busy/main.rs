//! What must hold while every core is busy. A binary of its own, so that the load meets no other test.

use frozen_kernels_tests::Site;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

/// Mesa writes its cache at the lowest priority, so busy cores hold the evidence back.
#[test]
fn check_sees_the_driver_compile() {
    let site = Site::with(&["fixture"]);
    site.tool("--target vulkan -- ./fixture vulkan scale:3").ok();
    let is_done = AtomicBool::new(false);
    let outcomes = thread::scope(|scope| {
        for _ in 0..3 * thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let check = |_| site.tool("check --target vulkan -- ./fixture vulkan scale:4");
        let outcomes = scope.spawn(move || [(); 6].map(check)).join();
        is_done.store(true, Ordering::Relaxed);
        outcomes.unwrap()
    });
    for outcome in outcomes {
        outcome.exits(1).says("driver had to compile");
    }
}
