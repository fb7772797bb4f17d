//! Vulkan devices. They match in two steps: the device for SPIR-V, the driver for its own cache.

use crate::reads::are_known_equal;
use crate::{CardProperty, CardSet, Error, Reads};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A Vulkan device under a driver.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// Its name, as the driver gives it.
    pub name: String,
    /// Its vendor id.
    pub vendor: u32,
    /// Its device id.
    pub id: u32,
    /// A hash of its features and limits, and of the options that CubeCL compiles with for it.
    /// Only a compiled kernel reveals it.
    pub properties: Option<Properties>,
    /// Its largest heap of local memory in bytes, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    /// Its driver.
    pub driver: Driver,
}

/// A hash of a device's features and limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Properties(#[serde(with = "hex")] pub [u8; 8]);

impl fmt::Display for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// One build of a driver: all that its compiled pipelines depend on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Driver {
    /// Who makes it, which decides how it is told of a cache folder.
    pub family: Family,
    /// Its version, in its own words.
    pub version: String,
    /// Its `pipelineCacheUUID`.
    #[serde(with = "hex")]
    pub uuid: [u8; 16],
    /// The processor, where the driver compiles for it.
    pub cpu: Option<Cpu>,
}

/// The makers of drivers, by how their caches work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    /// RADV, ANV, NVK, lavapipe and the other drivers of Mesa.
    Mesa,
    /// NVIDIA's own driver.
    Nvidia,
    /// A driver whose cache is not frozen.
    Other,
}

/// The processor that a software device runs on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cpu {
    /// The instruction set and its vector extensions.
    pub features: Vec<String>,
    /// The cores that the process may run on.
    pub cores: u32,
}

impl Driver {
    /// How `running` differs from this driver, if it does.
    pub fn difference(&self, running: &Self) -> Option<String> {
        let Self { family, version, uuid, cpu } = self;
        if (family, version) != (&running.family, &running.version) {
            return Some(format!("driver: {version}, now {}", running.version));
        }
        if *uuid != running.uuid {
            return Some(format!("driver: another build of {version}"));
        }
        match (cpu, &running.cpu) {
            (frozen, now) if frozen == now => None,
            (Some(frozen), Some(now)) if frozen.cores != now.cores => {
                Some(format!("cores: {}, now {}", frozen.cores, now.cores))
            }
            _ => Some("the processor has other features".into()),
        }
    }
}

impl Device {
    /// The name without the driver's details: `llvmpipe (LLVM 21.1.0, 256 bits)` is `llvmpipe`.
    pub fn model(&self) -> &str {
        self.name.split(" (").next().unwrap_or(&self.name)
    }

    /// A Radeon's family, as RADV names it: `AMD Radeon RX 6800 (RADV NAVI21)` is `NAVI21`.
    pub fn chip(&self) -> Option<&str> {
        self.name.split_once("(RADV ")?.1.split([' ', ')']).next()
    }

    /// Whether one driver compiles the same code for both. RADV's cache goes by the family alone.
    pub fn is_kin_of(&self, other: &Self) -> bool {
        let is_same_chip = self.chip().is_some() && self.chip() == other.chip();
        self.vendor == other.vendor && (self.id == other.id || is_same_chip)
    }

    pub(crate) fn fit(&self, device: &Self) -> Option<CardSet> {
        let other_properties = self.properties.zip(device.properties).is_some_and(|(a, b)| a != b);
        (self.is_kin_of(device) && !other_properties).then(|| CardSet::only(0))
    }

    /// Those of `reads` in which `other`, which fits this device, is not known to equal it.
    pub(crate) fn differences(&self, other: &Self, reads: &Reads) -> Reads {
        reads.unequal(|property| match property {
            // These are part of `properties`.
            CardProperty::SmCount | CardProperty::L2Cache => true,
            CardProperty::Name => (&self.name, self.id) == (&other.name, other.id),
            CardProperty::Memory => are_known_equal(self.memory, other.memory),
            CardProperty::PciAddress => false,
        })
    }

    /// How the two are named when `running` does not fit. A driver decides a device's properties.
    pub(crate) fn contrast(&self, running: &Self) -> [String; 2] {
        let may_be_the_driver =
            self.is_kin_of(running) && self.driver.version != running.driver.version;
        [self, running].map(|device| match may_be_the_driver {
            true => format!("{device} under {}", device.driver.version),
            false => device.to_string(),
        })
    }

    pub(crate) fn unite(&mut self, other: &Self) -> Result<Vec<usize>, Error> {
        let Self { name, vendor, id, properties, memory, driver } = other;
        let same = (self.vendor, self.id, self.properties) == (*vendor, *id, *properties);
        let differs = |field, ours, theirs| Err(Error::Differs { field, ours, theirs });
        if !same {
            return differs("device", self.to_string(), other.to_string());
        }
        if self.memory != *memory {
            self.memory = None;
        }
        match self.driver.difference(driver) {
            Some(how) => differs("driver", self.driver.version.clone(), format!("another ({how})")),
            None if self.name != *name => differs("device", self.name.clone(), name.clone()),
            None => Ok(vec![0]),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Vulkan on {}", self.name)?;
        self.properties.map_or(Ok(()), |hash| write!(f, " with properties {hash}"))
    }
}
