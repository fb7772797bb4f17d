//! What every call answers, and the macros that export calls.

use std::ffi::{CStr, c_char};

/// `CUresult`.
pub type Status = u32;

pub const SUCCESS: Status = 0;
pub const INVALID_VALUE: Status = 1;
pub const OUT_OF_MEMORY: Status = 2;
pub const NOT_INITIALIZED: Status = 3;
pub const NO_DEVICE: Status = 100;
pub const INVALID_DEVICE: Status = 101;
pub const INVALID_IMAGE: Status = 200;
pub const INVALID_CONTEXT: Status = 201;
pub const NO_BINARY_FOR_GPU: Status = 209;
pub const INVALID_PTX: Status = 218;
pub const UNSUPPORTED_PTX_VERSION: Status = 222;
pub const JIT_COMPILATION_DISABLED: Status = 223;
pub const NOT_FOUND: Status = 500;
pub const NOT_SUPPORTED: Status = 801;

pub fn describe(status: Status) -> &'static CStr {
    match status {
        SUCCESS => c"no error",
        INVALID_VALUE => c"invalid argument",
        OUT_OF_MEMORY => c"out of memory",
        NOT_INITIALIZED => c"initialization error",
        NO_DEVICE | INVALID_DEVICE => c"no such device",
        INVALID_IMAGE => c"the image is damaged, or too new for the driver",
        INVALID_CONTEXT => c"invalid device context",
        NO_BINARY_FOR_GPU => c"the image is for another architecture",
        INVALID_PTX => c"the PTX is invalid",
        UNSUPPORTED_PTX_VERSION => c"the PTX is too new for the driver",
        JIT_COMPILATION_DISABLED => c"PTX compilation is disabled",
        NOT_FOUND => c"the module has no such entry point",
        NOT_SUPPORTED => c"the stand-in driver of freeze-kernels lacks this call",
        _ => c"unknown error",
    }
}

/// Stores a result through an out-parameter.
///
/// # Safety
/// `out` is null or valid for writing.
pub unsafe fn answer<T>(out: *mut T, result: Result<T, Status>) -> Status {
    match result {
        Ok(_) if out.is_null() => INVALID_VALUE,
        Ok(value) => {
            // SAFETY: the caller's promise.
            unsafe { out.write_unaligned(value) };
            SUCCESS
        }
        Err(status) => status,
    }
}

/// Exports functions whose first parameter receives the value of their body.
macro_rules! answering {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $out:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(out: *mut $out, $($arg: $type),*) -> $crate::driver::status::Status {
            let body = || -> Result<$out, $crate::driver::status::Status> { $body };
            let result = body();
            // SAFETY: the driver API requires a valid out-parameter.
            unsafe { $crate::driver::status::answer(out, result) }
        }
    )*};
}
pub(super) use answering;

/// Exports functions that have nothing to do. In the C ABI a callee may ignore its arguments.
macro_rules! succeeding {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() -> $crate::driver::status::Status {
            $crate::driver::status::SUCCESS
        }
    )*};
}
pub(super) use succeeding;

/// Notes the first use of a call that older drivers may lack.
macro_rules! note_call {
    ($name:ident) => {
        static NOTED: std::sync::Once = std::sync::Once::new();
        NOTED.call_once(|| {
            $crate::settings::note($crate::protocol::Event::Called(stringify!($name).into()))
        });
    };
}
pub(super) use note_call;

// The runtime looks this up to know that timings are made up.
succeeding!(freeze_kernels_stand_in);

/// The runtime calls this if the program has given CubeCL a folder of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn freeze_kernels_stand_in_own_folder(path: *const u8, len: usize) {
    // SAFETY: the runtime passes a slice.
    let path = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(path, len) });
    crate::settings::note(crate::protocol::Event::OwnFolder(path.into()));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGetErrorString(status: Status, out: *mut *const c_char) -> Status {
    // SAFETY: the driver API requires a valid out-parameter.
    unsafe { answer(out, Ok(describe(status).as_ptr())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGetErrorName(status: Status, out: *mut *const c_char) -> Status {
    // SAFETY: the same contract.
    unsafe { cuGetErrorString(status, out) }
}
