//! Keeping Burn's fusion thread in step with its device's thread.
//!
//! While the device's thread allocates a tensor, it holds one more reference to it. If Burn counts
//! them at that moment, it launches a form of the kernel that does not overwrite the tensor. The two
//! threads overlap only once 32 tasks have queued up, so a wait at each launch keeps them apart.

use cubecl_common::device::{DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl_common::device_handle::DeviceHandle;
use std::sync::Arc;

/// The bits of a type id that are left when `cubecl::Device` takes its runtime's tag out.
const UNTAGGED: u16 = 0x1f;

/// All services of one device share a thread and its queue, so an empty one gives access to them.
pub struct Bystander;

impl DeviceService for Bystander {
    fn init(_: DeviceId) -> Self {
        Self
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        Arc::new(())
    }
}

thread_local! {
    static QUEUE: Option<DeviceHandle<Bystander>> = device_in_front().map(DeviceHandle::new);
}

/// On a fusion thread, waits until the device's thread has done all that is queued. It does not wait
/// for the GPU. Other threads go on, since the device's thread may be waiting for them.
pub fn wait_for_device_thread() {
    let _ = QUEUE.try_with(|queue| queue.as_ref().map(|queue| queue.exclusive(|| ())));
}

/// The device that this thread feeds, if it is a fusion thread, named `DSU-<type>-<index>`.
fn device_in_front() -> Option<DeviceId> {
    let thread = std::thread::current();
    let (kind, index) = thread.name()?.strip_prefix("DSU-")?.split_once('-')?;
    Some(DeviceId::new(kind.parse::<u16>().ok()? & UNTAGGED, index.parse().ok()?))
}
