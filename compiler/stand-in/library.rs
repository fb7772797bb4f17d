//! The stand-in driver: a `libcuda.so` that answers as any card, and runs its kernels on the CPU.
//!
//! `freeze-kernels` builds it without dependencies and sets its variables. Imports run from
//! [`driver`] through [`work`] to [`ptx`].

mod driver;
#[allow(dead_code, reason = "the tool uses the other half")]
mod protocol;
mod ptx;
// A library of its own. It stands here to be linted.
#[cfg(test)]
mod radv_front;
mod settings;
mod work;
