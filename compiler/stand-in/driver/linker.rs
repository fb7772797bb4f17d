//! The linker, through which CubeCL 0.12 has the driver assemble one module of PTX.
//!
//! Its result is the PTX itself, which counts as PTX when it is loaded. With a `ptxas` in the
//! settings it is a real cubin, as from a real driver.

use super::status::*;
use super::{image, module};
use crate::protocol::Event;
use crate::settings::{SETTINGS, note};
use std::ffi::{c_char, c_void};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

/// `CU_JIT_INPUT_PTX`.
const PTX: u32 = 1;

#[derive(Default)]
pub struct Link {
    ptx: Option<String>,
    /// The caller reads it until the link is destroyed.
    output: Vec<u8>,
}

impl Link {
    fn add(&mut self, kind: u32, data: &[u8]) -> Result<(), Status> {
        if kind != PTX || self.ptx.is_some() {
            note(Event::Lacks("cuLinkAddData_v2 for anything but one module of PTX".into()));
            return Err(NOT_SUPPORTED);
        }
        let text = String::from_utf8_lossy(data.strip_suffix(&[0]).unwrap_or(data));
        module::check_ptx(&text).inspect_err(module::refused)?;
        self.ptx = Some(text.into_owned());
        Ok(())
    }

    fn complete(&mut self) -> Result<&[u8], Status> {
        let ptx = self.ptx.as_deref().ok_or(INVALID_VALUE)?;
        self.output = match &SETTINGS.ptxas {
            None => [ptx.as_bytes(), &[0]].concat(),
            Some(ptxas) => {
                let cubin = assemble(ptxas, ptx).ok_or(INVALID_PTX).inspect_err(module::refused)?;
                module::note_ptx(ptx)?;
                module::expect(&cubin, ptx);
                cubin
            }
        };
        Ok(&self.output)
    }
}

fn assemble(ptxas: &Path, ptx: &str) -> Option<Vec<u8>> {
    let thread = format!("{:?}", std::thread::current().id());
    let cubin = std::env::temp_dir().join(format!("stand-in-{}-{thread}", std::process::id()));
    let mut command = Command::new(ptxas);
    command.arg(format!("-arch=sm_{}", image::target(ptx)?)).arg("-o").arg(&cubin).arg("-");
    let mut child = command.env_remove("LD_PRELOAD").stdin(Stdio::piped()).spawn().ok()?;
    let sent = child.stdin.take()?.write_all(ptx.as_bytes());
    let is_done = child.wait().is_ok_and(|status| status.success()) && sent.is_ok();
    let image = std::fs::read(&cubin).ok().filter(|_| is_done);
    let _ = std::fs::remove_file(cubin);
    image
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkCreate_v2(
    _option_count: u32,
    _options: *mut u32,
    _values: *mut *mut c_void,
    out: *mut *mut Link,
) -> Status {
    let link = module::machine().map(|_| Box::into_raw(Box::default()));
    // SAFETY: the driver API requires a valid out-parameter.
    unsafe { answer(out, link) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkAddData_v2(
    link: *mut Link,
    kind: u32,
    data: *const u8,
    len: usize,
    _name: *const c_char,
) -> Status {
    // SAFETY: the driver API requires a live link, and that many bytes.
    let (link, data) = unsafe { (&mut *link, std::slice::from_raw_parts(data, len)) };
    link.add(kind, data).err().unwrap_or(SUCCESS)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkComplete(
    link: *mut Link,
    image: *mut *const u8,
    len: *mut usize,
) -> Status {
    // SAFETY: the driver API requires a live link, and valid or null out-parameters.
    unsafe {
        let output = (*link).complete();
        answer(len, output.map(<[u8]>::len));
        answer(image, output.map(<[u8]>::as_ptr))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkDestroy(link: *mut Link) -> Status {
    // SAFETY: it came from `cuLinkCreate_v2`, and is destroyed once.
    drop(unsafe { Box::from_raw(link) });
    SUCCESS
}
