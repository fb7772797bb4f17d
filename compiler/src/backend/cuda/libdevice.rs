//! Shipping libdevice beside bundles, so that a miss compiles on a machine without a toolkit.

use crate::Error;
use crate::staging::{Staging, folder_of};
use frozen_kernels_host::embedded::Embedded;
use frozen_kernels_host::libdevice::{self, Carried, FILE, LICENCE, Shipped};
use frozen_kernels_host::scratch::{HIDDEN, Scratch};
use std::fs;
use std::path::{Path, PathBuf};

/// Where NVIDIA's installers, its wheel and Debian's packages put the licence, from a toolkit's folder.
const LICENCES: [&str; 7] = [
    LICENCE,
    "EULA.txt",
    "LICENSE",
    "../../nvidia_cuda_nvcc*.dist-info/licenses/License.txt",
    "../../nvidia_cuda_nvcc*.dist-info/License.txt",
    "/usr/share/doc/cuda-nv[cv][cm]-*/copyright",
    "/usr/share/doc/nvidia-cuda-toolkit/copyright",
];

/// The library and its licence, without which it may not be passed on.
pub struct Libdevice {
    root: PathBuf,
    licence: PathBuf,
}

impl Libdevice {
    /// The library of the toolkit at `root`, unless its licence is missing.
    pub fn in_toolkit(root: &Path) -> Option<Self> {
        let escaped = PathBuf::from(glob::Pattern::escape(root.to_str()?));
        let find = |place: &&str| glob::glob(escaped.join(place).to_str()?).ok()?.flatten().next();
        Some(Self { root: root.to_owned(), licence: LICENCES.iter().find_map(find)? })
    }

    /// An undamaged copy in a folder of bundles.
    fn in_folder(folder: &Path) -> Option<Self> {
        let root = Shipped::in_folder(folder).into_iter().find(Shipped::is_whole)?.root;
        Some(Self { licence: Some(root.join(LICENCE)).filter(|file| file.is_file())?, root })
    }

    /// Makes this the one copy beside `bundle`.
    pub fn stage_beside(&self, bundle: &Path, staging: &mut Staging) -> Result<(), Error> {
        let library = self.root.join(FILE);
        let checksum = libdevice::checksum(&self.root).map_err(Error::io("read", &library))?;
        let copy = folder_of(bundle).join(libdevice::folder_name(checksum));
        let copies = Shipped::in_folder(folder_of(bundle));
        let is_there = copies.iter().any(|there| there.root == copy && there.is_whole());
        if is_there && copy.join(LICENCE).is_file() || staging.has(&copy.join(FILE)) {
            return Ok(());
        }
        for (source, name) in [(&library, FILE), (&self.licence, LICENCE)] {
            // Not `fs::copy`, which would take the source's permissions along.
            let (bytes, to) =
                (fs::read(source).map_err(Error::io("read", source))?, copy.join(name));
            fs::write(staging.replace(&to), bytes).map_err(Error::io("write", &to))?;
        }
        copies.iter().filter(|other| other.root != copy).for_each(|other| discard(other, staging));
        Ok(())
    }

    /// Leaves no copy beside `bundle`.
    pub fn remove_beside(bundle: &Path, staging: &mut Staging) {
        Shipped::in_folder(folder_of(bundle)).iter().for_each(|copy| discard(copy, staging));
    }
}

/// The copies in a folder or program, each with whether it is whole.
pub fn copies_in(path: &Path) -> Vec<(PathBuf, bool)> {
    let carried = Embedded::in_file(path).ok().flatten().and_then(|program| {
        Carried::by(&program).map(|it| (program.path_of(&it.folder()), it.is_whole(&program)))
    });
    let shipped = Shipped::in_folder(path).into_iter().map(|it| (it.root.clone(), it.is_whole()));
    shipped.chain(carried).collect()
}

/// Stages beside `to` the first copy that lies beside one of the bundles `from`, or in its program.
pub fn copy(from: &[&Path], to: &Path, staging: &mut Staging) -> Result<(), Error> {
    let scratch = Scratch::new(folder_of(to), HIDDEN).map_err(Error::io("write beside", to))?;
    let in_program = |program: &Path| {
        Embedded::in_file(program).ok()??.write_out("", scratch.path()).ok()?;
        Libdevice::in_folder(scratch.path())
    };
    let mut homes = from.iter().map(|bundle| folder_of(bundle));
    let found = homes.find_map(|home| Libdevice::in_folder(home).or_else(|| in_program(home)));
    found.map_or(Ok(()), |libdevice| libdevice.stage_beside(to, staging))
}

fn discard(copy: &Shipped, staging: &mut Staging) {
    for file in [FILE, LICENCE].map(|name| copy.root.join(name)) {
        if file.is_file() && !staging.has(&file) {
            staging.remove(&file);
        }
    }
}
