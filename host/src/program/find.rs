//! Where a program's bundles are looked for.

use super::embedded::Embedded;
use frozen_kernels_bundle::{BuildId, Bundle, Error, bundle_files};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

const FOLDER_EXTENSION: &str = "kernels";
/// A folder of so few bundles keeps them open, so that they outlast a `chroot`, a change of user and
/// the next release. In a larger one, only the bundles that are read take a descriptor.
const MAX_KEPT_OPEN: usize = 4;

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

/// Opens the bundles in these files, folders and programs. A place that does not exist holds none.
pub fn in_places(places: &[PathBuf]) -> Vec<Found> {
    let in_place = |place: &PathBuf| match in_place(place) {
        Ok(found) => found,
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => vec![Found { path: place.clone(), bundle: Err(error.into()) }],
    };
    places.iter().flat_map(in_place).collect()
}

/// Opens the bundles in one place. `app/sm_86.fkb` names one that is embedded in `app`.
pub fn in_place(place: &Path) -> io::Result<Vec<Found>> {
    let program = place.parent().filter(|parent| parent.is_file()).unwrap_or(place);
    let mut found = match Embedded::in_file(program) {
        Ok(Some(embedded)) => inside(&embedded),
        Err(Error::Io(_)) | Ok(None) => {
            let files = bundle_files(place)?;
            let stays_open = files.len() <= MAX_KEPT_OPEN;
            let found = |path: PathBuf| Found { bundle: open(&path, stays_open), path };
            return Ok(files.into_iter().map(found).collect());
        }
        Err(damage) => return Ok(vec![Found { path: program.to_owned(), bundle: Err(damage) }]),
    };
    found.retain(|found| found.path.starts_with(place));
    Ok(found)
}

fn open(path: &Path, stays_open: bool) -> Result<Bundle, Error> {
    let mut bundle = Bundle::open(path)?;
    if !stays_open {
        bundle.close_until_needed(path)?;
    }
    Ok(bundle)
}

/// The bundles of a program that goes by these `names`: those that it holds, and those beside it.
/// What it holds is given back, unless it is damaged.
pub fn of_program(
    names: &[PathBuf],
    build: &BuildId,
    embedded: Result<Option<Embedded>, Error>,
) -> (Vec<Found>, Option<Embedded>) {
    match embedded {
        Ok(None) => (beside(names, build), None),
        Ok(Some(embedded)) => {
            (inside(&embedded).into_iter().chain(in_own_folder(names)).collect(), Some(embedded))
        }
        Err(damage) => {
            let lost = Found { path: names[0].clone(), bundle: Err(damage) };
            ([lost].into_iter().chain(beside(names, build)).collect(), None)
        }
    }
}

fn inside(embedded: &Embedded) -> Vec<Found> {
    embedded.bundles().map(|(path, bundle)| Found { path, bundle }).collect()
}

fn in_own_folder(names: &[PathBuf]) -> Vec<Found> {
    let own = |name: &PathBuf| in_places(&[default_folder(name)]);
    names.iter().map(own).find(|found| !found.is_empty()).unwrap_or_default()
}

/// Opens the bundles beside a program that goes by these `names`, such as a link and its target.
///
/// A program that was renamed without its folder still finds it, by its build.
pub fn beside(names: &[PathBuf], build: &BuildId) -> Vec<Found> {
    let own = in_own_folder(names);
    if !own.is_empty() {
        return own;
    }
    let siblings = names.iter().filter_map(|name| name.parent()?.read_dir().ok()).flatten();
    let mut folders: Vec<_> = siblings
        .filter_map(|entry| Some(entry.ok()?.path()))
        .filter(|path| path.extension().is_some_and(|e| e == FOLDER_EXTENSION))
        .collect();
    folders.sort();
    folders.dedup();
    let is_ours = |found: &Found| found.bundle.as_ref().is_ok_and(|b| b.manifest().build == *build);
    folders.chunks(1).flat_map(in_places).filter(is_ours).collect()
}
