//! `mov`, `ld` and `st`.

use super::Emit;
use super::place::Place;
use super::types::by_type;
use crate::ptx::machine::{Bits, Lane, Lanes, Pointers, Slot, Use, Write, lanes};
use crate::ptx::read::syntax::{Space, Type};

pub fn mov(e: &mut Emit) -> Option<()> {
    let kind = e.kind()?;
    let is_whole = e.items(0)?.len() == 1 && e.items(1)?.len() == 1;
    match kind {
        Type::F32 => e.unary(|a: f32| a),
        Type::F64 => e.unary(|a: f64| a),
        _ if is_whole && kind.bytes() == 8 => e.unary(|a: u64| a),
        _ if is_whole => e.unary(|a: u32| a),
        _ if kind.bytes() == 8 => regroup::<u64>(e, 64),
        _ => regroup::<u32>(e, 8 * kind.bytes()),
    }
}

/// Splits a register into a list of short ones, or joins such a list.
fn regroup<Whole: Bits>(e: &mut Emit, bits: usize) -> Option<()> {
    let ([d, a], targets, sources) = (e.exactly()?, e.items(0)?, e.items(1)?);
    if sources.len() == 1 {
        let each = bits.checked_div(targets.len())?;
        return targets.into_iter().enumerate().try_for_each(|(at, target)| {
            e.operands = vec![target, a];
            e.unary(move |whole: Whole| (whole.into() >> (at * each)) as u32)
        });
    }
    let each = Some(bits / sources.len().max(2)).filter(|each| *each >= 8)?;
    let (d, parts) = (e.target::<Whole>(d)?, e.sources::<u32>(1)?);
    e.push(move |r, _| {
        let mut whole = [0; 32];
        for (at, &part) in parts.iter().enumerate() {
            let part = r.get(part);
            whole = lanes(|l| {
                whole[l] | u64::from(part[l] << (32 - each) >> (32 - each)) << (at * each)
            });
        }
        r.set(d, lanes(|lane| Whole::truncate(whole[lane])));
        Ok(())
    })
}

/// The type, and how many values of it lie side by side.
fn shape(e: &mut Emit) -> Option<(Type, usize)> {
    let count = e.one_of(&["v2", "v4", "v8"]).map_or(Some(1), |word| word[1..].parse().ok())?;
    e.work += 2 + 4 * count as u64;
    Some((e.kind()?, count))
}

pub fn load(e: &mut Emit) -> Option<()> {
    let (kind, count) = shape(e)?;
    let place = Place::new(e, 1, Use::Read, kind.bytes() * count)?;
    by_type!(kind, T in [U8: u8, S8: i8, U16: u16, S16: i16, U32: u32, S32: i32, F32: u32,
        U64: u64, S64: u64, F64: u64] => {
        let targets = e.targets::<T>(0).filter(|targets| targets.len() == count)?;
        load_into(e, place, targets)
    })
}

/// # Safety
/// Each pointer is aligned, and valid for `index + 1` values.
#[inline(always)]
pub unsafe fn gather<T: Lane>(pointers: &Pointers, index: usize) -> Lanes<T> {
    let pointer = |lane: usize| std::ptr::with_exposed_provenance::<T>(pointers[lane] as usize);
    // SAFETY: the caller's promise. Volatile keeps the compiler from a gather, which is slower.
    lanes(|lane| unsafe { pointer(lane).add(index).read_volatile() })
}

fn load_into<T: Lane>(e: &mut Emit, place: Place, targets: Vec<Slot<T>>) -> Option<()> {
    e.push(move |r, memory| {
        place.visit(
            r,
            memory,
            #[inline(always)]
            |r, memory, space, addresses| {
                let pointers = memory.locate(place.site, space, addresses, place.site.align)?;
                for (index, &target) in targets.iter().enumerate() {
                    // SAFETY: the bytes of all targets have just been located.
                    r.set(target, unsafe { gather(&pointers, index) });
                }
                Ok(())
            },
        )
    })
}

pub fn store(e: &mut Emit) -> Option<()> {
    let (kind, count) = shape(e)?;
    let place = Place::new(e, 0, Use::Write, kind.bytes() * count)?;
    by_type!(kind, T in [U8: u8, S8: u8, U16: u16, S16: u16, U32: u32, S32: u32, F32: f32,
        U64: u64, S64: u64, F64: f64] => {
        let sources = e.sources::<T>(1).filter(|sources| sources.len() == count)?;
        store_from(e, place, sources)
    })
}

/// # Safety
/// Each pointer of an active lane is valid for writing a `T`.
pub unsafe fn scatter<T: Lane>(write: &Write) {
    // SAFETY: the caller's promise.
    write.each(|to: *mut T, bits| unsafe { to.write_unaligned(T::decode(Bits::truncate(bits))) });
}

fn store_from<T: Lane>(e: &mut Emit, place: Place, sources: Vec<Slot<T>>) -> Option<()> {
    e.push(move |r, memory| {
        place.visit(
            r,
            memory,
            #[inline(always)]
            |r, memory, space, addresses| {
                let (active, len) = (r.active(), place.site.align);
                let first = memory.locate(place.site, space, addresses, len)?;
                if space == Space::Global {
                    memory.stored += len * u64::from(active.0.count_ones());
                }
                for (index, &source) in sources.iter().enumerate() {
                    let (values, offset) = (r.get(source), (index * size_of::<T>()) as u64);
                    let pointers = lanes(|lane| first[lane] + offset);
                    let values = lanes(|lane| values[lane].encode().into());
                    // SAFETY: the bytes of all sources have just been located.
                    unsafe {
                        memory.write(space, Write { apply: scatter::<T>, active, pointers, values })
                    };
                }
                Ok(())
            },
        )
    })
}
