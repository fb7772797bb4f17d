//! Which launches and uploads are carried out, and what follows for memory from those that are not.

mod budget;
mod code;
mod engine;
mod spans;
mod taint;
mod tape;

pub use code::Code;
pub use engine::Job;

use crate::protocol::Event;
use crate::ptx::Span;
use crate::settings::{SETTINGS, note};
use engine::Engine;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use tape::Tape;

unsafe extern "C" {
    fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
}

/// All devices share it, and it is held while a kernel runs, so no memory is freed under one.
pub fn engine() -> MutexGuard<'static, Engine> {
    extern "C" fn finish() {
        // An exit must not wait for a kernel that another thread is running.
        if let Ok(engine) = ENGINE.try_lock() {
            note(Event::Worked(engine.counts));
        }
    }
    static ENGINE: LazyLock<Mutex<Engine>> = LazyLock::new(|| {
        // SAFETY: the handler takes no arguments, and this library is never unloaded.
        unsafe { atexit(finish) };
        Mutex::new(Engine::new(SETTINGS.budget.filter(|_| executes())))
    });
    ENGINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether any kernel may run in this process.
pub fn executes() -> bool {
    SETTINGS.budget.is_some() && SETTINGS.play_tape.is_none()
}

/// Completes a copy to the host. `rows` hold what the device has at `from`.
pub fn read_back(from: Span, stream: usize, rows: &mut [&mut [u8]]) {
    static TAPE: LazyLock<Mutex<Tape>> = LazyLock::new(|| Mutex::new(Tape::open()));
    let is_computed = SETTINGS.play_tape.is_some() || engine().check_read(from);
    TAPE.lock().unwrap_or_else(PoisonError::into_inner).pass(stream, is_computed, rows);
}
