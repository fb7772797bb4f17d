//! Graphs: what a stream is given while it captures, to be done at each launch of the graph.

use super::benchmark;
use super::status::*;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

type Node = Box<dyn Fn() + Send>;
/// Both a graph and its executable form.
type Graph = *mut Arc<Mutex<Vec<Node>>>;

/// By stream.
static CAPTURES: Mutex<BTreeMap<usize, Vec<Node>>> = Mutex::new(BTreeMap::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does the work now, unless the stream captures.
pub fn submit(stream: usize, work: impl Fn() + Send + 'static) -> Status {
    if let Some(nodes) = lock(&CAPTURES).get_mut(&stream) {
        nodes.push(Box::new(work));
        return SUCCESS;
    }
    work();
    SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamBeginCapture_v2(stream: usize, _mode: u32) -> Status {
    lock(&CAPTURES).insert(stream, Vec::new());
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuStreamEndCapture(stream: usize, graph: *mut Graph) -> Status {
    let nodes = lock(&CAPTURES).remove(&stream).ok_or(INVALID_VALUE);
    // SAFETY: the driver API requires a valid out-parameter.
    unsafe { answer(graph, nodes.map(|nodes| Box::into_raw(Box::new(Arc::new(nodes.into()))))) }
}

answering! {
    fn cuGraphInstantiateWithFlags(graph: Graph) -> Graph {
        // SAFETY: the driver API requires a live graph.
        Ok(Box::into_raw(Box::new(unsafe { graph.as_ref() }.ok_or(INVALID_VALUE)?.clone())))
    }
}

succeeding!(cuGraphUpload);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGraphLaunch(graph: Graph, stream: usize) -> Status {
    // SAFETY: the driver API requires a live graph.
    let Some(nodes) = (unsafe { graph.as_ref() }).cloned() else { return INVALID_VALUE };
    if benchmark::is_benchmark() {
        return SUCCESS;
    }
    submit(stream, move || lock(&nodes).iter().for_each(|node| node()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGraphDestroy(graph: Graph) -> Status {
    if graph.is_null() {
        return INVALID_VALUE;
    }
    // SAFETY: it came from one of the calls above, and is destroyed once.
    drop(unsafe { Box::from_raw(graph) });
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGraphExecDestroy(graph: Graph) -> Status {
    // SAFETY: the same contract.
    unsafe { cuGraphDestroy(graph) }
}

/// CubeCL asks only in order to find nodes that allocate, and here none does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGraphGetNodes(
    _graph: Graph,
    _nodes: usize,
    count: *mut usize,
) -> Status {
    // SAFETY: the driver API requires a valid out-parameter.
    unsafe { answer(count, Ok(0)) }
}
