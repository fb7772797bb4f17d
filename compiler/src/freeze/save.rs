//! Naming the bundles of a freeze, and writing them.

use super::embed;
use super::home::Home;
use crate::backend::Toolchains;
use crate::pack::{Draft, Packed};
use crate::staging::Staging;
use crate::{Error, FreezeOptions, Progress, Runner};
use frozen_kernels_bundle::{EXTENSION, Key, slug};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

/// A draft, and the name of its file.
type Named = (String, Draft);

/// Writes each draft into the chosen folder, or into or beside the executable or library that it
/// belongs to. Either all are written or none.
pub fn save(
    runner: &Runner,
    drafts: Vec<(PathBuf, Draft)>,
    options: &FreezeOptions,
    toolchains: &Toolchains,
    progress: &dyn Fn(Progress),
) -> Result<Vec<Packed>, Error> {
    let homes = place(drafts, options);
    let files = Vec::from_iter(homes.iter().flat_map(|(home, drafts)| match home {
        Home::Folder(folder) => drafts.iter().map(|(name, _)| folder.join(name)).collect(),
        Home::Program(program) => vec![program.clone()],
    }));
    let mut staging = Staging::lock(files.iter().map(PathBuf::as_path))?;
    let (saver, mut bundles) = (Saver { runner, options, toolchains, progress }, Vec::new());
    for (home, drafts) in homes {
        bundles.extend(match home {
            Home::Folder(folder) => saver.in_folder(&folder, drafts, &mut staging)?,
            Home::Program(program) => saver.in_program(&program, drafts, &mut staging)?,
        });
    }
    if runner.stop.load(Ordering::Relaxed) {
        return Err(Error::Interrupted);
    }
    staging.commit().map(|()| bundles)
}

struct Saver<'a> {
    runner: &'a Runner,
    options: &'a FreezeOptions,
    toolchains: &'a Toolchains<'a>,
    progress: &'a dyn Fn(Progress),
}

impl Saver<'_> {
    fn in_folder(
        &self,
        folder: &Path,
        drafts: Vec<Named>,
        staging: &mut Staging,
    ) -> Result<Vec<Packed>, Error> {
        let stage = |(name, mut draft): Named| {
            let path = folder.join(name);
            if self.options.append {
                draft
                    .append_to(&path)
                    .map_err(|cause| Error::Append { path: path.clone(), cause })?;
            }
            self.toolchains.of(&draft.writer.manifest().platform).stage_beside(&path, staging)?;
            draft.stage(&path, staging)
        };
        drafts.into_iter().map(stage).collect()
    }

    fn in_program(
        &self,
        program: &Path,
        drafts: Vec<Named>,
        staging: &mut Staging,
    ) -> Result<Vec<Packed>, Error> {
        let (dir, warning) = (self.runner.new_dir()?, embed::check(program, self.options)?);
        warning.map(Progress::Warning).into_iter().for_each(self.progress);
        if self.options.append {
            embed::take_out(program, dir.path())?;
        }
        let in_program = |path: &Path| program.join(path.file_name().unwrap_or_default());
        let mut inner = Staging::lock([&*dir.path().join(&drafts[0].0)].into_iter())?;
        let mut bundles =
            self.in_folder(dir.path(), drafts, &mut inner).map_err(|error| match error {
                Error::Append { path, cause } => Error::Append { path: in_program(&path), cause },
                other => other,
            })?;
        inner.commit()?;
        embed::stage(dir.path(), program, staging)?;
        bundles.iter_mut().for_each(|bundle| bundle.path = in_program(&bundle.path));
        Ok(bundles)
    }
}

/// Gives each draft a home, and a name of its own there.
fn place(drafts: Vec<(PathBuf, Draft)>, options: &FreezeOptions) -> BTreeMap<Home, Vec<Named>> {
    let objects = BTreeSet::from_iter(drafts.iter().map(|(object, _)| object.clone()));
    let share_a_folder = options.out.is_some() && objects.len() > 1;
    let home_of = BTreeMap::from_iter(objects.iter().map(|it| (it, Home::of(it, options))));
    let mut homes = BTreeMap::<Home, Vec<Named>>::new();
    for (object, draft) in drafts {
        let manifest = draft.writer.manifest();
        let mut stem = slug(&manifest.target);
        if share_a_folder {
            stem +=
                &format!("-{}", slug(&object.file_name().unwrap_or_default().to_string_lossy()));
        }
        let placed = homes.entry(home_of[&object].clone()).or_default();
        if placed.iter().any(|(taken, _)| *taken == format!("{stem}.{EXTENSION}")) {
            stem += &format!("-{:.8}", Key::of(&manifest));
        }
        placed.push((format!("{stem}.{EXTENSION}"), draft));
    }
    homes
}
