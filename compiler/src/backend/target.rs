//! What to freeze for: an architecture, a card, a target file or an attached device.

use super::card_group::{CardGroup, RecordAs, Role};
use super::driver::{Driver, RealDevice};
use super::interface::Backend;
use super::simulated_cards::Simulated;
use super::vulkan::radeon::{self, Radeon};
use super::vulkan::shim::Shim;
use super::{ALL, cuda, hip, target_file, vulkan};
use crate::{Error, text};
use freeze_kernels_stand_in::cuda::{cards::Cards, catalog::CATALOG};
use freeze_kernels_stand_in::hip::cards::{CardSpec as HipCard, Cards as HipCards};
use freeze_kernels_stand_in::hip::catalog::CATALOG as HIP_CATALOG;
use frozen_kernels_bundle::DriverVersion;
use frozen_kernels_bundle::profile::Profile;
use std::path::Path;

/// The name that stands for every built-in architecture of NVIDIA's.
const EVERY_ARCHITECTURE: &str = "all";

/// One value of `--target`.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    /// NVIDIA's cards that the stand-in answers as, and that share one bundle.
    Cuda(Cards),
    /// The same of AMD's, under HIP.
    Hip(HipCards),
    /// A card whose real driver runs without the device.
    Radeon { name: &'static str, card: Radeon },
    /// The real device of the back end with this name.
    Attached(&'static str),
}

impl Target {
    /// Reads a target as users type it. A target file is looked for below `base`.
    fn parse(text: &str, base: &Path) -> Result<Self, Error> {
        let text = text.trim();
        if text.contains('/') || text.to_lowercase().ends_with(".toml") {
            Self::in_file(&base.join(text))
        } else if let Some(backend) = ALL.iter().find(|it| it.name().eq_ignore_ascii_case(text)) {
            Ok(Self::Attached(backend.name()))
        } else if let Some(cards) = CATALOG.find(text) {
            Ok(Self::Cuda(cards))
        } else if let Some(cards) = HIP_CATALOG.find(text) {
            Ok(Self::Hip(cards))
        } else if let Some((name, card)) = radeon::find(text) {
            Ok(Self::Radeon { name, card })
        } else if base.join(text).is_file() {
            Self::in_file(&base.join(text))
        } else {
            Err(Error::Usage(why_unknown(text)))
        }
    }

    fn in_file(path: &Path) -> Result<Self, Error> {
        let described = target_file::read(path)?;
        match hip::target_file::is_ours(&described) {
            true => hip::target_file::cards_of(&described).map(Self::Hip),
            false => cuda::target_file::cards_of(&described).map(Self::Cuda),
        }
    }

    /// Reads a word that may need several bundles: `all` is every built-in architecture, and `sm_75`
    /// includes `sm_75-gtx`.
    pub fn parse_all(text: &str, base: &Path) -> Result<Vec<Self>, Error> {
        let mut targets = if text.trim().eq_ignore_ascii_case(EVERY_ARCHITECTURE) {
            let known = CATALOG.architectures.iter();
            known.filter_map(|it| CATALOG.whole_architecture(it.arch)).map(Self::Cuda).collect()
        } else {
            vec![Self::parse(text, base)?]
        };
        let is_named = |gtx: &Cards| targets.iter().any(|it| it.name() == gtx.architecture());
        targets.extend(CATALOG.gtx_cards().filter(is_named).map(Self::Cuda));
        Ok(targets)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Cuda(cards) => &cards.name,
            Self::Hip(cards) => &cards.name,
            Self::Radeon { name, .. } | Self::Attached(name) => name,
        }
    }

    pub fn backend(&self) -> &'static dyn Backend {
        match self {
            Self::Cuda(_) => &cuda::Cuda,
            Self::Hip(_) => &hip::Hip,
            Self::Radeon { .. } => &vulkan::Vulkan,
            Self::Attached(name) => {
                *ALL.iter().find(|it| it.name() == *name).expect("it was found")
            }
        }
    }

    /// Has the stand-in answer as this version of its driver.
    pub fn choose_driver(&mut self, version: DriverVersion) -> Result<(), Error> {
        let Self::Cuda(cards) = self else { return Ok(()) };
        cards.choose_driver(version).map_err(Error::Usage)
    }

    /// Adds the profile's cards that are not built in to an architecture.
    pub fn include_cards_of(&mut self, profile: &Profile) {
        for model in profile.cards.keys().map(|key| &key.model) {
            match self {
                Self::Cuda(cards) => cards.include(model),
                Self::Hip(cards) => cards.include(model),
                Self::Radeon { .. } | Self::Attached(_) => {}
            }
        }
    }

    /// The drivers to record on first. Each card that `profile` has winners for gets its own.
    pub fn first_to_record(&self, profile: &Profile) -> Result<Vec<RecordAs>, Error> {
        let record_as = |driver, role| RecordAs { driver, role, card: 0 };
        if let Some(cards) = self.cards() {
            return Ok(cards.first_to_record(profile));
        }
        let Self::Radeon { card, .. } = self else {
            return Ok(vec![record_as(self.attached_device()?, Role::Tuned)]);
        };
        let family = record_as(Shim::find(card.clone())?, Role::Untuned);
        let tuned = card.kin_in(profile).into_iter();
        let tuned = tuned.map(|kin| Ok(record_as(Shim::find(kin)?, Role::Tuned)));
        [Ok(family)].into_iter().chain(tuned).collect()
    }

    /// The drivers that `check` runs on.
    pub fn drivers_to_check(&self, profile: &Profile) -> Result<Vec<Box<dyn Driver>>, Error> {
        if let Some(cards) = self.cards() {
            return Ok(cards.drivers_to_check(profile));
        }
        let Self::Radeon { card, .. } = self else { return Ok(vec![self.attached_device()?]) };
        let others = card.kin_in(profile).into_iter().filter(|kin| kin != card);
        [card.clone()].into_iter().chain(others).map(Shim::find).collect()
    }

    /// The driver of `run`, which has the first card of each target.
    pub fn driver_to_run(targets: &[Self]) -> Result<Box<dyn Driver>, Error> {
        let of_cuda =
            targets.iter().map(|it| if let Self::Cuda(it) = it { Some(it) } else { None });
        let of_hip =
            |it: &Self| if let Self::Hip(it) = it { Some(it.cards[0].clone()) } else { None };
        match (targets, of_cuda.collect::<Option<Vec<_>>>(), targets.iter().map(of_hip).collect()) {
            (_, Some(cards), _) => Ok(cuda::stand_in::driver_to_run(&cards)),
            (_, _, Some(cards)) => Ok(HipCard::stand_in(cards, None)),
            ([Self::Radeon { card, .. }], ..) => Shim::find(card.clone()),
            ([attached], ..) => Ok(Box::new(RealDevice(attached.backend()))),
            _ => Err(Error::Usage(
                "these targets cannot be combined in one run. Name cards for CUDA alone or for HIP \
                 alone, or one Radeon, or one attached device"
                    .into(),
            )),
        }
    }

    /// The target's cards, if several recordings go into its one bundle.
    pub fn cards(&self) -> Option<&dyn CardGroup> {
        match self {
            Self::Cuda(cards) => Some(cards),
            Self::Hip(cards) => Some(cards),
            Self::Radeon { .. } | Self::Attached(_) => None,
        }
    }

    fn attached_device(&self) -> Result<Box<dyn Driver>, Error> {
        if self.backend().attached().is_empty() {
            return Err(Error::Tool(self.backend().without_device().into()));
        }
        Ok(Box::new(RealDevice(self.backend())))
    }
}

