//! The checks that a real driver makes of a module.

use super::status::*;

/// What an image is loaded on.
pub struct Machine {
    pub arch: u32,
    pub driver: u32,
    pub newest_ptx: u32,
}

/// Reads `len` bytes at an offset of an image. The driver API passes images without a length.
pub type Read<'a> = &'a dyn Fn(u64, u64) -> Option<Vec<u8>>;

fn number(bytes: &[u8], at: usize, len: usize) -> u64 {
    bytes[at..at + len].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// From sm_90 CubeCL compiles for one capability alone. Earlier code also runs on later minors.
fn runs_on(code: u32, device: u32) -> bool {
    code == device || (code < 90 && code / 10 == device / 10 && code < device)
}

/// The entry points of a cubin.
pub fn cubin(read: Read, machine: &Machine) -> Result<Vec<String>, Status> {
    const EM_CUDA: u64 = 190;
    const SHT_NOBITS: u64 = 8;
    const MAX_SIZE: u64 = 1 << 28;
    let read = |offset: u64, len: u64| {
        let is_sane = offset.checked_add(len).is_some_and(|end| end <= MAX_SIZE);
        is_sane.then(|| read(offset, len)).flatten().ok_or(INVALID_IMAGE)
    };
    let header = read(0, 64)?;
    let (abi, flags) = (header[8], number(&header, 48, 4) as u32);
    let arch = match abi {
        7 => flags & 0xff,
        8 => flags >> 8 & 0xff,
        _ => return Err(INVALID_IMAGE),
    };
    // ABI 8 came with sm_100 in CUDA 12.8. Only CUDA 13 writes it for earlier architectures.
    let oldest_driver = match (abi, arch) {
        (7, _) => 0,
        (_, 100..) => 12080,
        _ => 13000,
    };
    if number(&header, 18, 2) != EM_CUDA
        || number(&header, 58, 2) != 64
        || machine.driver < oldest_driver
    {
        return Err(INVALID_IMAGE);
    }
    if !runs_on(arch, machine.arch) {
        return Err(NO_BINARY_FOR_GPU);
    }

    let table = read(number(&header, 40, 8), number(&header, 60, 2) * 64)?;
    let sections: Vec<_> = table.chunks(64).collect();
    let contents = |section: &[u8]| read(number(section, 24, 8), number(section, 32, 8));
    let names = contents(sections.get(number(&header, 62, 2) as usize).ok_or(INVALID_IMAGE)?)?;
    let mut entry_points = Vec::new();
    for section in sections.iter().filter(|section| number(section, 4, 4) != SHT_NOBITS) {
        let name = names.get(number(section, 0, 4) as usize..).ok_or(INVALID_IMAGE)?;
        let name = std::ffi::CStr::from_bytes_until_nul(name).map_err(|_| INVALID_IMAGE)?;
        if let Some(entry_point) = name.to_string_lossy().strip_prefix(".text.") {
            contents(section)?;
            entry_points.push(entry_point.to_owned());
        }
    }
    Ok(entry_points)
}

/// The first word after each use of a directive.
fn operands<'a>(text: &'a str, directive: &'a str) -> impl Iterator<Item = &'a str> {
    let after =
        text.match_indices(directive).map(|(at, _)| text[at + directive.len()..].trim_start());
    after.filter_map(|rest| rest.split([' ', '\n', '\r', '\t', ',', '(']).next())
}

/// The architecture that PTX is for, such as `86` or `90a`.
pub fn target(text: &str) -> Option<&str> {
    operands(text, ".target sm_").next()
}

/// The entry points of PTX.
pub fn ptx(text: &str, machine: &Machine) -> Result<Vec<String>, Status> {
    let version: Option<u32> =
        operands(text, ".version ").next().and_then(|v| v.replace('.', "").parse().ok());
    let target = target(text).ok_or(INVALID_IMAGE)?;
    if version.ok_or(INVALID_IMAGE)? > machine.newest_ptx {
        return Err(UNSUPPORTED_PTX_VERSION);
    }
    let arch: u32 = target.trim_end_matches(['a', 'f']).parse().map_err(|_| INVALID_PTX)?;
    if arch > machine.arch || (target.ends_with('a') && arch != machine.arch) {
        return Err(INVALID_PTX);
    }
    Ok(operands(text, ".entry ").map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use frozen_kernels_host::ptxas::Ptxas;

    fn source(version: &str, target: &str) -> String {
        format!(
            ".version {version}\n.target {target}\n.address_size 64\n.visible .entry k() {{ ret; }}\n"
        )
    }

    fn machine(arch: u32) -> Machine {
        Machine { arch, driver: 12000, newest_ptx: 80 }
    }

    #[test]
    fn refuses_the_ptx_that_a_driver_refuses() {
        assert_eq!(ptx(&source("8.0", "sm_86"), &machine(89)), Ok(vec!["k".into()]));
        assert_eq!(ptx(&source("8.7", "sm_86"), &machine(86)), Err(UNSUPPORTED_PTX_VERSION));
        assert_eq!(ptx(&source("8.0", "sm_86"), &machine(80)), Err(INVALID_PTX));
        assert_eq!(ptx(&source("8.0", "sm_90a"), &machine(100)), Err(INVALID_PTX));
        assert_eq!(ptx("not PTX", &machine(86)), Err(INVALID_IMAGE));
    }

    #[test]
    fn refuses_the_cubins_that_a_driver_refuses() {
        let ptxas = Ptxas::find().expect("ptxas is missing: run scripts/setup");
        let assemble = |version, target| {
            let source = source(version, target);
            ptxas.assemble(source.as_bytes(), &std::env::temp_dir(), &false.into()).unwrap().image
        };
        let load = |image: &[u8], arch| {
            let read =
                |at: u64, len: u64| Some(image.get(at as usize..(at + len) as usize)?.to_vec());
            cubin(&read, &machine(arch))
        };
        let image = assemble("8.0", "sm_86");
        assert_eq!(load(&image, 86), Ok(vec!["k".into()]));
        assert_eq!(load(&image, 80), Err(NO_BINARY_FOR_GPU));
        assert_eq!(load(&image, 90), Err(NO_BINARY_FOR_GPU));
        assert_eq!(load(&image[..image.len() / 2], 86), Err(INVALID_IMAGE));
        assert_eq!(load(&assemble("8.7", "sm_120a"), 120), Err(INVALID_IMAGE));
    }
}
