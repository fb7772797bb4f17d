//! Naming the bundles of a freeze, and writing them.

use crate::pack::{Draft, Packed};
use crate::{Error, Runner};
use frozen_kernels_bundle::{EXTENSION, Key, slug};
use frozen_kernels_host::find;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

/// Writes each draft into `out`, or beside the executable or library that it belongs to.
pub fn save(
    runner: &Runner,
    drafts: Vec<(PathBuf, Draft)>,
    out: Option<&Path>,
    append: bool,
) -> Result<Vec<Packed>, Error> {
    let mut placed = Vec::<(PathBuf, Draft)>::new();
    let several_programs = out.is_some() && drafts.iter().any(|(object, _)| *object != drafts[0].0);
    for (object, mut draft) in drafts {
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
        let path = path_of(&name);
        if append {
            draft.append_to(&path).map_err(|cause| Error::Append { path: path.clone(), cause })?;
        }
        placed.push((path, draft));
    }
    if runner.stop.load(Ordering::Relaxed) {
        return Err(Error::Interrupted);
    }
    placed.into_iter().map(|(path, draft)| draft.save(&path)).collect()
}
