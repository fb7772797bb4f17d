//! NVIDIA's maths library, without which CubeCL cannot compile `exp`, `sin` and the like.
//!
//! A freeze puts a copy beside its bundles, laid out as a toolkit and named by its checksum:
//!
//! ```text
//! libdevice-<checksum>/nvvm/libdevice/libdevice.10.bc
//!                      License.txt
//! ```

use crate::cache::Fingerprint;
use crate::program::embedded::Embedded;
use frozen_kernels_bundle::{Digest, Key};
use std::io::{self, Read};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The library, below a toolkit's folder.
pub const FILE: &str = "nvvm/libdevice/libdevice.10.bc";
/// The licence, below a copy's folder.
pub const LICENCE: &str = "License.txt";
/// The variable through which CubeCL is told of a toolkit.
pub const VARIABLE: &str = "CUDA_PATH";
const PREFIX: &str = "libdevice-";
/// Where CubeCL looks without the variable: see `nvptx/libdevice.rs` in `cubecl-llvm`.
const USUAL_ROOTS: [&str; 4] = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda", "/usr"];
/// The real one has under 1 MiB.
const MAX_BYTES: u64 = 64 << 20;

/// The checksum of the library below `root`.
pub fn checksum(root: &Path) -> io::Result<Key> {
    let path = root.join(FILE);
    // A named pipe has no length, and opening it would wait.
    let len = path.metadata()?.len().min(MAX_BYTES);
    let mut bytes = vec![0; len as usize];
    if len > 0 {
        fs::File::open(path)?.read_exact(&mut bytes)?;
    }
    Ok(checksum_of(&bytes))
}

fn checksum_of(library: &[u8]) -> Key {
    Key::of(&Digest::of(&[library]))
}

/// The name of the folder for a copy with this checksum.
pub fn folder_name(checksum: Key) -> String {
    format!("{PREFIX}{checksum}")
}

/// The toolkit in which CubeCL finds the library, as things stand.
pub fn in_use() -> Option<PathBuf> {
    let has_folder = |root: &PathBuf| root.join("nvvm/libdevice").is_dir();
    let usual = || USUAL_ROOTS.map(PathBuf::from).into_iter().find(has_folder);
    let root = env::var(VARIABLE).map(PathBuf::from).ok().or_else(usual)?;
    root.join(FILE).is_file().then_some(root)
}

/// The fingerprint of the library below `root`. One that cannot be read is like no other.
pub fn fingerprint(root: &Path) -> Fingerprint {
    checksum(root).map_or(Fingerprint::MAX, fingerprint_of)
}

fn fingerprint_of(checksum: Key) -> Fingerprint {
    NonZero::new(u128::from(checksum) as u32).unwrap_or(Fingerprint::MAX)
}

/// A copy beside bundles.
#[derive(Debug, Clone)]
pub struct Shipped {
    /// Its folder, which serves as `CUDA_PATH`.
    pub root: PathBuf,
    checksum: Key,
}

impl Shipped {
    /// The copies in a folder of bundles.
    pub fn in_folder(folder: &Path) -> Vec<Self> {
        let copy = |entry: fs::DirEntry| {
            let checksum = entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse().ok()?;
            Some(Self { root: entry.path(), checksum })
        };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut copies: Vec<_> = entries.filter_map(copy).collect();
        copies.sort_by_key(|copy| copy.checksum);
        copies
    }

    /// Whether the library is the one that was frozen.
    pub fn is_whole(&self) -> bool {
        checksum(&self.root).is_ok_and(|found| found == self.checksum)
    }
}

/// A copy inside a program.
#[derive(Debug, Clone, Copy)]
pub struct Carried(Key);

impl Carried {
    /// The one that `program` holds.
    pub fn by(program: &Embedded) -> Option<Self> {
        let checksum = |name: &str| name.strip_prefix(PREFIX)?.split('/').next()?.parse().ok();
        program.names().find_map(checksum).map(Self)
    }

    /// The name of its folder.
    pub fn folder(self) -> String {
        folder_name(self.0)
    }

    /// The place that it has once it is written out below `folder`.
    pub fn below(self, folder: &Path) -> Shipped {
        Shipped { root: folder.join(self.folder()), checksum: self.0 }
    }

    /// Known without reading it.
    pub fn fingerprint(self) -> Fingerprint {
        fingerprint_of(self.0)
    }

    /// Whether the library is the one that was frozen.
    pub fn is_whole(self, program: &Embedded) -> bool {
        let library = program.read(&format!("{}/{FILE}", self.folder()));
        library.is_ok_and(|library| checksum_of(&library) == self.0)
    }
}
