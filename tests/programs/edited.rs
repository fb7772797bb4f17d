//! A program that the tests rebuild with a changed function.

mod offset;

fn main() {
    offset::run();
}
