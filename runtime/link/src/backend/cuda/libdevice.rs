//! Giving CubeCL the libdevice that was shipped, on a machine that has none.

use crate::find::Bundles;
use crate::system::{environment, lock, process, temporary, warn};
use frozen_kernels_host::cache::{Cache, Fingerprint};
use frozen_kernels_host::libdevice::{self, Carried, Shipped, VARIABLE};
use frozen_kernels_host::size_limit::explained;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{env, io};

const HAS_NONE: &str = "the toolkit that is named has none";

/// What is left to do before CubeCL compiles a kernel, which may fail for want of libdevice.
pub enum Lack {
    /// The shipped copy cannot be used: why, and what to do.
    Lasting(String),
    Embedded(EmbeddedCopy),
}

/// A copy in the program's own file, which CubeCL can read only once it is written out.
pub struct EmbeddedCopy {
    bundles: Arc<Bundles>,
    copy: Carried,
    /// It takes the copy if the temporary folder does not.
    cache: Option<Arc<Cache>>,
    /// Where it was last written.
    written: Mutex<Option<Shipped>>,
}

impl Lack {
    pub fn before_compiling(&self) {
        let why = match self {
            Self::Lasting(_) if libdevice::in_use().is_some() => return,
            Self::Lasting(why) => why.clone(),
            Self::Embedded(copy) => match copy.provide() {
                Ok(()) => return,
                Err(why) => why,
            },
        };
        warn::once(&format!("a kernel must be compiled, and fails if it needs libdevice: {why}"));
    }

    /// That of the copy that CubeCL will find when it needs one.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        let Self::Embedded(embedded) = self else { return None };
        Some(embedded.copy.fingerprint())
    }
}

impl EmbeddedCopy {
    /// Makes sure that CubeCL finds a libdevice now. What was written earlier may be gone.
    fn provide(&self) -> Result<(), String> {
        let mut written = lock(&self.written);
        let is_there = match &*written {
            Some(copy) => copy.is_whole(),
            None => libdevice::in_use().is_some(),
        };
        if is_there {
            return Ok(());
        }
        let program = self.bundles.embedded.as_ref().filter(|it| self.copy.is_whole(it));
        let program =
            program.ok_or("the copy in the program is damaged. Copy or freeze it again")?;
        let write_into = |folder: PathBuf| -> io::Result<Shipped> {
            let copy = self.copy.below(&folder);
            if !copy.is_whole() {
                program.write_out(&self.copy.folder(), &folder)?;
            }
            Ok(copy)
        };
        let in_cache = || self.cache.as_ref()?.scratch().and_then(write_into).ok();
        let copy = temporary::own_folder().and_then(write_into).or_else(|it| in_cache().ok_or(it));
        point_at(&written.insert(copy.map_err(unwritable)?).root).map_err(String::from)
    }
}

fn unwritable(cause: io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::FileTooLarge => format!("it cannot be written out: {}", explained(&cause)),
        _ => format!("it cannot be written out ({cause}). Set TMPDIR to a writable folder"),
    }
}

/// Does nothing if the machine has libdevice, or none was shipped.
pub fn arrange(bundles: &Arc<Bundles>, cache: Option<Arc<Cache>>) -> Option<Lack> {
    let carried = bundles.embedded.as_ref().and_then(Carried::by);
    let embedded = |copy| {
        let (bundles, written) = (bundles.clone(), Mutex::default());
        Lack::Embedded(EmbeddedCopy { bundles, copy, cache, written })
    };
    // A parent process has written the copy out, and it may be gone by our first miss.
    let named = PathBuf::from(env::var_os(VARIABLE).unwrap_or_default());
    if let Some(copy) = carried.filter(|copy| named.ends_with(copy.folder())) {
        return Some(embedded(copy));
    }
    if libdevice::in_use().is_some() {
        return None;
    }
    let copies = Vec::from_iter(bundles.folders.iter().flat_map(|it| Shipped::in_folder(it)));
    if let Some(whole) = copies.iter().find(|copy| copy.is_whole()) {
        let root = std::path::absolute(&whole.root).unwrap_or(whole.root.clone());
        let obstacle = if names_a_toolkit() { HAS_NONE } else { point_at(&root).err()? };
        return Some(Lack::Lasting(format!(
            "{obstacle}. Start the program with {VARIABLE}={}",
            root.display()
        )));
    }
    if let Some(copy) = carried {
        if names_a_toolkit() {
            return Some(Lack::Lasting(format!("{HAS_NONE}. Unset {VARIABLE}")));
        }
        return Some(embedded(copy));
    }
    let root = copies.first()?.root.display();
    Some(Lack::Lasting(format!("the copy in {root} is damaged. Copy or freeze it again")))
}

fn point_at(root: &Path) -> Result<(), &'static str> {
    let root = in_unicode(root).ok_or("CubeCL takes no path that is not Unicode")?;
    environment::set(&[(VARIABLE, root.as_ref())]);
    Ok(())
}

/// Whether the variable names files that the program, or one that it starts, may count on.
fn names_a_toolkit() -> bool {
    let files = env::var_os(VARIABLE).and_then(|root| std::fs::read_dir(root).ok());
    files.is_some_and(|mut files| files.next().is_some())
}

/// A name for `folder` that CubeCL accepts.
fn in_unicode(folder: &Path) -> Option<String> {
    folder.to_str().map(str::to_owned).or_else(|| process::alias_of(folder))
}

/// The libdevice that CubeCL finds, as things stand.
pub fn in_use() -> Option<Fingerprint> {
    Some(libdevice::fingerprint(&libdevice::in_use()?))
}
