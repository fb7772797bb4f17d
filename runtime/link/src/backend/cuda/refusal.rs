//! Why a driver does not load a cubin. The cubin is not always to blame.

use std::ffi::c_int;
use std::fmt;

const OUT_OF_MEMORY: c_int = 2;
/// The values of `CUresult` that a faulty kernel or card leaves behind, and that every later call
/// in the process returns: an uncorrectable memory error, an illegal address, a timeout, a failed
/// assertion, five hardware exceptions, and a failed launch.
const LASTING: [c_int; 10] = [214, 700, 702, 710, 714, 715, 716, 717, 718, 719];
const ILLEGAL_ADDRESS: c_int = 700;

#[derive(Debug, Clone, Copy)]
pub enum Refusal {
    NoDriver,
    NoEntryPoint,
    /// A `CUresult`.
    Status(c_int),
}

impl Refusal {
    /// The likely cause, and the next step.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Status(OUT_OF_MEMORY) => {
                "The card has no memory left. Free some, or end other programs that use it"
            }
            Self::Status(ILLEGAL_ADDRESS) => {
                "An earlier kernel used an illegal address, after which every call fails. Find that \
                 kernel with CUDA_LAUNCH_BLOCKING=1"
            }
            Self::Status(status) if LASTING.contains(&status) => {
                "An earlier kernel or the card has failed, after which every call does. Find the \
                 cause with CUDA_LAUNCH_BLOCKING=1"
            }
            _ => "Freeze with another ptxas, or set FROZEN_KERNELS_MACHINE_CODE=off",
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDriver => f.write_str("there is no driver"),
            Self::NoEntryPoint => f.write_str("it names no entry point"),
            Self::Status(status) => write!(f, "error {status}"),
        }
    }
}
