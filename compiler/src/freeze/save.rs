//! Naming the bundles of a freeze, and writing them.

use crate::backend::Toolchains;
use crate::pack::{Draft, Packed};
use crate::staging::Staging;
use crate::{Error, FreezeOptions, Runner};
use frozen_kernels_bundle::{EXTENSION, Key, slug};
use frozen_kernels_host::find;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

/// Writes each draft into the chosen folder, or beside the executable or library that it belongs
/// to. Either all are written or none.
pub fn save(
    runner: &Runner,
    drafts: Vec<(PathBuf, Draft)>,
    options: &FreezeOptions,
    toolchains: &Toolchains,
) -> Result<Vec<Packed>, Error> {
    let placed = place(drafts, options.out.as_deref());
    let mut staging = Staging::lock(placed.iter().map(|(path, _)| &**path))?;
    let mut bundles = Vec::new();
    for (path, mut draft) in placed {
        if options.append {
            draft.append_to(&path).map_err(|cause| Error::Append { path: path.clone(), cause })?;
        }
        toolchains.of(&draft.writer.manifest().platform).stage_beside(&path, &mut staging)?;
        bundles.push(draft.stage(&path, &mut staging)?);
    }
    if runner.stop.load(Ordering::Relaxed) {
        return Err(Error::Interrupted);
    }
    staging.commit().map(|()| bundles)
}

/// Gives each draft a path of its own.
fn place(drafts: Vec<(PathBuf, Draft)>, out: Option<&Path>) -> Vec<(PathBuf, Draft)> {
    let mut placed = Vec::<(PathBuf, Draft)>::new();
    let several_programs = out.is_some() && drafts.iter().any(|(object, _)| *object != drafts[0].0);
    for (object, draft) in drafts {
        let (folder, manifest) =
            (out.map_or(find::default_folder(&object), Path::to_owned), draft.writer.manifest());
        let mut name = slug(&manifest.target);
        if several_programs {
            name +=
                &format!("-{}", slug(&object.file_name().unwrap_or_default().to_string_lossy()));
        }
        let path_of = |name: &str| folder.join(format!("{name}.{EXTENSION}"));
        if placed.iter().any(|(taken, _)| *taken == path_of(&name)) {
            name += &format!("-{:.8}", Key::of(&manifest));
        }
        placed.push((path_of(&name), draft));
    }
    placed
}
