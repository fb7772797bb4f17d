//! Placeholders as the `Bytes` of CubeCL's store.
//!
//! CubeCL's decoder stops at the end of a value, so the padding does no harm. It reads a clone and
//! drops it, so no image stays in memory once the driver has it.

use cubecl_environment::bytes::{
    AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes,
};
use frozen_kernels_link::adapter::Placeholder;
use frozen_kernels_link::system::lock;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::{Mutex, OnceLock};

thread_local! {
    static UNFILLED: Cell<bool> = const { Cell::new(false) };
    static LAST_BLANK: Cell<*const u8> = const { Cell::new(std::ptr::null()) };
}

/// At least `len` zeros, which decode as no value and so make a miss.
fn blank(len: usize) -> &'static [u8] {
    static LONGEST: Mutex<&[u8]> = Mutex::new(&[]);
    let mut blank = lock(&LONGEST);
    if blank.len() < len {
        *blank = vec![0; len.next_power_of_two()].leak();
    }
    LAST_BLANK.set(blank.as_ptr());
    *blank
}

/// Whether `value`, which this thread has just read, is a placeholder that was left unfilled.
pub fn is_unfilled(value: &[u8]) -> bool {
    std::ptr::eq(LAST_BLANK.get(), value.as_ptr())
}

/// Runs `read`, during which placeholders read as blank on this thread.
pub fn left_unfilled(read: impl FnOnce()) {
    UNFILLED.set(true);
    read();
    UNFILLED.set(false);
}

struct Lazy {
    placeholder: Placeholder,
    value: OnceLock<Option<Vec<u8>>>,
}

pub fn to_bytes(placeholder: Placeholder) -> Bytes {
    let (len, value) = (placeholder.room(), OnceLock::new());
    // SAFETY: `memory` always returns at least `len` initialised bytes, and the controller is `Send + Sync`.
    unsafe { Bytes::from_controller(Box::new(Lazy { placeholder, value }), len) }
}

impl AllocationController for Lazy {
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
        let value =
            if UNFILLED.get() { &None } else { self.value.get_or_init(|| self.placeholder.make()) };
        let bytes = value.as_deref().unwrap_or_else(|| blank(self.placeholder.room()));
        // SAFETY: `MaybeUninit<u8>` has the layout of `u8`, and the slice is never written through.
        Ok(unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len()) })
    }

    /// Called under the store's lock, so the work is left to `memory`.
    fn duplicate(&self) -> Option<Box<dyn AllocationController>> {
        Some(Box::new(Self { placeholder: self.placeholder.clone(), value: OnceLock::new() }))
    }
}
