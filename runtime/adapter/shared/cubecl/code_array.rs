//! Code as CubeCL stores it: a CBOR array with a number for each byte.

use std::io::Write;

/// Writes `parts` at the start of `out`, as one array of `Byte`, which is `i8` or `u8`. Each number
/// takes two bytes, and is written by hand, since this is most of the link time.
pub fn write<Byte: TryFrom<u8>>(parts: &[&[u8]], mut out: &mut [u8]) -> Option<()> {
    const LONG_ARRAY: u8 = 0x9a;
    const POSITIVE: u8 = 0x18;
    const NEGATIVE: u8 = 0x38;
    let count = u32::try_from(parts.iter().map(|part| part.len()).sum::<usize>()).ok()?;
    out.write_all(&[LONG_ARRAY]).and_then(|()| out.write_all(&count.to_be_bytes())).ok()?;
    for part in parts {
        let (items, _) = out.split_off_mut(..2 * part.len())?.as_chunks_mut();
        for (item, &byte) in items.iter_mut().zip(*part) {
            let is_negative = Byte::try_from(byte).is_err();
            *item = if is_negative { [NEGATIVE, !byte] } else { [POSITIVE, byte] };
        }
    }
    Some(())
}
