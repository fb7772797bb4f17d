//! `wmma`. The ISA leaves open which thread holds which element, so a fragment is simply its
//! matrix, row after row, in the lanes of one register after another. With 16-bit elements, each
//! 64 of them fill the low halves of a register and then its high halves.

use super::product::{Shape, accumulate, tf32, whole_warp};
use crate::ptx::machine::{LANES, Lane, Registers, Slot, Use, Write, lanes};
use crate::ptx::number::{Bf16, F16, Half};
use crate::ptx::ops::Emit;
use crate::ptx::ops::movement::{gather, scatter};
use crate::ptx::ops::place::Place;
use crate::ptx::read::syntax::{Space, Type};

/// The most elements that a matrix has.
const LARGEST: usize = 512;

pub fn lower(e: &mut Emit) -> Option<()> {
    let shape @ Shape { m, n, k } = Shape::of(e)?;
    matches!((m, n, k), (16, 16, 8 | 16) | (32, 8, 16) | (8, 32, 16)).then_some(())?;
    if e.has("mma") {
        return multiply(e, shape);
    }
    let usage = if e.one_of(&["load", "store"])? == "load" { Use::Read } else { Use::Write };
    let (rows, columns) = match e.one_of(&["a", "b", "c", "d"])? {
        "a" => (m, k),
        "b" => (k, n),
        _ => (m, n),
    };
    let tile = Tile { rows, columns, is_by_rows: e.one_of(&["row", "col"])? == "row" };
    e.work += (rows * columns / 8) as u64;
    match e.kind()? {
        Type::F16 | Type::Bf16 => transfer::<u16>(e, tile, usage),
        Type::F32 | Type::Tf32 => transfer::<u32>(e, tile, usage),
        _ => None,
    }
}

/// A matrix in memory.
#[derive(Clone, Copy)]
struct Tile {
    rows: usize,
    columns: usize,
    is_by_rows: bool,
}

impl Tile {
    /// How many lines it is stored in, and their length.
    fn lines(self) -> (usize, usize) {
        if self.is_by_rows { (self.rows, self.columns) } else { (self.columns, self.rows) }
    }

    /// Where each 32 elements lie: the first 32, and the step to the next. Counted in elements.
    #[inline(always)]
    fn offsets(self, stride: u64) -> ([u64; LANES], u64) {
        let (down, across) = if self.is_by_rows { (stride, 1) } else { (1, stride) };
        let (shift, last) = (self.columns.ilog2(), self.columns as u64 - 1);
        let offset = |element: u64| (element >> shift) * down + (element & last) * across;
        (lanes(|lane| offset(lane as u64)), offset(LANES as u64))
    }
}

fn transfer<T: Lane<Bits = u32>>(e: &mut Emit, tile: Tile, usage: Use) -> Option<()> {
    let (size, (lines, length)) = (size_of::<T>(), tile.lines());
    let (place, fragment) = match usage {
        Use::Read => (Place::new(e, 1, usage, size)?, e.targets::<u32>(0)?),
        _ => (Place::new(e, 0, usage, size)?, e.sources::<u32>(1)?),
    };
    let stride = match e.operands.get(2) {
        Some(&stride) => e.source::<u32>(stride)?,
        None => e.frame.constant(length as u64),
    };
    let (per_register, needed) = (4 / size, tile.rows * tile.columns * size / 4 / LANES);
    (fragment.len() >= needed).then_some(())?;
    e.push(move |r, memory| {
        place.visit(r, memory, |r, memory, space, addresses| {
            whole_warp(r)?;
            let stride = u64::from(r.get(stride)[0]);
            let len = ((lines as u64 - 1) * stride + length as u64) * size as u64;
            let start = memory.locate(place.site, space, [addresses[0]; LANES], len)?;
            let (offsets, step) = tile.offsets(stride);
            let part = |index: usize| {
                lanes(|lane| start[lane] + (offsets[lane] + index as u64 * step) * size as u64)
            };
            // A fragment of `f16` has room for its matrix several times.
            for (index, &register) in fragment.iter().enumerate() {
                let parts =
                    (0..per_register).map(|half| (index % needed * per_register + half, 16 * half));
                if usage == Use::Read {
                    let mut bits = [0; LANES];
                    for (at, shift) in parts {
                        // SAFETY: the whole tile has just been located.
                        let values = unsafe { gather::<T>(&part(at), 0) };
                        bits = lanes(|lane| bits[lane] | values[lane].encode() << shift);
                    }
                    r.set(register, bits);
                    continue;
                }
                for (at, shift) in parts {
                    let (bits, active, pointers) = (r.get(register), r.active(), part(at));
                    let values = lanes(|lane| u64::from(bits[lane] >> shift));
                    memory.stored += u64::from(space == Space::Global) * (LANES * size) as u64;
                    // SAFETY: the whole tile has just been located.
                    unsafe {
                        memory.write(space, Write { apply: scatter::<T>, active, pointers, values })
                    };
                }
            }
            Ok(())
        })
    })
}

