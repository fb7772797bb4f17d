//! The frozen kernel that is most like one that missed.

use crate::find::Bundles;
use crate::matching;
use frozen_kernels_bundle::{Device, Entry, Kind, Parameter};
use frozen_kernels_host::report::Nearest;
use std::collections::HashMap;

const MAX_DIFFERENCES: usize = 6;

/// The frozen kernels by name, each as its bundle's position and its entry.
pub struct Names(HashMap<String, Vec<(usize, Entry)>>);

impl Names {
    /// Reads every kernel's record, so it is made only after a miss.
    pub fn read(bundles: &Bundles) -> Self {
        let mut names = HashMap::<_, Vec<_>>::new();
        for (position, shipped) in bundles.shipped.iter().enumerate() {
            let Ok(bundle) = &shipped.bundle else { continue };
            for entry in bundle.entries(Kind::KERNEL) {
                if let Ok(kernel) = bundle.kernel(&entry) {
                    names.entry(kernel.name).or_default().push((position, entry));
                }
            }
        }
        Self(names)
    }

    /// The kernel of that name for `device` that differs in the fewest values.
    pub fn nearest(
        &self,
        bundles: &Bundles,
        device: &Device,
        name: &str,
        now: &[Parameter],
    ) -> Option<Nearest> {
        let now: HashMap<_, _> =
            now.iter().map(|Parameter(path, value)| (&**path, &**value)).collect();
        let namesakes = self.0.get(name)?.iter().filter_map(|(position, entry)| {
            let fit = matching::fit(&bundles.shipped[*position], device).ok()?;
            fit.bundle.kernel(entry).ok().filter(|_| fit.serves(entry))
        });
        let mut nearest = Nearest::default();
        nearest.kernel = name.to_owned();
        nearest.differences =
            namesakes.map(|k| differences(&k.parameters, &now)).min_by_key(Vec::len)?;
        nearest.differences.truncate(MAX_DIFFERENCES);
        Some(nearest)
    }
}

/// Empty where the values of either side are unknown.
fn differences(frozen: &[Parameter], now: &HashMap<&str, &str>) -> Vec<String> {
    let differs = |Parameter(path, was): &Parameter| {
        let is = now.get(&**path).copied().unwrap_or("absent");
        (is != was).then(|| format!("{path}: {was}, now {is}"))
    };
    frozen.iter().filter(|_| !now.is_empty()).filter_map(differs).collect()
}
