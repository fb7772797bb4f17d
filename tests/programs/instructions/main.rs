//! Runs families of PTX instructions on whichever CUDA driver is loaded, and prints a digest of each
//! family's results. `tests/fixtures/instructions.txt` is such a listing, which the tests hold the
//! stand-in to, and `scripts/gpu-check` a card.
//!
//! `instructions LISTING [VALUES]` prints the listing with this driver's digests. VALUES gets each
//! instruction on a line, followed by its results as little-endian words of 8 bytes.

mod driver;
mod operands;

use driver::Driver;
use operands::{KINDS, Kind, ROWS};
use std::io::Write;

/// Every reading of a text in which `(a|b)` is either `a` or `b`.
fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('(') else { return vec![pattern.into()] };
    let (choices, after) = rest.split_once(')').expect("a bracket is not closed");
    choices.split('|').flat_map(|choice| expand(&format!("{before}{choice}{after}"))).collect()
}

/// The kind of the register with the number 0.
fn result_of(instructions: &str) -> &'static Kind {
    let is_result = |kind: &&Kind| instructions.contains(&format!("%{}0", kind.register));
    KINDS.iter().find(is_result).expect("no register holds the result")
}

/// A kernel with one thread for each row of operands. `%own` points to its 8 bytes of the output.
fn kernel(instructions: &str) -> String {
    let mut operands = String::new();
    for (index, Kind { register, bits, .. }) in KINDS.iter().enumerate() {
        operands += &format!(".reg .b{bits} %{register}<16>;\n");
        for n in 1..=3 {
            let offset = 8 * (3 * index + n - 1);
            operands += &format!("ld.global.b{bits} %{register}{n}, [%row+{offset}];\n");
        }
    }
    let (Kind { register, bits, .. }, row_bytes) = (result_of(instructions), 24 * KINDS.len());
    format!(
        ".version 8.0
        .target sm_90
        .address_size 64
        .visible .entry k(.param .u64 input, .param .u64 output) {{
        .reg .pred %p<4>;
        .reg .b32 %thread, %block, %slot;
        .reg .b64 %row, %own;
        .shared .align 16 .b8 tile[512];
        ld.param.b64 %row, [input];
        ld.param.b64 %own, [output];
        mov.u32 %thread, %tid.x;
        mov.u32 %block, %ctaid.x;
        mov.u32 %slot, tile;
        mad.lo.u32 %slot, %thread, 16, %slot;
        mad.lo.u32 %thread, %block, 32, %thread;
        mad.wide.u32 %row, %thread, {row_bytes}, %row;
        mad.wide.u32 %own, %thread, 8, %own;
        {operands}
        setp.lt.s32 %p1, %r1, 0;
        {instructions};
        st.global.b64 [%own], 0;
        st.global.b{bits} [%own], %{register}0;
        ret;
        }}"
    )
}

/// FNV-1a, which no release of a library can change.
fn digest(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}

fn main() -> std::io::Result<()> {
    let mut paths = std::env::args_os().skip(1);
    let listing = std::fs::read_to_string(paths.next().expect("name a listing"))?;
    let mut values = paths.next().map(std::fs::File::create).transpose()?;
    let driver = Driver::open(&operands::rows(), ROWS);
    for line in listing.lines() {
        let Some((_, pattern)) = line.split_once(' ').filter(|_| !line.starts_with('#')) else {
            println!("{line}");
            continue;
        };
        let mut family = Vec::new();
        for instructions in expand(pattern) {
            let (kind, results) = (result_of(&instructions), driver.run(kernel(&instructions)));
            let results =
                results.into_iter().flat_map(|bits| kind.with_one_nan(bits).to_le_bytes());
            let results = Vec::from_iter(results);
            if let Some(file) = &mut values {
                writeln!(file, "{instructions}")?;
                file.write_all(&results)?;
            }
            family.extend(results);
        }
        println!("{:016x} {pattern}", digest(&family));
    }
    Ok(())
}
