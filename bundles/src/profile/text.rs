//! A profile as text: one fact a line, each a word and a JSON value.
//!
//! ```text
//! frozen-kernels profile 1
//!
//! card {"backend":"cuda","name":"NVIDIA A10G","arch":"sm_86","sm_count":80,"cubecl":"0.11.4"}
//! driver "CUDA 12.8"
//! winner {"tuner":"app-matmul","key":{"m":64},"candidates":"8f3a","index":2,"name":"tiled"}
//! throughput {"table":"throughput/...","key":{"mode":"Launch"},"value":{"ops_count":1}}
//! miss {"function":"scale","kernel":"scale_f32","values":{"width":"7"}}
//! ```

use super::Profile;
use super::facts::{Facts, Probe, ProfileKey, Race, Winner};
use super::json::Json;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// The size of the largest profile that is read or written.
pub const MAX_BYTES: u64 = 64 << 20;

const HEADER: &str = "frozen-kernels profile ";
const VERSION: &str = "1";
const BYTE_ORDER_MARK: char = '\u{feff}';
const CONFLICT_MARKERS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

/// A line that cannot be read, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Mistake {
    pub line: usize,
    pub message: String,
}

#[derive(Serialize, Deserialize)]
struct WinnerLine {
    #[serde(flatten)]
    race: Race,
    #[serde(flatten)]
    winner: Winner,
}

#[derive(Serialize, Deserialize)]
struct ThroughputLine {
    #[serde(flatten)]
    probe: Probe,
    value: Json,
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}{VERSION}")?;
        for (card, facts) in &self.cards {
            let Facts { drivers, winners, throughputs, misses } = facts.clone();
            writeln!(f)?;
            write_line(f, "card", card)?;
            for driver in drivers {
                write_line(f, "driver", &driver)?;
            }
            for (race, winner) in winners {
                write_line(f, "winner", &WinnerLine { race, winner })?;
            }
            for (probe, value) in throughputs {
                write_line(f, "throughput", &ThroughputLine { probe, value })?;
            }
            for missed in misses {
                write_line(f, "miss", &missed)?;
            }
        }
        Ok(())
    }
}

fn write_line(f: &mut fmt::Formatter<'_>, word: &str, value: &impl Serialize) -> fmt::Result {
    writeln!(f, "{word} {}", serde_json::to_string(value).map_err(|_| fmt::Error)?)
}

/// Lines may come in any order below their card, and twice. So two files that were joined, or both
/// sides of a conflict, read as their merge. An empty file is an empty profile.
impl FromStr for Profile {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let mut reader = Reader::default();
        for (line, text) in (1..).zip(text.lines()) {
            let text = text.trim_start_matches(BYTE_ORDER_MARK).trim();
            reader.read(text).map_err(|message| Mistake { line, message })?;
        }
        Ok(reader.profile)
    }
}

#[derive(Default)]
struct Reader {
    profile: Profile,
    has_header: bool,
    card: Option<ProfileKey>,
}

impl Reader {
    fn read(&mut self, line: &str) -> Result<(), String> {
        if line.is_empty() {
            return Ok(());
        }
        if CONFLICT_MARKERS.iter().any(|marker| line.starts_with(marker)) {
            return Err(
                "this marks a merge conflict. Take one side of the file, and add the other \
                        with `freeze-kernels profile merge`"
                    .into(),
            );
        }
        if let Some(version) = line.strip_prefix(HEADER) {
            return self.read_header(version.trim());
        }
        if !self.has_header {
            return Err(format!(
                "this is no profile, which starts with `{HEADER}{VERSION}`. Name another file"
            ));
        }
        let (word, json) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        self.read_fact(word, json)
    }

    fn read_header(&mut self, version: &str) -> Result<(), String> {
        if version != VERSION {
            return Err(format!(
                "this profile has format {version}, and this release reads {VERSION}. Update \
                 freeze-kernels and frozen-kernels"
            ));
        }
        (self.has_header, self.card) = (true, None);
        Ok(())
    }

    fn read_fact(&mut self, word: &str, json: &str) -> Result<(), String> {
        match &*word.to_ascii_lowercase() {
            "card" => self.card = Some(parse(json)?),
            "driver" => _ = self.facts()?.drivers.insert(parse(json)?),
            "winner" => {
                let WinnerLine { race, winner } = parse(json)?;
                self.facts()?.add_winner(race, winner);
            }
            "throughput" => {
                let ThroughputLine { probe, value } = parse(json)?;
                self.facts()?.throughputs.insert(probe, value);
            }
            "miss" => _ = self.facts()?.misses.insert(parse(json)?),
            _ => {
                return Err(
                    "a line starts with card, driver, winner, throughput or miss. Correct \
                            or delete this one"
                        .into(),
                );
            }
        }
        Ok(())
    }

    fn facts(&mut self) -> Result<&mut Facts, &'static str> {
        let card = self.card.clone().ok_or("no `card` line stands above this one. Put it back")?;
        Ok(self.profile.about(card))
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        format!("{}. Correct or delete this line", error.to_string().replace(&place, ""))
    })
}
