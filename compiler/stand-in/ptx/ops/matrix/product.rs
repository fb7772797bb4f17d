//! What the matrix instructions share.

use crate::ptx::machine::{Mask, Registers, Trap};
use crate::ptx::ops::Emit;

/// `A` has `m` rows and `k` columns, and `B` has `k` rows and `n` columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl Shape {
    /// Takes a modifier such as `m16n8k16`.
    pub fn of(e: &mut Emit) -> Option<Self> {
        e.modifier(|word| {
            let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some(Self { m: m.parse().ok()?, n: n.parse().ok()?, k: k.parse().ok()? })
        })
    }
}

pub fn whole_warp(r: &Registers) -> Result<(), Trap> {
    if r.active() == Mask::FULL { Ok(()) } else { Err(Trap::PartialWarp) }
}

/// Adds `a` times `b` to `c`. All three are stored by rows, and `b` and `c` have `N` columns.
#[inline(always)]
pub fn accumulate<T: Copy, const N: usize>(
    (a, b, c): (&[T], &[T], &mut [T]),
    k: usize,
    multiply_add: impl Fn(T, T, T) -> T,
) {
    let b = b.as_chunks::<N>().0;
    // Eight rows at a time, so that no sum has to wait for the one before it.
    for (rows, a) in c.as_chunks_mut::<N>().0.as_chunks_mut::<8>().0.iter_mut().zip(a.chunks(8 * k))
    {
        let mut sums = *rows;
        for (inner, b) in b.iter().enumerate().take(k) {
            for (row, sums) in sums.iter_mut().enumerate() {
                let a = a[row * k + inner];
                for column in 0..N {
                    sums[column] = multiply_add(a, b[column], sums[column]);
                }
            }
        }
        *rows = sums;
    }
}

/// A `tf32` lies in an `f32`, whose other bits are ignored.
#[inline(always)]
pub fn tf32(bits: u32) -> f32 {
    f32::from_bits(bits & !0x1fff)
}
