//! Comparison and selection.

use super::emit::Operand;
use super::types::by_type;
use super::{Emit, half};
use crate::ptx::machine::{Lane, Slot};
use crate::ptx::number::{Bf16, F16, Half};
use crate::ptx::read::syntax::Type;
use std::cmp::Ordering::{Equal, Greater, Less};
use std::num::FpCategory;

pub fn lower(e: &mut Emit) -> Option<()> {
    let kind = e.kind()?;
    match e.opcode {
        "selp" => select(e, kind),
        "testp" => classify(e, kind),
        "setp" => set_predicates(e, kind),
        _ => set_value(e, kind),
    }
}

fn select(e: &mut Emit, kind: Type) -> Option<()> {
    by_type!(kind, T in [U16: u32, S16: u32, U32: u32, S32: u32, F32: f32, U64: u64, S64: u64, F64: f64] => {
        e.ternary(|a: T, b: T, holds: bool| if holds { a } else { b })
    })
}

fn classify(e: &mut Emit, kind: Type) -> Option<()> {
    use FpCategory::*;
    let wanted: &[FpCategory] = e.modifier(|word| match word {
        "finite" => Some(&[Zero, Subnormal, Normal][..]),
        "infinite" => Some(&[Infinite]),
        "number" => Some(&[Zero, Subnormal, Normal, Infinite]),
        "notanumber" => Some(&[Nan]),
        "normal" => Some(&[Zero, Normal]),
        "subnormal" => Some(&[Subnormal]),
        _ => None,
    })?;
    by_type!(kind, T in [F32: f32, F64: f64] => e.unary(move |a: T| wanted.contains(&a.classify())))
}

/// `setp`. A second result is the opposite, or for a pair of numbers, that of the high ones.
fn set_predicates(e: &mut Emit, kind: Type) -> Option<()> {
    let [first, second] = match e.items(0)?[..] {
        [_] => return test(e, kind, false),
        [first, second] => [first, second].map(|result| [&[result], &e.operands[1..]].concat()),
        _ => return None,
    };
    let is_second = std::cell::Cell::new(false);
    e.repeat([first, second], |e| match (single_of(kind), is_second.replace(true)) {
        (None, is_second) => test(e, kind, is_second),
        (Some(single), false) => test(e, single, false),
        (Some(single), true) => {
            e.before_each(1..3, |pair: u32| pair >> 16)?;
            test(e, single, false)
        }
    })
}

fn single_of(pair: Type) -> Option<Type> {
    match pair {
        Type::F16x2 => Some(Type::F16),
        Type::Bf16x2 => Some(Type::Bf16),
        _ => None,
    }
}

/// `set`, which gives one as a floating-point number and all ones as an integer.
fn set_value(e: &mut Emit, result: Type) -> Option<()> {
    let truth = match single_of(result).unwrap_or(result) {
        Type::F16 => F16::narrow(1.0),
        Type::Bf16 => Bf16::narrow(1.0),
        Type::F32 => 1f32.to_bits(),
        _ => u32::MAX,
    };
    let alone = move |e: &mut Emit, kind| {
        e.after(move |holds: bool| if holds { truth } else { 0 })?;
        test(e, kind, false)
    };
    let kind = e.kind()?;
    match single_of(kind) {
        Some(single) => e.in_halves::<u32>(|e| alone(e, single)),
        None => alone(e, kind),
    }
}

/// Compares, and then combines the outcome with a further predicate if there is one.
fn test(e: &mut Emit, kind: Type, is_negated: bool) -> Option<()> {
    let Some(logic) = e.one_of(&["and", "or", "xor"]) else {
        return compare(e, kind, is_negated);
    };
    let ([d, a, b, c], outcome): (_, Slot<bool>) = (e.exactly()?, e.frame.scratch());
    e.operands = vec![outcome.into(), a, b];
    compare(e, kind, is_negated)?;
    e.operands = vec![d, Operand::from(outcome), c];
    match logic {
        "and" => e.binary(|a: bool, b: bool| a & b),
        "or" => e.binary(|a: bool, b: bool| a | b),
        _ => e.binary(|a: bool, b: bool| a ^ b),
    }
}

fn compare(e: &mut Emit, kind: Type, is_negated: bool) -> Option<()> {
    match kind {
        Type::F16 => half::widen::<F16>(e, 1..3).map(drop)?,
        Type::Bf16 => half::widen::<Bf16>(e, 1..3).map(drop)?,
        Type::F32 if e.has("ftz") => e.flush_operands(1..3)?,
        _ => {}
    }
    by_type!(kind, T in [U16: u16, S16: i16, U32: u32, S32: i32, U64: u64, S64: i64,
        F16: f32, Bf16: f32, F32: f32, F64: f64] => relate::<T>(e, is_negated))
}

fn relate<T: Lane + PartialOrd>(e: &mut Emit, is_negated: bool) -> Option<()> {
    // Each relation is one of these tests or its opposite, which also holds for a NaN.
    let (orders, is_opposite) = e.modifier(|word| match word {
        "eq" | "neu" => Some((&[Equal][..], word == "neu")),
        "lt" | "lo" | "geu" => Some((&[Less], word == "geu")),
        "gt" | "hi" | "leu" => Some((&[Greater], word == "leu")),
        "le" | "ls" | "gtu" => Some((&[Less, Equal], word == "gtu")),
        "ge" | "hs" | "ltu" => Some((&[Greater, Equal], word == "ltu")),
        "ne" | "equ" => Some((&[Less, Greater], word == "equ")),
        "num" | "nan" => Some((&[Less, Equal, Greater], word == "nan")),
        _ => None,
    })?;
    let flip = is_opposite != is_negated;
    match orders {
        [Equal] => e.binary(move |a: T, b: T| (a == b) ^ flip),
        [Less] => e.binary(move |a: T, b: T| (a < b) ^ flip),
        [Greater] => e.binary(move |a: T, b: T| (a > b) ^ flip),
        [Less, Equal] => e.binary(move |a: T, b: T| (a <= b) ^ flip),
        [Greater, Equal] => e.binary(move |a: T, b: T| (a >= b) ^ flip),
        [Less, Greater] => e.binary(move |a: T, b: T| ((a < b) | (a > b)) ^ flip),
        _ => e.binary(move |a: T, b: T| a.partial_cmp(&b).is_some() ^ flip),
    }
}
