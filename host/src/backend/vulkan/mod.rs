pub mod devices;
pub mod driver_files;
pub mod options;
