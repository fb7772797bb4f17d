//! What to freeze for: an architecture, a card, a target file or an attached device.

pub use crate::backend::cuda::cards::{CardSpec, Simulated};
pub use crate::backend::cuda::catalog;

use crate::backend::cuda::target_file;
use crate::backend::vulkan::radeon::{self, Radeon};
use crate::backend::{self, Backend, named_radeon};
use crate::{Error, toml_file};
use catalog::CATALOG;
use std::path::Path;

/// The name that stands for every built-in architecture.
const ALL: &str = "all";

/// One value of `--target`.
#[derive(Debug, Clone)]
pub enum Target {
    /// Cards that the stand-in driver answers as.
    Simulated(Simulated),
    /// The real device of a back end, or a Radeon, whose real driver runs without the device.
    Attached(&'static dyn Backend),
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Simulated(ours), Self::Simulated(theirs)) => ours == theirs,
            _ => self.name() == other.name(),
        }
    }
}

impl Target {
    /// Reads a target as users type it. A target file is looked for below `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, Error> {
        let text = text.trim();
        if let Some(backend) = backend::ALL.iter().find(|b| b.name().eq_ignore_ascii_case(text)) {
            return Ok(Self::Attached(*backend));
        }
        let arch = text.parse().ok();
        let is_path = text.contains('/') || text.to_lowercase().ends_with(".toml");
        let known = arch
            .and_then(|arch| CATALOG.whole_architecture(arch))
            .or_else(|| CATALOG.gtx_cards().filter(|gtx| gtx.name.eq_ignore_ascii_case(text)))
            .or_else(|| CATALOG.named_cards(text));
        match (known.filter(|_| !is_path), arch) {
            (Some(known), _) => Ok(Self::Simulated(known)),
            _ if let Some(radeon) = named_radeon::find(text).filter(|_| !is_path) => {
                Ok(Self::Attached(radeon))
            }
            _ if is_path || base.join(text).is_file() => {
                target_file::read(&base.join(text)).map(Self::Simulated)
            }
            (_, Some(arch)) => Err(Error::UnknownArchitecture(arch)),
            _ if radeon::is_meant(text) => Err(Error::UnknownRadeon(text.into())),
            _ if is_rust_triple(text) => Err(Error::RustTriple(text.into())),
            _ => {
                let others = backend::ALL.iter().map(|backend| backend.name()).chain([ALL]);
                let others = others.chain(radeon::all().map(|(name, _)| name));
                let names = CATALOG.names().chain(others.map(String::from));
                Err(Error::UnknownTarget {
                    text: text.into(),
                    nearest: toml_file::nearest(text, names),
                })
            }
        }
    }

    /// As [`Target::parse`], for a word that may need several bundles: `all` is every built-in
    /// architecture, and `sm_75` includes `sm_75-gtx`.
    pub fn parse_all(text: &str, base: &Path) -> Result<Vec<Self>, Error> {
        let mut targets = if text.trim().eq_ignore_ascii_case(ALL) {
            let known = CATALOG.architectures.iter();
            known.filter_map(|k| CATALOG.whole_architecture(k.arch)).map(Self::Simulated).collect()
        } else {
            vec![Self::parse(text, base)?]
        };
        let is_named =
            |gtx: &Simulated| targets.iter().any(|t| t.name() == gtx.cards[0].arch.to_string());
        let gtx = CATALOG.gtx_cards().filter(is_named);
        targets.extend(gtx.map(Self::Simulated));
        Ok(targets)
    }

    /// Its canonical name.
    pub fn name(&self) -> &str {
        match self {
            Self::Simulated(simulated) => &simulated.name,
            Self::Attached(backend) => backend.name(),
        }
    }

    /// The back end that its kernels are for.
    pub fn backend(&self) -> &'static dyn Backend {
        match self {
            Self::Simulated(_) => &backend::Cuda,
            Self::Attached(_) if self.radeon().is_some() => &backend::Vulkan,
            Self::Attached(backend) => *backend,
        }
    }

    /// The card that RADV answers as, if it is a Radeon.
    pub(crate) fn radeon(&self) -> Option<Radeon> {
        let Self::Attached(backend) = self else { return None };
        Radeon::of_target(backend.name())
    }
}

fn is_rust_triple(text: &str) -> bool {
    const PROCESSORS: [&str; 8] =
        ["x86_64", "i686", "aarch64", "arm", "riscv", "wasm", "nvptx", "powerpc"];
    text.contains('-') && PROCESSORS.iter().any(|processor| text.starts_with(processor))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cuda::cards::WITNESS_SMS;

    fn cards(text: &str) -> (String, Vec<u32>) {
        let Ok(Target::Simulated(target)) = Target::parse(text, Path::new("")) else {
            panic!("{text}")
        };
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
            assert_eq!(target.radeon(), Some(radeon));
        }
        assert!(matches!(parse("rx6700"), Err(Error::UnknownRadeon(_))));
    }

    #[test]
    fn all_covers_each_card_once_within_the_limit_of_a_bundle() {
        let mut covered = 0;
        for target in Target::parse_all("ALL", Path::new("")).unwrap() {
            let Target::Simulated(target) = target else { panic!("{target:?}") };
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
