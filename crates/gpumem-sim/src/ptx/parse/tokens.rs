//! Splits text into tokens on demand: words, strings and single marks.

use super::{ParseError, Result};
use crate::ptx::number::{Mode, Type, float};

pub struct Tokens<'a> {
    rest: &'a str,
    /// Empty at the end of the text.
    next: &'a str,
    next_line: usize,
    /// Of the last token taken.
    pub line: usize,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.')
}

/// NVIDIA's assembler also passes over DOS's end-of-file mark.
fn is_blank(character: char) -> bool {
    character.is_ascii_whitespace() || character == '\x1a'
}

fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    match bytes.first() {
        None => return 0,
        Some(b'"') => return text[1..].find(['"', '\n']).map_or(text.len(), |end| end + 2),
        // A comment that is never closed, which no rule accepts.
        Some(b'/') if text.starts_with("/*") => return text.len(),
        Some(&first) if !is_word(first) => return text.chars().next().map_or(0, char::len_utf8),
        Some(_) => {}
    }
    let is_decimal =
        bytes[0].is_ascii_digit() && !matches!(bytes.get(1), Some(b'x' | b'X' | b'f' | b'F' | b'd' | b'D'));
    let mut end = 1;
    loop {
        end += match bytes[end..] {
            // Directives may be written with no space between them, as in `.reg.b32`.
            [b'.', ..] if bytes[0] == b'.' => return end,
            [b':', b':', ..] => 2,
            [b'e' | b'E', b'+' | b'-', ..] if is_decimal => 2,
            [byte, ..] if is_word(byte) => 1,
            _ => return end,
        };
    }
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { rest: text, next: "", next_line: 1, line: 1 };
        tokens.take();
        tokens
    }

    pub fn peek(&self) -> &'a str {
        self.next
    }

    pub fn take(&mut self) -> &'a str {
        self.line = self.next_line;
        loop {
            let blank = if self.rest.starts_with("//") {
                self.rest.find('\n').unwrap_or(self.rest.len())
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                comment.find("*/").map_or(0, |end| end + 4)
            } else {
                self.rest.len() - self.rest.trim_start_matches(is_blank).len()
            };
            if blank == 0 {
                break;
            }
            self.next_line += self.rest.as_bytes()[..blank].iter().filter(|&&byte| byte == b'\n').count();
            self.rest = &self.rest[blank..];
        }
        let (token, rest) = self.rest.split_at(token_length(self.rest));
        self.rest = rest;
        std::mem::replace(&mut self.next, token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.next == token;
        if found {
            self.take();
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    pub fn expected<T>(&mut self, what: &str) -> Result<T> {
        match self.take() {
            "" => self.fail(format!("expected {what}, but the text ends")),
            found => self.fail(format!("expected {what}, found `{}`", found.escape_debug())),
        }
    }

    pub fn fail<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(ParseError::new(self.line, message.into()))
    }

    /// Without its quotes.
    pub fn string(&mut self) -> Result<&'a str> {
        let Some(inside) = self.next.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
            return self.expected("a string");
        };
        self.take();
        Ok(inside)
    }

    pub fn skip_past(&mut self, token: &str) -> Result<()> {
        while self.next != token && !self.take().is_empty() {}
        self.expect(token)
    }

    pub fn at_name(&self) -> bool {
        self.next
            .bytes()
            .next()
            .is_some_and(|first| is_word(first) && first != b'.' && !first.is_ascii_digit())
    }

    pub fn name(&mut self) -> Result<&'a str> {
        if self.at_name() { Ok(self.take()) } else { self.expected("a name") }
    }

    pub fn count(&mut self, most: usize) -> Result<usize> {
        match integer(self.next) {
            Some(count) if count <= most as u64 => {
                self.take();
                Ok(count as usize)
            }
            _ => self.expected(&format!("a number up to {most}")),
        }
    }

    /// A literal, as the bits of `ty`.
    pub fn literal(&mut self, ty: Type) -> Result<u64> {
        let negative = self.eat("-");
        let text = self.next;
        let hexadecimal =
            |digits: usize| u64::from_str_radix(&text[2..], 16).ok().filter(|_| text.len() == 2 + digits);
        let float = match text.get(..2) {
            Some("0f" | "0F") => hexadecimal(8).map(|bits| (Type::F32, bits)),
            Some("0d" | "0D") => hexadecimal(16).map(|bits| (Type::F64, bits)),
            _ if ty.is_float() && !self.at_name() => {
                text.parse().ok().map(|value: f64| (Type::F64, value.to_bits()))
            }
            _ => None,
        };
        let bits = match (float, integer(text)) {
            (Some((written, bits)), _) => {
                let bits = if negative { bits ^ written.sign_bit() } else { bits };
                let converts = ty.is_float() && ty != written;
                if converts {
                    float::write(&Mode::new(ty), float::read(&Mode::new(written), bits))
                } else {
                    bits
                }
            }
            (None, Some(value)) if negative => value.wrapping_neg(),
            (None, Some(value)) => value,
            (None, None) => return self.expected("a number"),
        };
        self.take();
        Ok(bits)
    }

    /// The `+4` or `+-4` after an address, or zero.
    pub fn offset(&mut self) -> Result<u64> {
        if self.eat("+") || self.next == "-" { self.literal(Type::U64) } else { Ok(0) }
    }
}

fn integer(text: &str) -> Option<u64> {
    let text = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}
