//! The Vulkan drivers.

use super::options::Options;
use ash::vk::{self, DriverId};
use frozen_kernels_bundle::vulkan::{Cpu, Device, Driver, Family};
use std::ffi::CStr;

/// The machine's Vulkan devices, hardware first. Empty where there is no loader or driver.
pub fn devices() -> Vec<Device> {
    devices_with_options().into_iter().map(|(device, _)| device).collect()
}

pub fn devices_with_options() -> Vec<(Device, Options)> {
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
    let info = vk::InstanceCreateInfo::default().application_info(&application);
    // SAFETY: this is the loader that the program uses. The instance is used on this thread
    // alone, and destroyed while `entry` still keeps the loader in memory.
    let mut devices = unsafe {
        let Ok(entry) = ash::Entry::load() else { return Vec::new() };
        let Ok(instance) = entry.create_instance(&info, None) else { return Vec::new() };
        let handles = instance.enumerate_physical_devices().unwrap_or_default();
        let describe = |handle| {
            let properties = instance.get_physical_device_properties(handle);
            let mut driver = vk::PhysicalDeviceDriverProperties::default();
            if properties.api_version >= vk::API_VERSION_1_2 {
                let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
                instance.get_physical_device_properties2(handle, &mut chain);
            }
            let memory = instance.get_physical_device_memory_properties(handle);
            (device(&properties, &driver, &memory), Options::of(&instance, handle, &properties))
        };
        let devices: Vec<_> = handles.into_iter().map(describe).collect();
        instance.destroy_instance(None);
        devices
    };
    devices.sort_by_key(|(device, _)| device.driver.cpu.is_some());
    devices
}

/// Whether this process has an instance of Vulkan open. wgpu unloads the loader with its last one.
pub fn is_loaded() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: nothing is loaded, and the handle is given back at once.
    unsafe {
        let loader = libc::dlopen(c"libvulkan.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !loader.is_null() && libc::dlclose(loader) == 0
    }
    #[cfg(not(target_os = "linux"))]
    false
}

/// Set where RADV runs on Mesa's no-op shim. It names the folder in which the program leaves traces.
pub const SHIM: &str = "FREEZE_KERNELS_SHIM";

fn device(
    device: &vk::PhysicalDeviceProperties,
    driver: &vk::PhysicalDeviceDriverProperties,
    memory: &vk::PhysicalDeviceMemoryProperties,
) -> Device {
    let text = |field: Result<&CStr, _>| field.unwrap_or_default().to_string_lossy().into_owned();
    let version = text(driver.driver_info_as_c_str());
    let family = match driver.driver_id {
        DriverId::NVIDIA_PROPRIETARY => Family::Nvidia,
        _ if version.contains("Mesa") => Family::Mesa,
        _ => Family::Other,
    };
    let cpu = (device.device_type == vk::PhysicalDeviceType::CPU).then(cpu);
    let heaps = memory.memory_heaps_as_slice().iter();
    let local_heaps = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    Device {
        name: text(device.device_name_as_c_str()),
        vendor: device.vendor_id,
        id: device.device_id,
        properties: None,
        memory: local_heaps.map(|heap| heap.size).max(),
        driver: Driver { family, version, uuid: device.pipeline_cache_uuid, cpu },
    }
}

/// What lavapipe mixes into its cache key. Mesa counts the cores in the affinity mask, whatever
/// CPU quota a container has.
fn cpu() -> Cpu {
    #[allow(unused_mut, reason = "only x86-64 has a list")]
    let mut features = vec![std::env::consts::ARCH.to_owned()];
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! detect {
            ($($name:tt)*) => {$(
                features.extend(is_x86_feature_detected!($name).then(|| $name.to_owned()));
            )*};
        }
        detect!("sse4.1" "sse4.2" "avx" "avx2" "f16c" "fma" "avx512f" "avx512dq" "avx512ifma"
            "avx512cd" "avx512bw" "avx512vl" "avx512vbmi");
    }
    Cpu { features, cores: cores() }
}

#[cfg(target_os = "linux")]
fn cores() -> u32 {
    // SAFETY: all zeros is an empty set, and the size passed is the set's own.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set);
        libc::CPU_COUNT(&set) as u32
    }
}

#[cfg(not(target_os = "linux"))]
fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}
