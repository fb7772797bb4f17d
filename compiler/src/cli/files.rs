//! The bundles that a path on the command line names.

use crate::Error;
use frozen_kernels_bundle::{Bundle, bundle_files};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Their files, of which there must be at least one.
pub fn list(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let files = bundle_files(path).map_err(Error::io("read", path))?;
    if files.is_empty() {
        let none = "it holds no .fkb file. Name a bundle or its folder";
        return Err(Error::io("read", path)(io::Error::new(ErrorKind::NotFound, none)));
    }
    Ok(files)
}

pub fn open_all(path: &Path) -> Result<Vec<(PathBuf, Bundle)>, Error> {
    let open = |file: PathBuf| {
        let bundle = Bundle::open(&file).map_err(Error::bundle(&file))?;
        Ok((file, bundle))
    };
    list(path)?.into_iter().map(open).collect()
}
