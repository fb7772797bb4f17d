//! Where a program's bundles are looked for.

use frozen_kernels_bundle::{BuildId, Bundle, Error, bundle_files};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const FOLDER_EXTENSION: &str = "kernels";

/// A file that should be a bundle.
#[derive(Debug)]
pub struct Found {
    /// Where it is.
    pub path: PathBuf,
    /// The bundle, or why it does not open.
    pub bundle: Result<Bundle, Error>,
}

/// The folder that holds the bundles of an executable or library: `app` has `app.kernels`.
pub fn default_folder(program: &Path) -> PathBuf {
    program.with_added_extension(FOLDER_EXTENSION)
}

/// Opens the bundles in these files and folders. A place that does not exist holds none.
pub fn in_places(places: &[PathBuf]) -> Vec<Found> {
    let open = |path: PathBuf| Found { bundle: Bundle::open(&path), path };
    let in_place = |place: &PathBuf| match bundle_files(place) {
        Ok(files) => files.into_iter().map(open).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => vec![Found { path: place.clone(), bundle: Err(error.into()) }],
    };
    places.iter().flat_map(in_place).collect()
}

/// Opens the bundles beside a program that goes by these `names`, such as a link and its target.
///
/// A program that was renamed without its folder still finds it, by its build.
pub fn beside(names: &[PathBuf], build: &BuildId) -> Vec<Found> {
    let own = |name: &PathBuf| in_places(&[default_folder(name)]);
    if let Some(found) = names.iter().map(own).find(|found| !found.is_empty()) {
        return found;
    }
    let siblings = names.iter().filter_map(|name| name.parent()?.read_dir().ok()).flatten();
    let mut folders: Vec<_> = siblings
        .filter_map(|entry| Some(entry.ok()?.path()))
        .filter(|path| path.extension().is_some_and(|e| e == FOLDER_EXTENSION))
        .collect();
    folders.sort();
    folders.dedup();
    let mut found = in_places(&folders);
    found.retain(|found| found.bundle.as_ref().is_ok_and(|b| b.manifest().build == *build));
    found
}
