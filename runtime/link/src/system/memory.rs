//! The memory of the executable or library that holds this code, and with it CubeCL.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;

thread_local! {
    static LANDMARK: Cell<u8> = const { Cell::new(0) };
}

/// The addresses of that file's parts.
#[derive(Default)]
pub struct Layout {
    /// Those that are neither written nor executed.
    constants: Vec<Range<usize>>,
    pub statics: Vec<Range<usize>>,
    /// The calling thread's.
    pub thread_locals: Range<usize>,
}

/// An address among this thread's thread-locals. They are laid out alike on every thread.
pub fn landmark() -> usize {
    LANDMARK.with(|landmark| landmark.as_ptr().expose_provenance())
}

impl Layout {
    pub fn of_this_file() -> Self {
        // In a library, the first use on a thread is what allocates its thread-locals.
        LANDMARK.set(std::hint::black_box(1));
        let mut found = Self::default();
        // SAFETY: `visit` takes this pointer for what it is.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
        found
    }

    /// The read-only data, among it every string literal.
    pub fn constants(&self) -> impl Iterator<Item = &'static [u8]> {
        self.constants.iter().map(|part| {
            let start = std::ptr::with_exposed_provenance(part.start);
            // SAFETY: the loader has mapped this range for reading alone, and the file stays loaded.
            unsafe { std::slice::from_raw_parts(start, part.len()) }
        })
    }

    fn add(&mut self, file: &libc::dl_phdr_info, kind: u32, flags: u32, part: Range<usize>) {
        let at = |start: usize| start..start + part.len();
        let loaded = at(file.dlpi_addr as usize + part.start);
        match kind {
            libc::PT_TLS => self.thread_locals = at(file.dlpi_tls_data.expose_provenance()),
            libc::PT_LOAD if flags & libc::PF_W != 0 => self.statics.push(loaded),
            // Some linkers put constants and code into one part, which then starts the file.
            libc::PT_LOAD if flags == libc::PF_R || self.constants.is_empty() => {
                self.constants.push(loaded);
            }
            _ => {}
        }
    }
}

unsafe extern "C" fn visit(file: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid description, and `found` is the layout being looked for.
    let (file, headers, found) = unsafe {
        let headers = std::slice::from_raw_parts((*file).dlpi_phdr, (*file).dlpi_phnum.into());
        (&*file, headers, &mut *found.cast::<Layout>())
    };
    let mut layout = Layout::default();
    for header in headers {
        let start = header.p_vaddr as usize;
        layout.add(file, header.p_type, header.p_flags, start..start + header.p_memsz as usize);
    }
    if layout.thread_locals.contains(&landmark()) {
        *found = layout;
    }
    0
}

/// The addresses of the aligned words in `part`.
pub fn words_in(part: &Range<usize>) -> impl Iterator<Item = usize> + use<> {
    const WORD: usize = size_of::<usize>();
    (part.start.next_multiple_of(WORD)..part.end.saturating_sub(WORD - 1)).step_by(WORD)
}

/// # Safety
/// `address` is that of an aligned word in one of a [`Layout`]'s parts.
pub unsafe fn word(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() }
}
