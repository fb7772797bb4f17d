//! What every back end answers.

use super::toolchain::{Plain, ToolOptions, Toolchain};
use crate::Error;
use crate::context::Context;
use frozen_kernels_bundle::{Device, Platform, Writer};
use frozen_kernels_host::cache::Cache;
use frozen_kernels_host::maths::Library;
use frozen_kernels_host::report::Report;

/// What to do about kernels that CubeCL compiled as WGSL, which no back end can freeze.
pub const WGSL_ADVICE: &str = "Turn on the `spirv` feature of frozen-kernels. If it is on, the device \
    lacks Vulkan's memory model or buffer addresses, and CubeCL has fallen back to WGSL";

/// One way of running kernels, as the compile phase sees it.
pub trait Backend: std::fmt::Debug + Sync {
    /// The `--target` that names its attached device.
    fn name(&self) -> &'static str;

    /// Whether `platform` is of this back end.
    fn owns(&self, platform: &Platform) -> bool;

    /// The attached devices.
    fn attached(&self) -> Vec<Device>;

    /// The target file of its card at `ordinal`. `None` if it has no card that such a file can describe.
    fn describe_attached(&self, _ordinal: u16) -> Option<Result<TargetFile, Error>> {
        None
    }

    /// What to tell a user who has no such device.
    fn without_device(&self) -> &'static str;

    /// What to tell a user whose program launched kernels elsewhere.
    fn without_kernels(&self) -> &'static str;

    /// Variables to remove from a program's environment, because they would hide what it compiles.
    fn hidden_variables(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Adds what a recording left in `spool` besides kernels.
    fn pack_driver_part(&self, _writer: &mut Writer, _spool: &Cache) -> Result<(), Error> {
        Ok(())
    }

    /// What the driver of a real device had to compile in a run, if anything.
    fn driver_fault(&self, report: &Report) -> Option<String>;

    /// The tools for a freeze. It fails if one that `options` call for is missing.
    fn toolchain<'a>(
        &self,
        _options: &'a ToolOptions,
        _context: &'a Context,
    ) -> Result<Box<dyn Toolchain + 'a>, Error> {
        Ok(Box::new(Plain))
    }

    /// Fetches those tools, unless it needs none, and lists them. It says first what it fetches.
    fn set_up(&self, _announce: &dyn Fn(&str)) -> Result<Option<Listing>, Error> {
        Ok(None)
    }

    /// What `doctor` says of those tools.
    fn installed_tools(&self) -> Listing;

    /// What `targets` says of the back end's cards.
    fn built_in_targets(&self) -> Listing;

    /// The library that is shipped beside its bundles.
    fn maths_library(&self) -> Option<&'static Library> {
        None
    }

    /// The crate by which CubeCL runs it, and the target that `init` chooses for a program with that crate.
    fn crate_and_default_target(&self) -> (&'static str, &'static str);

    /// The language of its portable code.
    fn language(&self) -> Language;

    /// What to tell a user whose program opens this back end, under a target of another.
    fn how_to_choose(&self) -> &'static str;

    /// Why a driver that is installed shows no device, and what to do.
    fn obstacle(&self) -> Option<&'static str> {
        None
    }

    /// What `inspect` says of a bundle besides what all have.
    fn facts(&self, platform: &Platform, driver_files: u64) -> Vec<(&'static str, String)>;

    /// The cards that a bundle can serve besides those that it names, such as `sm_86 card`.
    fn kind_of_card(&self, _platform: &Platform) -> Option<String> {
        None
    }

    /// What a bundle with so many of the driver's files leaves to the driver, if that is news.
    fn shortfall(&self, _driver_files: u64) -> Option<&'static str> {
        None
    }

    /// How a bundle of `platform` would serve `device`, in words.
    fn service(&self, platform: &Platform, device: &Device, kernels: Loadable) -> String;
}

/// A part of a command's result, as the fields of a JSON object and as text.
pub struct Listing {
    pub json: serde_json::Value,
    pub lines: Vec<String>,
}

impl Listing {
    /// All of `parts` as one, with the lines `after_each`.
    pub fn join(parts: impl IntoIterator<Item = Self>, after_each: &[&str]) -> Self {
        let (mut fields, mut lines) = (serde_json::Map::new(), Vec::new());
        for part in parts {
            fields.extend(part.json.as_object().cloned().unwrap_or_default());
            lines.extend(part.lines.into_iter().chain(after_each.iter().map(|&line| line.into())));
        }
        Self { json: fields.into(), lines }
    }
}

/// The description of an attached card.
pub struct TargetFile {
    pub contents: Listing,
    /// What such a file cannot say of this card.
    pub warnings: Vec<String>,
}

impl TargetFile {
    pub fn of(card: &impl serde::Serialize, warnings: Vec<String>) -> Self {
        let text = toml::to_string(card).expect("a card has only plain fields");
        let lines = text.lines().map(Into::into).collect();
        Self { contents: Listing { json: serde_json::json!(card), lines }, warnings }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Ptx,
    SpirV,
    /// Machine code for one of AMD's cards, which is all that there is.
    CodeObject,
}

/// The kernels of a bundle that a device's driver loads.
#[derive(Debug, Clone, Copy, Default)]
pub struct Loadable {
    pub all: usize,
    pub as_machine_code: usize,
}
