//! One name and its values, as users type them.

use crate::Error;
use std::collections::BTreeSet;
use std::fmt;
use std::num::IntErrorKind::{NegOverflow, PosOverflow};
use std::ops::Range;
use std::str::FromStr;

/// The most values of a range, or of several together.
pub const MAX_VALUES: u64 = 10_u64.pow(15);
const MAX_LISTED: usize = 10_000;

/// The values that `{NAME}` takes. It is read from `NAME=LOW..HIGH` or `NAME=A,B,C`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Vary {
    pub name: String,
    choices: Choices,
}

/// The values of one name, of which there is at least one.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Choices {
    Numbers { low: i64, len: u64 },
    Texts(Vec<String>),
}

impl FromStr for Vary {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let unnamed =
            || usage(format!("{text:?} names nothing. Write it as tokens=1..512 or mode=a,b"));
        let (name, choices) = text.split_once('=').ok_or_else(unnamed)?;
        Self::read(name.trim(), choices)
    }
}

fn usage(message: String) -> Error {
    Error::Usage(message)
}

impl Vary {
    /// Reads a range or list from the two sides of its `=`.
    pub fn read(name: &str, choices: &str) -> Result<Self, Error> {
        let choices = choices.trim();
        if !choices.contains(',') && looks_like_a_range(choices) {
            return Self::new(name, numbers(choices)?);
        }
        let items = Vec::from_iter(choices.split_terminator(',').map(str::trim));
        if items.contains(&"") {
            return Err(usage(format!("{choices:?} has an empty value. Remove the extra comma")));
        }
        if let Some(range) = items.iter().find(|item| items.len() > 1 && numbers(item).is_ok()) {
            return Err(usage(format!(
                "the list {choices:?} holds the range {range}. Give either one range or a list of values"
            )));
        }
        Self::of_texts(name, items)
    }

    /// Takes each text as it is.
    pub fn of_texts(name: &str, mut texts: Vec<&str>) -> Result<Self, Error> {
        let mut known = BTreeSet::new();
        texts.retain(|text| known.insert(*text));
        match texts.len() {
            0 => Err(usage(format!(
                "{name} has no values. Give it a range such as 1..512, or a list"
            ))),
            1..=MAX_LISTED => {
                Self::new(name, Choices::Texts(texts.into_iter().map(Into::into).collect()))
            }
            _ => Err(usage(format!("{name} lists more than {MAX_LISTED} values. Give it a range"))),
        }
    }

    fn new(name: &str, choices: Choices) -> Result<Self, Error> {
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if !is_word {
            return Err(usage(format!(
                "{name:?} cannot be varied. Give it a name without braces: a letter, and then letters, digits, _ or -"
            )));
        }
        if name == "port" {
            return Err(usage(
                "{port} is a server's port, and cannot be varied. Choose another name".into(),
            ));
        }
        Ok(Self { name: name.into(), choices })
    }

    pub fn len(&self) -> u64 {
        match &self.choices {
            Choices::Numbers { len, .. } => *len,
            Choices::Texts(texts) => texts.len() as u64,
        }
    }

    /// The first number, if it is a range.
    pub fn low(&self) -> Option<i64> {
        match self.choices {
            Choices::Numbers { low, .. } => Some(low),
            Choices::Texts(_) => None,
        }
    }

    pub fn value(&self, place: u64) -> String {
        match &self.choices {
            Choices::Numbers { low, .. } => (low + place as i64).to_string(),
            Choices::Texts(texts) => texts[place as usize].clone(),
        }
    }

    pub fn place_of(&self, value: &str) -> Option<u64> {
        match &self.choices {
            Choices::Numbers { .. } => self.place_of_number(value.parse().ok()?),
            Choices::Texts(texts) => Some(texts.iter().position(|text| text == value)? as u64),
        }
    }

    pub fn place_of_number(&self, number: i128) -> Option<u64> {
        let place = u64::try_from(number.checked_sub(self.low()?.into())?).ok()?;
        (place < self.len()).then_some(place)
    }

    /// The values at these places. `None` if there are none.
    pub fn part(&self, places: Range<u64>) -> Option<Self> {
        let Range { start, end } = places;
        let choices = match &self.choices {
            _ if places.is_empty() => return None,
            Choices::Numbers { low, .. } => {
                Choices::Numbers { low: low + start as i64, len: end - start }
            }
            Choices::Texts(texts) => Choices::Texts(texts[start as usize..end as usize].into()),
        };
        Some(Self { name: self.name.clone(), choices })
    }
}

/// The two numbers of `1-512`, `1:512` and the like.
fn misspelt(text: &str) -> Option<(&str, &str)> {
    let is_number = |side: &str| side.parse::<u64>().is_ok();
    let mut splits =
        ["...", "-", ":", "–", "…", "to"].into_iter().filter_map(|mark| text.split_once(mark));
    splits.find(|(low, high)| is_number(low.trim()) && is_number(high.trim()))
}

fn looks_like_a_range(text: &str) -> bool {
    (text.contains("..") && !text.contains('/')) || misspelt(text).is_some()
}

fn numbers(text: &str) -> Result<Choices, Error> {
    let refuse = |problem: String| usage(format!("the range {text} {problem}"));
    let huge = || refuse("is too large. Give one of at most 10^15 values".into());
    if let Some((low, high)) = misspelt(text) {
        let (low, high) = (low.trim(), high.trim());
        return Err(refuse(format!(
            "is misspelt. Write {low}..{high}, or end it with a comma if it is one value"
        )));
    }
    let (low, high) = text.split_once("..").unwrap_or((text, ""));
    let end = |side: &str| {
        side.trim().parse::<i64>().map_err(|error| match error.kind() {
            PosOverflow | NegOverflow => huge(),
            _ => refuse("needs a whole number at each end, as in 1..512".into()),
        })
    };
    let (low, high) = (end(low)?, end(high.strip_prefix('=').unwrap_or(high))?);
    match high.abs_diff(low) {
        _ if high < low => Err(refuse(format!("is reversed. Write {high}..{low}"))),
        MAX_VALUES.. => Err(huge()),
        distance => Ok(Choices::Numbers { low, len: distance + 1 }),
    }
}

impl fmt::Display for Vary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.choices {
            Choices::Numbers { low, len } => {
                write!(f, "{}={low}..{}", self.name, self.value(len - 1))
            }
            Choices::Texts(texts) => write!(f, "{}={}", self.name, texts.join(",")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_and_lists_are_read_as_people_type_them() {
        for (typed, meant) in [
            ("n=1..512", "n=1..512"),
            (" n = 1 ..= 512\r", "n=1..512"),
            ("n=-3..-3", "n=-3..-3"),
            (
                "n=9223372036854775806..9223372036854775807",
                "n=9223372036854775806..9223372036854775807",
            ),
            ("n=a, b,a,", "n=a,b"),
            ("n=1.5", "n=1.5"),
            ("n=16:9,", "n=16:9"),
            ("n=../a.bin", "n=../a.bin"),
        ] {
            assert_eq!(typed.parse::<Vary>().unwrap().to_string(), meant);
        }
    }
}
