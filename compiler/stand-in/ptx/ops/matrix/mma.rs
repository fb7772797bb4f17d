//! `mma.sync`, whose fragments the ISA lays down.
//!
//! The lanes form eight groups of four. A group holds a row of `A` and of `C`, and a column of
//! `B`. Further registers hold the row that is eight lower, and then the next stretch along `k`.

use super::product::{Shape, accumulate, tf32, whole_warp};
use crate::ptx::machine::{LANES, Lane, lanes};
use crate::ptx::number::{Bf16, F16, Half};
use crate::ptx::ops::Emit;
use crate::ptx::read::syntax::Type;

const N: usize = 8;

pub fn lower(e: &mut Emit) -> Option<()> {
    let shape = Shape::of(e)?;
    (e.has("row") && e.has("col") && shape.n == N).then_some(())?;
    let [d, a, b, c] = [e.kind()?, e.kind()?, e.kind()?, e.kind()?];
    (c == d).then_some(())?;
    let byte = |kind| {
        move |bits: u32| if kind == Type::S8 { bits as i8 as i32 } else { bits as u8 as i32 }
    };
    match (d, a, b) {
        (Type::F32, Type::F16, Type::F16) => {
            multiply::<_, 2>(e, shape, [F16::widen; 2], f32::mul_add)
        }
        (Type::F32, Type::Bf16, Type::Bf16) => {
            multiply::<_, 2>(e, shape, [Bf16::widen; 2], f32::mul_add)
        }
        (Type::F32, Type::Tf32, Type::Tf32) => multiply::<_, 1>(e, shape, [tf32; 2], f32::mul_add),
        (Type::S32, Type::S8 | Type::U8, Type::S8 | Type::U8) => {
            multiply::<_, 4>(e, shape, [byte(a), byte(b)], |a, b, sum: i32| sum.wrapping_add(a * b))
        }
        _ => None,
    }
}

/// A register of `A` or `B` holds `PACKED` elements. `decode` reads the lowest, for each of the two.
fn multiply<T: Lane<Bits = u32>, const PACKED: usize>(
    e: &mut Emit,
    Shape { m, k, .. }: Shape,
    decode: [impl Fn(u32) -> T + Send + Sync + 'static; 2],
    multiply_add: impl Fn(T, T, T) -> T + Send + Sync + 'static,
) -> Option<()> {
    let (d, c) = (e.targets::<T>(0)?, e.sources::<T>(3)?);
    let (a, b) = (e.sources::<u32>(1)?, e.sources::<u32>(2)?);
    let (bands, stretch) = (m / 8, 4 * PACKED);
    let is_known = matches!(m, 8 | 16) && (k == stretch || k == 2 * stretch);
    let counts = [a.len(), b.len(), c.len(), d.len()];
    (is_known && counts == [bands * k / stretch, k / stretch, 2 * bands, 2 * bands])
        .then_some(())?;
    e.work += (m * N * k / 16) as u64;
    e.push(move |r, _| {
        whole_warp(r)?;
        let (mut left, mut right) = ([T::default(); 16 * 32], [T::default(); 32 * N]);
        let mut sums = [T::default(); 16 * N];
        let elements = || (0..LANES).flat_map(|lane| (0..PACKED).map(move |part| (lane, part)));
        for (index, &register) in a.iter().enumerate() {
            let (bits, corner) = (r.get(register), index % bands * 8 * k + index / bands * stretch);
            elements().for_each(|(lane, part)| {
                left[corner + lane / 4 * k + lane % 4 * PACKED + part] =
                    decode[0](bits[lane] >> (part * 32 / PACKED));
            });
        }
        for (index, &register) in b.iter().enumerate() {
            let bits = r.get(register);
            elements().for_each(|(lane, part)| {
                right[(index * stretch + lane % 4 * PACKED + part) * N + lane / 4] =
                    decode[1](bits[lane] >> (part * 32 / PACKED));
            });
        }
        let in_sums = |index: usize, lane: usize| index / 2 * 8 * N + 2 * lane + index % 2;
        for (index, &register) in c.iter().enumerate() {
            let values = r.get(register);
            (0..LANES).for_each(|lane| sums[in_sums(index, lane)] = values[lane]);
        }
        accumulate::<_, N>((&left, &right, &mut sums[..m * N]), k, &multiply_add);
        for (index, &register) in d.iter().enumerate() {
            r.set(register, lanes(|lane| sums[in_sums(index, lane)]));
        }
        Ok(())
    })
}
