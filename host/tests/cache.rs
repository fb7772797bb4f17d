//! The disk cache gives back what was stored or nothing, whatever happens to its files.

use frozen_kernels_bundle::*;
use frozen_kernels_host::cache::{Cache, DEFAULT_LIMIT, Usage};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

fn manifest() -> Manifest {
    let device = Device::Cuda(cuda::Device {
        arch: cuda::Arch::new(8, 6),
        card: cuda::Card::new("NVIDIA A10G", 80),
        compiler: cuda::Compiler::Llvm,
        driver: frozen_kernels_bundle::DriverVersion::new(12, 0),
    });
    let (target, platform) = (device.target(), device.platform());
    Manifest {
        target,
        build: BuildId::new(&[1, 2, 3]),
        code: None,
        cubecl: "0.11.4".into(),
        platform,
    }
}

fn kernel() -> Kernel {
    let code = |image: &[u8]| Code::new(Blob::compress(image, Effort::Fast).unwrap());
    Kernel { machine: Some(code(b"cubin")), ..Kernel::new("vadd", vec![1, 2], code(b"// PTX")) }
}

fn tuning() -> Tuning {
    let verdict = Verdict::Race { winner: 2, viable: vec![0, 2] };
    Tuning { table: "matmul".into(), subject: b"64x64".to_vec(), verdict }
}

/// A fresh handle, as another process would have.
fn open(dir: &Path) -> Cache {
    Cache::new(dir, DEFAULT_LIMIT)
}

fn put_kernel(cache: &Cache, key: u128) {
    cache.put_kernel(&cache.partition(manifest()), key.into(), kernel()).unwrap();
}

fn get_kernel(cache: &Cache, key: u128) -> Option<Bundle> {
    cache.kernel(&cache.partition(manifest()), key.into())
}

/// The one file under `dir` whose name ends in `suffix`.
fn file(dir: &Path, suffix: &str) -> PathBuf {
    let paths = walkdir::WalkDir::new(dir).into_iter().map(|entry| entry.unwrap().into_path());
    let found: Vec<_> = paths.filter(|path| path.to_str().unwrap().ends_with(suffix)).collect();
    let [path] = found.try_into().unwrap();
    path
}

#[test]
fn stored_entries_round_trip() {
    let dir = tempfile::tempdir().unwrap();
    put_kernel(&open(dir.path()), 7);
    open(dir.path()).put_tuning(&manifest(), tuning()).unwrap();

    let cache = open(dir.path());
    let entry = get_kernel(&cache, 7).unwrap();
    let row = entry.find(Kind::KERNEL, Key::from(7)).next().unwrap();
    assert_eq!(*entry.manifest(), manifest());
    assert_eq!(entry.whole_kernel(&row).unwrap(), kernel());
    assert_eq!(cache.tunings(&manifest().build), [(manifest(), tuning())]);

    assert!(get_kernel(&cache, 8).is_none());
    assert!(cache.tunings(&BuildId::new(&[9])).is_empty());
    assert!(cache.damaged().is_empty());
    assert_eq!((cache.usage().entries, cache.usage()), (2, cache.measure()));
}

/// Cuts the one entry that `put` stores at every length, and flips a bit in every byte of it.
fn every_damage_is_a_miss(put: impl Fn(&Cache), hits: impl Fn(&Cache) -> bool) {
    let dir = tempfile::tempdir().unwrap();
    put(&open(dir.path()));
    let path = file(dir.path(), ".fkb");
    let key: Key = path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    let bytes = fs::read(&path).unwrap();

    let mut rng = StdRng::seed_from_u64(1);
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << rng.random_range(0..8);
        for (how, damaged) in [("a cut", &bytes[..at]), ("a flip", &flipped)] {
            fs::write(&path, damaged).unwrap();
            let cache = open(dir.path());
            assert!(!hits(&cache), "{how} at {at} is served");
            assert!(!path.exists(), "{how} at {at} is kept");
            assert_eq!(cache.damaged(), HashSet::from([key]), "{how} at {at}");
        }
    }

    let cache = open(dir.path());
    put(&cache);
    assert!(hits(&cache) && cache.damaged().is_empty());
}

#[test]
fn a_damaged_kernel_is_a_miss() {
    every_damage_is_a_miss(|cache| put_kernel(cache, 7), |cache| get_kernel(cache, 7).is_some());
}

#[test]
fn a_damaged_tuning_result_is_a_miss() {
    every_damage_is_a_miss(
        |cache| cache.put_tuning(&manifest(), tuning()).unwrap(),
        |cache| !cache.tunings(&manifest().build).is_empty(),
    );
}

#[test]
fn a_lost_or_garbled_ledger_is_recounted() {
    let garbled: [&[u8]; 4] = [b"", b"{\"entries\":2,\"by", b"{\"entries\":-1}", &[0xff; 4096]];
    for contents in garbled.map(Some).into_iter().chain([None]) {
        let dir = tempfile::tempdir().unwrap();
        let cache = open(dir.path());
        put_kernel(&cache, 1);
        let size = cache.usage().bytes;
        put_kernel(&cache, 2);

        let ledger = file(dir.path(), "ledger");
        match contents {
            Some(contents) => fs::write(ledger, contents).unwrap(),
            None => fs::remove_file(ledger).unwrap(),
        }
        assert!(get_kernel(&cache, 1).is_some());
        put_kernel(&cache, 3);
        assert_eq!(cache.usage(), Usage { entries: 3, bytes: 3 * size });
    }
}

/// Workers share a driver's folder, and each of them looks at it. So do a recount and an eviction.
#[test]
fn a_drivers_files_are_counted_once_whoever_looks() {
    let (dir, build) = (tempfile::tempdir().unwrap(), manifest().build);
    let (folder, ledger) =
        (open(dir.path()).driver_dir(&build), dir.path().join("kernels-1/ledger"));
    let mut random = StdRng::seed_from_u64(1);
    for step in 0..300 {
        let cache = open(dir.path());
        cache.scratch().unwrap();
        cache.create(&folder).unwrap();
        let name = folder.join(random.random_range(0..6).to_string());
        fs::write(&name, vec![0; random.random_range(1..999)]).unwrap();
        match random.random_range(0..7) {
            0 => put_kernel(&cache, step),
            1 => drop(fs::remove_file(&ledger)),
            2 => drop(cache.prune(2000).unwrap()),
            3 => fs::rename(name, folder.join("finished")).unwrap(),
            // A total alone, without the drivers' shares.
            4 => drop(fs::File::options().write(true).open(&ledger).map(|file| file.set_len(80))),
            _ => continue,
        }
        for worker in [open(dir.path()), cache] {
            worker.count_driver_files(&build).unwrap();
            assert!(!worker.has_uncounted_driver_files(&build));
            assert_eq!(worker.usage(), worker.measure(), "step {step}");
        }
    }
}

/// One crash can tear both an entry and the ledger.
#[test]
fn a_damaged_entry_is_deducted_once_from_a_recounted_ledger() {
    let dir = tempfile::tempdir().unwrap();
    let cache = open(dir.path());
    put_kernel(&cache, 1);
    put_kernel(&cache, 2);
    fs::write(file(dir.path(), "01.fkb"), b"torn").unwrap();
    fs::write(file(dir.path(), "ledger"), b"").unwrap();

    assert!(get_kernel(&cache, 1).is_none());
    assert_eq!((cache.usage().entries, cache.usage()), (1, cache.measure()));
}
