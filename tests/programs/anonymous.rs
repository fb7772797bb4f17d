//! A program that is linked without a build id.

mod offset;

fn main() {
    offset::run();
}
