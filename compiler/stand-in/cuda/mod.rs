//! The CUDA stand-in as the tool sees it: the library, the cards that it answers as, and its versions.

pub mod calls;
pub mod cards;
pub mod catalog;

/// The fastest build of `libcuda.so` that this CPU can run. It is empty on another system than Linux.
pub fn library() -> &'static [u8] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let has_vectors = has!("avx2") && has!("fma") && has!("f16c");
        if has_vectors && has!("bmi1") && has!("bmi2") && has!("popcnt") {
            return include_bytes!(concat!(env!("OUT_DIR"), "/vector.so"));
        }
    }
    include_bytes!(concat!(env!("OUT_DIR"), "/plain.so"))
}
