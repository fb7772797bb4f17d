//! Telling the program of each miss and each tuning, with its time and the program's own labels.

use crate::system::{contained, lock};
use frozen_kernels_bundle::Key;
use frozen_kernels_host::event::{Event, Work};
use frozen_kernels_host::report::Miss;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

type Callback = dyn Fn(&Event) + Send + Sync;

/// The program's callback. A panic in it is contained.
pub struct Listener(AssertUnwindSafe<Arc<Callback>>);

impl Listener {
    pub fn new(callback: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self(AssertUnwindSafe(Arc::new(callback)))
    }
}

impl Clone for Listener {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(self.0.clone()))
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Listener")
    }
}

pub struct Events {
    listener: Listener,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    labels: BTreeMap<u64, Arc<str>>,
    labels_given: u64,
    /// When each kernel was first launched, and under which labels.
    launched: HashMap<Key, (Instant, Vec<Arc<str>>)>,
    benchmarks: Benchmarks,
    undelivered: Vec<Event>,
    /// Those that still lack their time.
    tunings: Vec<Work>,
}

/// The benchmarks since the last tuning result.
#[derive(Default)]
struct Benchmarks {
    /// The time of the last launch, if it was a benchmark's.
    last: Option<Instant>,
    took: Duration,
    labels: Option<Vec<Arc<str>>>,
}

fn texts(labels: &[Arc<str>]) -> Vec<String> {
    labels.iter().map(ToString::to_string).collect()
}

impl Events {
    pub fn new(listener: Listener) -> Self {
        Self { listener, state: Mutex::default() }
    }

    /// Adds a label, and returns the number that removes it.
    pub fn add_label(&self, text: String) -> u64 {
        let mut state = lock(&self.state);
        state.labels_given += 1;
        let number = state.labels_given;
        state.labels.insert(number, text.into());
        number
    }

    pub fn remove_label(&self, number: u64) {
        lock(&self.state).labels.remove(&number);
    }

    /// Called for every launch, with the keys that have been launched since the last call.
    pub fn launched(&self, keys: &[Key], is_benchmark: bool) {
        let State { labels, launched, benchmarks, .. } = &mut *lock(&self.state);
        let (now, alive) = (Instant::now(), || Vec::from_iter(labels.values().cloned()));
        for &key in keys {
            launched.entry(key).or_insert_with(|| (now, alive()));
        }
        benchmarks.took += benchmarks.last.map_or(Duration::ZERO, |last| now - last);
        benchmarks.last = is_benchmark.then_some(now);
        if is_benchmark {
            benchmarks.labels.get_or_insert_with(alive);
        }
    }

    pub fn missed(&self, key: Key, miss: Miss) {
        let mut state = lock(&self.state);
        let (took, labels) = match state.launched.get(&key) {
            Some((at, labels)) => (at.elapsed(), texts(labels)),
            None => Default::default(),
        };
        state.undelivered.push(Event::new(Work::Miss(miss), took, labels));
    }

    pub fn tuned(&self, table: &str, winner: Option<String>) {
        lock(&self.state).tunings.push(Work::Tuning { table: table.to_owned(), winner });
    }

    /// Calls the listener. The caller holds no lock, so the listener may call back in.
    pub fn deliver(&self) {
        let events = lock(&self.state).take_events();
        for event in events {
            contained(|| (self.listener.0)(&event));
        }
    }
}

impl State {
    fn take_events(&mut self) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.undelivered);
        if let Some(each) = self.benchmarks.took.checked_div(self.tunings.len() as u32) {
            let labels = texts(&self.benchmarks.labels.take().unwrap_or_default());
            events
                .extend(self.tunings.drain(..).map(|work| Event::new(work, each, labels.clone())));
            self.benchmarks.took = Duration::ZERO;
        }
        events
    }
}
