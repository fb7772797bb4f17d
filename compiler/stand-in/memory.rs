//! Device memory, as host pages that cost nothing until they are written.
//!
//! Small uploads are kept, so that a program reads back what it wrote. Large ones are dropped: no
//! kernel reads them, and a model may be far larger than the machine that freezes it.

use crate::*;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

const ALWAYS_KEPT: usize = 16 << 10;
const NEVER_KEPT: usize = 8 << 20;
/// The most that is kept, in all, of uploads between those two sizes.
const BUDGET: usize = 128 << 20;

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

fn is_kept(len: usize) -> bool {
    static SPENT: AtomicUsize = AtomicUsize::new(0);
    len <= ALWAYS_KEPT || (len < NEVER_KEPT && SPENT.fetch_add(len, Ordering::Relaxed) < BUDGET)
}

macro_rules! copying {
    ($wanted:expr => $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(to: *mut u8, from: *const u8, len: usize) -> Status {
            if len > 0 && $wanted(len) {
                // SAFETY: the driver API requires `len` bytes at both, and ours is host memory.
                unsafe { to.copy_from(from, len) };
            }
            SUCCESS
        }
    )*};
}
copying!(is_kept => cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2 cuMemcpyDtoD_v2 cuMemcpyDtoDAsync_v2);
copying!(|_| true => cuMemcpyDtoH_v2 cuMemcpyDtoHAsync_v2);

/// One half of `CUDA_MEMCPY2D`.
#[repr(C)]
struct Side {
    x: usize,
    y: usize,
    kind: u32,
    host: *mut u8,
    device: *mut u8,
    array: usize,
    pitch: usize,
}

impl Side {
    fn is_host(&self) -> bool {
        self.kind == 1
    }

    fn row(&self, row: usize) -> *mut u8 {
        let base = if self.is_host() { self.host } else { self.device };
        base.wrapping_add((self.y + row) * self.pitch + self.x)
    }
}

#[repr(C)]
pub struct Copy2d {
    from: Side,
    to: Side,
    width: usize,
    height: usize,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpy2DAsync_v2(copy: &Copy2d, _stream: usize) -> Status {
    let Copy2d { from, to, width, height } = copy;
    if to.is_host() || is_kept(to.pitch * height) {
        // SAFETY: the driver API requires these rows at both, and ours is host memory.
        (0..*height).for_each(|row| unsafe { to.row(row).copy_from(from.row(row), *width) });
    }
    SUCCESS
}
