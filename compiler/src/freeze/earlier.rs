//! Starting a lane with what the bundle that is appended to holds for its card.

use super::home::Home;
use crate::backend::Finished;
use crate::backend::cuda::as_recorded_on;
use crate::compile::Modules;
use crate::executable::Build;
use crate::lane::Lane;
use crate::{Error, FreezeOptions, Target, Workload};
use frozen_kernels_bundle::matching::Fit;
use frozen_kernels_bundle::{Bundle, EXTENSION, Kernel, Kind, Manifest, slug};
use frozen_kernels_host::find;
use std::collections::BTreeSet;
use std::time::Duration;

/// The bundle of `target` that is to be appended to, if it is that of the program's own build. One
/// that cannot be read is reported when it is appended to.
pub fn bundle(target: &Target, workloads: &[Workload], options: &FreezeOptions) -> Option<Bundle> {
    let program =
        crate::executable::locate(&workloads.first().filter(|_| options.append)?.program).ok()?;
    let file =
        Home::of(&program, options).path().join(format!("{}.{EXTENSION}", slug(target.name())));
    let bundle = find::in_place(&file).ok()?.pop()?.bundle.ok()?;
    Build::of(&program).ok()?.check(bundle.manifest()).ok().map(|()| bundle)
}

/// The lane's runs then compile none of these kernels, and `ptxas` assembles none.
pub fn give(bundle: &Bundle, lane: &mut Lane, modules: &Modules) -> Result<(), Error> {
    let earlier = bundle.manifest();
    let Some(device) = lane.venue.machine().and_then(|it| as_recorded_on(it, &earlier.platform))
    else {
        return Ok(());
    };
    let Ok(fit) = Fit::of(bundle, &device) else { return Ok(()) };
    let manifest = Manifest::of(&device, earlier.build.clone(), &earlier.cubecl);

    let keys = BTreeSet::from_iter(bundle.entries(Kind::KERNEL).map(|entry| entry.key));
    let given = lane.given.entry(earlier.build.clone()).or_default();
    let kernels = keys.into_iter().filter_map(|key| {
        let kernel = fit.whole_kernel(key)?;
        given.insert(key);
        Some((key, set_machine_code_aside(kernel, modules)))
    });
    lane.spool.copy_in(manifest.clone(), kernels)?;

    let model = earlier.platform.same_model(&device);
    let tunings = bundle.entries(Kind::TUNING).filter(|entry| entry.cards.meets(model));
    let tunings = tunings.filter_map(|entry| Some((manifest.clone(), bundle.tuning(&entry).ok()?)));
    lane.earlier_winners = tunings.collect();
    lane.appends = true;
    Ok(())
}

/// A spool holds portable code, which the stand-in can execute.
fn set_machine_code_aside(mut kernel: Kernel, modules: &Modules) -> Kernel {
    let (machine, resources) = (kernel.machine.take(), kernel.resources.take());
    if machine.is_some() {
        let portable = kernel.portable.blob.clone();
        let (refusal, assembly_time) = (None, Duration::ZERO);
        modules.take_over(Finished { portable, machine, resources, refusal, assembly_time });
    }
    kernel
}
