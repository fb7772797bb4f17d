//! Reading the README.

use crate::root;

pub fn text() -> String {
    std::fs::read_to_string(root().join("README.md")).unwrap()
}

/// The code blocks in this language.
pub fn blocks(language: &str) -> Vec<String> {
    let (text, first_line) = (text(), format!("{language}\n"));
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(&first_line)).map(str::to_owned).collect()
}
