//! Whether a thread is benchmarking for CubeCL's tuner or its throughput probes.
//!
//! CubeCL marks such a thread with a `RealRun`, which counts in a private thread-local. Its only
//! reader, `launch_mode`, tells nothing outside a dry run, and opening one would drop other
//! threads' launches. So the counter is found by what a `RealRun` does to it.

use cubecl_server::dry_run::RealRun;
use frozen_kernels_link::adapter::IsBenchmark;
use frozen_kernels_link::system::memory::{Layout, landmark, word, words_in};
use std::sync::OnceLock;

/// How far the counter lies from the landmark, on every thread.
static DISTANCE: OnceLock<isize> = OnceLock::new();

/// `None` unless the counter is found. It is the one word that follows two nested guards.
pub fn probe() -> Option<IsBenchmark> {
    let mut candidates = Vec::from_iter(words_in(&Layout::of_this_file().thread_locals));
    // SAFETY: every candidate is a word among this thread's thread-locals.
    let mut keep = |depth| candidates.retain(|&address| unsafe { word(address) } == depth);
    keep(0);
    let outer = std::hint::black_box(RealRun::new());
    keep(1);
    let inner = std::hint::black_box(RealRun::new());
    keep(2);
    drop((inner, outer));
    keep(0);
    let [counter] = candidates.try_into().ok()?;
    DISTANCE.set(counter.wrapping_sub(landmark()) as isize).ok()?;
    Some(is_measuring)
}

extern "C" fn is_measuring() -> bool {
    // SAFETY: a file's thread-locals are laid out alike on every thread.
    let depth = |&distance| unsafe { word(landmark().wrapping_add_signed(distance)) };
    DISTANCE.get().map(depth) > Some(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_thread_that_holds_a_guard_is_measuring() {
        assert!(probe().is_some() && !is_measuring());
        let on_another_thread = |work: fn() -> bool| std::thread::spawn(work).join().unwrap();
        assert!(on_another_thread(|| {
            let _guard = RealRun::new();
            is_measuring()
        }));
        let _guard = RealRun::new();
        assert!(is_measuring() && !on_another_thread(|| is_measuring()));
    }
}
