pub mod driver;
#[doc(hidden)]
pub mod libdevice;
pub mod ptxas;
