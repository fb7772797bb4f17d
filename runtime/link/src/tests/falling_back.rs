//! Which source and which image a kernel comes from.

use super::fake::REFUSED;
use super::rig::*;
use crate::mode::{Mode, OnMiss};
use frozen_kernels_bundle::Kernel;

#[test]
fn a_bundle_comes_before_the_disk_cache_and_that_before_compiling() {
    let rig = Rig::new();
    let earlier = rig.start();
    assert_eq!([1, 2].map(|width| earlier.launch(width)), ["compiled just now"; 2]);
    rig.ship("a", manifest(), [(1, kernel(1))]);

    let process = rig.start();
    let code = [1, 2, 3].map(|width| process.launch(width));
    assert_eq!(code, ["machine", "compiled", "compiled just now"]);
    assert_eq!(process.origins(), [1, 1, 1]);
}

#[test]
fn portable_code_takes_the_place_of_machine_code_that_cannot_be_used() {
    let with = |machine| Kernel { machine, ..kernel(0) };
    let mut rig = Rig::new();
    let unusable = [None, Some(code("machine", "13.0")), Some(code(REFUSED, "12.0"))];
    rig.ship("a", manifest(), (1..).zip(unusable.map(with)).chain([(4, kernel(4))]));
    let process = rig.start();
    assert_eq!([1, 2, 3].map(|width| process.launch(width)), ["portable"; 3]);
    assert_eq!(process.origins(), [3, 0, 0]);

    rig.settings.machine_code = Some(false);
    assert_eq!(rig.start().launch(4), "portable");
}

#[test]
fn of_several_bundles_the_one_with_usable_machine_code_serves() {
    let rig = Rig::new();
    rig.ship("a", manifest(), [(1, Kernel { machine: Some(code("new", "13.0")), ..kernel(1) })]);
    rig.ship("b", manifest(), [(1, kernel(1))]);
    let process = rig.start();
    assert_eq!(process.launch(1), "machine");
    assert_eq!(Vec::from_iter(process.report().bundles.iter().map(|bundle| bundle.used)), [0, 1]);
}

#[test]
fn unlike_cards_never_get_each_others_code_even_from_one_batch() {
    let mut rig = Rig::shipping([1]);
    rig.backend.devices.push(card("sm_86", 28, "12.4"));
    let process = rig.start();
    let on = |ordinal| *rig.backend.asking.lock().unwrap() = ordinal;

    on(1);
    assert_eq!([1, 2].map(|width| process.look_up(width)), [None, None]);
    let _ = [1, 2].map(|width| process.compile(width));
    on(0);
    assert_eq!([1, 2].map(|width| process.look_up(width)), [Some("machine".into()), None]);
    assert_eq!(process.report().misses.len(), 2);
}

#[test]
#[should_panic = "no bundle holds kernel scale: not recorded"]
fn strict_mode_takes_nothing_from_the_disk_cache() {
    let mut rig = Rig::shipping([1]);
    rig.start().launch(2);
    rig.mode = Mode::Production(OnMiss::Stop);
    let process = rig.start();
    assert_eq!(process.launch(1), "machine");
    process.launch(2);
}