fn why_unknown(text: &str) -> String {
    let of_a_catalog = CATALOG.why_unknown(text).or_else(|| HIP_CATALOG.why_unknown(text));
    if let Some(why) = of_a_catalog.or_else(|| radeon::why_unknown(text)) {
        return why;
    }
    if is_rust_triple(text) {
        return format!(
            "{text} is a Rust target triple, and --target names a GPU, such as sm_86 or a10g. To build \
             for that triple, set CARGO_BUILD_TARGET={text}; the program must be able to run on this \
             machine"
        );
    }
    let others = ALL.iter().map(|backend| backend.name()).chain([EVERY_ARCHITECTURE]);
    let others = others.chain(radeon::all().map(|(name, _)| name));
    let nearest = text::nearest(
        text,
        CATALOG.names().chain(HIP_CATALOG.names()).chain(others.map(String::from)),
    );
    format!(
        "unknown target {text:?}. Did you mean {nearest}? `freeze-kernels targets` lists them all"
    )
}

fn is_rust_triple(text: &str) -> bool {
    const PROCESSORS: [&str; 8] =
        ["x86_64", "i686", "aarch64", "arm", "riscv", "wasm", "nvptx", "powerpc"];
    text.contains('-') && PROCESSORS.iter().any(|processor| text.starts_with(processor))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::simulated_cards::WITNESS_SMS;

    fn cards(text: &str) -> (String, Vec<u32>) {
        let Ok(Target::Cuda(target)) = Target::parse(text, Path::new("")) else { panic!("{text}") };
        (target.name, target.cards.iter().map(|card| card.sms).collect())
    }

    #[test]
    fn names_resolve_as_people_type_them() {
        for text in ["sm_86", "SM_86", "sm86", "8.6"] {
            let (name, sms) = cards(text);
            assert_eq!((&*name, &sms[..3]), ("sm_86", &[72, 80, 82][..]));
        }
        for text in ["RTX 3090", "rtx-3090", "3090", "NVIDIA GeForce RTX 3090"] {
            assert_eq!(cards(text), ("rtx3090".into(), vec![82]));
        }
        assert_eq!(cards("H100"), ("h100".into(), vec![132, 114]));
        assert_eq!(cards("a10"), ("a10".into(), vec![72]));
        assert_eq!(cards("A40"), ("a40".into(), vec![84]));
        assert_eq!(cards("GTX 1660 Ti"), ("gtx1660-ti".into(), vec![24]));
        assert_eq!(cards("a100 1g.10gb"), ("a100-1g.10gb".into(), vec![14]));
    }

    #[test]
    fn radeons_resolve_as_people_type_them() {
        let parse = |text| Target::parse(text, Path::new(""));
        for text in ["rx6800", "RX 6800", "Radeon RX-6800", "AMD Radeon RX 6800"] {
            assert_eq!(parse(text).unwrap().name(), "rx6800");
        }
        for (name, radeon) in radeon::all() {
            let target = parse(name).unwrap();
            assert_eq!((target.name(), target.backend().name()), (name, "vulkan"));
            assert_eq!(target, Target::Radeon { name, card: radeon });
        }
        assert!(parse("rx6700").unwrap_err().to_string().contains("is no Radeon that"));
    }

    #[test]
    fn hip_targets_resolve_as_people_type_them() {
        let parse = |text: &str| Target::parse(text, Path::new(""));
        let spellings = [
            ("gfx90a", ["GFX90A", "gfx90a:sramecc+:xnack-", "gfx-90a"]),
            ("mi300x", ["MI300X", "AMD Instinct MI300X", "mi-300x"]),
        ];
        for (name, texts) in spellings {
            texts.into_iter().for_each(|text| assert_eq!(parse(text).unwrap().name(), name));
        }
        for name in HIP_CATALOG.names() {
            let target = parse(&name).unwrap();
            assert_eq!((target.name(), target.backend().name()), (&*name, "hip"));
        }
        for text in ["gfx950", "MI355X"] {
            assert!(parse(text).unwrap_err().to_string().contains("with --target hip"));
        }
    }

    #[test]
    fn all_covers_each_card_once_within_the_limit_of_a_bundle() {
        let mut covered = 0;
        for target in Target::parse_all("ALL", Path::new("")).unwrap() {
            let Target::Cuda(target) = target else { panic!("{target:?}") };
            assert!(target.cards.len() + WITNESS_SMS.len() <= 31);
            let [fewest, most] = WITNESS_SMS;
            assert!(target.cards.iter().all(|card| fewest < card.sms && 2 * card.sms < most));
            covered += target.cards.len();
        }
        assert_eq!(covered, CATALOG.cards.len());
    }

    #[test]
    fn every_name_in_the_catalog_resolves_to_itself() {
        CATALOG.names().for_each(|name| assert_eq!(cards(&name).0, name));
    }
}
