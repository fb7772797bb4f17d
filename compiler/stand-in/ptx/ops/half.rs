//! Arithmetic on `f16` and `bf16`, alone and in pairs.
//!
//! An `f32` has more than twice their digits, so a sum or product in it rounds as if it were exact.

use super::types::by_type;
use super::{Emit, float};
use crate::ptx::number::{Bf16, Exact, F16, Half, Rounding};
use crate::ptx::read::syntax::Type;

pub fn lower(e: &mut Emit, kind: Type) -> Option<()> {
    // The usual forms take one closure, and the others one for each step.
    let is_plain = ["ftz", "sat", "relu"].iter().all(|modifier| !e.step.has(modifier));
    if is_plain && matches!(e.opcode, "add" | "sub" | "mul" | "fma") {
        return match kind {
            Type::F16 => plain::<F16, false>(e),
            Type::F16x2 => plain::<F16, true>(e),
            Type::Bf16 => plain::<Bf16, false>(e),
            _ => plain::<Bf16, true>(e),
        };
    }
    match kind {
        Type::F16x2 => e.in_halves::<u32>(alone::<F16>),
        Type::Bf16x2 => e.in_halves::<u32>(alone::<Bf16>),
        _ => by_type!(kind, H in [F16: F16, Bf16: Bf16] => alone::<H>(e)),
    }
}

fn plain<H: Half, const IS_PAIR: bool>(e: &mut Emit) -> Option<()> {
    #[inline(always)]
    fn each<H: Half, const IS_PAIR: bool>(bits: [u32; 3], f: impl Fn(f32, f32, f32) -> f32) -> u32 {
        let [a, b, c] = bits;
        let low = H::narrow(f(H::widen(a), H::widen(b), H::widen(c)));
        let high = H::narrow(f(H::widen(a >> 16), H::widen(b >> 16), H::widen(c >> 16)));
        if IS_PAIR { low | high << 16 } else { low }
    }
    e.has("rn");
    e.work += if IS_PAIR { 8 } else { 4 };
    match e.opcode {
        "add" => e.binary(
            #[inline(always)]
            |a, b| each::<H, IS_PAIR>([a, b, 0], |a, b, _| a + b),
        ),
        "sub" => e.binary(
            #[inline(always)]
            |a, b| each::<H, IS_PAIR>([a, b, 0], |a, b, _| a - b),
        ),
        "mul" => e.binary(
            #[inline(always)]
            |a, b| each::<H, IS_PAIR>([a, b, 0], |a, b, _| a * b),
        ),
        _ => e.ternary(
            #[inline(always)]
            |a, b, c| each::<H, IS_PAIR>([a, b, c], fused),
        ),
    }
}

/// The product of two halves is exact in an `f64`.
#[inline(always)]
fn fused(a: f32, b: f32, c: f32) -> f32 {
    Exact::sum(f64::from(a) * f64::from(b), c.into(), Rounding::Nearest).to_odd_f32()
}

/// Makes the instruction see these operands as `f32`, and says whether it flushes subnormals.
pub fn widen<H: Half>(e: &mut Emit, indices: std::ops::Range<usize>) -> Option<bool> {
    let flushes = e.has("ftz");
    if flushes {
        e.before_each(indices.clone(), H::flush)?;
    }
    e.before_each(indices, H::widen).map(|()| flushes)
}

fn alone<H: Half>(e: &mut Emit) -> Option<()> {
    if widen::<H>(e, 1..4)? {
        e.after(H::flush)?;
    }
    e.after(H::narrow)?;
    float::limit_result(e)?;
    if e.opcode != "fma" {
        return float::single(e);
    }
    e.has("rn");
    e.work += 6;
    e.ternary(fused)
}
