//! Device memory, as host pages that cost nothing until they are written.

use super::device;
use super::status::*;
use crate::ptx::Span;
use crate::work;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

unsafe extern "C" {
    fn mmap(
        address: usize,
        len: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> isize;
    fn munmap(address: usize, len: usize) -> c_int;
    fn madvise(address: usize, len: usize, advice: c_int) -> c_int;
}

/// Each allocation's length, and its device unless it is host memory.
static ALLOCATIONS: Mutex<BTreeMap<usize, (usize, Option<usize>)>> = Mutex::new(BTreeMap::new());

fn used_on(device: usize) -> u64 {
    let allocations = ALLOCATIONS.lock().unwrap();
    allocations.values().filter(|(_, on)| *on == Some(device)).map(|(len, _)| *len as u64).sum()
}

fn map(len: usize, device: Option<usize>) -> Result<usize, Status> {
    const READ_WRITE: c_int = 3;
    const PRIVATE_ANONYMOUS_NORESERVE: c_int = 0x4022;
    const NO_HUGE_PAGES: c_int = 15;
    let len = len.max(1);
    // SAFETY: a new anonymous mapping aliases nothing, and the advice does not change its content.
    let address = unsafe {
        let address = mmap(0, len, READ_WRITE, PRIVATE_ANONYMOUS_NORESERVE, -1, 0);
        let address = usize::try_from(address).map_err(|_| OUT_OF_MEMORY)?;
        madvise(address, len, NO_HUGE_PAGES);
        address
    };
    ALLOCATIONS.lock().unwrap().insert(address, (len, device));
    // SAFETY: the mapping lasts until it is freed below.
    unsafe { work::engine().allocate(Span::new(address as u64, len as u64)) };
    Ok(address)
}

fn allocate(len: usize) -> Result<usize, Status> {
    let (device, card) = device::current()?;
    if used_on(device).saturating_add(len as u64) > card.memory_mib << 20 {
        return Err(OUT_OF_MEMORY);
    }
    map(len, Some(device))
}

answering! {
    fn cuMemAlloc_v2(len: usize) -> usize { allocate(len) }
    fn cuMemAllocAsync(len: usize) -> usize { allocate(len) }
    fn cuMemAllocHost_v2(len: usize) -> usize { map(len, None) }
    fn cuMemHostAlloc(len: usize) -> usize { map(len, None) }
}

macro_rules! freeing {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(address: usize) -> Status {
            let Some((len, _)) = ALLOCATIONS.lock().unwrap().remove(&address) else { return INVALID_VALUE };
            work::engine().free(Span::new(address as u64, len as u64));
            // SAFETY: this is one of our mappings, which the caller has finished with.
            unsafe { munmap(address, len) };
            SUCCESS
        }
    )*};
}
freeing!(cuMemFree_v2 cuMemFreeAsync cuMemFreeHost);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemGetInfo_v2(free: *mut u64, total: *mut u64) -> Status {
    let Ok((device, card)) = device::current() else { return INVALID_CONTEXT };
    let size = card.memory_mib << 20;
    // SAFETY: the driver API requires valid out-parameters.
    unsafe { answer(free, Ok(size - used_on(device))).max(answer(total, Ok(size))) }
}
