//! `freeze-kernels profile`.

use super::Output;
use crate::Error;
use crate::profile::coverage::{Coverage, Fate};
use crate::profile::files;
use crate::text::count;
use frozen_kernels_bundle::profile::{Facts, Profile, ProfileKey};
use frozen_kernels_bundle::{Bundle, CardSet};
use frozen_kernels_host::cache::Cache;
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show what profiles hold for each card; --verbose lists the winners and misses
    Show {
        #[arg(required = true, value_name = "PROFILE")]
        profiles: Vec<PathBuf>,
    },
    /// Add profiles to one. Where winners differ, that of the last stands
    Merge {
        #[arg(required = true, value_name = "PROFILE")]
        profiles: Vec<PathBuf>,
        /// The profile to make or add to
        #[arg(long, short, value_name = "FILE")]
        out: PathBuf,
    },
    /// Add the tuning results of disk caches and bundles to a profile
    Import {
        /// Folders of disk caches, bundles, or folders of bundles
        #[arg(required = true, value_name = "PATH")]
        sources: Vec<PathBuf>,
        /// The profile to make or add to
        #[arg(long, short, value_name = "FILE")]
        out: PathBuf,
    },
    /// Drop the winners and misses that are stale, going by bundles that were frozen with the profile
    Prune {
        profile: PathBuf,
        /// Those bundles, or folders of them
        #[arg(long, required = true, value_name = "PATH")]
        bundles: Vec<PathBuf>,
    },
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    let profile = match args.action {
        Action::Show { profiles } => files::read_all(&profiles)?,
        Action::Merge { profiles, out } => {
            let merged = files::read_all(&profiles)?;
            files::update(&out, |profile| profile.merge(merged))?
        }
        Action::Import { sources, out } => {
            let found = sources.iter().map(|path| import(path)).collect::<Result<Vec<_>, _>>()?;
            files::update(&out, |profile| found.into_iter().for_each(|new| profile.merge(new)))?
        }
        Action::Prune { profile, bundles } => prune(&profile, &bundles, output)?,
    };
    let cards = Vec::from_iter(profile.cards.iter().map(|(card, facts)| as_json(card, facts)));
    output.result(&json!({ "cards": cards }), || as_text(&profile, output))?;
    Ok(ExitCode::SUCCESS)
}

fn import(path: &Path) -> Result<Profile, Error> {
    let (mut profile, cache) = (Profile::default(), Cache::new(path, u64::MAX));
    for (manifest, tuning) in cache.all_tunings() {
        for card in ProfileKey::all_of(&manifest) {
            let facts = profile.about(card);
            facts.drivers.insert(manifest.platform.driver_name());
            facts.add_tuning(&tuning, None);
        }
    }
    if cache.measure().entries == 0 {
        for (file, bundle) in super::files::open_all(path)? {
            profile.merge(Profile::of_bundle(&bundle).map_err(Error::bundle(&file))?);
        }
    }
    if profile.is_empty() {
        let problem = ": it holds no tuning result. Only a real card gives those: run the program \
                       there with FROZEN_KERNELS_PROFILE";
        return Err(Error::unfit(path, problem));
    }
    Ok(profile)
}

fn prune(path: &Path, bundle_paths: &[PathBuf], output: &Output) -> Result<Profile, Error> {
    // A misspelt name must not make a new file.
    files::read_all(&[path.to_owned()])?;
    let (mut bundles, mut shipped) = (Vec::new(), Profile::default());
    for path in bundle_paths {
        for (file, bundle) in super::files::open_all(path)? {
            shipped.merge(Profile::of_bundle(&bundle).map_err(Error::bundle(&file))?);
            bundles.push(bundle);
        }
    }
    files::update(path, |profile| {
        for (card, facts) in &mut profile.cards {
            prune_card(card, facts, (&bundles, &shipped), output);
        }
        profile.cards.retain(|_, facts| {
            !(facts.winners.is_empty() && facts.throughputs.is_empty() && facts.misses.is_empty())
        });
    })
}

/// Winners take a real card to get back, so they go only if the bundles have others for that model.
fn prune_card(
    card: &ProfileKey,
    facts: &mut Facts,
    (bundles, shipped): (&[Bundle], &Profile),
    output: &Output,
) {
    let model = &card.model;
    let is_named = |bundle: &Bundle| model.place_in(&bundle.manifest().platform) != CardSet::NONE;
    let Some(coverage) = Coverage::of(model, bundles).filter(|_| bundles.iter().any(is_named))
    else {
        return output.status("Kept", format_args!("all of {model}, which no bundle names"));
    };
    let (winners, misses) = (facts.winners.len(), facts.misses.len());
    facts
        .misses
        .retain(|missed| !matches!(coverage.fate(card, missed), Fate::Stale | Fate::Unknown));
    if shipped.of_model(model).any(|(_, facts)| !facts.winners.is_empty()) {
        let current = shipped.cards.get(card);
        facts.winners.retain(|race, _| current.is_some_and(|now| now.winners.contains_key(race)));
        facts.throughputs.retain(|_, _| current.is_some());
    } else if winners > 0 {
        output.warning(format_args!(
            "the bundles have no winner for {model}, so its winners stay. Freeze with --profile-use \
             first, or delete their lines"
        ));
    }
    let winners = count((winners - facts.winners.len()) as u64, "winner");
    let misses = count((misses - facts.misses.len()) as u64, "missed kernel");
    output.status("Dropped", format_args!("{winners} and {misses} of {model}"));
}

fn as_json(card: &ProfileKey, facts: &Facts) -> serde_json::Value {
    let winners = facts.winners.iter().map(|(race, winner)| {
        json!({ "tuner": race.tuner, "key": race.key, "index": winner.index, "name": winner.name })
    });
    json!({
        "card": card,
        "drivers": facts.drivers,
        "winners": Vec::from_iter(winners),
        "throughputs": facts.throughputs.len(),
        "misses": facts.misses,
    })
}

fn as_text(profile: &Profile, output: &Output) -> Vec<String> {
    let mut lines = Vec::from_iter(profile.is_empty().then(|| "the profile is empty".to_owned()));
    for (ProfileKey { model, cubecl }, Facts { drivers, winners, throughputs, misses }) in
        &profile.cards
    {
        let drivers = String::from_iter(drivers.iter().map(|driver| format!(", {driver}")));
        lines.push(format!("{model}, CubeCL {cubecl}{drivers}"));
        lines.push(format!(
            "  {}, {}, {}",
            count(winners.len() as u64, "winner"),
            count(throughputs.len() as u64, "throughput"),
            count(misses.len() as u64, "missed kernel")
        ));
        if output.verbose {
            let won =
                winners.iter().map(|(race, by)| format!("  {by} won {} {}", race.tuner, race.key));
            lines.extend(won);
            lines.extend(
                misses.iter().map(|it| format!("  missed {} {}", it.kernel, json!(it.values))),
            );
        }
    }
    lines
}
