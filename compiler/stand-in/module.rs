//! Modules and launches. A launch does nothing but move a made-up clock.

use crate::image::{self, Machine};
use crate::settings::{SETTINGS, note};
use crate::*;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

unsafe extern "C" {
    fn mincore(address: usize, len: usize, pages: *mut u8) -> c_int;
    fn getpagesize() -> c_int;
}

pub struct Module {
    entry_points: Vec<String>,
}

pub struct Function {
    nanoseconds: u64,
    wait: Duration,
}

/// CubeCL times this probe by the wall clock, and scales its loop count from shape to shape until a
/// launch takes 20 ms. If launches took no time, the count would overflow and end the probe
/// before its later kernels were recorded. A real card spends this time too.
const TIMED_PROBE: (&str, Duration) = ("compute_direct_throughput", Duration::from_millis(20));

/// Whether these addresses are mapped, so that a damaged image is refused instead of crashing.
fn is_mapped(start: usize, len: usize) -> bool {
    // SAFETY: `mincore` reads no memory, and `pages` has a byte for each page of the range.
    unsafe {
        let page = getpagesize() as usize;
        let (first, span) = (start - start % page, len + start % page);
        let mut pages = vec![0; span / page + 1];
        mincore(first, span, pages.as_mut_ptr()) == 0
    }
}

/// # Safety
/// `image` is a cubin or a C string.
unsafe fn load(image: *const u8) -> Result<Module, Status> {
    let machine = Machine {
        arch: device::current()?.1.arch,
        driver: SETTINGS.driver,
        newest_ptx: SETTINGS.newest_ptx,
    };
    // SAFETY: a cubin has a NUL within its header.
    let text = unsafe { CStr::from_ptr(image.cast()) }.to_string_lossy();
    if text.starts_with("\x7fELF") {
        let read = |offset: u64, len: u64| {
            let (start, len) = (image.wrapping_add(offset as usize), len as usize);
            // SAFETY: the range is mapped; a real driver follows these offsets unchecked.
            is_mapped(start as usize, len)
                .then(|| unsafe { std::slice::from_raw_parts(start, len) }.to_vec())
        };
        let entry_points = image::cubin(&read, &machine)?;
        note("cubin", &format!("sm_{}", machine.arch));
        return Ok(Module { entry_points });
    }
    if SETTINGS.jit_disabled {
        return Err(JIT_COMPILATION_DISABLED);
    }
    let entry_points = image::ptx(&text, &machine)?;
    note("ptx", &format!("sm_{}", machine.arch));
    if let Some(folder) = &SETTINGS.keep_ptx {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("{}-{}.ptx", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let _ = std::fs::write(folder.join(name), &*text);
    }
    Ok(Module { entry_points })
}

fn refused(status: &Status) {
    note("refused", &describe(*status).to_string_lossy());
}

answering! {
    fn cuModuleLoadData(image: *const u8) -> *const Module {
        // SAFETY: the driver API requires such an image.
        let module = unsafe { load(image) }.inspect_err(refused)?;
        Ok(Box::leak(Box::new(module)))
    }

    fn cuModuleGetFunction(module: *const Module, name: *const c_char) -> *const Function {
        // SAFETY: modules are never freed, and the driver API requires a C string.
        let (module, name) = unsafe { (&*module, CStr::from_ptr(name).to_string_lossy()) };
        module.entry_points.iter().find(|known| **known == name).ok_or(NOT_FOUND).inspect_err(refused)?;
        // Between 0.1 and 1.1 ms, so that each seed makes other candidates win.
        let mut hasher = DefaultHasher::new();
        (SETTINGS.seed, &name).hash(&mut hasher);
        let wait = if name.starts_with(TIMED_PROBE.0) { TIMED_PROBE.1 } else { Duration::ZERO };
        Ok(Box::leak(Box::new(Function { nanoseconds: 100_000 + hasher.finish() % 1_000_000, wait })))
    }
}

succeeding!(cuModuleUnload cuFuncSetAttribute cuFuncSetCacheConfig);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernel(
    function: *const Function,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_memory: u32,
    _stream: usize,
    _parameters: *mut *mut c_void,
    _extra: *mut *mut c_void,
) -> Status {
    static LAUNCHED: AtomicBool = AtomicBool::new(false);
    let Ok((_, card)) = device::current() else { return INVALID_CONTEXT };
    let threads = block_x.saturating_mul(block_y).saturating_mul(block_z);
    let fits = (1..=1024).contains(&threads)
        && block_z <= 64
        && (1..=i32::MAX as u32).contains(&grid_x)
        && [grid_y, grid_z].iter().all(|side| (1..=65535).contains(side))
        && shared_memory <= card.shared_memory;
    if !fits {
        return INVALID_VALUE;
    }
    if !LAUNCHED.load(Ordering::Relaxed) && !LAUNCHED.swap(true, Ordering::Relaxed) {
        note("launch", "");
    }
    // SAFETY: functions are never freed.
    let Function { nanoseconds, wait } = unsafe { &*function };
    stream::pass_time(*nanoseconds);
    std::thread::sleep(*wait);
    SUCCESS
}

/// Exports the encoders of tensor maps, which check the rules that all three share. No kernel
/// reads the 128 bytes.
macro_rules! tensor_maps {
    ($($name:ident)*) => {answering! {$(
        fn $name(_element: u32, rank: u32, address: usize, sides: *const u64, strides: *const u64) -> [u8; 128] {
            if device::current()?.1.arch < 90 {
                return Err(NOT_SUPPORTED);
            }
            if !(1..=5).contains(&rank) || !address.is_multiple_of(16) {
                return Err(INVALID_VALUE);
            }
            // SAFETY: the driver API requires `rank` sides, and one stride fewer.
            let (sides, strides) = unsafe {
                let rank = rank as usize;
                (std::slice::from_raw_parts(sides, rank), std::slice::from_raw_parts(strides, rank - 1))
            };
            let fits = sides.iter().all(|side| (1..=1 << 32).contains(side))
                && strides.iter().all(|stride| stride.is_multiple_of(16) && *stride < 1 << 40);
            fits.then_some([0; 128]).ok_or(INVALID_VALUE)
        }
    )*}};
}
tensor_maps!(cuTensorMapEncodeTiled cuTensorMapEncodeIm2col cuTensorMapEncodeIm2colWide);
