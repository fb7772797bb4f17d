//! Values that are made only when CubeCL reads them.
//!
//! A `Bytes` must know its length before its content, so a placeholder claims the largest
//! length for its kind and is backed by untouched zero pages. CubeCL's decoder stops at the end of the value.
//! It reads a clone and drops it, so no image stays in memory once the driver has it.

use cubecl_environment::bytes::{
    AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes,
};
use frozen_kernels_bundle::limits;
use memmap2::MmapMut;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};

/// The length that a placeholder claims.
#[derive(Clone, Copy)]
pub enum Room {
    /// A byte of code takes two of CBOR at most.
    Kernel = (2 * limits::IMAGE.max + 2 * limits::RECORD.max) as isize,
    Tuning = 4096,
}

thread_local! {
    static UNFILLED: Cell<bool> = const { Cell::new(false) };
}

/// Zeros, which decode as no kernel and so make a miss.
#[derive(Clone, Copy)]
pub struct Blank(&'static [u8]);

impl Blank {
    /// Whether `value` is a placeholder that was left unfilled.
    pub fn is(self, value: &[u8]) -> bool {
        std::ptr::eq(self.0.as_ptr(), value.as_ptr())
    }
}

pub fn reserve_blank() -> std::io::Result<Blank> {
    Ok(Blank(Box::leak(Box::new(MmapMut::map_anon(Room::Kernel as usize)?.make_read_only()?))))
}

/// Runs `read`, during which placeholders read as blank on this thread.
pub fn left_unfilled(read: impl FnOnce()) {
    UNFILLED.set(true);
    read();
    UNFILLED.set(false);
}

type Fill = dyn Fn(&mut [u8]) -> Option<()> + Send + Sync;

struct Placeholder {
    blank: Blank,
    fill: Arc<Fill>,
    value: OnceLock<Option<MmapMut>>,
    len: usize,
}

pub fn new(
    blank: Blank,
    room: Room,
    fill: impl Fn(&mut [u8]) -> Option<()> + Send + Sync + 'static,
) -> Bytes {
    let len = room as usize;
    let placeholder = Placeholder { blank, len, fill: Arc::new(fill), value: OnceLock::new() };
    // SAFETY: `memory` always returns at least `len` initialised bytes, and the controller is `Send + Sync`.
    unsafe { Bytes::from_controller(Box::new(placeholder), len) }
}

impl Placeholder {
    fn make(&self) -> Option<MmapMut> {
        let mut pages = MmapMut::map_anon(self.len).ok()?;
        // A huge page would be zeroed whole for a value of a few kilobytes.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::NoHugePage);
        crate::contained(|| (self.fill)(&mut pages))??;
        Some(pages)
    }
}

impl AllocationController for Placeholder {
    fn alloc_align(&self) -> usize {
        1
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Other
    }

    unsafe fn memory_mut(
        &mut self,
        _: AccessPolicy,
    ) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        Err(AccessError::WouldCopy)
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        let value = if UNFILLED.get() { &None } else { self.value.get_or_init(|| self.make()) };
        let bytes = value.as_ref().map_or(self.blank.0, |pages| pages);
        // SAFETY: `MaybeUninit<u8>` has the layout of `u8`, and the slice is never written through.
        Ok(unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len()) })
    }

    /// Called under the store's lock, so the work is left to `memory`.
    fn duplicate(&self) -> Option<Box<dyn AllocationController>> {
        Some(Box::new(Self {
            blank: self.blank,
            len: self.len,
            fill: self.fill.clone(),
            value: OnceLock::new(),
        }))
    }
}
