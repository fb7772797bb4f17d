//! Handling faults and single steps, in front of the program's own handlers.

use libc::{c_int, c_void, siginfo_t, ucontext_t};
use std::sync::atomic::{AtomicPtr, Ordering};

/// The flag that makes the processor trap after each instruction.
const TRAP_FLAG: i64 = 0x100;

/// The thread that a signal has stopped.
pub struct Stopped<'a>(&'a mut ucontext_t);

impl Stopped<'_> {
    /// The bytes of the instruction that runs next. Each is read only when it is asked for.
    pub fn instruction(&self) -> impl Iterator<Item = u8> + use<> {
        let start = self.0.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
        // SAFETY: the processor has just fetched this instruction.
        (start..).map(|at| unsafe { std::ptr::with_exposed_provenance::<u8>(at).read() })
    }

    /// Chooses whether the thread is stopped again after its next instruction.
    pub fn set_stepping(&mut self, is_stepping: bool) {
        let flags = &mut self.0.uc_mcontext.gregs[libc::REG_EFL as usize];
        *flags = if is_stepping { *flags | TRAP_FLAG } else { *flags & !TRAP_FLAG };
    }
}

/// What is done at a signal. Each says whether the signal was ours.
pub trait Handlers {
    fn fault(address: usize, thread: Stopped) -> bool;
    fn step(thread: Stopped) -> bool;
}

/// The handlers that ours have displaced, of SIGSEGV and of SIGTRAP.
static DISPLACED: [AtomicPtr<libc::sigaction>; 2] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; 2];

fn displaced(signal: c_int) -> &'static AtomicPtr<libc::sigaction> {
    &DISPLACED[usize::from(signal == libc::SIGTRAP)]
}

/// Puts `H` in front of whatever handles the two signals now, and lets them reach this thread.
pub fn intercept<H: Handlers>() {
    for signal in [libc::SIGSEGV, libc::SIGTRAP] {
        // SAFETY: actions and sets are plain numbers, and all pointers are to live values.
        unsafe {
            let (mut ours, mut before): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            ours.sa_sigaction = handle::<H> as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(signal, &ours, &mut before);
            if before.sa_sigaction != ours.sa_sigaction {
                displaced(signal).store(Box::into_raw(Box::new(before)), Ordering::Release);
            }
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
        }
    }
}

unsafe extern "C" fn handle<H: Handlers>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the kernel passes valid pointers to a handler with SA_SIGINFO.
    unsafe {
        let thread = Stopped(&mut *context.cast());
        let is_ours = match signal {
            libc::SIGSEGV => H::fault((*info).si_addr().addr(), thread),
            _ => H::step(thread),
        };
        if !is_ours {
            pass_on(signal, info, context);
        }
    }
}

/// # Safety
/// The arguments are those that the kernel gave a handler.
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    // SAFETY: a displaced action is never freed. A handler may ignore its last two arguments.
    unsafe {
        match displaced(signal).load(Ordering::Acquire).as_ref().map(|it| it.sa_sigaction) {
            Some(libc::SIG_IGN) if signal == libc::SIGTRAP => {}
            None | Some(libc::SIG_DFL | libc::SIG_IGN) => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            Some(handler) => std::mem::transmute::<usize, Handler>(handler)(signal, info, context),
        }
    }
}
