//! A library that holds CubeCL, for another program to load.

mod offset;

#[unsafe(no_mangle)]
pub extern "C" fn run() {
    offset::run();
}
