//! The two files of CUDA's toolkit that freezing needs.

use crate::Error;
use frozen_kernels_host::ptxas::{self, Ptxas};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// The toolkit folder of NVIDIA's wheel, as the `python3` on `PATH` sees it.
fn wheel() -> Option<&'static Path> {
    const SCRIPT: &str = "import nvidia.cuda_nvcc as wheel; print(list(wheel.__path__)[0], end='')";
    static ROOT: OnceLock<Option<PathBuf>> = OnceLock::new();
    let ask = || {
        // Python imports from its working folder, which must not be the user's project.
        let output = Command::new("python3")
            .args(["-c", SCRIPT])
            .current_dir("/")
            .stdin(Stdio::null())
            .output()
            .ok()?;
        String::from_utf8(output.stdout).ok().filter(|_| output.status.success()).map(PathBuf::from)
    };
    ROOT.get_or_init(ask).as_deref()
}

/// The `ptxas` at `chosen`, or else the first that is installed.
pub fn ptxas(chosen: Option<&Path>) -> Result<Ptxas, Error> {
    match chosen {
        Some(path) => Ok(Ptxas::at(&which::which(path).unwrap_or(path.to_owned()))?),
        None => Ptxas::find().or_else(|| Ptxas::in_toolkit(wheel()?)).ok_or(Error::NoPtxas),
    }
}

/// A value for `CUDA_PATH` under which CubeCL finds libdevice.
pub fn libdevice_root(ptxas: Option<&Ptxas>) -> Option<PathBuf> {
    let has_libdevice = |root: &PathBuf| root.join("nvvm/libdevice/libdevice.10.bc").is_file();
    let beside_ptxas = ptxas.and_then(|ptxas| Some(ptxas.path().parent()?.parent()?.to_owned()));
    let root = ptxas::toolkit_roots().into_iter().chain(beside_ptxas).find(has_libdevice);
    std::path::absolute(root.or_else(|| wheel().map(Path::to_owned).filter(has_libdevice))?).ok()
}

/// The variables under which CubeCL finds the libdevice below `root`.
pub fn variables(root: Option<&Path>) -> Vec<(&'static str, OsString)> {
    Vec::from_iter(root.map(|root| (frozen_kernels_host::libdevice::VARIABLE, root.into())))
}
