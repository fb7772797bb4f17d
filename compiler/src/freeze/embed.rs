//! Putting a folder of bundles into a program, and taking it out again.

use super::options::FreezeOptions;
use crate::Error;
use crate::staging::{Staging, folder_of};
use frozen_kernels_host::embedded::{Carrier, Embedded};
use frozen_kernels_host::ownership;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;
use xattr::FileExt;

/// Writes what `program` holds, if anything, into `folder`.
pub fn take_out(program: &Path, folder: &Path) -> Result<(), Error> {
    let embedded = Embedded::in_file(program);
    let embedded = embedded.map_err(|cause| Error::Append { path: program.to_owned(), cause })?;
    embedded.iter().try_for_each(|it| it.write_out("", folder)).map_err(Error::io("read", program))
}

/// Fails if replacing `program` would lose something that the user has not asked to lose. Otherwise
/// gives a warning of what is lost, if anything.
pub fn check(program: &Path, options: &FreezeOptions) -> Result<Option<String>, Error> {
    let Some(carrier) = Carrier::read(program).map_err(Error::io("read", program))? else {
        return Ok(None);
    };
    if carrier.is_altered() && !options.embed {
        let problem = " was signed, stripped or otherwise changed after bundles were embedded in it, and is \
                       left as it is. Pass --embed to replace what it holds, and sign it again \
                       afterwards; or pass --out";
        return Err(Error::unfit(program, problem));
    }
    let names = program.metadata().map_err(Error::io("read", program))?.nlink();
    if names > 1 + cargos_links(program).len() as u64 {
        return Err(irreplaceable(
            program,
            "it has other hard links, which would keep the old file",
        ));
    }
    Ok((carrier.appended_bytes() > 0).then(|| {
        format!(
            "the {} bytes that were appended to {} are dropped. If they were a signature, sign it again",
            carrier.appended_bytes(),
            program.display()
        )
    }))
}

/// Stages a copy of `program` that holds the files of `folder`.
pub fn stage(folder: &Path, program: &Path, staging: &mut Staging) -> Result<(), Error> {
    let carrier = Carrier::read(program).map_err(Error::io("read", program))?;
    let carrier = carrier.ok_or_else(|| {
        Error::Unserved(format!(
            "nothing can be embedded in {}. Name an ELF executable or library that is not compressed, \
             and whose frozen-kernels is as new as this tool",
            program.display()
        ))
    })?;
    let bytes = carrier.holding(&files_in(folder).map_err(Error::io("read", folder))?);

    let (copy, links) = (staging.replace(program), cargos_links(program));
    let links = Vec::from_iter(links.iter().map(|link| staging.replace(link)));
    let write = || {
        let mut file = File::create_new(&copy)?;
        file.write_all(&bytes)?;
        links.iter().try_for_each(|link| fs::hard_link(&copy, link)).map(|()| file)
    };
    let file = write().map_err(Error::io("write", program))?;
    take_the_place_of(program, &file).map_err(|why| irreplaceable(program, &why))
}

fn irreplaceable(program: &Path, why: &str) -> Error {
    let advice = "Embed into a copy of your own, and install that";
    Error::unfit(program, format!(" is left as it is, since {why}. {advice}"))
}

/// Gives `new` the owner, mode and extended attributes of `old`, or says which it cannot have.
fn take_the_place_of(old: &Path, new: &File) -> Result<(), String> {
    let unreadable = |cause: io::Error| format!("its attributes cannot be read: {cause}");
    let names = match xattr::list_deref(old) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Vec::new(),
        names => names.map_err(unreadable)?.collect(),
    };
    let with_value = |name| Ok((xattr::get_deref(old, &name)?.unwrap_or_default(), name));
    let attributes =
        names.into_iter().map(with_value).collect::<io::Result<Vec<_>>>().map_err(unreadable)?;
    // Some attributes can be set only while the file is writable, and a change of owner drops others.
    attributes.iter().for_each(|(value, name)| _ = new.set_xattr(name, value));
    ownership::inherit(new, &old.metadata().map_err(unreadable)?)
        .map_err(|cause| format!("this user cannot give a file its owner and group: {cause}"))?;
    for (value, name) in &attributes {
        if new.get_xattr(name).ok().flatten().as_ref() != Some(value) {
            let lost = |cause| format!("its attribute {} cannot be kept: {cause}", name.display());
            new.set_xattr(name, value).map_err(lost)?;
        }
    }
    Ok(())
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
    let files = ours.and(profile).into_iter().flat_map(WalkDir::new).flatten();
    let links = files.filter(|file| file.metadata().ok().map(identity) == ours);
    links.map(walkdir::DirEntry::into_path).filter(|link| link != program).collect()
}
