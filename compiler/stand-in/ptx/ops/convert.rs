//! `cvt`.

use super::types::by_type;
use super::{Emit, float};
use crate::ptx::machine::Lane;
use crate::ptx::number::{self, Bf16, Exact, F16, Half, Rounding};
use crate::ptx::read::syntax::Type;

macro_rules! by_any_integer {
    ($kind:expr, $alias:ident => $body:expr) => {
        by_type!($kind, $alias in [U8: u8, S8: i8, U16: u16, S16: i16, U32: u32, S32: i32,
            U64: u64, S64: i64] => $body)
    };
}

fn is_integer(kind: Type) -> bool {
    use Type::*;
    matches!(kind, U8 | S8 | U16 | S16 | U32 | S32 | U64 | S64)
}

pub fn lower(e: &mut Emit) -> Option<()> {
    let (to, from) = (e.kind()?, e.kind()?);
    match to {
        Type::F16x2 => pair(e, Type::F16, from),
        Type::Bf16x2 => pair(e, Type::Bf16, from),
        Type::Tf32 if from == Type::F32 => to_tf32(e),
        _ if is_integer(from) && is_integer(to) => between_integers(e, to, from),
        _ if is_integer(from) => from_integer(e, to, from),
        _ => from_float(e, to, from),
    }
}

/// The first operand goes into the high half.
fn pair(e: &mut Emit, to: Type, from: Type) -> Option<()> {
    let [d, a, b] = e.exactly()?;
    let [high, low] = [(); 2].map(|()| e.frame.scratch::<u32>().into());
    e.repeat([vec![high, a], vec![low, b]], |e| from_float(e, to, from))?;
    e.operands = vec![d, high, low];
    e.binary(|high: u32, low: u16| high << 16 | u32::from(low))
}

fn to_tf32(e: &mut Emit) -> Option<()> {
    const DROPPED: u32 = 0x1fff;
    let mode = e.one_of(&["rna", "rn", "rz"])?;
    let (bias, to_even) = match mode {
        "rna" => (0x1000, 0),
        "rn" => (0xfff, 1),
        _ => (0, 0),
    };
    e.unary(move |a: f32| match a.to_bits() {
        _ if a.is_nan() => 0x7fff_ffff & !DROPPED,
        bits => bits.wrapping_add(bias + (bits >> 13 & to_even)) & !DROPPED,
    })
}

fn between_integers(e: &mut Emit, to: Type, from: Type) -> Option<()> {
    if !e.has("sat") {
        return by_any_integer!(to, To => by_any_integer!(from, From => e.unary(|a: From| a as To)));
    }
    by_any_integer!(from, From => e.before(1, |a: From| i128::from(a) as u64))?;
    by_any_integer!(to, To => match from {
        Type::U64 => e.unary(|a: u64| To::try_from(a).unwrap_or(To::MAX)),
        _ => e.unary(|a: i64| i128::from(a).clamp(To::MIN.into(), To::MAX.into()) as To),
    })
}

fn from_integer(e: &mut Emit, to: Type, from: Type) -> Option<()> {
    let mode = e.rounding("")?;
    if mode == Rounding::Nearest && matches!(to, Type::F32 | Type::F64) {
        return by_type!(to, To in [F32: f32, F64: f64] => {
            by_any_integer!(from, From => e.unary(|a: From| a as To))
        });
    }
    by_any_integer!(from, From => e.before(1, |a: From| i128::from(a) as u64))?;
    let is_signed = from != Type::U64;
    round(e, to, mode, move |a: u64| {
        Exact::integer(if is_signed { (a as i64).into() } else { a.into() })
    })
}

fn from_float(e: &mut Emit, to: Type, from: Type) -> Option<()> {
    let flushes = e.has("ftz");
    match from {
        Type::F16 => e.before(1, F16::widen)?,
        Type::Bf16 => e.before(1, Bf16::widen)?,
        Type::F32 if flushes => e.flush_operands(1..2)?,
        _ => {}
    }
    if flushes && to == Type::F32 {
        e.after(number::flush)?;
    }
    by_type!(from, T in [F16: f32, Bf16: f32, F32: f32, F64: f64] => {
        match e.rounding("i") {
            Some(Rounding::Zero) if is_integer(to) => {}
            Some(Rounding::Zero) => e.before(1, T::trunc)?,
            Some(Rounding::Nearest) => e.before(1, T::round_ties_even)?,
            Some(Rounding::Down) => e.before(1, T::floor)?,
            Some(Rounding::Up) => e.before(1, T::ceil)?,
            None => {}
        }
        if is_integer(to) { to_integer!(e, T, to) } else { between_floats(e, to, from) }
    })
}

/// Such a conversion always saturates. A NaN gives 0, or where 64 bits are involved, the top bit.
macro_rules! to_integer {
    ($e:ident, $float:ty, $to:ident) => {{
        $e.has("sat");
        $e.work += 4;
        by_any_integer!($to, To => {
            let is_wide = size_of::<$float>() == 8 || To::BITS == 64;
            let for_nan = if is_wide { (1 as To).rotate_right(1) } else { 0 };
            $e.unary(move |a: $float| if a.is_nan() { for_nan } else { a as To })
        })
    }};
}
use to_integer;

/// The operand is an `f32` by now, unless it is an `f64`.
fn between_floats(e: &mut Emit, to: Type, from: Type) -> Option<()> {
    let mode = e.rounding("").unwrap_or(Rounding::Nearest);
    if from == Type::F64 {
        if e.has("sat") {
            e.before(1, |a: f64| if a > 0.0 { a.min(1.0) } else { 0.0 })?;
        }
        return round(e, to, mode, Exact::of);
    }
    // Limits can come before the rounding, since 0 and 1 are exact in every format.
    if let Some(limit) = float::limit(e) {
        e.before(1, limit)?;
    }
    match (to, mode) {
        (Type::F64, _) => e.unary(|a: f32| f64::from(a)),
        (Type::F32, _) => e.unary(|a: f32| a),
        (Type::F16, Rounding::Nearest) => e.unary(F16::narrow),
        (Type::Bf16, Rounding::Nearest) => e.unary(Bf16::narrow),
        _ => round(e, to, mode, |a: f32| Exact::of(a.into())),
    }
}

fn round<A: Lane>(
    e: &mut Emit,
    to: Type,
    mode: Rounding,
    exact: impl Fn(A) -> Exact + Send + Sync + 'static,
) -> Option<()> {
    e.work += 10;
    match to {
        Type::F64 => e.unary(move |a| exact(a).to_f64(mode)),
        Type::F32 => e.unary(move |a| exact(a).to_f32(mode)),
        Type::F16 => e.unary(move |a| exact(a).to_half::<F16>(mode)),
        Type::Bf16 => e.unary(move |a| exact(a).to_half::<Bf16>(mode)),
        _ => None,
    }
}
