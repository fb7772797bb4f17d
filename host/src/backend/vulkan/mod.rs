pub mod devices;
pub mod driver_files;
#[doc(hidden)]
pub mod options;
