//! A Vulkan driver that passes every call on to RADV, and mends what Mesa's no-op shim leaves open.
//!
//! The shim completes no submission and writes no timestamp, and has one card for each family. The
//! layouts here are those of `vulkan_core.h` on a 64-bit system.

#![allow(non_snake_case, reason = "the loader looks for these names")]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, fs, mem, ptr};

type Handle = *mut c_void;
type Lookup = unsafe extern "C" fn(Handle, *const c_char) -> Handle;

unsafe extern "C" {
    fn dlopen(file: *const c_char, mode: c_int) -> Handle;
    fn dlsym(library: Handle, name: *const c_char) -> Handle;
    fn dlerror() -> *const c_char;
}

/// A function of RADV's library, as `F`.
///
/// # Safety
/// `F` is the type of a pointer to that function.
unsafe fn exported<F>(name: &CStr) -> Option<F> {
    const RTLD_NOW: c_int = 2;
    static RADV: LazyLock<AtomicPtr<c_void>> = LazyLock::new(|| {
        let path = env::var_os("FREEZE_KERNELS_SHIM_DRIVER").unwrap_or_default();
        let path = CString::new(path.into_vec()).unwrap_or_default();
        // SAFETY: the path is a C string, and so is the error after a failure.
        unsafe {
            let library = dlopen(path.as_ptr(), RTLD_NOW);
            if library.is_null() {
                leave_trace("unloadable", CStr::from_ptr(dlerror()).to_bytes());
            }
            library.into()
        }
    });
    let library = Some(RADV.load(Ordering::Relaxed)).filter(|it| !it.is_null())?;
    // SAFETY: the library is never unloaded, and the type is the caller's promise.
    unsafe {
        Some(dlsym(library, name.as_ptr()))
            .filter(|it| !it.is_null())
            .map(|it| mem::transmute_copy(&it))
    }
}

/// Tells the tool. The first trace of each name stays.
fn leave_trace(name: &str, text: &[u8]) {
    let file = env::var_os("FREEZE_KERNELS_SHIM").map(|dir| Path::new(&dir).join(name));
    if let Some(file) = file.filter(|file| !file.exists()) {
        let _ = fs::write(file, text);
    }
}

/// The start of `VkPhysicalDeviceProperties`.
#[repr(C)]
struct Properties {
    versions_and_vendor: [u32; 3],
    id: u32,
    kind: u32,
    name: [u8; 256],
}

/// A structure of Vulkan that starts with a type and a link.
#[repr(C)]
struct Chained<T> {
    head: [usize; 2],
    body: T,
}

#[repr(C)]
struct QueueFamily {
    flags_and_count: [u32; 2],
    timestamp_bits: u32,
    granularity: [u32; 3],
}

/// The start of `VkBufferCreateInfo`.
#[repr(C)]
struct Buffer {
    flags: u32,
    size: u64,
    usage: u32,
}

/// `VkComputePipelineCreateInfo`.
#[repr(C)]
struct Pipeline {
    before: [u64; 7],
    entry_point: *const c_char,
    after: [u64; 4],
}

/// As in the CUDA stand-in: unless a launch of this probe takes 20 ms, CubeCL's loop count overflows.
const TIMED_PROBE: (&[u8], Duration) = (b"compute_direct_throughput", Duration::from_millis(20));

fn timed_probes() -> MutexGuard<'static, BTreeSet<u64>> {
    static PIPELINES: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    PIPELINES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Properties {
    /// Takes the id and the name of the card that was asked for, and keeps RADV's `(RADV NAVI21)`.
    fn disguise(&mut self) -> Option<()> {
        let card = env::var("FREEZE_KERNELS_SHIM_CARD").ok()?;
        let (id, name) = card.split_once(' ')?;
        let own = CStr::from_bytes_until_nul(&self.name).ok()?.to_str().ok()?;
        let name = format!("{name}{}\0", &own[own.find(" (RADV ")?..]);
        self.name.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        self.id = id.parse().ok()?;
        Some(())
    }
}

/// Defines the calls that are mended, and `mended`, which puts them in place of RADV's.
macro_rules! mend {
    ($($name:ident $(| $alias:ident)? ($($arg:ident: $type:ty),*) $(-> $out:ty)?, |$radv:ident| $body:expr;)*) => {
        fn mended(name: &[u8], theirs: Handle) -> Handle {
            $(if name == stringify!($name).as_bytes() $(|| name == stringify!($alias).as_bytes())? {
                static THEIRS: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
                unsafe extern "C" fn $name($($arg: $type),*) $(-> $out)? {
                    // SAFETY: RADV gave that address for this name, and the caller keeps Vulkan's rules.
                    unsafe {
                        let $radv: unsafe extern "C" fn($($type),*) $(-> $out)? =
                            mem::transmute(THEIRS.load(Ordering::Acquire));
                        $body
                    }
                }
                THEIRS.store(theirs, Ordering::Release);
                return $name as Handle;
            })*
            theirs
        }
    };
}

