//! Noticing that the program's kernels go through another copy of CubeCL than ours.
//!
//! Cargo links two minor versions side by side, and nothing of ours runs in the other one. Its device
//! threads give it away, and the program's constants tell its version. Searching those takes
//! milliseconds, so it is done only on suspicion, and for strict mode.

use super::names;
use frozen_kernels_host::linked::Copies;
use frozen_kernels_link::adapter::Moment;
use frozen_kernels_link::system::threads;
use std::collections::BTreeSet;

/// The names of the threads of open devices: `DSU-<type>-<index>` and `DSD-<type>-<index>`.
pub fn device_threads() -> Vec<String> {
    let names = threads::all().into_iter().map(|thread| thread.name);
    names.filter(|name| name.starts_with("DSU-") || name.starts_with("DSD-")).collect()
}

/// Says which other CubeCL is at work, and what to do.
pub fn at(moment: Moment) -> Option<String> {
    let is_suspect = match moment {
        Moment::Start => true,
        Moment::IdleExit => !device_threads().is_empty(),
        // Each copy has its own threads for a device.
        Moment::BusyExit => {
            let names = device_threads();
            BTreeSet::from_iter(&names).len() < names.len()
        }
    };
    let rival = is_suspect.then(copies)?.rival_of(&names::version())?;
    // While our copy could run them too, only the exit tells where the kernels went.
    let is_certain = moment != Moment::Start || rival.is_alone();
    is_certain.then(|| rival.objection(env!("CARGO_PKG_NAME")))
}

#[cfg(target_os = "linux")]
fn copies() -> Copies {
    Copies::in_parts(frozen_kernels_link::system::memory::Layout::of_this_file().constants())
}

#[cfg(not(target_os = "linux"))]
fn copies() -> Copies {
    Copies::in_parts([])
}
