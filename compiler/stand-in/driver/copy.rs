//! Copies between the host and the device, whose memory is the host's too.

use super::status::*;
use super::{benchmark, graph};
use crate::ptx::Span;
use crate::work;

/// The stream of the calls that name none.
const DEFAULT_STREAM: usize = 0;

/// One end of a copy.
#[derive(Clone, Copy)]
struct End {
    address: usize,
    pitch: usize,
    is_host: bool,
}

/// `height` rows of `width` bytes.
#[derive(Clone, Copy)]
struct Transfer {
    from: End,
    to: End,
    width: usize,
    height: usize,
}

impl Transfer {
    fn span(&self, end: End) -> Span {
        Span::new(end.address as u64, ((self.height - 1) * end.pitch + self.width) as u64)
    }

    fn rows(&self, end: End) -> impl Iterator<Item = *mut u8> {
        (0..self.height)
            .map(move |row| std::ptr::with_exposed_provenance_mut(end.address + row * end.pitch))
    }

    /// # Safety
    /// The rows at both ends are valid, until the stream has done the copy.
    unsafe fn submit(self, stream: usize) -> Status {
        if self.width == 0 || self.height == 0 {
            return SUCCESS;
        }
        // SAFETY: the caller's promise.
        graph::submit(stream, move || unsafe { self.make(stream) })
    }

    /// # Safety
    /// The rows at both ends are valid.
    unsafe fn make(&self, stream: usize) {
        let Self { from, to, width, .. } = *self;
        let source = (!from.is_host).then(|| self.span(from));
        if to.is_host || work::engine().admit_copy(self.span(to), source) {
            // SAFETY: the caller's promise.
            self.rows(to)
                .zip(self.rows(from))
                .for_each(|(to, from)| unsafe { to.copy_from(from, width) });
        }
        if let Some(source) = source.filter(|_| to.is_host && !benchmark::is_benchmark()) {
            // SAFETY: the caller's promise. Rows do not overlap, as no pitch is less than the width.
            let rows =
                self.rows(to).map(|row| unsafe { std::slice::from_raw_parts_mut(row, width) });
            work::read_back(source, stream, &mut rows.collect::<Vec<_>>());
        }
    }
}

macro_rules! copying {
    ($($name:ident, $on_stream:ident: $from_host:literal => $to_host:literal;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $on_stream(to: usize, from: usize, len: usize, stream: usize) -> Status {
            let end = |address, is_host| End { address, pitch: len, is_host };
            let (from, to) = (end(from, $from_host), end(to, $to_host));
            // SAFETY: the driver API requires `len` bytes at both.
            unsafe { Transfer { from, to, width: len, height: 1 }.submit(stream) }
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(to: usize, from: usize, len: usize) -> Status {
            // SAFETY: the same contract.
            unsafe { $on_stream(to, from, len, DEFAULT_STREAM) }
        }
    )*};
}
copying! {
    cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2: true => false;
    cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2: false => false;
    cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2: false => true;
}

/// One half of `CUDA_MEMCPY2D`.
#[repr(C)]
struct Side {
    x: usize,
    y: usize,
    kind: u32,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

impl Side {
    fn end(&self) -> End {
        const CU_MEMORYTYPE_HOST: u32 = 1;
        let is_host = self.kind == CU_MEMORYTYPE_HOST;
        let base = if is_host { self.host } else { self.device };
        End { address: base + self.y * self.pitch + self.x, pitch: self.pitch, is_host }
    }
}

#[repr(C)]
pub struct Copy2d {
    from: Side,
    to: Side,
    width: usize,
    height: usize,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpy2DAsync_v2(copy: &Copy2d, stream: usize) -> Status {
    let Copy2d { ref from, ref to, width, height } = *copy;
    if height > 1 && from.pitch.min(to.pitch) < width {
        return INVALID_VALUE;
    }
    // SAFETY: the driver API requires these rows at both.
    unsafe { Transfer { from: from.end(), to: to.end(), width, height }.submit(stream) }
}
