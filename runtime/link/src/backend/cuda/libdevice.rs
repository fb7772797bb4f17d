//! Giving CubeCL the libdevice that was shipped, on a machine that has none.

use crate::find::Bundles;
use crate::system::{lock, process, warn};
use frozen_kernels_bundle::Key;
use frozen_kernels_host::libdevice::{self, Carried, Fingerprint, Shipped, VARIABLE};
use frozen_kernels_host::scratch::{self, Scratch};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{env, io};

/// What is left to do before CubeCL compiles a kernel, which may fail for want of libdevice.
pub enum Lack {
    /// The shipped copy cannot be used: why, and what to do.
    Lasting(String),
    Unwritten(Promise),
}

/// A copy in the program's own file, and the folder in which CubeCL will look for it.
pub struct Promise {
    bundles: Arc<Bundles>,
    copy: Carried,
    folder: PathBuf,
    written: Mutex<Option<Scratch>>,
}

impl Lack {
    pub fn before_compiling(&self) {
        if libdevice::in_use().is_some() {
            return;
        }
        let why = match self {
            Self::Lasting(why) => why.clone(),
            Self::Unwritten(promise) => match promise.keep() {
                Ok(()) => return,
                Err(why) => why,
            },
        };
        warn::once(&format!("a kernel must be compiled, and fails if it needs libdevice: {why}"));
    }

    /// That of the copy that CubeCL will find when it needs one.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        let Self::Unwritten(promise) = self else { return None };
        Some(promise.copy.fingerprint())
    }

    pub fn finish(&self) {
        if let Self::Unwritten(promise) = self {
            lock(&promise.written).take().into_iter().for_each(Scratch::leave);
        }
    }
}

impl Promise {
    fn new(bundles: &Arc<Bundles>) -> Option<Self> {
        let copy = Carried::by(bundles.embedded.as_ref()?)?;
        let unguessable = Key::of(&RandomState::new().hash_one(std::process::id()));
        let name = format!("{}{unguessable}", process::TEMPORARY_PREFIX);
        let folder = std::path::absolute(env::temp_dir().join(name)).ok()?;
        Some(Self { bundles: bundles.clone(), copy, folder, written: Mutex::default() })
    }

    fn root(&self) -> PathBuf {
        self.folder.join(self.copy.folder())
    }

    fn keep(&self) -> Result<(), String> {
        let program = self.bundles.embedded.as_ref().filter(|it| self.copy.is_whole(it));
        let program =
            program.ok_or("the copy in the program is damaged. Copy or freeze it again")?;
        let write = || {
            let parent = self.folder.parent().ok_or(io::ErrorKind::NotFound)?;
            scratch::sweep(parent, process::TEMPORARY_PREFIX);
            let mut dir = Scratch::new(parent, process::TEMPORARY_PREFIX)?;
            program.write_out(&self.copy.folder(), dir.path())?;
            dir.rename(&self.folder).map(|()| dir)
        };
        match write() {
            Ok(dir) => *lock(&self.written) = Some(dir),
            // A forked relative was quicker.
            Err(_) if libdevice::in_use().is_some() => {}
            Err(cause) => {
                return Err(format!(
                    "it cannot be written out ({cause}). Set TMPDIR to a writable folder"
                ));
            }
        }
        Ok(())
    }
}

/// Does nothing if the machine has libdevice, or none was shipped.
pub fn arrange(bundles: &Arc<Bundles>) -> Option<Lack> {
    if libdevice::in_use().is_some() {
        return None;
    }
    let copies = Vec::from_iter(bundles.folders.iter().flat_map(|it| Shipped::in_folder(it)));
    if let Some(whole) = copies.iter().find(|copy| copy.is_whole()) {
        let root = std::path::absolute(&whole.root).unwrap_or(whole.root.clone());
        let obstacle = point_at(&root).err()?;
        return Some(Lack::Lasting(format!(
            "{obstacle}. Start the program with {VARIABLE}={}",
            root.display()
        )));
    }
    if let Some(promise) = Promise::new(bundles) {
        return Some(match point_at(&promise.root()) {
            Ok(()) => Lack::Unwritten(promise),
            Err(obstacle) => {
                Lack::Lasting(format!("{obstacle}. Set {VARIABLE} to a toolkit that has it"))
            }
        });
    }
    let root = copies.first()?.root.display();
    Some(Lack::Lasting(format!("the copy in {root} is damaged. Copy or freeze it again")))
}

fn point_at(root: &Path) -> Result<(), &'static str> {
    if names_a_toolkit() {
        return Err("the toolkit that is named has none");
    }
    let root = in_unicode(root).ok_or("CubeCL takes no path that is not Unicode")?;
    let is_told = process::set_variables(&[(VARIABLE, root.as_ref())]);
    is_told
        .then_some(())
        .ok_or("other threads were running at install(), so CubeCL could not be told of the copy")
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
