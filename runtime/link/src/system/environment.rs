//! Setting environment variables while other threads run.
//!
//! `setenv` is unsafe beside other threads because it changes and frees the array that a reader
//! walks. Here a new array takes its place with one store, and neither array is ever freed. A reader
//! sees the old variables or the new ones.

use std::ffi::OsStr;

/// Sets these variables, for this process and those that it starts.
#[cfg(target_os = "linux")]
pub(crate) fn set(variables: &[(&str, &OsStr)]) {
    use std::ffi::{CString, OsString, c_char};
    use std::os::unix::ffi::OsStrExt;
    use std::sync::atomic::{AtomicPtr, Ordering};

    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }

    fn entry((name, value): (OsString, OsString)) -> Option<*mut c_char> {
        CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok().map(CString::into_raw)
    }

    // SAFETY: `environ` is an aligned pointer that lives as long as the process.
    let current = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    loop {
        let old = current.load(Ordering::Acquire);
        let kept = std::env::vars_os().filter(|(name, _)| variables.iter().all(|it| name != it.0));
        let added = variables.iter().map(|&(name, value)| (name.into(), value.into()));
        let entries = kept.chain(added).filter_map(entry).chain([std::ptr::null_mut()]);
        let new = Vec::from_iter(entries).leak().as_mut_ptr();
        // If another thread has replaced the array meanwhile, its variables must not be lost.
        if current.compare_exchange(old, new, Ordering::AcqRel, Ordering::Acquire).is_ok() {
            return;
        }
    }
}

/// Bundles are made for Linux programs alone, so there is nothing to tell another system of.
#[cfg(not(target_os = "linux"))]
pub(crate) fn set(_: &[(&str, &OsStr)]) {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    #[test]
    fn a_reader_in_c_never_loses_sight_of_other_variables() {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    // SAFETY: the name is a C string.
                    assert!(!unsafe { libc::getenv(c"PATH".as_ptr()) }.is_null());
                }
            });
            for n in 0..200 {
                super::set(&[("FROZEN_KERNELS_TEST", n.to_string().as_ref())]);
            }
            is_done.store(true, Ordering::Relaxed);
        });
        assert_eq!(std::env::var("FROZEN_KERNELS_TEST").as_deref(), Ok("199"));
    }
}
