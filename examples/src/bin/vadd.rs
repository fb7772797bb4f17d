//! Adds two vectors on the GPU.

use cubecl::prelude::*;

#[cube(launch)]
fn vadd(a: &[f32], b: &[f32], sum: &mut [f32]) {
    sum[ABSOLUTE_POS] = a[ABSOLUTE_POS] + b[ABSOLUTE_POS];
}

fn main() {
    let _kernels = frozen_kernels::install(); // the only change to the program

    let client = cubecl::Device::default().client();
    let a = client.create_from_slice(f32::as_bytes(&[1.0, 2.0, 3.0, 4.0]));
    let b = client.create_from_slice(f32::as_bytes(&[10.0, 20.0, 30.0, 40.0]));
    let sum = client.empty(4 * size_of::<f32>());
    // SAFETY: each buffer holds four elements.
    let [a, b, out] = [a, b, sum.clone()].map(|h| unsafe { BufferArg::from_raw_parts(h, 4) });
    vadd::launch(&client, CubeCount::Static(1, 1, 1), CubeDim::new_1d(4), a, b, out);
    println!("{:?}", f32::from_bytes(&client.read_one(sum).expect("the kernel ran")));
}
