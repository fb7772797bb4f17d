pub mod devices;
pub mod driver_files;
