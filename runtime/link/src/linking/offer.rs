//! Offering: putting placeholders into CubeCL's store, for the kernels that a source has.

use super::fill::Filler;
use super::routes::Route;
use super::sources::RouteSources;
use crate::adapter::Placeholder;
use crate::context::Context;
use crate::find::MANY_KERNELS;
use frozen_kernels_bundle::{BlobRef, Kernel, Key, Kind, limits};
use std::sync::Arc;

pub struct Offers {
    pub context: Arc<Context>,
    pub filler: Arc<Filler>,
}

impl Offers {
    /// Offers one kernel wherever a source has it. The cost does not depend on the sources' size.
    pub fn offer(&self, routes: &[Route], key: Key) {
        for route in routes {
            let source = self.context.sources.of(route);
            let is_held = source.has(key);
            // In strict mode a placeholder is also the trap that keeps CubeCL from compiling.
            let is_trap = self.context.strict.is_some() && !source.lists(Kind::REJECTED, key);
            if is_held || is_trap || route.is_shared() {
                self.plant(route, key, &source);
            }
            if !is_held {
                route.backend.before_compiling(&route.table);
            }
        }
    }

    /// Offers every kernel of every source, and says so, unless they are many.
    pub fn offer_all(&self) -> bool {
        self.context.sources.look_for_partitions();
        let routes = self.context.sources.routes();
        let sources = Vec::from_iter(routes.iter().map(|route| self.context.sources.of(route)));
        let listed = |source: &RouteSources| Vec::from_iter(source.keys().take(MANY_KERNELS + 1));
        let keys = Vec::from_iter(sources.iter().map(listed));
        if keys.iter().map(Vec::len).sum::<usize>() > MANY_KERNELS {
            return false;
        }
        for ((route, source), keys) in routes.iter().zip(&sources).zip(keys) {
            keys.into_iter().for_each(|key| self.plant(route, key, source));
        }
        true
    }

    /// Puts a placeholder under the kernel's key, unless something is there.
    fn plant(&self, route: &Route, key: Key, source: &RouteSources) {
        let namespace = &route.table.namespace;
        let store = self.context.routes.tables.to_fill(namespace);
        let stored_key = route.backend.codec().key(&route.table, key);
        let (filler, owned) = (self.filler.clone(), route.clone());
        if route.is_shared() {
            let fill = move |out: &mut [u8]| filler.fill_guard(&owned, key, out);
            store.guard(namespace, &stored_key, Placeholder::new(room(route, key, source), fill));
        } else if !store.holds(namespace, &stored_key) {
            let fill = move |out: &mut [u8]| filler.fill(&owned, key, out);
            store.offer(namespace, &stored_key, Placeholder::new(room(route, key, source), fill));
        }
    }
}

/// Enough for any image of the kernel.
fn room(route: &Route, key: Key, source: &RouteSources) -> usize {
    let codec = route.backend.codec();
    let room_for = |Kernel { launch, portable, machine, .. }: Kernel<BlobRef>| {
        let largest = portable.blob.len.max(machine.map_or(0, |code| code.blob.len));
        codec.room(launch.len(), limits::IMAGE.max.min(largest.into()) as usize)
    };
    source.records(key).map(room_for).max().unwrap_or(codec.room(0, 0))
}
