//! Made-up devices and content, and a reader that takes a bundle apart.

use frozen_kernels_bundle::*;

pub const PTX: &[u8] = b".version 8.0\n.target sm_86\n.entry vadd() { ret; }\n";
pub const CUBIN: &[u8] = b"\x7fELF made-up machine code";
pub const SPIRV: &[u8] = b"\x03\x02\x23\x07 made-up SPIR-V";
pub const PIPELINE: &[u8] = b"made-up pipeline";

pub fn blob(bytes: &[u8]) -> Blob {
    Blob::compress(bytes, Effort::Fast).unwrap()
}

pub fn a10g() -> cuda::Device {
    cuda::Device {
        arch: cuda::Arch::new(8, 6),
        card: cuda::Card::new("NVIDIA A10G", 80),
        compiler: cuda::Compiler::Llvm,
        driver: frozen_kernels_bundle::DriverVersion::new(12, 0),
    }
}

pub fn llvmpipe() -> vulkan::Device {
    vulkan::Device {
        name: "llvmpipe".into(),
        vendor: 0x10005,
        id: 0,
        properties: Some(vulkan::Properties([0xab; 8])),
        memory: None,
        driver: vulkan::Driver {
            family: vulkan::Family::Mesa,
            version: "Mesa 25.0.7".into(),
            uuid: [7; 16],
            cpu: Some(vulkan::Cpu { features: vec!["x86_64".into(), "avx2".into()], cores: 2 }),
        },
    }
}

pub fn manifest(device: Device) -> Manifest {
    let (target, platform) = (device.target(), device.platform());
    Manifest {
        target,
        build: BuildId::new(&[1, 2, 3]),
        code: None,
        cubecl: "0.11.4".into(),
        platform,
    }
}

/// An A10G and an RTX 3090.
pub fn cuda_manifest() -> Manifest {
    let mut manifest = manifest(Device::Cuda(a10g()));
    let Platform::Cuda(platform) = &mut manifest.platform else { unreachable!() };
    platform.cards.push(cuda::Card::new("NVIDIA GeForce RTX 3090", 82));
    platform.ptxas = Some("12.9.86".parse().unwrap());
    manifest
}

pub fn vulkan_manifest() -> Manifest {
    manifest(Device::Vulkan(llvmpipe()))
}

/// A bundle's entries in the order of its index, with images decompressed.
pub type Rows = Vec<(Key, CardSet, Item)>;

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    Kernel(Kernel<Vec<u8>>),
    Rejected,
    Tuning(Tuning),
    DriverFile(DriverFile<Vec<u8>>),
}

pub fn tuning_row(cards: CardSet, tuning: Tuning) -> (Key, CardSet, Item) {
    (tuning.key(), cards, Item::Tuning(tuning))
}

pub fn file_row(path: &str, contents: &[u8]) -> (Key, CardSet, Item) {
    let file = DriverFile { path: path.into(), contents: contents.to_vec() };
    (Key::of(&path), CardSet::only(0), Item::DriverFile(file))
}

pub fn sort(rows: &mut Rows) {
    rows.sort_by_key(|(key, cards, item)| {
        let kind = match item {
            Item::Kernel(_) => Kind::KERNEL,
            Item::Rejected => Kind::REJECTED,
            Item::Tuning(_) => Kind::TUNING,
            Item::DriverFile(_) => Kind::DRIVER_FILE,
        };
        (kind, *key, *cards)
    });
}

/// What `fixtures/cuda-v1.fkb` holds.
pub fn cuda_rows() -> Rows {
    let oldest_driver = Some(frozen_kernels_bundle::DriverVersion::new(12, 0));
    let code = |image: &[u8]| Code { blob: image.to_vec(), oldest_driver };
    let vadd = Kernel {
        parameters: vec![Parameter("geometry.width".into(), "4".into())],
        machine: Some(code(CUBIN)),
        resources: Some(Resources { registers: 16, spills: 8 }),
        ..Kernel::new("vadd<f32>", vec![1, 2], code(PTX))
    };
    let reduce = Kernel::new("reduce<f32>", vec![], code(b"// made-up PTX for 82 SMs"));
    vec![
        (Key::from(1), CardSet::from_iter([0, 1]) | CardSet::OTHERS, Item::Kernel(vadd)),
        (Key::from(2), CardSet::only(1), Item::Kernel(reduce)),
        (Key::from(2), CardSet::only(0), Item::Rejected),
    ]
}

/// What `fixtures/vulkan-v1.fkb` holds.
pub fn vulkan_rows() -> Rows {
    let card = CardSet::only(0);
    let kernel = Kernel::new("vadd<f32>", vec![3], Code::new(SPIRV.to_vec()));
    let tuning = |table: &str, verdict| {
        tuning_row(card, Tuning { table: table.into(), subject: b"64x64".to_vec(), verdict })
    };
    let mut rows = vec![
        (Key::from(1), card, Item::Kernel(kernel)),
        tuning("matmul", Verdict::Race { winner: 2, viable: vec![0, 2] }),
        tuning("throughput", Verdict::Value(vec![9, 9])),
        file_row("mesa_shader_cache/ab/cdef", PIPELINE),
    ];
    sort(&mut rows);
    rows
}

fn map_images<A, B>(
    kernel: Kernel<A>,
    convert: impl Fn(A) -> Result<B, Error>,
) -> Result<Kernel<B>, Error> {
    let Kernel { name, parameters, launch, portable, machine, resources, reads } = kernel;
    let code =
        |Code { blob, oldest_driver }| convert(blob).map(|blob| Code { blob, oldest_driver });
    let (portable, machine) = (code(portable)?, machine.map(code).transpose()?);
    Ok(Kernel { name, parameters, launch, portable, machine, resources, reads })
}

pub fn write(manifest: Manifest, rows: &Rows) -> Result<Vec<u8>, Error> {
    let mut writer = Writer::new(manifest);
    for (key, cards, item) in rows.iter().cloned() {
        match item {
            Item::Kernel(kernel) => {
                writer.add_kernel(key, cards, map_images(kernel, |image| Ok(blob(&image)))?);
            }
            Item::Rejected => writer.add_rejected(key, cards),
            Item::Tuning(tuning) => writer.add_tuning(cards, tuning),
            Item::DriverFile(DriverFile { path, contents }) => {
                writer.add_driver_file(DriverFile { path, contents: blob(&contents) });
            }
        }
    }
    writer.to_bytes()
}

/// Reads each entry on its own, so that damage to one does not hide what the others return.
pub fn read_each(bundle: &Bundle) -> impl Iterator<Item = Result<(Key, CardSet, Item), Error>> {
    let kinds = [Kind::KERNEL, Kind::REJECTED, Kind::TUNING, Kind::DRIVER_FILE];
    kinds.into_iter().flat_map(|kind| bundle.entries(kind)).map(|entry| {
        let item = match entry.kind {
            Kind::KERNEL => {
                Item::Kernel(map_images(bundle.kernel(&entry)?, |at| bundle.read(&at))?)
            }
            Kind::REJECTED => Item::Rejected,
            Kind::TUNING => Item::Tuning(bundle.tuning(&entry)?),
            _ => {
                let DriverFile { path, contents } = bundle.driver_file(&entry)?;
                Item::DriverFile(DriverFile { path, contents: contents.decompress()? })
            }
        };
        Ok((entry.key, entry.cards, item))
    })
}

pub fn read(bundle: &Bundle) -> Rows {
    read_each(bundle).map(Result::unwrap).collect()
}
