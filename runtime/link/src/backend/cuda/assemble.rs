//! Turning the disk cache's PTX into cubins, in the background, where the machine has `ptxas`.
//!
//! The exit does not wait for it. A later run takes up the entries that it finds without a cubin.

use crate::system::{lock, threads};
use frozen_kernels_bundle::{Blob, Code, Device, Effort, Kernel, Key, Kind, Platform};
use frozen_kernels_host::cache::{Cache, Shelf};
use frozen_kernels_host::ptxas::Ptxas;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// How long the exit waits for `ptxas` to be killed and its files removed.
const CLEAN_UP: Duration = Duration::from_millis(20);

struct Job {
    shelf: Shelf,
    key: Key,
    device: Device,
}

/// A queue with one thread behind it, started by the first job.
pub struct Assembler {
    cache: Arc<Cache>,
    /// The queue, and a channel that closes when the thread ends.
    running: Mutex<Option<(Sender<Job>, Receiver<()>)>>,
    stop: Arc<AtomicBool>,
}

impl Assembler {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self { cache, running: Mutex::default(), stop: Arc::default() }
    }

    pub fn enqueue(&self, shelf: Shelf, key: Key, device: Device) {
        if self.stop.load(Ordering::Relaxed) {
            return;
        }
        let mut running = lock(&self.running);
        let (queue, _) = running.get_or_insert_with(|| {
            let ((queue, jobs), (alive, ended)) = (mpsc::channel(), mpsc::channel());
            let (cache, stop) = (self.cache.clone(), self.stop.clone());
            threads::spawn("frozen-ptxas", move || {
                let _alive = alive;
                work(&cache, jobs, &stop);
            });
            (queue, ended)
        });
        // The queue is closed where there is no ptxas.
        let _ = queue.send(Job { shelf, key, device });
    }

    /// Abandons the work.
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
        if let Some((queue, ended)) = lock(&self.running).take() {
            drop(queue);
            let _ = ended.recv_timeout(CLEAN_UP);
        }
    }
}

fn work(cache: &Cache, jobs: Receiver<Job>, stop: &AtomicBool) {
    threads::yield_to_others();
    let Some(ptxas) = Ptxas::find() else { return };
    cache.sweep_scratch();
    for job in jobs.iter().take_while(|_| !stop.load(Ordering::Relaxed)) {
        upgrade(cache, &ptxas, &job, stop);
    }
}

/// On any failure the entry keeps its PTX, which still works.
fn upgrade(cache: &Cache, ptxas: &Ptxas, job: &Job, stop: &AtomicBool) -> Option<()> {
    let Job { shelf, key, device } = job;
    let is_useful =
        device.loads(&Code { blob: (), oldest_driver: Some(ptxas.version().oldest_driver()) });
    let entry = cache.kernel(shelf, *key).filter(|_| is_useful)?;
    let kernel = entry.whole_kernel(&entry.find(Kind::KERNEL, *key).next()?).ok()?;
    if kernel.machine.is_some() {
        return None;
    }
    let ptx = kernel.portable.blob.decompress().ok()?;
    let cubin = ptxas.assemble(&ptx, &cache.scratch().ok()?, stop).ok()?;
    let blob = Blob::compress(&cubin.image, Effort::Fast).ok()?;
    let machine = Some(Code { blob, oldest_driver: Some(cubin.oldest_driver) });
    let mut manifest = shelf.manifest.clone();
    if let Platform::Cuda(platform) = &mut manifest.platform {
        platform.ptxas = platform.ptxas.max(Some(ptxas.version()));
    }
    let kernel = Kernel { machine, resources: Some(cubin.resources), ..kernel };
    cache.put_kernel(&cache.shelf(manifest).with_libdevice(shelf.libdevice()), *key, kernel).ok()
}