mend! {
    vkGetDeviceProcAddr(device: Handle, name: *const c_char) -> Handle, |radv| look_up(radv, device, name);
    vkGetPhysicalDeviceProperties(device: Handle, out: *mut Properties), |radv| {
        radv(device, out);
        (*out).disguise();
    };
    vkGetPhysicalDeviceProperties2 | vkGetPhysicalDeviceProperties2KHR
    (device: Handle, out: *mut Chained<Properties>), |radv| {
        radv(device, out);
        (*out).body.disguise();
    };
    // CubeCL takes a timestamp of zero for a failure. Without any, it times by the wall clock.
    vkGetPhysicalDeviceQueueFamilyProperties(device: Handle, count: *mut u32, out: *mut QueueFamily), |radv| {
        radv(device, count, out);
        (0..*count as usize).filter(|_| !out.is_null()).for_each(|n| (*out.add(n)).timestamp_bits = 0);
    };
    // Every submission has completed.
    vkGetSemaphoreCounterValue | vkGetSemaphoreCounterValueKHR
    (device: Handle, semaphore: u64, value: *mut u64) -> c_int, |radv| {
        let result = radv(device, semaphore, value);
        *value = 1 << 62;
        result
    };
    // wgpu reads back through buffers that can only be copied to.
    vkCreateBuffer(device: Handle, info: *const Chained<Buffer>, allocator: Handle, out: Handle) -> c_int, |radv| {
        const TRANSFER_DST: u32 = 2;
        if (*info).body.usage == TRANSFER_DST {
            leave_trace("read", b"");
        }
        radv(device, info, allocator, out)
    };
    vkCreateComputePipelines
    (device: Handle, cache: u64, count: u32, infos: *const Pipeline, allocator: Handle, out: *mut u64) -> c_int, |radv| {
        let result = radv(device, cache, count, infos, allocator, out);
        for n in 0..count as usize {
            match CStr::from_ptr((*infos.add(n)).entry_point).to_bytes().starts_with(TIMED_PROBE.0) {
                true => timed_probes().insert(*out.add(n)),
                false => timed_probes().remove(&*out.add(n)),
            };
        }
        result
    };
    vkCmdBindPipeline(commands: Handle, kind: u32, pipeline: u64), |radv| {
        if timed_probes().contains(&pipeline) {
            std::thread::sleep(TIMED_PROBE.1);
        }
        radv(commands, kind, pipeline)
    };
}

/// # Safety
/// The arguments are fit for `radv`.
unsafe fn look_up(radv: Lookup, owner: Handle, name: *const c_char) -> Handle {
    // SAFETY: the caller's promise.
    let (theirs, name) = unsafe { (radv(owner, name), CStr::from_ptr(name)) };
    if theirs.is_null() { theirs } else { mended(name.to_bytes(), theirs) }
}

/// Exports the loader's ways of finding a call. The second serves those that are newer than the loader.
macro_rules! lookups {
    ($($name:ident $text:literal),*) => {$(
        /// # Safety
        /// As the Vulkan loader calls it.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(instance: Handle, name: *const c_char) -> Handle {
            // SAFETY: RADV's function of this name has this type.
            unsafe { exported($text).map_or(ptr::null_mut(), |radv| look_up(radv, instance, name)) }
        }
    )*};
}

lookups! {
    vk_icdGetInstanceProcAddr c"vk_icdGetInstanceProcAddr",
    vk_icdGetPhysicalDeviceProcAddr c"vk_icdGetPhysicalDeviceProcAddr"
}

/// # Safety
/// As the Vulkan loader calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vk_icdNegotiateLoaderICDInterfaceVersion(version: *mut u32) -> c_int {
    const INCOMPATIBLE_DRIVER: c_int = -9;
    type Negotiate = unsafe extern "C" fn(*mut u32) -> c_int;
    // SAFETY: RADV's function of this name has this type.
    unsafe {
        let radv = exported::<Negotiate>(c"vk_icdNegotiateLoaderICDInterfaceVersion");
        radv.map_or(INCOMPATIBLE_DRIVER, |radv| radv(version))
    }
}
