//! Devices and their contexts. A device is its ordinal, and its context is the ordinal plus one.

use super::lacking;
use super::status::*;
use crate::protocol::CardSettings;
use crate::settings::SETTINGS;
use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering};

static INITIALIZED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static CONTEXT: Cell<usize> = const { Cell::new(0) };
}

fn cards() -> Result<&'static [CardSettings], Status> {
    INITIALIZED.load(Ordering::Relaxed).then(|| &*SETTINGS.cards).ok_or(NOT_INITIALIZED)
}

fn card(device: c_int) -> Result<&'static CardSettings, Status> {
    cards()?.get(device as usize).ok_or(INVALID_DEVICE)
}

/// The ordinal and card of this thread's context.
pub fn current() -> Result<(usize, &'static CardSettings), Status> {
    let ordinal = CONTEXT.get().checked_sub(1).ok_or(INVALID_CONTEXT)?;
    Ok((ordinal, card(ordinal as c_int)?))
}

/// `id` is a `CUdevice_attribute`.
fn attribute(card: &CardSettings, id: c_int) -> Result<u32, Status> {
    Ok(match id {
        1..=3 => 1024,            // threads a block; block x and y
        4 => 64,                  // block z
        5 => i32::MAX as u32,     // grid x
        6 | 7 => 65535,           // grid y and z
        8 => 48 << 10,            // shared memory a block, without opting in
        10 => 32,                 // warp size
        16 => card.sm_count,      // multiprocessors
        33 | 34 | 50 => 0,        // PCI bus, device and domain
        38 => card.l2_cache,      // L2 cache; CubeCL takes 0 for unknown
        41 | 115 => 1,            // unified addressing; memory pools
        75 => card.arch / 10,     // capability, major
        76 => card.arch % 10,     // capability, minor
        97 => card.shared_memory, // shared memory a block, opted in
        _ => return Err(lacking::lacks(&format!("cuDeviceGetAttribute({id})"))),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(_flags: u32) -> Status {
    if SETTINGS.cards.is_empty() {
        return NO_DEVICE;
    }
    INITIALIZED.store(true, Ordering::Relaxed);
    SUCCESS
}

answering! {
    fn cuDriverGetVersion() -> u32 { Ok(SETTINGS.driver) }
    fn cuDeviceGetCount() -> c_int { Ok(cards()?.len() as c_int) }
    fn cuDeviceGet(ordinal: c_int) -> c_int { card(ordinal).map(|_| ordinal) }
    fn cuDeviceGetAttribute(id: c_int, device: c_int) -> u32 { attribute(card(device)?, id) }
    fn cuDeviceTotalMem_v2(device: c_int) -> u64 { Ok(card(device)?.memory_mib << 20) }
    fn cuDevicePrimaryCtxRetain(device: c_int) -> usize { card(device).map(|_| device as usize + 1) }
    fn cuCtxGetCurrent() -> usize { Ok(CONTEXT.get()) }
    fn cuCtxGetDevice() -> c_int { Ok(current()?.0 as c_int) }
}

succeeding!(cuDevicePrimaryCtxRelease_v2 cuCtxSynchronize);

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: usize) -> Status {
    CONTEXT.set(context);
    SUCCESS
}

/// # Safety
/// `out` is valid for `len` bytes.
unsafe fn answer_text(out: *mut c_char, len: c_int, text: Result<String, Status>) -> Status {
    let (text, room) = match (text, usize::try_from(len.saturating_sub(1))) {
        (Ok(text), Ok(room)) => (text, room),
        (text, _) => return text.err().unwrap_or(INVALID_VALUE),
    };
    let bytes = [&text.as_bytes()[..text.len().min(room)], &[0]].concat();
    // SAFETY: `bytes` is at most `len` long.
    unsafe { out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetName(out: *mut c_char, len: c_int, device: c_int) -> Status {
    // SAFETY: the driver API requires `len` bytes at `out`.
    unsafe { answer_text(out, len, card(device).map(|card| card.name.clone())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetPCIBusId(
    out: *mut c_char,
    len: c_int,
    device: c_int,
) -> Status {
    // SAFETY: the driver API requires `len` bytes at `out`.
    unsafe { answer_text(out, len, card(device).map(|_| format!("0000:{:02x}:00.0", device + 1))) }
}
