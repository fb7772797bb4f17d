//! The bundles that a path on the command line names.

use crate::Error;
use frozen_kernels_bundle::Bundle;
use frozen_kernels_host::embedded::Carrier;
use frozen_kernels_host::find::{self, Found};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// The bundles of a file, a folder or a program, of which there must be at least one.
pub fn find(path: &Path) -> Result<Vec<Found>, Error> {
    let found = find::in_place(path).map_err(Error::io("read", path))?;
    let is_bare = || Carrier::read(path).ok().flatten().is_some_and(|it| it.mark().is_none());
    let none = match &found[..] {
        [] => "it holds no .fkb file. Name a bundle or its folder",
        [Found { bundle: Err(_), .. }] if is_bare() => {
            "it is not a kernel bundle, and nothing is embedded in it. Name its folder of bundles, or \
             freeze it with --embed"
        }
        _ => return Ok(found),
    };
    Err(Error::io("read", path)(io::Error::new(ErrorKind::NotFound, none)))
}

pub fn open_all(path: &Path) -> Result<Vec<(PathBuf, Bundle)>, Error> {
    let open =
        |Found { path, bundle }| bundle.map_err(Error::bundle(&path)).map(|it| (path.clone(), it));
    find(path)?.into_iter().map(open).collect()
}
