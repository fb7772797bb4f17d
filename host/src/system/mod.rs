//! Files and children that other processes must not be left with.

#[doc(hidden)]
pub mod age;
#[doc(hidden)]
pub mod lifeline;
#[doc(hidden)]
pub mod lock;
#[doc(hidden)]
pub mod ownership;
#[doc(hidden)]
pub mod scratch;
#[doc(hidden)]
pub mod shared_file;
pub mod size_limit;
