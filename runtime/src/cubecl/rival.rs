//! Noticing that the program's kernels go through another copy of CubeCL than ours.
//!
//! Cargo links two minor versions side by side, and nothing of ours runs in the other one. Its device
//! threads give it away, and the program's constants tell its version. Searching those takes
//! milliseconds, so it is done only on suspicion, and for strict mode and the tool.

use super::names;
use frozen_kernels_host::linked::Copies;
use frozen_kernels_link::adapter::{Exit, Rival};
use frozen_kernels_link::system::threads;
use std::collections::BTreeSet;

/// The names of the threads of open devices: `DSU-<type>-<index>` and `DSD-<type>-<index>`.
pub fn device_threads() -> Vec<String> {
    let names = threads::all().into_iter().map(|thread| thread.name);
    names.filter(|name| name.starts_with("DSU-") || name.starts_with("DSD-")).collect()
}

/// A rival that seems to have opened a device.
pub fn at(exit: Exit) -> Option<Rival> {
    let is_suspect = match exit {
        Exit::Idle => !device_threads().is_empty(),
        // Each copy has its own threads for a device, though their helpers inherit their names too.
        Exit::Busy => {
            let names = device_threads();
            BTreeSet::from_iter(&names).len() < names.len()
        }
    };
    is_suspect.then(linked)?
}

/// A rival that is linked into the program.
pub fn linked() -> Option<Rival> {
    let rival = copies().rival_of(&names::version())?;
    let message = rival.message(env!("CARGO_PKG_NAME"));
    Some(if rival.is_alone() { Rival::AtWork(message) } else { Rival::Present(message) })
}

#[cfg(target_os = "linux")]
fn copies() -> Copies {
    Copies::in_parts(frozen_kernels_link::system::memory::Layout::of_this_file().constants())
}

#[cfg(not(target_os = "linux"))]
fn copies() -> Copies {
    Copies::in_parts([])
}
