//! Streams, events and graphs. All work is done when its call returns, so only time is kept.

use crate::*;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

thread_local! {
    /// Made-up nanoseconds. CubeCL drives each device from one thread.
    static CLOCK: Cell<u64> = const { Cell::new(0) };
}

pub fn pass_time(nanoseconds: u64) {
    CLOCK.set(CLOCK.get() + nanoseconds);
}

/// A handle with nothing behind it. 1 and 2 name CUDA's default streams.
fn handle() -> Result<usize, Status> {
    static NEXT: AtomicUsize = AtomicUsize::new(16);
    Ok(NEXT.fetch_add(16, Ordering::Relaxed))
}

type Event = *mut AtomicU64;

/// # Safety
/// Both events are alive.
unsafe fn milliseconds(start: Event, end: Event) -> f32 {
    // SAFETY: the caller's promise.
    let [start, end] = [start, end].map(|event| unsafe { &*event }.load(Ordering::Relaxed));
    (end as f64 - start as f64) as f32 / 1e6
}

answering! {
    fn cuStreamCreate() -> usize { handle() }
    fn cuStreamCreateWithPriority() -> usize { handle() }
    fn cuGraphInstantiateWithFlags() -> usize { handle() }
    fn cuEventCreate() -> Event { Ok(Box::into_raw(Box::default())) }
    fn cuEventElapsedTime(start: Event, end: Event) -> f32 {
        // SAFETY: the driver API requires live events.
        Ok(unsafe { milliseconds(start, end) })
    }
    fn cuEventElapsedTime_v2(start: Event, end: Event) -> f32 {
        // SAFETY: the driver API requires live events.
        Ok(unsafe { milliseconds(start, end) })
    }
}

succeeding!(
    cuStreamSynchronize cuStreamWaitEvent cuStreamQuery cuStreamDestroy_v2
    cuEventSynchronize cuEventQuery
    cuStreamBeginCapture_v2 cuGraphUpload cuGraphLaunch cuGraphDestroy cuGraphExecDestroy
);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuEventRecord(event: Event, _stream: usize) -> Status {
    // A window without a launch must still have a length.
    pass_time(1000);
    // SAFETY: the driver API requires a live event.
    unsafe { &*event }.store(CLOCK.get(), Ordering::Relaxed);
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuEventDestroy_v2(event: Event) -> Status {
    // SAFETY: it came from `cuEventCreate`, and is destroyed once.
    drop(unsafe { Box::from_raw(event) });
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuCtxGetStreamPriorityRange(
    least: *mut i32,
    greatest: *mut i32,
) -> Status {
    // SAFETY: the driver API requires valid or null out-parameters.
    unsafe { (answer(least, Ok(0)), answer(greatest, Ok(-5))) };
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuStreamEndCapture(_stream: usize, graph: *mut usize) -> Status {
    // SAFETY: the driver API requires a valid out-parameter.
    unsafe { answer(graph, handle()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGraphGetNodes(
    _graph: usize,
    _nodes: usize,
    count: *mut usize,
) -> Status {
    // SAFETY: the driver API requires a valid out-parameter.
    unsafe { answer(count, Ok(0)) }
}
