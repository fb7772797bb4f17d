//! An entry point of a module, prepared when it is first executed.

use crate::protocol::{Event, KernelFault};
use crate::ptx::{Fault, Kernel};
use crate::settings::note;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once, OnceLock};

pub struct Code {
    pub name: String,
    /// `None` for a cubin whose PTX nobody has handed over.
    pub ptx: Option<Arc<str>>,
    kernel: OnceLock<Option<Kernel>>,
    reported: Once,
}

/// Runs part of the executor. A bug in it must cost a launch, not the program.
pub fn contained<T>(work: impl FnOnce() -> T) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| Fault::new(1, "a bug in freeze-kernels"))
}

impl Code {
    pub fn new(name: String, ptx: Option<Arc<str>>) -> Self {
        Self { name, ptx, kernel: OnceLock::new(), reported: Once::new() }
    }

    pub fn kernel(&self) -> Option<&Kernel> {
        let prepare = || {
            let ptx = self.ptx.as_ref()?;
            let kernel = contained(|| Kernel::new(ptx, &self.name)).flatten();
            kernel.inspect_err(|fault| self.report(fault)).ok()
        };
        self.kernel.get_or_init(prepare).as_ref()
    }

    /// Puts the kernel's first fault into the journal, with the text of its line.
    pub fn report(&self, Fault { line, what }: &Fault) {
        self.reported.call_once(|| {
            let index = (*line as usize).saturating_sub(1);
            let text = self.ptx.as_ref().and_then(|ptx| ptx.lines().nth(index)).unwrap_or_default();
            let text = Vec::from_iter(text.split_whitespace()).join(" ");
            let (kernel, what, text) =
                (self.name.clone(), what.to_string(), format!("{text:.160}"));
            note(Event::Fault(KernelFault { kernel, line: *line, what, text }));
        });
    }
}
