//! Logic, shifts and bit fields.

use super::Emit;
use super::types::{by_integer, by_type, by_word};
use crate::ptx::machine::lanes;
use crate::ptx::read::syntax::Type;

macro_rules! by_bits {
    ($kind:expr, $alias:ident => $body:expr) => {
        by_type!($kind, $alias in [Pred: bool, U16: u16, U32: u32, U64: u64] => $body)
    };
}

pub fn lower(e: &mut Emit) -> Option<()> {
    let kind = e.kind()?;
    match e.opcode {
        "and" => by_bits!(kind, T => e.binary(|a: T, b: T| a & b)),
        "or" => by_bits!(kind, T => e.binary(|a: T, b: T| a | b)),
        "xor" => by_bits!(kind, T => e.binary(|a: T, b: T| a ^ b)),
        "not" => by_bits!(kind, T => e.unary(|a: T| !a)),
        "cnot" => by_integer!(kind, T => e.unary(|a: T| T::from(a == 0))),
        "shl" => by_integer!(kind, T => e.binary(T::unbounded_shl)),
        "shr" => by_integer!(kind, T => e.binary(T::unbounded_shr)),
        "popc" => by_word!(kind, T => e.unary(T::count_ones)),
        "clz" => by_word!(kind, T => e.unary(T::leading_zeros)),
        "brev" => by_word!(kind, T => e.unary(T::reverse_bits)),
        "bfind" => find(e, kind),
        "bfe" => extract(e, kind),
        "bfi" => insert(e, kind),
        _ if kind.bytes() != 4 => None,
        "shf" => funnel_shift(e),
        "prmt" => e.ternary(permute),
        "lop3" => look_up(e),
        "bmsk" => {
            let limit = limit(e)?;
            e.binary(move |start, len| field(limit(start), limit(len)) as u32)
        }
        _ => {
            let limit = limit(e)?;
            by_type!(kind, T in [U32: u32, S32: i32] => e.binary(move |a: T, len| {
                a.unbounded_shl(32 - limit(len)).unbounded_shr(32 - limit(len))
            }))
        }
    }
}

/// How `.clamp` or `.wrap` brings a number of bits into a word.
fn limit(e: &mut Emit) -> Option<impl Fn(u32) -> u32 + Copy + use<>> {
    let clamps = e.one_of(&["clamp", "wrap"])? == "clamp";
    Some(move |bits: u32| if clamps { bits.min(32) } else { bits % 32 })
}

/// `len` ones, from bit `start` on.
#[inline(always)]
fn field(start: u32, len: u32) -> u64 {
    (!u64::MAX.unbounded_shl(len)).unbounded_shl(start)
}

fn find(e: &mut Emit, kind: Type) -> Option<()> {
    let gives_shift = e.has("shiftamt");
    by_word!(kind, T => e.unary(move |a: T| {
        // Shifting everything out leaves the sign, so a negative number is searched for a zero.
        match (a ^ a.unbounded_shr(T::BITS)).leading_zeros() {
            T::BITS => u32::MAX,
            zeros if gives_shift => zeros,
            zeros => T::BITS - 1 - zeros,
        }
    }))
}

fn extract(e: &mut Emit, kind: Type) -> Option<()> {
    by_word!(kind, T => e.ternary(|a: T, start: u32, len: u32| {
        let spare = T::BITS - (len & 0xff).min(T::BITS);
        a.unbounded_shr(start & 0xff).unbounded_shl(spare).unbounded_shr(spare)
    }))
}

fn insert(e: &mut Emit, kind: Type) -> Option<()> {
    let [d, a, b, start, len] = e.exactly()?;
    let (start, len) = (e.source::<u8>(start)?, e.source::<u8>(len)?);
    by_type!(kind, T in [U32: u32, U64: u64] => {
        let (d, a, b) = (e.target::<T>(d)?, e.source::<T>(a)?, e.source::<T>(b)?);
        e.push(move |r, _| {
            let (a, b, start, len) = (r.get(a), r.get(b), r.get(start), r.get(len));
            let inserted = |lane: usize| {
                let field = field(start[lane].into(), len[lane].into()) as T;
                b[lane] & !field | a[lane].unbounded_shl(start[lane].into()) & field
            };
            r.set(d, lanes(inserted)); Ok(())
        })
    })
}

#[inline(always)]
fn joined(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn funnel_shift(e: &mut Emit) -> Option<()> {
    let limit = limit(e)?;
    match e.one_of(&["l", "r"])? {
        "l" => e.ternary(move |a, b, by| (joined(a, b) << limit(by) >> 32) as u32),
        _ => e.ternary(move |a, b, by| (joined(a, b) >> limit(by)) as u32),
    }
}

/// Each nibble of `selectors` picks one of eight bytes, or with its high bit, that byte's sign.
#[inline(always)]
fn permute(a: u32, b: u32, selectors: u32) -> u32 {
    let picked = |at: u32| {
        let selector = selectors >> (4 * at);
        let byte = (if selector & 4 == 0 { a } else { b }) >> (8 * (selector & 3)) & 0xff;
        (if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * at)
    };
    picked(0) | picked(1) | picked(2) | picked(3)
}

fn look_up(e: &mut Emit) -> Option<()> {
    let table = e.literal(4)?;
    e.operands.pop();
    e.ternary(move |a: u32, b: u32, c: u32| {
        let as_in = |row: u64, bit: u64, value: u32| if row & bit == 0 { !value } else { value };
        let rows = (0..8).filter(|row| table >> row & 1 == 1);
        rows.fold(0, |all, row| all | as_in(row, 4, a) & as_in(row, 2, b) & as_in(row, 1, c))
    })
}
