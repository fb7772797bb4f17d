//! What each kernel reads of its card while it compiles.
//!
//! The code that `#[cube]` generates makes a `Scope`, puts the device's properties into it, and
//! expands the kernel, which can reach them only there. CubeCL has no hook for that. So during a
//! freeze `Scope::root` is redirected to a function that has the properties watched. Unlike the
//! setter, `Scope::root` is too large to be inlined, even by link-time optimisation.

use super::names::without_hash;
use crate::version;
use cubecl_ir::settings::KernelSettings;
use cubecl_ir::{DeviceProperties, Scope};
use frozen_kernels_bundle::{CardProperty, Reads};
use frozen_kernels_link::system::access::detour;
use frozen_kernels_link::system::access::watched::Watched;
use frozen_kernels_link::system::lock;
use std::collections::BTreeMap;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, Once};

type Root = fn(KernelSettings) -> Scope;

static ORIGINAL: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
/// By entry point, each expansion of the kernel. `None` for one that could not be watched.
static EXPANSIONS: Mutex<BTreeMap<String, Vec<Option<&Watched>>>> = Mutex::new(BTreeMap::new());

/// Watches the kernels that are compiled from now on. No device may be open yet.
pub fn start_watching() {
    static STARTED: Once = Once::new();
    let (root, replacement): (Root, Root) = (Scope::root, watching_root);
    // SAFETY: the two have one type, and without a device no thread expands a kernel.
    STARTED.call_once(|| _ = unsafe { detour::redirect(root as _, replacement as _, &ORIGINAL) });
}

/// Ends a wait when the scope goes, which drops its arena before its properties.
struct EndOfScope(&'static Watched);

impl Drop for EndOfScope {
    fn drop(&mut self) {
        self.0.stop_waiting();
    }
}

fn watching_root(settings: KernelSettings) -> Scope {
    let entry_point = settings.kernel_name.clone();
    // SAFETY: `redirect` stored this before any call could come here.
    let root = unsafe { std::mem::transmute::<*mut u8, Root>(ORIGINAL.load(Ordering::Acquire)) };
    let scope = root(settings);
    // A kernel that the macro did not name may never be given the properties.
    if without_hash(&entry_point).is_some() {
        let state = scope.state_mut();
        let field = (&raw mut state.device_properties).cast();
        // SAFETY: the field is empty, and lies in a box of the scope. The macro assigns it next.
        let watched = unsafe { Watched::next_in(field, size_of::<DeviceProperties>()) };
        state.reference_arena.alloc(watched.map(EndOfScope));
        lock(&EXPANSIONS).entry(entry_point).or_default().push(watched);
    }
    scope
}

/// The bytes of a field of the properties.
macro_rules! bytes_of {
    ($($field:ident).+) => {{
        fn size<T>(_: fn(&DeviceProperties) -> &T) -> usize {
            size_of::<T>()
        }
        let start = offset_of!(DeviceProperties, $($field).+);
        start..start + size(|properties| &properties.$($field).+)
    }};
}

/// Where the properties hold what differs between the cards of one architecture.
fn places() -> Vec<(CardProperty, Range<usize>)> {
    let mut places = vec![
        (CardProperty::SmCount, bytes_of!(hardware.num_streaming_multiprocessors)),
        (CardProperty::Name, bytes_of!(identity.name)),
        (CardProperty::Name, bytes_of!(identity.fingerprint)),
        (CardProperty::Memory, bytes_of!(memory)),
        (CardProperty::PciAddress, bytes_of!(identity.physical)),
    ];
    if version::REPORTS_L2_CACHE {
        places.push((CardProperty::L2Cache, bytes_of!(hardware.last_level_cache_size)));
    }
    places
}

/// What the kernel with this entry point has read. `None` unless it was watched every time.
pub fn of(entry_point: &str) -> Option<Reads> {
    let expansions = lock(&EXPANSIONS).get(entry_point)?.clone();
    let mut read = Vec::new();
    for watched in expansions {
        for (property, bytes) in places() {
            if watched?.was_read(bytes)? {
                read.push(property);
            }
        }
    }
    Some(read.into_iter().collect())
}
