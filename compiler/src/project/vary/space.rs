//! The points of a workload's ranges.

use super::axis::{MAX_VALUES, Vary};
use super::values::Values;
use crate::Error;

const MAX_AXES: usize = 8;

/// One combination: a place on each axis.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point(pub Vec<u64>);

/// All combinations of a workload's values. A workload without a range has one point.
pub struct Space<'a> {
    pub axes: &'a [Vary],
    len: u64,
}

impl<'a> Space<'a> {
    pub fn new(axes: &'a [Vary]) -> Result<Self, Error> {
        let refuse = |why: String| Err(Error::Usage(why));
        if axes.len() > MAX_AXES {
            return refuse(format!("a workload can vary {MAX_AXES} names. Split it into several"));
        }
        let is_repeated = |axis: &&Vary| axes.iter().filter(|it| it.name == axis.name).count() > 1;
        if let Some(Vary { name, .. }) = axes.iter().find(is_repeated) {
            return refuse(format!("{name} is varied twice. Give it one range or list"));
        }
        match axes.iter().map(Vary::len).fold(1, u64::saturating_mul) {
            len @ ..=MAX_VALUES => Ok(Self { axes, len }),
            _ => refuse("the ranges together have more than 10^15 values. Narrow them".into()),
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn values(&self, point: &Point) -> Values {
        let places = self.axes.iter().zip(&point.0);
        Values(places.map(|(axis, &place)| (axis.name.clone(), axis.value(place))).collect())
    }

    /// The point that has these values, unless they lie outside the space.
    pub fn point(&self, values: &Values) -> Option<Point> {
        let places = self.axes.iter().map(|axis| axis.place_of(values.0.get(&axis.name)?));
        places.collect::<Option<_>>().map(Point)
    }

    pub fn all(&self) -> impl Iterator<Item = Point> {
        (0..self.len).map(|mut rest| {
            let place = |axis: &Vary| {
                let place = rest % axis.len();
                rest /= axis.len();
                place
            };
            Point(self.axes.iter().map(place).collect())
        })
    }

    /// The corners, and then each axis's landmarks with all others at their least and their most.
    pub fn landmarks(&self) -> Vec<Point> {
        let corner = |bits: u32| {
            let axes = self.axes.iter().enumerate();
            Point(axes.map(|(n, axis)| u64::from(bits >> n & 1) * (axis.len() - 1)).collect())
        };
        let mut points = Vec::from_iter((0..1 << self.axes.len()).map(corner));
        for base in [corner(0), corner(u32::MAX)] {
            for (n, axis) in self.axes.iter().enumerate() {
                points.extend(landmarks(axis).into_iter().map(|place| base.with(n, place)));
            }
        }
        points
    }
}

impl Point {
    pub fn with(&self, axis: usize, place: u64) -> Self {
        let mut moved = self.clone();
        moved.0[axis] = place;
        moved
    }
}

/// The places where kernels tend to change. A size's magnitude picks the tiles, and the power of two
/// that divides it picks the width of vectors and the bounds checks.
pub fn landmarks(axis: &Vary) -> Vec<u64> {
    const FINEST_DIVISOR: u32 = 8;
    let Some(low) = axis.low().map(i128::from) else { return (0..axis.len()).collect() };
    let high = low + i128::from(axis.len()) - 1;
    let powers = (0..63).map(|exponent| 1 << exponent).filter(|power| (low..=high).contains(power));
    let mut numbers = vec![low, high, low + 1, high - 1];
    for anchor in [low].into_iter().chain(powers) {
        // The first number from here on that `2^twos` divides, and no higher power.
        let with_divisor = |twos: u32| anchor + ((1 << twos) - anchor).rem_euclid(2 << twos);
        numbers.extend([anchor, anchor - 1]);
        numbers.extend((0..=FINEST_DIVISOR).map(with_divisor));
    }
    numbers.into_iter().filter_map(|number| axis.place_of_number(number)).collect()
}
