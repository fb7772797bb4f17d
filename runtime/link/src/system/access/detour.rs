//! Sending the calls of a function to another one.
//!
//! The function's first instructions give way to a jump. A copy of them, which then jumps back,
//! lets the replacement call the original.

use std::sync::atomic::{AtomicPtr, Ordering};

pub(super) const PAGE: usize = 4096;
const JUMP_LEN: usize = 5;
/// `jmp [rip]`, which the address follows.
const FAR_JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];

/// The length of an instruction that compilers start a function with, and that works at any address.
fn movable_len(code: &[u8]) -> Option<usize> {
    match code {
        [0x50..=0x57, ..] => Some(1),                    // push
        [0x41, 0x50..=0x57, ..] => Some(2),              // push of r8 to r15
        [0x48 | 0x49, 0x89, 0xc0..=0xff, ..] => Some(3), // mov between registers
        [0xf3, 0x0f, 0x1e, 0xfa, ..] => Some(4),         // endbr64
        [0x48 | 0x49, 0x83, 0xe8..=0xef, ..] => Some(4), // sub of a byte
        [0xb8, ..] => Some(5),                           // mov of a constant into eax
        [0x48 | 0x49, 0x81, 0xe8..=0xef, ..] => Some(7), // sub of four bytes
        _ => None,
    }
}

/// The whole instructions that a jump at the start of `code` would overwrite.
fn prologue(code: &[u8]) -> Option<&[u8]> {
    let mut len = 0;
    while len < JUMP_LEN {
        len += movable_len(&code[len..])?;
    }
    Some(&code[..len])
}

/// Writes `bytes` over code.
///
/// # Safety
/// `at` lies in this process's code, and no thread runs these bytes.
unsafe fn overwrite(at: *mut u8, bytes: &[u8]) -> Option<()> {
    let (page, len) = (at.map_addr(|at| at / PAGE * PAGE).cast(), at.addr() % PAGE + bytes.len());
    let as_code = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: the caller's promise. The pages stay executable throughout.
    unsafe {
        (libc::mprotect(page, len, as_code | libc::PROT_WRITE) == 0).then_some(())?;
        at.copy_from(bytes.as_ptr(), bytes.len());
        libc::mprotect(page, len, as_code);
    }
    Some(())
}

/// Makes `function` jump to `replacement`, once `original` holds a way to call what it was.
/// `None` if its start is not understood, or the system does not let code be changed.
///
/// # Safety
/// Both are functions of one type, `function` has at least 16 bytes, and no thread is running it.
pub unsafe fn redirect(
    function: *mut u8,
    replacement: *const u8,
    original: &AtomicPtr<u8>,
) -> Option<()> {
    let distance = replacement.addr().wrapping_sub(function.addr() + JUMP_LEN) as isize;
    let jump = [&[0xe9][..], &i32::try_from(distance).ok()?.to_le_bytes()].concat();
    // SAFETY: the caller's promise. The new page is ours alone.
    unsafe {
        let moved = prologue(std::slice::from_raw_parts(function, 16))?;
        let rest = function.addr() + moved.len();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let copy = libc::mmap(std::ptr::null_mut(), PAGE, libc::PROT_NONE, flags, -1, 0);
        (copy != libc::MAP_FAILED).then_some(())?;
        overwrite(copy.cast(), &[moved, &FAR_JUMP, &rest.to_le_bytes()].concat())?;
        original.store(copy.cast(), Ordering::Release);
        overwrite(function, &jump)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_instructions_that_work_at_any_address_are_moved() {
        let optimised = [0x55, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55];
        let unoptimised = [0x48, 0x81, 0xec, 0x18, 0x02, 0, 0, 0x48];
        let with_a_call = [0x53, 0xe8, 1, 2, 3, 4];
        let lengths =
            [&optimised[..], &unoptimised, &with_a_call].map(|it| prologue(it).map(<[u8]>::len));
        assert_eq!(lengths, [Some(5), Some(7), None]);
    }
}
