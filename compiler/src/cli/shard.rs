//! `--shard`: the part of a freeze that one job of a CI matrix takes.

use crate::backend::Target;
use crate::project::Workload;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shard {
    /// The place of this part, counted from 0.
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse::<u16>().ok().map(usize::from);
        match text.split_once('/').and_then(|(nth, count)| number(nth).zip(number(count))) {
            Some((nth, count)) if (1..=count).contains(&nth) => Ok(Self { index: nth - 1, count }),
            _ => Err("write I/N with I from 1 to N, such as 2/4"),
        }
    }
}

impl Shard {
    /// The targets are dealt out first, since they share no code. Several shards that get one target
    /// split its workloads.
    pub fn of(
        self,
        targets: Vec<Target>,
        workloads: Vec<Workload>,
    ) -> (Vec<Target>, Vec<Workload>) {
        let Self { index, count } = self;
        if count <= targets.len() {
            return (self.deal(targets), workloads);
        }
        let target = index % targets.len();
        let among_peers =
            Self { index: index / targets.len(), count: (count - target).div_ceil(targets.len()) };
        let (plain, varied): (Vec<_>, _) = workloads.into_iter().partition(|it| it.vary.is_empty());
        let mut ours = among_peers.deal(plain);
        ours.extend(varied.into_iter().filter_map(|workload| among_peers.cut(workload)));
        (vec![targets[target].clone()], ours)
    }

    fn deal<T>(self, items: Vec<T>) -> Vec<T> {
        items.into_iter().skip(self.index).step_by(self.count).collect()
    }

    /// Takes one stretch of the longest range, since neighbours share kernels.
    fn cut(self, mut workload: Workload) -> Option<Workload> {
        let longest = workload.vary.iter_mut().max_by_key(|range| range.len())?;
        let border =
            |nth: usize| (u128::from(longest.len()) * nth as u128 / self.count as u128) as u64;
        *longest = longest.part(border(self.index)..border(self.index + 1))?;
        Some(workload)
    }
}
