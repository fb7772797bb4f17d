//! `freeze-kernels diff`.

use super::Output;
use super::inspect::Row;
use crate::Error;
use crate::text::table;
use frozen_kernels_bundle::{Digest, Parameter};
use serde::Serialize;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier bundle
    a: PathBuf,
    /// The later bundle
    b: PathBuf,
}

#[derive(Serialize)]
struct Diff {
    added: Vec<Row>,
    removed: Vec<Row>,
    changed: Vec<Change>,
    unchanged: usize,
}

#[derive(Serialize)]
struct Change {
    before: Row,
    after: Row,
}

/// A kernel with a checksum of its portable code that holds across builds.
type Side = (Row, Digest);

fn side(path: &Path) -> anyhow::Result<Vec<Side>> {
    let Ok([(path, bundle)]) = <[_; 1]>::try_from(super::files::open_all(path)?) else {
        return Err(Error::Usage(format!(
            "{} holds several bundles. Name one of them",
            path.display()
        ))
        .into());
    };
    let with_digest = |row: Row| {
        let mut code = bundle.read(&row.portable).map_err(Error::bundle(&path))?;
        // The entry point's name ends in a part of the key, which a rebuild may change.
        let hash = format!("{:08x}", u128::from(row.key) as u32);
        let places: Vec<_> =
            (0..code.len()).filter(|&at| code[at..].starts_with(hash.as_bytes())).collect();
        places.into_iter().for_each(|at| code[at..at + hash.len()].fill(b'0'));
        Ok((row, Digest::of(&[&code])))
    };
    Row::all(&path, &bundle)?.into_iter().map(with_digest).collect()
}

/// Takes out of both lists the pairs that agree in `identity`.
fn pair_up<K: Eq + Hash>(
    a: &mut Vec<Side>,
    b: &mut Vec<Side>,
    identity: impl Fn(&Side) -> K,
) -> Vec<(Row, Row)> {
    let mut waiting = HashMap::<K, VecDeque<Side>>::new();
    b.drain(..).for_each(|side| waiting.entry(identity(&side)).or_default().push_back(side));
    let mut pairs = Vec::new();
    for side in std::mem::take(a) {
        match waiting.get_mut(&identity(&side)).and_then(VecDeque::pop_front) {
            Some((after, _)) => pairs.push((side.0, after)),
            None => a.push(side),
        }
    }
    b.extend(waiting.into_values().flatten());
    [a, b]
        .into_iter()
        .for_each(|rest| rest.sort_by(|(x, _), (y, _)| (&x.name, x.key).cmp(&(&y.name, y.key))));
    pairs
}

/// A stored bundle may lack the type arguments, which the format does not require.
fn is_type(Parameter(path, _): &Parameter) -> bool {
    path == Parameter::TYPE
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    let (mut a, mut b) = (side(&args.a)?, side(&args.b)?);
    // Keys do not last from build to build, so a kernel is known by its name and values.
    let has_types = |side: &[Side]| side.iter().flat_map(|(row, _)| &row.parameters).any(is_type);
    let by_type = has_types(&a) && has_types(&b);
    let known_as = |row: &Row| {
        let values = row.parameters.iter().filter(|value| by_type || !is_type(value));
        (row.name.clone(), Vec::from_iter(values.cloned()))
    };
    let unchanged =
        pair_up(&mut a, &mut b, |(row, code)| (known_as(row), *code, row.figures())).len();
    let changed = pair_up(&mut a, &mut b, |(row, _)| known_as(row));
    let rows = |sides: Vec<Side>| sides.into_iter().map(|(row, _)| row).collect();
    let changed = changed.into_iter().map(|(before, after)| Change { before, after }).collect();
    let diff = Diff { added: rows(b), removed: rows(a), changed, unchanged };
    output.result(&diff, || diff.lines())?;
    Ok(ExitCode::SUCCESS)
}

impl Diff {
    fn lines(&self) -> Vec<String> {
        let Self { added, removed, changed, unchanged } = self;
        let line = |what: &str, row: &Row, [portable, machine, registers, spills]: [String; 4]| {
            [
                what.to_owned(),
                row.name.clone(),
                format!("{:.12}", row.key),
                portable,
                machine,
                registers,
                spills,
            ]
        };
        let change = |Change { before, after }: &Change| {
            let (was, is) = (before.figures(), after.figures());
            let cell = |i: usize| {
                if was[i] == is[i] { is[i].clone() } else { format!("{} -> {}", was[i], is[i]) }
            };
            line("changed", after, std::array::from_fn(cell))
        };
        let rows = (added.iter().map(|row| line("added", row, row.figures())))
            .chain(removed.iter().map(|row| line("removed", row, row.figures())))
            .chain(changed.iter().map(change));
        let mut lines =
            table(["", "KERNEL", "KEY", "PORTABLE", "MACHINE", "REGISTERS", "SPILLS"], rows);
        lines.truncate(if lines.len() > 1 { lines.len() } else { 0 });
        lines.push(format!(
            "{} added, {} removed, {} changed, {unchanged} unchanged",
            added.len(),
            removed.len(),
            changed.len()
        ));
        lines
    }
}
