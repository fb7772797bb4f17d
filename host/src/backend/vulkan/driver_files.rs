//! How Vulkan drivers are told of a cache folder, and which of its files hold compiled code.

use frozen_kernels_bundle::vulkan::Family;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The environment variables of one family of drivers.
#[derive(Debug, Clone, Copy)]
pub struct Variables {
    /// Those that name the folder, the current name first.
    pub folders: &'static [&'static str],
    /// Those to set to 1.
    pub switches: &'static [&'static str],
}

impl Variables {
    /// `None` for a driver whose cache is not known.
    pub fn of(family: Family) -> Option<Self> {
        match family {
            // One file a pipeline, which some releases do not default to: only such files can be
            // added to a folder that the driver has already opened.
            Family::Mesa => Some(Self {
                folders: &["MESA_SHADER_CACHE_DIR", "MESA_GLSL_CACHE_DIR"],
                switches: &["MESA_DISK_CACHE_MULTI_FILE"],
            }),
            // The cache is off by default for root.
            Family::Nvidia => Some(Self {
                folders: &["__GL_SHADER_DISK_CACHE_PATH"],
                switches: &["__GL_SHADER_DISK_CACHE"],
            }),
            Family::Other => None,
        }
    }
}

/// The variables that can keep a driver from reading the files that it is given, each with a test of
/// its value. Mesa's are read by `debug_get_bool_option`.
pub fn obstacles(family: Family) -> &'static [(&'static str, Test)] {
    fn is_true(value: &str) -> bool {
        ["1", "y", "yes", "t", "true"].iter().any(|word| value.eq_ignore_ascii_case(word))
    }
    match family {
        Family::Mesa => &[
            ("MESA_SHADER_CACHE_DISABLE", is_true),
            ("MESA_GLSL_CACHE_DISABLE", is_true),
            ("MESA_DISK_CACHE_SINGLE_FILE", is_true),
            ("MESA_DISK_CACHE_DATABASE", is_true),
        ],
        Family::Nvidia => &[("__GL_SHADER_DISK_CACHE", |value| value == "0")],
        Family::Other => &[],
    }
}

type Test = fn(&str) -> bool;

/// Files, by their path below a folder, with their sizes.
pub type Listing = BTreeMap<PathBuf, u64>;

/// The files of a driver's cache, without Mesa's bookkeeping and files being written.
pub fn list(folder: &Path) -> Listing {
    let found = walkdir::WalkDir::new(folder).into_iter().flatten();
    let sized = |file: walkdir::DirEntry| {
        Some((file.path().strip_prefix(folder).ok()?.to_owned(), file.metadata().ok()?.len()))
    };
    let mut files: Listing =
        found.filter(|file| file.file_type().is_file()).filter_map(sized).collect();
    files.retain(|path, _| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_bookkeeping = matches!(&*name, "index" | "marker") || name.ends_with(".tmp");
        // RADV's own few shaders are in a database that all programs share, and no file may replace.
        !is_bookkeeping && !path.starts_with("radv_builtin_shaders")
    });
    files
}
