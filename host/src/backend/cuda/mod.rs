pub mod driver;
pub mod libdevice;
pub mod ptxas;
