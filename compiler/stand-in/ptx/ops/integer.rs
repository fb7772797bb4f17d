//! Integer arithmetic.

use super::Emit;
use super::types::{by_integer, by_type};
use crate::ptx::machine::{Bits, lanes};
use crate::ptx::read::syntax::Type;

pub fn lower(e: &mut Emit, kind: Type) -> Option<()> {
    let sets_carry = e.has("cc");
    if sets_carry || matches!(e.opcode, "addc" | "subc" | "madc") {
        return match kind.bytes() {
            4 => with_carry::<u32>(e, kind, sets_carry),
            _ => with_carry::<u64>(e, kind, sets_carry),
        };
    }
    match (e.opcode, kind) {
        (_, Type::U16x2) => e.in_halves::<u32>(|e| lower(e, Type::U16)),
        (_, Type::S16x2) => e.in_halves::<u32>(|e| lower(e, Type::S16)),
        ("add", Type::S32) if e.has("sat") => e.binary(i32::saturating_add),
        ("sub", Type::S32) if e.has("sat") => e.binary(i32::saturating_sub),
        ("add", _) => by_integer!(kind, T => e.binary(T::wrapping_add)),
        ("sub", _) => by_integer!(kind, T => e.binary(T::wrapping_sub)),
        ("neg", _) => by_integer!(kind, T => e.unary(T::wrapping_neg)),
        ("abs", _) => {
            by_type!(kind, T in [S16: i16, S32: i32, S64: i64] => e.unary(T::wrapping_abs))
        }
        ("min" | "max", _) => extreme(e, kind),
        ("sad", _) => by_integer!(kind, T => {
            e.ternary(|a: T, b: T, c: T| c.wrapping_add(a.abs_diff(b) as T))
        }),
        ("mul" | "mad", _) => multiply(e, kind),
        ("mul24" | "mad24", _) => multiply_24(e, kind),
        ("div" | "rem", _) => divide(e, kind),
        ("dp4a", _) => dot_product(e, kind),
        _ => None,
    }
}

fn extreme(e: &mut Emit, kind: Type) -> Option<()> {
    if e.has("relu") {
        by_type!(kind, T in [S16: i16, S32: i32] => e.after(|a: T| a.max(0)))?;
    }
    by_integer!(kind, T => if e.opcode == "min" { e.binary(T::min) } else { e.binary(T::max) })
}

/// `mul` and `mad`, with `$product` as the product of `$a` and `$b`.
macro_rules! product {
    ($e:ident, |$a:ident, $b:ident: $source:ty| -> $result:ty { $product:expr }) => {
        match $e.operands.len() {
            3 => $e.binary(|$a: $source, $b: $source| -> $result { $product }),
            _ => $e.ternary(|$a: $source, $b: $source, c: $result| c.wrapping_add($product)),
        }
    };
}

fn multiply(e: &mut Emit, kind: Type) -> Option<()> {
    macro_rules! high_half {
        ($($name:ident: $short:ty => $long:ty),*) => {match kind {
            $(Type::$name => product!(e, |a, b: $short| -> $short {
                ((<$long>::from(a) * <$long>::from(b)) >> <$short>::BITS) as $short
            }),)*
            _ => None,
        }};
    }
    match e.one_of(&["lo", "hi", "wide"])? {
        "lo" => by_integer!(kind, T => product!(e, |a, b: T| -> T { a.wrapping_mul(b) })),
        "wide" => match kind {
            Type::U16 => product!(e, |a, b: u16| -> u32 { u32::from(a) * u32::from(b) }),
            Type::S16 => product!(e, |a, b: i16| -> i32 { i32::from(a) * i32::from(b) }),
            Type::U32 => product!(e, |a, b: u32| -> u64 { u64::from(a) * u64::from(b) }),
            Type::S32 => product!(e, |a, b: i32| -> i64 { i64::from(a) * i64::from(b) }),
            _ => None,
        },
        _ => high_half!(U16: u16 => u32, S16: i16 => i32, U32: u32 => u64, S32: i32 => i64,
            U64: u64 => u128, S64: i64 => i128),
    }
}

