//! The TOML files that users write, with mistakes shown at their line.

use crate::Error;
use crate::text::{self, nearest};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use toml::Spanned;

const MAX_MIB: u64 = 1;

/// A string, or a number that stands for one: people write `8.6` and `1920` without quotes.
#[derive(Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Word(pub String);

impl TryFrom<toml::Value> for Word {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Integer(_) | toml::Value::Float(_) => Ok(Self(value.to_string())),
            other => Err(format!("expected a string, found {}", other.type_str())),
        }
    }
}

/// One word, or an array of them.
pub enum Words {
    One(String),
    Listed(Vec<Spanned<Word>>),
}

/// An untagged enum would lose the places of the words.
impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WordsVisitor)
    }
}

struct WordsVisitor;

impl<'de> Visitor<'de> for WordsVisitor {
    type Value = Words;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(r#"a range such as "1..512", or an array"#)
    }

    fn visit_str<E>(self, text: &str) -> Result<Words, E> {
        Ok(Words::One(text.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Words, E> {
        Ok(Words::One(number.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Words, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(items)).map(Words::Listed)
    }
}

pub struct TomlFile {
    path: PathBuf,
    text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self { text: text::read(path, MAX_MIB)?, path: path.to_owned() })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| {
            // serde says: unknown field `a`, expected one of `b`, `c`
            let mut names = error.message().split('`').skip(1).step_by(2);
            let unknown = names.next().filter(|_| error.message().starts_with("unknown field"));
            let hint = unknown
                .map(|key| format!(". Did you mean `{}`?", nearest(key, names.map(Into::into))));
            self.mistake(
                error.span().unwrap_or(0..0),
                format!("{}{}", error.message(), hint.unwrap_or_default()),
            )
        })
    }

    /// A word as it was typed: the number `1.10` stays `1.10`.
    pub fn word<'a>(&'a self, word: &'a Spanned<Word>) -> &'a str {
        let typed = &self.text[word.span()];
        if typed.starts_with(['"', '\'']) { &word.get_ref().0 } else { typed }
    }

    /// Interprets a word, and shows a failure at its line.
    pub fn value<T, E: Display>(
        &self,
        word: &Spanned<Word>,
        interpret: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, Error> {
        interpret(self.word(word)).map_err(|error| self.mistake(word.span(), error))
    }

    pub fn mistake(&self, at: Range<usize>, message: impl Display) -> Error {
        let line = self.text.bytes().take(at.start).filter(|&byte| byte == b'\n').count();
        Error::Mistake {
            path: self.path.clone(),
            line: line + 1,
            text: self.text.lines().nth(line).unwrap_or_default().chars().take(200).collect(),
            message: message.to_string(),
        }
    }
}
