//! Damages PTX at the level of its tokens, so that much of the result still gets far into a parser.

use fastrand::Rng;

/// At and around the limits of every width, in every notation.
const NUMBERS: &str = "0 1 3 -1 010 0x 0b1 0f 0d 1e999 1e- 64 65 255 256 4097 65536 524289 2147483648 4294967295 \
    4294967296 9223372036854775808 18446744073709551615 18446744073709551616 0fFFFFFFFF 0d7FF0000000000001";
/// What the committed files have little or none of.
const RARITIES: &str = "\" /* */ // \0 é :: { } ( ) [ ] < > ! | @ _ .v2 .v4 .entry .extern .func .f16x2 .pred .b128 .branchtargets";

/// Words and single marks. Each keeps the space that follows it.
pub fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_$%".contains(c);
        let rest = &text[first.len_utf8()..];
        let rest = if is_in_word(first) || first == '.' { rest.trim_start_matches(is_in_word) } else { rest };
        let (token, rest) = text.split_at(text.len() - rest.trim_start().len());
        tokens.push(token);
        text = rest;
    }
    tokens
}

/// One of the files, with a few changes.
pub fn mutant(corpus: &[Vec<&str>], rng: &mut Rng) -> String {
    let mut text = corpus[rng.usize(..corpus.len())].clone();
    for _ in 0..[1, 1, 1, 2, 3, 8][rng.usize(..6)] {
        let donor = &corpus[rng.usize(..corpus.len())];
        let (at, from) = (piece(&text, rng), piece(donor, rng));
        let is_number = |token: &&&str| token.starts_with(|c: char| c.is_ascii_digit());
        let is_directive = |token: &&&str| token.starts_with('.');
        let (range, new) = match rng.u8(..8) {
            0 => (at, Vec::new()),
            1 => (at.clone(), text[at].repeat([2, 3, 100, 2000][rng.usize(..4)])),
            2 => (at.start..at.start, donor[from].to_vec()),
            3 => (at, donor[from].to_vec()),
            4 => (at.start..at.start, vec![one_of(RARITIES, rng), " "]),
            5 => {
                let Some(skip) = text[at.start..].iter().position(|token| is_directive(&token)) else {
                    continue;
                };
                let new = donor[from.start..].iter().find(is_directive);
                (at.start + skip..at.start + skip + 1, new.into_iter().copied().collect())
            }
            _ => {
                let Some(skip) = text[at.start..].iter().position(|token| is_number(&token)) else {
                    continue;
                };
                (at.start + skip..at.start + skip + 1, vec![one_of(NUMBERS, rng), " "])
            }
        };
        text.splice(range, new);
    }
    text.concat()
}

/// A few tokens, or else a whole statement.
fn piece(text: &[&str], rng: &mut Rng) -> std::ops::Range<usize> {
    let start = rng.usize(..=text.len());
    let after_statement = |from: usize| {
        text[from..].iter().position(|token| token.starts_with(';')).map_or(text.len(), |end| from + end + 1)
    };
    if rng.bool() {
        start..text.len().min(start + rng.usize(1..=4))
    } else {
        after_statement(start)..after_statement(after_statement(start))
    }
}

fn one_of(words: &'static str, rng: &mut Rng) -> &'static str {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).expect("there are some")
}