fn multiply_24(e: &mut Emit, kind: Type) -> Option<()> {
    by_type!(kind, T in [U32: u32, S32: i32] => {
        fn whole(a: T, b: T) -> i64 {
            i64::from(a << 8 >> 8) * i64::from(b << 8 >> 8)
        }
        match e.one_of(&["lo", "hi"])? {
            "lo" => product!(e, |a, b: T| -> T { whole(a, b) as T }),
            _ => product!(e, |a, b: T| -> T { (whole(a, b) >> 16) as T }),
        }
    })
}

/// The ISA leaves division by zero open. Cards give all ones.
fn divide(e: &mut Emit, kind: Type) -> Option<()> {
    /// CPUs have no vector division of integers, and that of `f64` is exact for 32 bits.
    #[inline(always)]
    fn quotient(a: u32, b: u32) -> u32 {
        ((f64::from(a) / f64::from(b)).floor() + (1u64 << 52) as f64).to_bits() as u32
    }
    e.work += if kind == Type::U32 { 3 } else { 20 };
    match (e.opcode, kind) {
        ("div", Type::U32) => e.binary(|a, b| if b == 0 { !0 } else { quotient(a, b) }),
        ("rem", Type::U32) => {
            e.binary(
                |a: u32, b| {
                    if b == 0 { !0 } else { a.wrapping_sub(quotient(a, b).wrapping_mul(b)) }
                },
            )
        }
        ("div", _) => {
            by_integer!(kind, T => e.binary(|a: T, b: T| if b == 0 { !0 } else { a.wrapping_div(b) }))
        }
        _ => {
            by_integer!(kind, T => e.binary(|a: T, b: T| if b == 0 { !0 } else { a.wrapping_rem(b) }))
        }
    }
}

fn dot_product(e: &mut Emit, kind: Type) -> Option<()> {
    let byte = |word: u32, at: usize, kind| match (word >> (8 * at)) as u8 {
        byte if kind == Type::S32 => i32::from(byte as i8),
        byte => i32::from(byte),
    };
    let other = e.kind()?;
    e.ternary(move |a: u32, b: u32, c: i32| {
        (0..4).fold(c, |sum, at| sum.wrapping_add(byte(a, at, kind) * byte(b, at, other)))
    })
}

/// The steps of arithmetic on numbers of several words.
fn with_carry<T: Bits>(e: &mut Emit, kind: Type, sets_carry: bool) -> Option<()> {
    let (subtracts, takes_carry) = (e.opcode.starts_with("sub"), e.opcode.ends_with('c'));
    if e.opcode.starts_with("mad") {
        let ([d, a, b, c], product) = (e.exactly()?, e.frame.scratch::<T>().into());
        e.operands = vec![product, a, b];
        multiply(e, kind)?;
        e.operands = vec![d, product, c];
    }
    let [d, a, b] = e.exactly()?;
    let (d, a, b) = (e.target::<T>(d)?, e.source::<T>(a)?, e.source::<T>(b)?);
    let carry_in = if takes_carry { e.frame.carry() } else { e.frame.constant(0) };
    let carry_out = if sets_carry { e.frame.carry() } else { e.frame.scratch() };
    e.work += 10;
    e.push(move |r, _| {
        let (a, b, carry) = (r.get(a), r.get(b), r.get(carry_in));
        let whole = lanes(|lane| {
            let [a, b, carry] =
                [a[lane].into(), b[lane].into(), carry[lane].into()].map(|n: u64| i128::from(n));
            if subtracts { a - b - carry } else { a + b + carry }
        });
        r.set(d, lanes(|lane| T::truncate(whole[lane] as u64)));
        r.set(carry_out, lanes(|lane| whole[lane] >> (8 * size_of::<T>()) != 0));
        Ok(())
    })
}
