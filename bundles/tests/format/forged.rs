//! Files with valid checksums that `Writer` would never make.

use crate::samples::*;
use frozen_kernels_bundle::*;
use sha2::{Digest as _, Sha256};

fn cbor(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

/// A second writer of the format, which checks nothing.
#[derive(Default)]
struct Forgery {
    manifest: Vec<u8>,
    index: Vec<u8>,
    data: Vec<u8>,
    /// The manifest's length and the number of entries, in place of the true ones.
    claim: Option<(u32, u32)>,
}

impl Forgery {
    fn new() -> Self {
        Self { manifest: cbor(&cuda_manifest()), ..Self::default() }
    }

    fn frame(&mut self, frame: &[u8], len: u32) -> BlobRef {
        let offset = self.data.len() as u64;
        self.data.extend(frame);
        BlobRef { offset, stored: frame.len() as u32, len, sha256: Digest::of(&[frame]) }
    }

    fn put(&mut self, bytes: &[u8]) -> BlobRef {
        self.frame(&zstd::bulk::compress(bytes, 1).unwrap(), bytes.len() as u32)
    }

    /// Adds a row with key 0, for card 0.
    fn row(&mut self, kind: Kind, record: BlobRef) {
        self.index.extend(kind.0.to_le_bytes());
        self.index.extend([0; 16]);
        self.index.extend(1u32.to_le_bytes());
        self.index.extend(record.offset.to_le_bytes());
        self.index.extend(record.stored.to_le_bytes());
        self.index.extend(record.len.to_le_bytes());
        // A digest shows its bytes only when encoded, after a head of two.
        self.index.extend(&cbor(&record.sha256)[2..]);
    }

    fn record(&mut self, kind: Kind, bytes: &[u8]) {
        let record = self.put(bytes);
        self.row(kind, record);
    }

    fn kernel(&mut self, image: BlobRef) {
        self.record(Kind::KERNEL, &cbor(&Kernel::new("vadd", vec![], Code::new(image))));
    }

    fn open(&self) -> Result<Bundle, Error> {
        let truth = (self.manifest.len() as u32, self.index.len() as u32 / 72);
        let (manifest_len, entries) = self.claim.unwrap_or(truth);
        let words = [1, manifest_len, entries].map(u32::to_le_bytes);
        let prefix = [b"\x89FKB\r\n\x1a\n", words.as_flattened()].concat();
        let head = Sha256::digest([&prefix[..], &self.manifest, &self.index].concat());
        let body = [&prefix[..], &head, &self.manifest, &self.index, &self.data].concat();
        // From a file, since only there does a stated size become an allocation.
        let dir = tempfile::tempdir()?;
        let path = dir.path().join("forged.fkb");
        std::fs::write(&path, [&body[..], &Sha256::digest(&body)].concat())?;
        Bundle::open(&path)
    }
}

#[test]
fn an_unknown_kind_is_passed_over() {
    let mut forgery = Forgery::new();
    let image = forgery.put(PTX);
    forgery.kernel(image);
    forgery.record(Kind(99), b"\xff not CBOR");
    let bundle = forgery.open().unwrap();
    bundle.verify().unwrap();
    let kernel = Item::Kernel(Kernel::new("vadd", vec![], Code::new(PTX.to_vec())));
    assert_eq!(read(&bundle), [(Key::from(0), CardSet::only(0), kernel)]);

    let refusal = Writer::new(cuda_manifest()).merge(&bundle).unwrap_err().to_string();
    assert!(refusal.contains("kind 99 is newer than this release"), "{refusal}");
}

#[test]
fn a_driver_file_cannot_leave_its_folder() {
    let attempts = |path: &str| {
        let mut forgery = Forgery::new();
        let file = DriverFile { path: path.into(), contents: forgery.put(PIPELINE) };
        forgery.record(Kind::DRIVER_FILE, &cbor(&file));
        let bundle = forgery.open().unwrap();
        let entry = bundle.entries(Kind::DRIVER_FILE).next().unwrap();
        [
            bundle.driver_file(&entry).map(drop),
            bundle.verify(),
            Writer::new(cuda_manifest()).merge(&bundle),
            write(vulkan_manifest(), &vec![file_row(path, PIPELINE)]).map(drop),
        ]
    };
    assert!(attempts("a/..b").iter().all(Result::is_ok));
    for path in ["../a", "a/../../b", "a/..", "..", "/a", ".", ""] {
        for result in attempts(path) {
            let expected = format!("a driver file's path is malformed: {path:?}");
            assert_eq!(result.unwrap_err().to_string(), expected);
        }
    }
}

/// Only Linux enforces `ulimit -v`.
#[cfg(target_os = "linux")]
mod capped {
    use super::*;
    use std::process::Command;
    use std::time::{Duration, Instant};

    /// A zstd frame of 128 KiB that expands to 4 GiB, and whose header gives no size.
    fn expanding_frame() -> Vec<u8> {
        // 128 KiB of one repeated byte.
        let block = |last: u32| ((128 << 10) << 3 | 1 << 1 | last).to_le_bytes();
        let blocks = (1..=1 << 15).flat_map(|n| block((n == 1 << 15).into()));
        [0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38].into_iter().chain(blocks).collect()
    }

    #[track_caller]
    fn refused(expected: &str, forge: impl FnOnce(&mut Forgery)) {
        let mut forgery = Forgery::new();
        forge(&mut forgery);
        let start = Instant::now();
        let refusal = forgery.open().and_then(|bundle| bundle.verify()).unwrap_err().to_string();
        assert!(refusal.contains(expected), "{refusal}");
        assert!(start.elapsed() < Duration::from_secs(1), "{refusal}: {:?}", start.elapsed());
    }

    #[test]
    fn huge_claims_are_refused_quickly_in_256_mb() {
        const CAPPED: &str = "FROZEN_KERNELS_TEST_CAPPED";
        if std::env::var_os(CAPPED).is_some() {
            return huge_claims();
        }
        let output = Command::new("sh")
            .args(["-c", r#"ulimit -v 262144 && exec "$0" "$@""#])
            .arg(std::env::current_exe().unwrap())
            .args(["--test-threads=1", "huge_claims_are_refused_quickly_in_256_mb"])
            // Each further arena of glibc reserves 64 MiB of address space.
            .envs([(CAPPED, "1"), ("MALLOC_ARENA_MAX", "1"), ("RUST_BACKTRACE", "0")])
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
    }

    fn huge_claims() {
        assert!(Vec::<u8>::new().try_reserve(256 << 20).is_err(), "the cap is not in force");

        refused("bytes of manifest exceed", |f| f.claim = Some((u32::MAX, 0)));
        refused("entries exceed", |f| f.claim = Some((0, u32::MAX)));
        refused("cut short", |f| f.claim = Some((0, limits::ENTRIES.max as u32)));

        type Lie = fn(&mut BlobRef);
        let lies: [(Lie, &str, &str); 5] = [
            (|at| at.len = u32::MAX, "in one record exceed", "in one image exceed"),
            (|at| at.len = limits::IMAGE.max as u32, "in one record exceed", "are stated"),
            (|at| at.stored = u32::MAX, "stored bytes", "stored bytes"),
            (|at| at.stored = limits::STORED.max as u32, "cut short", "cut short"),
            (|at| at.offset = u64::MAX, "cut short", "cut short"),
        ];
        for (lie, as_record, as_image) in lies {
            let lying = |forgery: &mut Forgery| {
                let mut at = forgery.put(PTX);
                lie(&mut at);
                at
            };
            refused(as_record, |f| {
                let record = lying(f);
                f.row(Kind::KERNEL, record);
            });
            refused(as_image, |f| {
                let image = lying(f);
                f.kernel(image);
            });
        }

        // In CBOR: bytes, text, an array and a map of 2^60 items, then arrays nested deeply.
        let huge = [0x5b, 0x7b, 0x9b, 0xbb].map(|head| vec![head, 0x10, 0, 0, 0, 0, 0, 0, 0]);
        for value in huge.into_iter().chain([vec![0x81; 60_000]]) {
            let field = |name: &str| [&[0xa1], &cbor(&name)[..], &value].concat();
            for name in ["target", "platform", "unknown"] {
                refused("the manifest is malformed", |f| f.manifest = field(name));
            }
            for name in ["name", "parameters", "launch", "unknown"] {
                refused("a record is malformed", |f| f.record(Kind::KERNEL, &field(name)));
            }
        }

        let frame = expanding_frame();
        refused("buffer is too small", |f| {
            let record = f.frame(&frame, 100);
            f.row(Kind::KERNEL, record);
        });
        for len in [0, 100, limits::IMAGE.max as u32] {
            refused("buffer is too small", |f| {
                let image = f.frame(&frame, len);
                f.kernel(image);
            });
        }
    }
}
