//! The operands: every pair of 32 edge cases, and then seeded values. A change here makes the
//! recorded digests useless.

const EDGES: usize = 32;
pub const ROWS: usize = 2 * EDGES * EDGES;

/// What a register holds. Those with the numbers 1 to 3 get operands.
pub struct Kind {
    pub register: &'static str,
    pub bits: u32,
    /// The width and the fraction's width of each number in it, if they are floating-point.
    float: Option<(u32, u32)>,
}

pub const KINDS: [Kind; 9] = [
    Kind { register: "s", bits: 16, float: None },
    Kind { register: "r", bits: 32, float: None },
    Kind { register: "l", bits: 64, float: None },
    Kind { register: "f", bits: 32, float: Some((32, 23)) },
    Kind { register: "d", bits: 64, float: Some((64, 52)) },
    Kind { register: "h", bits: 16, float: Some((16, 10)) },
    Kind { register: "b", bits: 16, float: Some((16, 7)) },
    Kind { register: "hh", bits: 32, float: Some((16, 10)) },
    Kind { register: "bb", bits: 32, float: Some((16, 7)) },
];

fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

fn scramble(seed: usize) -> u64 {
    let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix(seed as u64 + 1))).rotate_left(23)
}

fn integer_edge(bits: u32, index: usize) -> u64 {
    let (top, root) = (1 << (bits - 1), 1 << (bits / 2));
    let edges: [u64; EDGES / 2] =
        [1, 2, 3, 8, 16, 17, 31, 32, 33, 64, 65, 128, 256, root, root + 1, top];
    let edge = edges[index / 2];
    // Beside each is its negative, except that the first and the last have their predecessors.
    match (index % 2, edge) {
        (0, _) => edge,
        (_, 2) => u64::MAX,
        _ if edge == 1 || edge == top => edge - 1,
        _ => edge.wrapping_neg(),
    }
}

fn float_edge((width, fraction): (u32, u32), index: usize) -> u64 {
    let (unit, infinity) = (1 << fraction, ones(width - 1) & !ones(fraction));
    let one = infinity >> 1 & !ones(fraction);
    let power = |exponent: u64| (one + exponent * unit).min(infinity - unit);
    let small = [0, 1, unit - 1, unit];
    let near_one = [one - unit, one - 1, one, one + 1, one + unit / 2, power(1) + unit / 4];
    let large = [power(16) - 1, power(31), power(63), infinity - 1, infinity, infinity + unit / 2];
    [&small[..], &near_one, &large].concat()[index / 2] | (index as u64 % 2) << (width - 1)
}

/// Three in four lie between 2^-7 and 2^9, so that sums and conversions have something to round.
fn float_sample((width, fraction): (u32, u32), bits: u64) -> u64 {
    let exponents = ones(width - 1) & !ones(fraction);
    let moderate = (exponents >> fraction >> 1) - 7 + scramble(bits as u32 as usize) % 16;
    if bits.is_multiple_of(4) {
        bits >> 2 | bits << 40
    } else {
        bits & !exponents | moderate << fraction
    }
}

impl Kind {
    fn operand(&self, row: usize, position: usize) -> u64 {
        let width = self.float.map_or(self.bits, |(width, _)| width);
        let number = |part: usize| {
            let sample = scramble((row * 3 + position) * 2 + part);
            let edge = [row, row / EDGES, sample as usize >> 8][position] + 5 * part;
            match (self.float, row < EDGES * EDGES) {
                (None, true) => integer_edge(width, edge % EDGES),
                (None, false) => sample,
                (Some(format), true) => float_edge(format, edge % EDGES),
                (Some(format), false) => float_sample(format, sample),
            }
        };
        let parts = 0..(self.bits / width) as usize;
        parts.map(|part| (number(part) & ones(width)) << (part as u32 * width)).sum()
    }

    /// Makes all NaNs alike, since the ISA leaves most of their bits open.
    pub fn with_one_nan(&self, mut bits: u64) -> u64 {
        let Some((width, fraction)) = self.float else { return bits };
        for shift in (0..self.bits).step_by(width as usize) {
            if bits >> shift & ones(width - 1) > ones(width - 1) & !ones(fraction) {
                bits |= ones(width) << shift;
            }
        }
        bits
    }
}

/// For each row, three words of each kind.
pub fn rows() -> Vec<u64> {
    let of_kind = |row, kind: &Kind| [0, 1, 2].map(|position| kind.operand(row, position));
    (0..ROWS).flat_map(|row| KINDS.iter().flat_map(move |kind| of_kind(row, kind))).collect()
}
