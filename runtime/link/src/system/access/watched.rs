//! Watching the value behind an `Option<Rc<T>>` or `Option<Arc<T>>` that is about to be assigned.
//!
//! 1. The empty field gets a decoy, which lies on a page of its own that cannot be read.
//! 2. The assignment drops the decoy, and so faults. The thread is then stepped until it has stored
//!    the new pointer. This works however much of the assignment the compiler has inlined.
//! 3. The new value is copied onto the page, and the field is pointed at the page again.
//! 4. Each later access faults. Its bytes are noted, and the page is open for that one instruction.
//!
//! Where any step fails, the value counts as unwatched.

use super::detour::PAGE;
use super::operand;
use super::signals::{self, Handlers, Stopped};
use std::cell::Cell;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

/// The most values that one process watches. Their pages are never freed.
const MAX_VALUES: usize = 1 << 16;
/// The two counts in front of the value of an `Rc` or `Arc`.
const HEADER: usize = 2 * size_of::<usize>();
/// A count that no number of drops brings to zero.
const IMMORTAL: usize = 1 << 40;
/// The most instructions between dropping the decoy and storing its successor, in a debug build.
const MAX_STEPS: u32 = 1000;

/// The address of the first page, unless there was no room for them.
static PAGES: LazyLock<Option<usize>> = LazyLock::new(|| {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new mapping touches nothing else.
    let pages = unsafe {
        libc::mmap(std::ptr::null_mut(), MAX_VALUES * PAGE, libc::PROT_NONE, flags, -1, 0)
    };
    (pages != libc::MAP_FAILED).then(|| pages.expose_provenance())
});
static WATCHED: [AtomicPtr<Watched>; MAX_VALUES] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; MAX_VALUES];
static COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The value whose page is open while this thread is stepped, and the steps that it has left.
    static STEPPING: Cell<Option<(&'static Watched, u32)>> = const { Cell::new(None) };
}

pub struct Watched {
    page: usize,
    /// The field's address, for as long as its assignment is awaited.
    awaited: AtomicUsize,
    /// Whether the value is on the page, and every access to it has been seen.
    is_complete: AtomicBool,
    was_read: Box<[AtomicBool]>,
}

impl Watched {
    /// Watches the value of `len` bytes that this thread assigns to `field` next.
    ///
    /// # Safety
    /// `field` is an empty `Option<Rc<T>>` or `Option<Arc<T>>`, whose `T` has `len` bytes, no interior
    /// mutability, and an alignment of at most 16. Nothing reads it before it is assigned. It stays in
    /// place until then, or until [`Self::stop_waiting`].
    pub unsafe fn next_in(field: *mut usize, len: usize) -> Option<&'static Self> {
        let (first_page, index) = ((*PAGES)?, COUNT.fetch_add(1, Relaxed));
        let slot = WATCHED.get(index).filter(|_| HEADER + len <= PAGE)?;
        let watched = Box::leak(Box::new(Self {
            page: first_page + index * PAGE,
            awaited: field.expose_provenance().into(),
            is_complete: false.into(),
            was_read: (0..len).map(|_| false.into()).collect(),
        }));
        slot.store(watched, Release);
        signals::intercept::<Self>();
        watched.set_open(true).then_some(())?;
        // SAFETY: the page is ours and open, and the caller has vouched for the field.
        unsafe {
            pointer::<[usize; 2]>(watched.page).write([IMMORTAL; 2]);
            watched.set_open(false).then_some(())?;
            field.write(watched.page);
        }
        Some(watched)
    }

    /// Says that the field is about to go.
    pub fn stop_waiting(&self) {
        self.awaited.store(0, Relaxed);
    }

    /// Whether any of these bytes of the value was read. `None` if it went unwatched.
    pub fn was_read(&self, bytes: Range<usize>) -> Option<bool> {
        let is_read = self.was_read[bytes].iter().any(|byte| byte.load(Relaxed));
        self.is_complete.load(Relaxed).then_some(is_read)
    }

    fn at(address: usize) -> Option<&'static Self> {
        let slot = WATCHED.get(address.checked_sub((*PAGES)?)? / PAGE)?;
        // SAFETY: what a slot points to is never freed.
        unsafe { slot.load(Acquire).as_ref() }
    }

    fn set_open(&self, is_open: bool) -> bool {
        let access = if is_open { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
        // SAFETY: the page is ours.
        unsafe { libc::mprotect(pointer(self.page), PAGE, access) == 0 }
    }

    fn note_access(&self, address: usize, width: usize) {
        let [start, end] = [address, address + width]
            .map(|at| (at - self.page).saturating_sub(HEADER).min(self.was_read.len()));
        self.was_read[start..end].iter().for_each(|byte| byte.store(true, Relaxed));
    }

    /// Moves the value onto the open page, if it has been assigned. Says whether the wait is over.
    fn take_in_value(&self) -> bool {
        let field = pointer::<usize>(self.awaited.load(Relaxed));
        // SAFETY: the field lives while it is awaited. Once assigned, it leads to a header and a
        // value. That allocation keeps the field's count for ever, and so owns what the copy refers to.
        unsafe {
            match field.as_ref().copied() {
                Some(held) if held == self.page => return false,
                None | Some(0) => {}
                Some(held) => {
                    let len = self.was_read.len();
                    pointer::<u8>(self.page + HEADER).copy_from(pointer(held + HEADER), len);
                    field.write(self.page);
                    self.is_complete.store(true, Relaxed);
                }
            }
        }
        true
    }
}

