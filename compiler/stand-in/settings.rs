//! This process's settings and journal.

use crate::protocol::{Event, Settings};
use std::sync::LazyLock;

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings::read(std::env::var_os));

/// Adds an event to the journal, if one is kept.
pub fn note(event: Event) {
    if let Some(journal) = &SETTINGS.journal {
        event.append_to(journal);
    }
}
