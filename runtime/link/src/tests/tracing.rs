//! When launches are traced, and what is offered meanwhile.

use super::rig::*;
use crate::find::MANY_KERNELS;
use crate::linking::watch::QUIET;
use crate::mode::{Mode, OnMiss};
use std::time::Instant;

/// Whether it still traces after a quiet while.
fn traces_on(process: &Process) -> bool {
    process.pipeline.watch.tick(Instant::now() + QUIET);
    process.pipeline.watch.is_tracing()
}

#[test]
fn a_start_offers_what_it_launches_and_the_rest_once_it_is_quiet() {
    let process = Rig::shipping(1..=50).start();
    process.launch(7);
    process.pipeline.watch.tick(Instant::now());
    assert_eq!(process.cubecl.entries(), 1);

    assert!(!traces_on(&process));
    assert_eq!(process.cubecl.entries(), 50);
    assert_eq!(process.launch(8), "machine");
}

#[test]
fn a_compilation_resumes_tracing_and_so_does_another_process() {
    let rig = Rig::shipping([1]);
    let process = rig.start();
    assert!(!traces_on(&process));
    process.launch(2);
    assert!(process.pipeline.watch.is_tracing());

    assert!(!traces_on(&process));
    rig.start().launch(3);
    assert!(traces_on(&process));
    assert_eq!(process.launch(3), "compiled");
}

#[test]
fn tracing_goes_on_where_stopping_would_cost_or_hide_too_much() {
    let large = Rig::shipping(0..=MANY_KERNELS as u128).start();
    assert!(traces_on(&large) && large.cubecl.entries() == 0);

    let mut strict = Rig::shipping([1]);
    strict.mode = Mode::Production(OnMiss::Stop);
    assert!(traces_on(&strict.start()));

    let mut unlike = Rig::shipping([1]);
    unlike.backend.devices.push(card("sm_86", 28, "12.4"));
    assert!(traces_on(&unlike.start()));
}
