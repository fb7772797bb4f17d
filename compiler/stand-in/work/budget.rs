//! How much may be executed. It is counted and never timed, so every machine stops at one place.

use super::spans::Spans;
use crate::protocol::Factors;
use crate::ptx::{Allowance, Span};

/// A few seconds on two cores, and about what lavapipe does in one.
const WORK: Share = Share { total: 1 << 30, small: 1 << 20 };
/// The work of a factor of zero, which is enough for a self-test.
const BRIEF_WORK: Share = Share { total: 1 << 24, ..WORK };
const BYTES: Share = Share { total: 512 << 20, small: 1 << 20 };
/// Shapes and strides arrive as uploads of this size, and are kept whatever the budget.
const ALWAYS_KEPT: u64 = 16 << 10;

/// An amount of which the last eighth goes only in small portions, so that a self-test or a
/// counter still gets its turn after a large job.
#[derive(Clone, Copy)]
struct Share {
    total: u64,
    small: u64,
}

impl Share {
    fn times(self, factor: u64) -> Self {
        Self { total: self.total.saturating_mul(factor), ..self }
    }

    /// The most that one launch or upload may take.
    fn portion(self, spent: u64) -> u64 {
        let left = self.total.saturating_sub(spent);
        left.saturating_sub(self.total / 8).max(left.min(self.small))
    }
}

pub struct Budget {
    work: Share,
    bytes: Share,
    pub work_spent: u64,
    /// The device memory that has been written, and so takes room on the host.
    resident: Spans<()>,
    resident_bytes: u64,
}

impl Budget {
    pub fn new(factors: Factors) -> Self {
        let work = if factors.work == 0 { BRIEF_WORK } else { WORK.times(factors.work) };
        let bytes = BYTES.times(factors.memory);
        Self { work, bytes, work_spent: 0, resident: Spans::default(), resident_bytes: 0 }
    }

    /// For launches that will not run: only what a program may want to read back is kept.
    pub fn for_uploads_alone() -> Self {
        Self {
            work: WORK.times(0),
            bytes: Share { total: 128 << 20, small: 8 << 20 },
            ..Self::new(Factors { work: 0, memory: 0 })
        }
    }

    /// A launch mostly writes where memory has been written before, which takes no more room. So
    /// its bytes are held against the whole, while any of that is left.
    pub fn allowance(&self) -> Allowance {
        let portion = self.bytes.portion(self.resident_bytes);
        let bytes = if portion > self.bytes.small { self.bytes.total } else { portion };
        Allowance { work: self.work.portion(self.work_spent), bytes }
    }

    /// Takes room for an upload or a copy, and says whether there was any.
    pub fn admit(&mut self, span: Span) -> bool {
        let is_for_nothing = self.work.total == 0 && span.len() >= self.bytes.small;
        let fits = self.new_bytes(span) <= self.bytes.portion(self.resident_bytes).max(ALWAYS_KEPT);
        if fits && !is_for_nothing {
            self.occupy(span);
        }
        fits && !is_for_nothing
    }

    fn new_bytes(&self, span: Span) -> u64 {
        span.len() - self.resident.bytes(span, |()| true)
    }

    pub fn occupy(&mut self, span: Span) {
        let new_bytes = self.new_bytes(span);
        if new_bytes > 0 {
            self.resident_bytes += new_bytes;
            self.resident.insert(span, ());
        }
    }

    pub fn release(&mut self, span: Span) {
        self.resident_bytes -= span.len() - self.new_bytes(span);
        self.resident.remove(span);
    }
}