/// Registers that hold a matrix.
struct Fragment {
    registers: Vec<Slot<u32>>,
    kind: Type,
}

impl Fragment {
    fn new(mut registers: Vec<Slot<u32>>, kind: Type, elements: usize) -> Option<Self> {
        let needed = elements * kind.bytes() / 4 / LANES;
        let is_known = matches!(kind, Type::F16 | Type::Bf16 | Type::Tf32 | Type::F32);
        registers.truncate(needed);
        (is_known && registers.len() == needed).then_some(Self { registers, kind })
    }

    #[inline(always)]
    fn read(&self, r: &Registers, out: &mut [f32; LARGEST]) {
        #[inline(always)]
        fn halves<H: Half>(bits: [u32; LANES]) -> [[f32; LANES]; 2] {
            [lanes(|lane| H::widen(bits[lane])), lanes(|lane| H::widen(bits[lane] >> 16))]
        }
        let out = out.as_chunks_mut::<LANES>().0;
        for (index, &register) in self.registers.iter().enumerate() {
            let bits = r.get(register);
            match self.kind {
                Type::F16 => out[2 * index..][..2].copy_from_slice(&halves::<F16>(bits)),
                Type::Bf16 => out[2 * index..][..2].copy_from_slice(&halves::<Bf16>(bits)),
                Type::Tf32 => out[index] = lanes(|lane| tf32(bits[lane])),
                _ => out[index] = lanes(|lane| f32::from_bits(bits[lane])),
            }
        }
    }

    #[inline(always)]
    fn write(&self, r: &mut Registers, values: &[f32; LARGEST]) {
        let values = values.as_chunks::<LANES>().0;
        for (index, &register) in self.registers.iter().enumerate() {
            let half = |half: usize, lane: usize| F16::narrow(values[2 * index + half][lane]);
            match self.kind {
                Type::F16 => r.set(register, lanes(|lane| half(0, lane) | half(1, lane) << 16)),
                _ => r.set(register.cast(), values[index]),
            }
        }
    }
}

fn multiply(e: &mut Emit, Shape { m, n, k }: Shape) -> Option<()> {
    // Loading has undone the layouts.
    while e.one_of(&["row", "col"]).is_some() {}
    // With `f16` factors, only the types of `d` and `c` are named.
    let [d, a, b, c] = match std::iter::from_fn(|| e.kind()).collect::<Vec<_>>()[..] {
        [d, c] => [d, Type::F16, Type::F16, c],
        [d, a, b, c] => [d, a, b, c],
        _ => return None,
    };
    matches!(d, Type::F16 | Type::F32).then_some(())?;
    let d = Fragment::new(e.targets(0)?, d, m * n)?;
    let a = Fragment::new(e.sources(1)?, a, m * k)?;
    let b = Fragment::new(e.sources(2)?, b, k * n)?;
    let c = Fragment::new(e.sources(3)?, c, m * n)?;
    e.work += (m * n * k / 48) as u64;
    e.push(move |r, _| {
        whole_warp(r)?;
        let [mut left, mut right, mut sums] = [[0.0; LARGEST]; 3];
        a.read(r, &mut left);
        b.read(r, &mut right);
        c.read(r, &mut sums);
        let matrices = (&left[..], &right[..], &mut sums[..m * n]);
        match n {
            8 => accumulate::<_, 8>(matrices, k, f32::mul_add),
            16 => accumulate::<_, 16>(matrices, k, f32::mul_add),
            _ => accumulate::<_, 32>(matrices, k, f32::mul_add),
        }
        d.write(r, &sums);
        Ok(())
    })
}
