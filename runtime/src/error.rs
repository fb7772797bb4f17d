use frozen_kernels_host::vars::InvalidVariable;
use std::path::PathBuf;

/// Why [`Builder::try_install`](crate::Builder::try_install) left CubeCL as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A device was opened before the call.
    #[error(
        "install() was called after CubeCL had started, too late to supply its kernels. \
         Call it first thing in main"
    )]
    AlreadyStarted,
    /// The host program set or read CubeCL's configuration before the call.
    #[error(
        "CubeCL's configuration was set or read before install(). Call install() first thing in \
         main; if the program has a configuration of its own, pass it to \
         frozen_kernels::Builder::cubecl_config instead of setting it"
    )]
    AlreadyConfigured,
    /// The executable has no build id, so its kernels cannot be told from those of other builds.
    #[error(
        "this program has no build id, so its kernels cannot be told from those of another build. \
         Link it with RUSTFLAGS=\"-C link-arg=-Wl,--build-id\""
    )]
    NoBuildId,
    /// CubeCL is a version whose store this crate does not know.
    #[error("CubeCL {0} is not supported. Update frozen-kernels")]
    UnknownCubecl(String),
    /// A `FROZEN_KERNELS_*` variable has a value that cannot be understood.
    #[error(transparent)]
    Variable(#[from] InvalidVariable),
    /// A cache folder that was chosen cannot be created.
    #[error(
        "cannot create the disk cache in {}: {cause}. Choose another folder with \
         FROZEN_KERNELS_CACHE, or set it to off", dir.display()
    )]
    CacheDir {
        /// The folder.
        dir: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The `freeze-kernels` that runs this program speaks another protocol.
    #[error("cannot talk to freeze-kernels: {0}. Use the same version of it as of frozen-kernels")]
    Session(std::io::Error),
    /// The system refused address space.
    #[error("cannot reserve address space: {0}. Raise the limit on virtual memory")]
    Memory(std::io::Error),
}
