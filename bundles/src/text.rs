//! Text from bundles, devices and users, made safe for terminals and file names.

use std::fmt::{self, Display, Write};

/// Displays a value on one line, with its control characters but the tab escaped.
#[derive(Debug, Clone, Copy)]
pub struct Printable<T>(pub T);

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|c| match c {
            '\t' => f.write_char(c),
            _ if c.is_control() => c.escape_default().fmt(f),
            _ => f.write_char(c),
        })
    }
}

/// A name as lower-case words joined by `-`, safe as a file name: `NVIDIA A10G` is `nvidia-a10g`.
pub fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("-").to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        assert_eq!(Printable("a\x1b[2Jb\r\n").to_string(), "a\\u{1b}[2Jb\\r\\n");
        assert_eq!(slug("../NVIDIA A10G; rm"), "nvidia-a10g-rm");
    }
}
