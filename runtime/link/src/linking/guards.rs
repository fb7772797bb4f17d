//! Telling why a device's thread reads a guard: to look a kernel up, or to store what it has compiled.

use frozen_kernels_bundle::Key;
use std::cell::RefCell;
use std::collections::HashSet;

#[derive(Default)]
struct Thread {
    /// The kernels whose guards it has read in vain, and which it therefore compiles.
    missed: HashSet<Key>,
    /// Whether such a miss explains the next compilation.
    has_just_missed: bool,
    /// If the last compilation began before its kernel had a guard: the kernels that it may be of.
    candidates: HashSet<Key>,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

/// Notes that this thread has looked a kernel up, and got none.
pub fn note_miss(key: Key) {
    THREAD.with_borrow_mut(|thread| {
        thread.missed.insert(key);
        thread.has_just_missed = true;
    });
}

/// Notes that this thread starts to compile. `overlooked` are the kernels that got their guards late.
pub fn note_compilation(overlooked: &HashSet<Key>) {
    THREAD.with_borrow_mut(|thread| {
        if !std::mem::take(&mut thread.has_just_missed) {
            thread.candidates.clone_from(overlooked);
        }
    });
}

/// Whether the read of this guard, which this thread is making, is to store the kernel.
pub fn is_storing(key: Key) -> bool {
    THREAD.with_borrow_mut(|thread| {
        thread.has_just_missed = false;
        std::mem::take(&mut thread.candidates).contains(&key) | thread.missed.remove(&key)
    })
}
