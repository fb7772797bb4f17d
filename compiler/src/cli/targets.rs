//! `freeze-kernels targets`.

use super::Output;
use super::output::table;
use crate::Error;
use crate::backend::vulkan::radeon;
use crate::backend::{Backend, Cuda};
use crate::target::CardSpec;
use crate::target::catalog::{CATALOG, Catalog};
use frozen_kernels_host::probe::cuda::Driver;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Print the attached NVIDIA card as a target file
    #[arg(long)]
    attached: bool,
    /// Which attached card
    #[arg(long, default_value_t = 0, value_name = "N", requires = "attached")]
    device: u16,
}

#[derive(serde::Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    catalog: &'a Catalog,
    radeons: &'a [ListedRadeon],
}

#[derive(serde::Serialize)]
struct ListedRadeon {
    target: &'static str,
    family: &'static str,
    /// The card that it answers as.
    name: String,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    if !args.attached {
        let radeons = Vec::from_iter(radeon::all().map(|(target, card)| ListedRadeon {
            target,
            family: card.family.names[0],
            name: card.name,
        }));
        output.result(&Listed { catalog: &CATALOG, radeons: &radeons }, || catalog(&radeons))?;
        return Ok(ExitCode::SUCCESS);
    }
    let driver = Driver::get().filter(|driver| driver.init());
    let attached = driver.and_then(|driver| Some((driver, driver.cards()?, driver.version()?)));
    let (driver, cards, version) = attached.ok_or(Error::NoDevice(Cuda.without_device()))?;
    let missing =
        || Error::Usage(format!("there is no card {}; {} are attached", args.device, cards.len()));
    let card =
        CardSpec::attached(cards.get(usize::from(args.device)).ok_or_else(missing)?, version);
    for (attribute, expected, found) in driver.unusual_attributes(args.device.into()) {
        output.warning(format_args!(
            "device attribute {attribute} is {found:?} here and {expected} on the stand-in. Freeze for this card with --target cuda"
        ));
    }
    let file = toml::to_string(&card)?;
    output.result(&card, || file.lines().map(Into::into).collect())?;
    Ok(ExitCode::SUCCESS)
}

fn catalog(radeons: &[ListedRadeon]) -> Vec<String> {
    let rows = CATALOG.architectures.iter().flat_map(|known| {
        let row = |names: String, covers: String, sms: Option<u32>| {
            [
                names,
                covers,
                sms.map(|sms| sms.to_string()).unwrap_or_default(),
                format!("CUDA {}", known.oldest_driver),
            ]
        };
        let cards = CATALOG.cards.iter().filter(|card| card.arch == known.arch);
        let cards = cards.map(|card| {
            row(format!("  {}", card.aliases.join(", ")), card.name.clone(), Some(card.sms))
        });
        [row(known.arch.to_string(), "the whole architecture".into(), None)]
            .into_iter()
            .chain(cards)
            .collect::<Vec<_>>()
    });
    let mut lines = table(["TARGET", "COVERS", "SMS", "OLDEST DRIVER"], rows);
    let families = radeons.chunk_by(|a, b| a.family == b.family).map(|kin| {
        [kin[0].family.into(), Vec::from_iter(kin[1..].iter().map(|it| it.target)).join(", ")]
    });
    lines.push(String::new());
    lines.extend(table(["RADEON FAMILY", "ALSO"], families));
    lines.push(String::new());
    lines.push(
        "Also: all, for every architecture; cuda and vulkan, for the attached device; and the path of a target file.".into(),
    );
    lines
}
