//! Rules for searching and showing text that comes from devices and users.

/// Converts to lower case one letter at a time. `str::to_lowercase` depends on a letter's position in its word, so a
/// search could then differ from the same letters inside a key.
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().flat_map(char::to_lowercase).collect() }
}

/// Whether the character could start a line, move a terminal's cursor or change the direction of the text around it.
pub fn affects_layout(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
