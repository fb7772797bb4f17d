//! What the placeholders of one run stand for.

use frozen_kernels_bundle::Printable;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// The text that takes the place of each `{NAME}` in one run.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Values(pub BTreeMap<String, String>);

impl Values {
    /// Each name with its value, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `text` with its placeholders filled. Other braces stay, and so do those in a value.
    pub fn fill(&self, text: &str) -> String {
        let mut pieces = text.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let named =
                piece.split_once('}').and_then(|(name, rest)| Some((self.0.get(name)?, rest)));
            filled.extend(named.map_or(["{", piece], |(value, rest)| [value, rest]));
        }
        filled
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = Vec::from_iter(self.iter().map(|(name, value)| format!("{name}={value}")));
        Printable(pairs.join(" ")).fmt(f)
    }
}

#[test]
fn only_known_names_are_filled_and_only_once() {
    let values = Values([("a".into(), "{b}".into()), ("b".into(), "2".into())].into());
    assert_eq!(values.fill(r#"{"n": {b}} {a}{{b}} {c} {b"#), r#"{"n": 2} {b}{2} {c} {b"#);
}
