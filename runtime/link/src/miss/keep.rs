//! Keeping what CubeCL compiled or measured in the disk cache. All of it may wait for the disk.

use crate::backend::Compiled;
use crate::linking::routes::Route;
use crate::linking::sources::Sources;
use crate::system::warn;
use frozen_kernels_bundle::{Device, Error, Kernel, Manifest, Parameter, Reads, Tuning};
use frozen_kernels_host::cache::Cache;
use frozen_kernels_host::size_limit::explained;
use std::io::ErrorKind;
use std::sync::Arc;

pub struct Keeper {
    pub cache: Arc<Cache>,
    pub sources: Arc<Sources>,
}

impl Keeper {
    /// Stores a kernel, or warns and says why it could not.
    pub fn kernel(
        &self,
        route: &Route,
        device: &Device,
        compiled: Compiled,
        parameters: Vec<Parameter>,
        reads: Reads,
    ) -> Result<(), String> {
        let (key, backend) = (compiled.key, &route.backend);
        let shelf = backend.own_shelf(self.cache.shelf(self.sources.manifest(device)));
        let kernel = backend.to_keep(compiled).map_err(|error| self.failure(error))?;
        let lacks_machine_code = kernel.machine.is_none();
        let stored = self.cache.put_kernel(&shelf, key, Kernel { parameters, reads, ..kernel });
        stored.map_err(|error| self.failure(error))?;
        if lacks_machine_code {
            backend.improve_later(&shelf, key, device);
        }
        self.sources.add(shelf);
        Ok(())
    }

    /// The same for a tuning result.
    pub fn tuning(&self, manifest: &Manifest, tuning: Tuning) -> Result<(), String> {
        self.cache.put_tuning(manifest, tuning).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: Error) -> String {
        let dir = self.cache.dir().display();
        warn::once_for("cache write", || {
            format!(
                "cannot write the disk cache in {dir}: {error}. Kernels will be compiled at every \
                 start; {}",
                cure(&error)
            )
        });
        let cause =
            if let Error::Io(error) = &error { explained(error) } else { error.to_string() };
        format!("cannot write to {dir}: {cause}")
    }
}

fn cure(error: &Error) -> String {
    match error {
        Error::Io(error) if error.kind() == ErrorKind::FileTooLarge => {
            "raise the limit of `ulimit -f`".into()
        }
        _ => format!("set FROZEN_KERNELS_CACHE to {}, or to off", better_folder(error)),
    }
}

fn better_folder(error: &Error) -> &'static str {
    let Error::Io(error) = error else { return "another folder" };
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "a folder with room",
        ErrorKind::ReadOnlyFilesystem => "a writable folder",
        ErrorKind::PermissionDenied => {
            "a folder of this user's own, to an empty one that a group shares (chmod 2775)"
        }
        _ => "another folder",
    }
}
