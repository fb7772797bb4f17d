//! As much of the CUDA driver API as one small kernel needs.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

type Handle = *mut c_void;

/// Calls a driver function, and panics if it fails.
macro_rules! call {
    ($library:expr, $name:ident($($value:expr => $type:ty),*)) => {{
        let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap();
        // SAFETY: each use spells the signature that cuda.h declares, and passes live values.
        let status = unsafe {
            type Function = Option<unsafe extern "C" fn($($type),*) -> c_int>;
            let function = libc::dlsym($library, name.as_ptr());
            std::mem::transmute::<Handle, Function>(function).expect("a call is missing")($($value),*)
        };
        assert_eq!(status, 0, "{name:?}");
    }};
}

/// The first card, with an input and an output in its memory.
pub struct Driver {
    cuda: Handle,
    buffers: [u64; 2],
    threads: usize,
}

impl Driver {
    pub fn open(input: &[u64], threads: usize) -> Self {
        // SAFETY: the name is a C string.
        let library = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW) };
        assert!(!library.is_null(), "there is no CUDA driver");
        let mut context = null_mut();
        call!(library, cuInit(0 => u32));
        call!(library, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => c_int));
        call!(library, cuCtxSetCurrent(context => Handle));
        let buffers = [input.len(), threads].map(|words| {
            let mut address = 0;
            call!(library, cuMemAlloc_v2(&mut address => *mut u64, 8 * words => usize));
            address
        });
        let (from, len) = (input.as_ptr(), size_of_val(input));
        call!(library, cuMemcpyHtoD_v2(buffers[0] => u64, from => *const u64, len => usize));
        Self { cuda: library, buffers, threads }
    }

    /// Runs the entry point `k` in blocks of one warp, and gives each thread's word of the output.
    pub fn run(&self, ptx: String) -> Vec<u64> {
        let (library, ptx) = (self.cuda, CString::new(ptx).unwrap());
        let (mut module, mut function) = (null_mut(), null_mut());
        call!(library, cuModuleLoadData(&mut module => *mut Handle, ptx.as_ptr() => *const c_char));
        call!(
            library,
            cuModuleGetFunction(&mut function => *mut Handle, module => Handle, c"k".as_ptr() => *const c_char)
        );
        let arguments = self.buffers.each_ref();
        call!(
            library,
            cuLaunchKernel(
                function => Handle,
                self.threads as u32 / 32 => u32, 1 => u32, 1 => u32,
                32 => u32, 1 => u32, 1 => u32,
                0 => u32, null_mut() => Handle, arguments.as_ptr() => *const &u64, null() => *const Handle
            )
        );
        let mut output = vec![0; self.threads];
        let (to, len) = (output.as_mut_ptr(), 8 * self.threads);
        call!(library, cuMemcpyDtoH_v2(to => *mut u64, self.buffers[1] => u64, len => usize));
        output
    }
}
