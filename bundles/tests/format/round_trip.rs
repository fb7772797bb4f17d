//! What is written is what is read.

use crate::samples::*;
use frozen_kernels_bundle::*;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

/// Past one block of zstd.
const LARGE: usize = (128 << 10) + 1;

fn bytes(rng: &mut StdRng) -> Vec<u8> {
    let len = match rng.random_range(0..40) {
        0 => LARGE,
        1..8 => 0,
        8..16 => 1,
        _ => rng.random_range(2..600),
    };
    let mut bytes = vec![rng.random(); len];
    if rng.random() {
        rng.fill(&mut bytes[..]);
    }
    bytes
}

fn text(rng: &mut StdRng) -> String {
    (0..rng.random_range(0..12)).map(|_| rng.random::<char>()).collect()
}

fn kernel(rng: &mut StdRng) -> Kernel<Vec<u8>> {
    let resources = Resources { registers: rng.random(), spills: rng.random() };
    Kernel {
        reads: Default::default(),
        name: text(rng),
        parameters: (0..rng.random_range(0..3)).map(|_| Parameter(text(rng), text(rng))).collect(),
        launch: bytes(rng),
        portable: Code::new(bytes(rng)),
        machine: rng.random::<bool>().then(|| Code::new(bytes(rng))),
        resources: rng.random::<bool>().then_some(resources),
    }
}

/// `count` keys of each kind. No two rows claim one key for one card, where the later would win.
fn rows(rng: &mut StdRng, count: u8) -> Rows {
    let mut rows = Rows::new();
    for n in 0..count {
        let key = Key::from([0, u128::MAX].get(n as usize).copied().unwrap_or(rng.random()));
        for card in 0..rng.random_range(1..=2) {
            let mut kernel = kernel(rng);
            // Equal variants would be joined into one row.
            kernel.launch.resize(kernel.launch.len() / 2 * 2 + card, 0);
            rows.push((key, CardSet::only(card), Item::Kernel(kernel)));
        }
        rows.push((key, CardSet::OTHERS, Item::Rejected));
        let verdict = match rng.random() {
            true => Verdict::Race { winner: rng.random(), viable: (0..n.into()).collect() },
            false => Verdict::Value(bytes(rng)),
        };
        let tuning = Tuning { table: format!("{n} {}", text(rng)), subject: bytes(rng), verdict };
        rows.push(tuning_row(CardSet::only(rng.random_range(0..2)), tuning));
        rows.push(file_row(&format!("cache/{n}"), &bytes(rng)));
    }
    sort(&mut rows);
    rows
}

#[test]
fn random_bundles_round_trip_in_any_order() {
    for seed in 0..24 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut rows = rows(rng, seed as u8 % 6);
        let bytes = write(cuda_manifest(), &rows).unwrap();
        let bundle = Bundle::from_bytes(bytes.clone()).unwrap();
        bundle.verify().unwrap();
        assert_eq!(*bundle.manifest(), cuda_manifest());
        // `assert_eq!` would print megabytes.
        assert!(read(&bundle) == rows, "seed {seed}: other content");

        rows.shuffle(rng);
        assert!(write(cuda_manifest(), &rows).unwrap() == bytes, "seed {seed}: order matters");

        let mut merged = Writer::new(cuda_manifest());
        merged.merge(&bundle).unwrap();
        assert!(merged.to_bytes().unwrap() == bytes, "seed {seed}: merging changed it");
    }
}

#[test]
fn equal_code_for_two_cards_is_one_entry_in_either_order() {
    let bare = Kernel::new("vadd", vec![], Code::new(PTX.to_vec()));
    let assembled = Kernel { machine: Some(Code::new(CUBIN.to_vec())), ..bare.clone() };
    let row = |cards, kernel| (Key::from(1), cards, Item::Kernel(kernel));
    let mut rows = vec![row(CardSet::only(0), bare), row(CardSet::only(1), assembled.clone())];
    let joined = write(cuda_manifest(), &vec![row(CardSet::from_iter([0, 1]), assembled)]).unwrap();
    for _ in 0..2 {
        assert_eq!(write(cuda_manifest(), &rows).unwrap(), joined);
        rows.reverse();
    }
}

#[test]
fn an_image_may_be_as_large_as_the_limit_and_no_larger() {
    let image = vec![0; limits::IMAGE.max as usize + 1];
    assert!(matches!(Blob::compress(&image, Effort::Fast), Err(Error::TooLarge { .. })));
    let rows = vec![file_row("large", &image[1..])];
    let bundle = Bundle::from_bytes(write(vulkan_manifest(), &rows).unwrap()).unwrap();
    assert!(read(&bundle) == rows);
}
