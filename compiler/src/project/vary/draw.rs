//! Seeded draws of points. They are hashes, so that no release of another crate changes a bundle.

use super::axis::Vary;
use super::space::{Point, Space, landmarks};
use frozen_kernels_bundle::Key;

pub struct Dice {
    seed: Key,
    throws: u64,
}

impl Dice {
    pub fn new(seed: &str) -> Self {
        Self { seed: Key::of(&seed), throws: 0 }
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.throws += 1;
        (u128::from(Key::of(&(self.seed, self.throws))) % u128::from(bound)) as u64
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len() as u64) as usize]
    }

    pub fn point(&mut self, space: &Space) -> Point {
        Point(space.axes.iter().map(|axis| self.place(axis)).collect())
    }

    /// A point that differs from `point` on one axis.
    pub fn neighbour(&mut self, space: &Space, point: &Point) -> Point {
        let n = self.below(space.axes.len() as u64) as usize;
        let (axis, place) = (&space.axes[n], point.0[n]);
        let step = 1 << self.below(8);
        let moved = match self.below(4) {
            0 => place.saturating_sub(step),
            1 => (place + step).min(axis.len() - 1),
            2 => *self.pick(&landmarks(axis)),
            _ => self.place(axis),
        };
        point.with(n, moved)
    }

    /// Even draws alone would seldom give a small size, or a round one.
    fn place(&mut self, axis: &Vary) -> u64 {
        let (len, Some(low)) = (axis.len(), axis.low()) else { return self.below(axis.len()) };
        let magnitude = 2 << self.below(u64::from(len.ilog2()) + 1);
        let bound = *self.pick(&[len, len.min(magnitude)]);
        let place = self.below(bound);
        let twos = *self.pick(&[0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6]);
        let rounded = (i128::from(low) + i128::from(place)) >> twos << twos;
        axis.place_of_number(rounded).unwrap_or(place)
    }
}
