//! Finding the program's bundles, and setting aside those of other programs.

use crate::cause::Cause;
use frozen_kernels_bundle::{BuildId, Bundle, Error};
use frozen_kernels_host::embedded::{Embedded, Mark};
use frozen_kernels_host::find::{self, Found};
use frozen_kernels_host::report::Reason;
use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

/// Work for each kernel of a source, used or not, is done only up to this many.
pub const MANY_KERNELS: usize = 4096;

/// A bundle that was found.
pub struct Shipped {
    /// Its path, for messages.
    pub label: String,
    /// The bundle if it belongs to this build, else why it serves nothing.
    pub bundle: Result<Bundle, Cause>,
    /// The kernels that it has supplied.
    pub used: AtomicU64,
}

/// All that the search found.
pub struct Bundles {
    pub shipped: Vec<Shipped>,
    pub searched: Vec<PathBuf>,
    /// The folders that were searched, or held a bundle.
    pub folders: Vec<PathBuf>,
    /// What the program's own file holds.
    pub embedded: Option<Embedded>,
}

impl Bundles {
    /// Opens the bundles in `paths`, or else in and beside the program that has these `names`.
    pub fn find(
        paths: Option<Vec<PathBuf>>,
        in_memory: Vec<Cow<'static, [u8]>>,
        names: &[PathBuf],
        build: &BuildId,
        cubecl: &str,
    ) -> Self {
        let own = own_files(names).transpose();
        let ((found, embedded), searched) = match paths {
            Some(paths) => ((find::in_places(&paths), own.ok().flatten()), paths),
            None => (
                find::of_program(names, build, own),
                names.iter().map(|n| find::default_folder(n)).collect(),
            ),
        };
        let homes = found.iter().filter_map(|found| Some(found.path.parent()?.join(".")));
        let mut folders: Vec<_> = homes.chain(searched.iter().cloned()).collect();
        folders.dedup();
        let files =
            found.into_iter().map(|Found { path, bundle }| (path.display().to_string(), bundle));
        let in_memory = (in_memory.into_iter().enumerate())
            .map(|(n, bytes)| (format!("bundle {} in memory", n + 1), Bundle::from_bytes(bytes)));
        let shipped = in_memory.chain(files).map(|(label, bundle)| Shipped {
            bundle: admit(&label, bundle, build, cubecl),
            label,
            used: 0.into(),
        });
        Self { shipped: shipped.collect(), searched, folders, embedded }
    }

    /// The bundles of this build.
    pub fn ours(&self) -> impl Iterator<Item = (&Shipped, &Bundle)> {
        self.shipped.iter().filter_map(|shipped| Some((shipped, shipped.bundle.as_ref().ok()?)))
    }
}

/// `None` if nothing was embedded. Under `ld.so PROGRAM`, only the second name is the program's.
fn own_files(names: &[PathBuf]) -> Option<Result<Embedded, Error>> {
    let mark = Mark::own()?;
    let mut tries = names.iter().map(|name| Embedded::open(name, &mark));
    let first = tries.next()?;
    Some(first.or_else(|error| tries.find(Result::is_ok).unwrap_or(Err(error))))
}

fn admit(
    label: &str,
    bundle: Result<Bundle, Error>,
    build: &BuildId,
    cubecl: &str,
) -> Result<Bundle, Cause> {
    let bundle = bundle.map_err(|error| Cause::damaged(label, &error)).inspect_err(|cause| {
        // Its target is unknown, so it is reported whether or not it would have been needed.
        cause.warn();
    })?;
    match bundle.manifest().check_program(build, cubecl) {
        Ok(()) => Ok(bundle),
        Err(mismatch) => Err(Cause {
            reason: Reason::from(&mismatch),
            detail: format!(
                "{label} is not used: {mismatch}. Run freeze-kernels on this executable"
            ),
        }),
    }
}
