//! How many bytes an x86-64 instruction can read, from the address at which it faults.
//!
//! The answer may be too large, and is never too small. It is exact for the loads and comparisons
//! that compilers use on a single field.

/// For an instruction that can read any number of bytes.
const UNBOUNDED: usize = 4096;

/// `code` yields the instruction's bytes.
pub fn width(mut code: impl Iterator<Item = u8>) -> usize {
    let mut next = || code.next().unwrap_or(0);
    // The operand's size for most integer instructions, and the prefix that selects among SSE's.
    let (mut word, mut selector) = (4, 0);
    let opcode = loop {
        match next() {
            prefix @ (0xf2 | 0xf3) => selector = prefix,
            0x48..=0x4f => word = 8,
            0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x47 | 0x64..=0x67 | 0xf0 => {}
            opcode => break opcode,
        }
    };
    match opcode {
        0x0f => match (selector, next()) {
            (_, 0xb6 | 0xbe) => 1,
            (_, 0xb7 | 0xbf) => 2,
            (0xf3, 0x10) => 4,
            (0xf2, 0x10) | (0xf3, 0x7e) => 8,
            (_, 0x2a) => 8,
            (_, 0x40..=0x4f | 0x6e | 0xaf | 0xb8 | 0xba | 0xbc | 0xbd) => word,
            (_, 0xae | 0xc7) => UNBOUNDED,
            _ => 16,
        },
        // AVX, whose prefix has the vector's length in a bit of its last byte.
        0xc4 | 0xc5 => {
            let last = if opcode == 0xc4 { [next(), next()][1] } else { next() };
            if last & 4 == 0 { 16 } else { 32 }
        }
        // AVX-512, and the longer prefix for the upper general registers.
        0x62 | 0xd5 => 64,
        0xa4..=0xa7 | 0xac..=0xaf | 0xd8..=0xdf => UNBOUNDED,
        // Arithmetic, comparisons and moves, whose even opcodes work on a byte.
        0x00..=0x3f | 0x80..=0x8b | 0xf6 | 0xf7 if opcode % 2 == 0 => 1,
        0x8f | 0xff => 8,
        _ => word,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn loads_have_the_widths_that_an_assembler_gave_them() {
        for (instruction, code, bytes) in [
            ("cmp byte [rdi], 1", &[0x80, 0x3f, 0x01][..], 1),
            ("movzx eax, byte [rdi]", &[0x0f, 0xb6, 0x07], 1),
            ("mov r8d, [r9]", &[0x45, 0x8b, 0x01], 4),
            ("cmp dword [rdi], 1", &[0x83, 0x3f, 0x01], 4),
            ("mov rax, [rdi]", &[0x48, 0x8b, 0x07], 8),
            ("lock dec qword [rdi]", &[0xf0, 0x48, 0xff, 0x0f], 8),
            ("push [rdi]", &[0xff, 0x37], 8),
            ("movq xmm0, [rdi]", &[0xf3, 0x0f, 0x7e, 0x07], 8),
            ("movups xmm0, [rdi]", &[0x0f, 0x10, 0x07], 16),
            ("vmovups xmm0, [rdi]", &[0xc5, 0xf8, 0x10, 0x07], 16),
            ("vmovups ymm0, [r8]", &[0xc4, 0xc1, 0x7c, 0x10, 0x00], 32),
            ("vmovups zmm0, [rdi]", &[0x62, 0xf1, 0x7c, 0x48, 0x10, 0x07], 64),
            ("rep movsb", &[0xf3, 0xa4], super::UNBOUNDED),
        ] {
            assert_eq!(super::width(code.iter().copied()), bytes, "{instruction}");
        }
    }
}