fn pointer<T>(address: usize) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address)
}

impl Handlers for Watched {
    fn fault(address: usize, mut thread: Stopped) -> bool {
        let Some(watched) = Self::at(address) else { return false };
        watched.note_access(address, operand::width(thread.instruction()));
        if let Some((displaced, _)) = STEPPING.replace(Some((watched, MAX_STEPS))) {
            // Its page stays open.
            displaced.is_complete.store(false, Relaxed);
            displaced.stop_waiting();
        }
        thread.set_stepping(true);
        watched.set_open(true)
    }

    fn step(mut thread: Stopped) -> bool {
        let Some((watched, steps_left)) = STEPPING.take() else { return false };
        if !watched.take_in_value() && steps_left > 0 {
            STEPPING.set(Some((watched, steps_left - 1)));
            return true;
        }
        watched.stop_waiting();
        if !watched.set_open(false) {
            watched.is_complete.store(false, Relaxed);
        }
        thread.set_stepping(false);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hint::black_box;
    use std::sync::Arc;

    type Value = [u32; 16];

    /// The elements that `read` touches.
    fn elements_read(read: impl FnOnce(&Value)) -> Option<Vec<usize>> {
        let mut field: Option<Arc<Value>> = None;
        // SAFETY: the field is empty, stays in place, and is assigned next.
        let watched = unsafe { Watched::next_in((&raw mut field).cast(), size_of::<Value>()) }?;
        *black_box(&mut field) = Some(Arc::new(std::array::from_fn(|n| n as u32)));
        read(&*black_box(&field).clone()?);
        let flags =
            (0..16).map(|n| watched.was_read(4 * n..4 * n + 4)).collect::<Option<Vec<_>>>()?;
        Some((0..16).filter(|&n| flags[n]).collect())
    }

    #[test]
    fn exactly_the_bytes_that_are_read_are_noted() {
        assert_eq!(elements_read(|_| {}), Some(vec![]));
        assert_eq!(elements_read(|it| assert_eq!(it[3] + black_box(it)[9], 12)), Some(vec![3, 9]));
        assert_eq!(elements_read(|it| _ = black_box(*it)), Some(Vec::from_iter(0..16)));
    }

    #[test]
    fn a_value_that_is_never_assigned_is_unwatched() {
        let mut field: Option<Arc<Value>> = None;
        // SAFETY: the field is empty, and stays in place until the wait is stopped.
        let watched = unsafe { Watched::next_in((&raw mut field).cast(), 64) }.unwrap();
        watched.stop_waiting();
        drop(black_box(field));
        assert_eq!(watched.was_read(0..64), None);
    }
}
