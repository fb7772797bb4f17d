//! Putting a folder of bundles into a program, and taking it out again.

use crate::staging::{Staging, folder_of};
use crate::{Error, FreezeOptions};
use frozen_kernels_host::embedded::{Carrier, Embedded};
use frozen_kernels_host::ownership;
use rustix::fs::XattrFlags;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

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
        return Err(Error::AlteredProgram(program.to_owned()));
    }
    let names = program.metadata().map_err(Error::io("read", program))?.nlink();
    if names > 1 + cargos_links(program).len() as u64 {
        let lost = "it has other hard links, which would keep the old file".into();
        return Err(Error::CannotReplace { program: program.to_owned(), lost });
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
    let carrier = carrier.ok_or_else(|| Error::CannotEmbed(program.to_owned()))?;
    let bytes = carrier.holding(&files_in(folder).map_err(Error::io("read", folder))?);

    let (copy, links) = (staging.replace(program), cargos_links(program));
    let links = Vec::from_iter(links.iter().map(|link| staging.replace(link)));
    let write = || {
        let mut file = File::create_new(&copy)?;
        file.write_all(&bytes)?;
        links.iter().try_for_each(|link| fs::hard_link(&copy, link)).map(|()| file)
    };
    let file = write().map_err(Error::io("write", program))?;
    take_the_place_of(program, &file)
        .map_err(|lost| Error::CannotReplace { program: program.to_owned(), lost })
}

/// Gives `new` the owner, mode and extended attributes of `old`, or says which it cannot have.
fn take_the_place_of(old: &Path, new: &File) -> Result<(), String> {
    let unreadable = |cause: io::Error| format!("its attributes cannot be read: {cause}");
    let attributes = attributes_of(old).map_err(unreadable)?;
    let set = |(name, value): &(Vec<u8>, Vec<u8>)| {
        rustix::fs::fsetxattr(new, &name[..], value, XattrFlags::empty())
    };
    // Some attributes can be set only while the file is writable, and a change of owner drops others.
    attributes.iter().for_each(|attribute| _ = set(attribute));
    ownership::inherit(new, &old.metadata().map_err(unreadable)?)
        .map_err(|cause| format!("this user cannot give a file its owner and group: {cause}"))?;
    for attribute @ (name, value) in &attributes {
        let is_there = filled(|room| rustix::fs::fgetxattr(new, &name[..], room));
        if !is_there.is_ok_and(|there| there == *value) {
            let name = String::from_utf8_lossy(name);
            set(attribute)
                .map_err(|cause| format!("its attribute {name} cannot be kept: {cause}"))?;
        }
    }
    Ok(())
}

/// The names and values of a file's extended attributes.
fn attributes_of(file: &Path) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let names = match filled(|room| rustix::fs::listxattr(file, room)) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Vec::new(),
        names => names?,
    };
    let with_value =
        |name: &[u8]| Ok((name.to_vec(), filled(|room| rustix::fs::getxattr(file, name, room))?));
    names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(with_value).collect()
}

/// What `read` puts into a buffer of the most that Linux allows an attribute or a list of them.
fn filled(read: impl FnOnce(&mut [u8]) -> rustix::io::Result<usize>) -> io::Result<Vec<u8>> {
    let mut room = vec![0; 64 << 10];
    let len = read(&mut room)?;
    Ok(room[..len].to_vec())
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
