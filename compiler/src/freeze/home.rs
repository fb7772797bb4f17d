//! Where a program's bundles go.

use super::options::FreezeOptions;
use frozen_kernels_host::embedded::Carrier;
use frozen_kernels_host::find;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home {
    Folder(PathBuf),
    Program(PathBuf),
}

impl Home {
    /// A program that holds bundles would prefer them to newer ones beside it, so it gets those too.
    pub fn of(program: &Path, options: &FreezeOptions) -> Self {
        let holds_some =
            || Carrier::read(program).ok().flatten().and_then(|it| it.mark()).is_some();
        match &options.out {
            Some(folder) => Self::Folder(folder.clone()),
            None if options.embed || holds_some() => Self::Program(program.to_owned()),
            None => Self::Folder(find::default_folder(program)),
        }
    }

    /// What the paths of its bundles start with.
    pub fn path(&self) -> &Path {
        let (Self::Folder(path) | Self::Program(path)) = self;
        path
    }
}
