//! A kernel that calls a function which a rebuild can change: `FIXTURE_EDITED` stands for the edit.

use cubecl::prelude::*;

const OFFSET: u32 = if option_env!("FIXTURE_EDITED").is_some() { 200 } else { 100 };

#[cube]
fn shifted(value: u32) -> u32 {
    value + OFFSET
}

#[cube(launch)]
fn offset(out: &mut [u32]) {
    out[ABSOLUTE_POS] = shifted(UNIT_POS);
}

pub fn run() {
    let _kernels = frozen_kernels::install();
    let client = cubecl::Device::default().client();
    let out = client.empty(8);
    // SAFETY: the buffer holds two elements.
    let buffer = unsafe { BufferArg::from_raw_parts(out.clone(), 2) };
    offset::launch(&client, CubeCount::Static(1, 1, 1), CubeDim::new_1d(2), buffer);
    println!("{:?}", u32::from_bytes(&client.read_one(out).unwrap()));
}
