//! `atom` and `red`. Lanes take their turns in order, and so do warps and blocks.

use super::Emit;
use super::place::Place;
use super::types::{by_type, by_word};
use crate::ptx::machine::{Bits, Lane, Use, Write, each_lane, lanes};
use crate::ptx::number::{Bf16, F16, Half, flush};
use crate::ptx::read::syntax::{Space, Type};

/// What an atomic makes of the value in memory and its operand.
trait Update: 'static {
    type Value: Lane;
    fn apply(old: Self::Value, operand: Self::Value) -> Self::Value;
}

/// Lowers the instruction with this update. A postponed write needs it as a type.
macro_rules! updating {
    ($e:ident, |$old:ident, $operand:ident: $value:ty| $new:expr) => {{
        struct This;
        impl Update for This {
            type Value = $value;
            #[inline(always)]
            fn apply($old: $value, $operand: $value) -> $value {
                $new
            }
        }
        update::<This>($e)
    }};
}

fn add_halves<H: Half>(a: u32, b: u32) -> u32 {
    H::narrow(H::widen(a) + H::widen(b))
}

pub fn lower(e: &mut Emit) -> Option<()> {
    let kind = e.kind()?;
    let operations = ["add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"];
    e.has("noftz");
    e.work += 16;
    match (e.one_of(&operations)?, kind) {
        // Only the unit that serves global memory flushes subnormals.
        ("add", Type::F32) if e.step.space() == Some(Space::Shared) => {
            updating!(e, |a, b: f32| a + b)
        }
        ("add", Type::F32) => updating!(e, |a, b: f32| flush(flush(a) + flush(b))),
        ("add", Type::F64) => updating!(e, |a, b: f64| a + b),
        ("add", Type::F16 | Type::Bf16) => by_type!(kind, H in [F16: F16, Bf16: Bf16] => {
            updating!(e, |a, b: u16| add_halves::<H>(a.into(), b.into()) as u16)
        }),
        ("add", Type::F16x2 | Type::Bf16x2) => by_type!(kind, H in [F16x2: F16, Bf16x2: Bf16] => {
            updating!(e, |a, b: u32| add_halves::<H>(a, b) | add_halves::<H>(a >> 16, b >> 16) << 16)
        }),
        ("add", _) => by_word!(kind, T => updating!(e, |a, b: T| a.wrapping_add(b))),
        ("min", _) => by_word!(kind, T => updating!(e, |a, b: T| a.min(b))),
        ("max", _) => by_word!(kind, T => updating!(e, |a, b: T| a.max(b))),
        ("and", _) => by_word!(kind, T => updating!(e, |a, b: T| a & b)),
        ("or", _) => by_word!(kind, T => updating!(e, |a, b: T| a | b)),
        ("xor", _) => by_word!(kind, T => updating!(e, |a, b: T| a ^ b)),
        ("exch", _) => by_word!(kind, T => updating!(e, |_old, b: T| b)),
        ("inc", Type::U32) => updating!(e, |a, b: u32| if a >= b { 0 } else { a + 1 }),
        ("dec", Type::U32) => updating!(e, |a, b: u32| if a == 0 || a > b { b } else { a - 1 }),
        ("cas", _) => by_type!(kind, T in [U16: u16, U32: u32, U64: u64] => {
            exchange(e, |old: T, expected, new| if old == expected { new } else { old })
        }),
        _ => None,
    }
}

/// # Safety
/// Each pointer of an active lane is valid for reading and writing a value.
unsafe fn apply<U: Update>(write: &Write) {
    write.each(|at: *mut U::Value, bits| {
        let operand = Lane::decode(Bits::truncate(bits));
        // SAFETY: the caller's promise.
        unsafe { at.write(U::apply(at.read(), operand)) }
    });
}

fn update<U: Update>(e: &mut Emit) -> Option<()> {
    if e.frame.plan.access.polls(e.step) {
        return exchange(e, |old, operand, _| U::apply(old, operand));
    }
    // Nobody looks at the old value, so the update can wait like a store.
    let (at, len) = (usize::from(e.opcode == "atom"), size_of::<U::Value>());
    let place = Place::new(e, at, Use::Update, len)?;
    let operand = e.source::<U::Value>(*e.operands.get(at + 1)?)?;
    e.push(move |r, memory| {
        place.visit(r, memory, |r, memory, space, addresses| {
            let (active, operand) = (r.active(), r.get(operand));
            let pointers = memory.locate(place.site, space, addresses, len as u64)?;
            let values = lanes(|lane| operand[lane].encode().into());
            // SAFETY: these bytes have just been located.
            unsafe { memory.write(space, Write { apply: apply::<U>, active, pointers, values }) };
            Ok(())
        })
    })
}

/// An atomic that gives the old value. A kernel that has one on global memory runs on one thread.
fn exchange<T: Lane>(
    e: &mut Emit,
    new: impl Fn(T, T, T) -> T + Send + Sync + 'static,
) -> Option<()> {
    let place = Place::new(e, 1, Use::Update, size_of::<T>())?;
    let (first, last) = (e.source(*e.operands.get(2)?)?, e.source(*e.operands.last()?)?);
    let target = e.target(e.operands[0])?;
    e.push(move |r, memory| {
        place.visit(r, memory, |r, memory, space, addresses| {
            let pointers = memory.locate(place.site, space, addresses, place.site.align)?;
            let (first, last, mut old) = (r.get(first), r.get(last), lanes(|_| T::default()));
            each_lane(r.active(), |lane| {
                let at = std::ptr::with_exposed_provenance_mut::<T>(pointers[lane] as usize);
                // SAFETY: these bytes have just been located, and are aligned.
                old[lane] = unsafe { at.replace(new(at.read(), first[lane], last[lane])) };
            });
            r.set(target, old);
            Ok(())
        })
    })
}
