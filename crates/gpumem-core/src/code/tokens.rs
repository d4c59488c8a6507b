//! Splits PTX into words and single marks, without its comments and strings.

#[derive(Clone)]
pub(super) struct Tokens<'a> {
    text: &'a str,
    /// What is left of the text. It begins at a character's boundary.
    rest: &'a [u8],
}

impl<'a> Tokens<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        Self { text, rest: text.as_bytes() }
    }

    fn offset_of(&self, rest: &[u8]) -> usize {
        self.text.len() - rest.len()
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        // It goes by bytes and patterns, which are quick in a debug build too. Every device reads gpumem's own PTX.
        let mut rest = self.rest;
        loop {
            let text = |rest| &self.text[self.offset_of(rest)..];
            rest = match rest {
                [b' ' | b'\t'..=b'\r', after @ ..] => after,
                [b'/', b'/', after @ ..] => text(after).split_once('\n')?.1.as_bytes(),
                [b'/', b'*', after @ ..] => text(after).split_once("*/")?.1.as_bytes(),
                [b'"', after @ ..] => text(after).split_once('"')?.1.as_bytes(),
                _ => break,
            };
        }
        let start = self.offset_of(rest);
        let [first, after @ ..] = rest else { return None };
        rest = after;
        if matches!(first, b'a'..=b'z' | b'0'..=b'9' | b'A'..=b'Z' | b'_' | b'$' | b'%' | b'.') {
            while let [b'a'..=b'z' | b'0'..=b'9' | b'A'..=b'Z' | b'_' | b'$' | b'%' | b'.', after @ ..] = rest
            {
                rest = after;
            }
        } else {
            // The further bytes of one character.
            while let [0x80..=0xBF, after @ ..] = rest {
                rest = after;
            }
        }
        self.rest = rest;
        Some(&self.text[start..self.offset_of(rest)])
    }
}
