//! Putting a folder of bundles into a program, and taking it out again.

use crate::Error;
use crate::staging::{Staging, folder_of};
use frozen_kernels_host::embedded::{Carrier, Embedded};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Writes what `program` holds, if anything, into `folder`.
pub fn take_out(program: &Path, folder: &Path) -> Result<(), Error> {
    let embedded = Embedded::in_file(program);
    let embedded = embedded.map_err(|cause| Error::Append { path: program.to_owned(), cause })?;
    embedded.iter().try_for_each(|it| it.write_out("", folder)).map_err(Error::io("read", program))
}

/// Stages a copy of `program` that holds the files of `folder`.
pub fn stage(folder: &Path, program: &Path, staging: &mut Staging) -> Result<(), Error> {
    let carrier = Carrier::read(program).map_err(Error::io("read", program))?;
    let carrier = carrier.ok_or_else(|| Error::CannotEmbed(program.to_owned()))?;
    let bytes = carrier.holding(&files_in(folder).map_err(Error::io("read", folder))?);

    let (copy, links) = (staging.replace(program), cargos_links(program));
    let links = Vec::from_iter(links.iter().map(|link| staging.replace(link)));
    let write = || {
        fs::write(&copy, bytes)?;
        fs::set_permissions(&copy, program.metadata()?.permissions())?;
        links.iter().try_for_each(|link| fs::hard_link(&copy, link))
    };
    write().map_err(Error::io("write", program))
}

fn files_in(folder: &Path) -> std::io::Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(folder).expect("it was found there");
            files.insert(name.to_string_lossy().into_owned(), fs::read(entry.path())?);
        }
    }
    Ok(files)
}

/// Cargo's own names for the file. From those it would restore it at the next build, however fresh.
fn cargos_links(program: &Path) -> Vec<PathBuf> {
    let profile = folder_of(program).ancestors().take(2).find(|it| it.join(".cargo-lock").exists());
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    let ours = program.metadata().ok().filter(|file| file.nlink() > 1).map(identity);
    let files = profile.filter(|_| ours.is_some()).into_iter().flat_map(WalkDir::new).flatten();
    let links = files.filter(|file| file.metadata().ok().map(identity) == ours);
    links.map(walkdir::DirEntry::into_path).filter(|link| link != program).collect()
}
