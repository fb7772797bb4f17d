//! `ldmatrix` and `stmatrix`, which move tiles of 8 by 8 halves.
//!
//! Each eight lanes name the rows of one tile. Each four lanes hold a row of it, or transposed, a
//! column.

use super::product::whole_warp;
use crate::ptx::machine::{Pointers, Use, Write, lanes};
use crate::ptx::ops::Emit;
use crate::ptx::ops::movement::{gather, scatter};
use crate::ptx::ops::place::Place;

const ROW_BYTES: u64 = 16;

/// Where each lane's low or high half of a tile lies.
#[inline(always)]
fn elements(rows: &Pointers, tile: usize, half: usize, is_transposed: bool) -> Pointers {
    lanes(|lane| {
        let (line, along) = (lane / 4, lane % 4 * 2 + half);
        let (row, column) = if is_transposed { (along, line) } else { (line, along) };
        rows[tile % 4 * 8 + row] + 2 * column as u64
    })
}

pub fn lower(e: &mut Emit) -> Option<()> {
    (e.has("m8n8") && e.has("b16")).then_some(())?;
    let count: usize = e.one_of(&["x1", "x2", "x4"])?[1..].parse().ok()?;
    let (is_transposed, loads) = (e.has("trans"), e.opcode == "ldmatrix");
    let (place, tiles) = match loads {
        true => (Place::new(e, 1, Use::Read, ROW_BYTES as usize)?, e.targets::<u32>(0)?),
        false => (Place::new(e, 0, Use::Write, ROW_BYTES as usize)?, e.sources::<u32>(1)?),
    };
    (tiles.len() == count).then_some(())?;
    e.work += 10 * count as u64;
    e.push(move |r, memory| {
        place.visit(r, memory, |r, memory, space, addresses| {
            whole_warp(r)?;
            let named = lanes(|lane| addresses[lane & (8 * count - 1)]);
            let rows = memory.locate(place.site, space, named, ROW_BYTES)?;
            for (tile, &register) in tiles.iter().enumerate() {
                let halves = [0, 1].map(|half| elements(&rows, tile, half, is_transposed));
                if loads {
                    // SAFETY: every row has just been located.
                    let [low, high] = halves.map(|half| unsafe { gather::<u16>(&half, 0) });
                    r.set(
                        register,
                        lanes(|lane| u32::from(low[lane]) | u32::from(high[lane]) << 16),
                    );
                    continue;
                }
                let (bits, active) = (r.get(register), r.active());
                for (pointers, shift) in halves.into_iter().zip([0, 16]) {
                    let values = lanes(|lane| u64::from(bits[lane] >> shift));
                    // SAFETY: every row has just been located.
                    unsafe {
                        memory
                            .write(space, Write { apply: scatter::<u16>, active, pointers, values })
                    };
                }
            }
            Ok(())
        })
    })
}
