//! Reads the interface of a PTX module: its version, and its kernels' names and parameter sizes.
//!
//! Drivers before CUDA 12.4 cannot be asked for these. The driver checks everything else.

use std::collections::BTreeSet;
use std::iter::Peekable;

use crate::error::Version;

/// A kernel's name, and the size of each parameter.
pub(super) type Signature = (String, Vec<usize>);

/// The global in `gpumem/bounds.cuh` whose first field is the address of the context's report.
pub(super) const BOUNDS_LINK: &str = "gpumem_bounds_link";
/// The global in `gpumem/version.cuh` whose size is the header's version. A module without it has version 1.
pub(super) const HEADER_VERSION: &str = "gpumem_header_version";

/// What loading needs to know of a module.
#[derive(Debug)]
pub(super) struct Interface {
    /// `None` if the driver has to be asked.
    pub(super) kernels: Option<Vec<Signature>>,
    pub(super) uses: Uses,
    pub(super) may_have_version: bool,
    pub(super) may_have_bounds_link: bool,
    /// The kernels that can be launched with only one block shape, and that shape.
    pub(super) required_blocks: Vec<(String, [usize; 3])>,
    /// The symbols in which `gpumem/signature.cuh` has recorded parameter types.
    pub(super) records: Vec<String>,
}

/// What a module's kernels may use besides their arguments.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Uses {
    /// Variables, bound or not, through which they can pass data to each other.
    pub(crate) state: bool,
    /// `malloc` or `free`.
    pub(super) heap: bool,
    /// `printf` or `assert`.
    pub(super) printing: bool,
}

impl Interface {
    /// That of a binary, which may use anything.
    pub(super) const UNKNOWN: Self = Self {
        kernels: None,
        uses: Uses { state: true, heap: true, printing: true },
        may_have_version: true,
        may_have_bounds_link: true,
        required_blocks: Vec::new(),
        records: Vec::new(),
    };

    pub(super) fn of(ptx: &str) -> Self {
        // The compiler's own strings and tables are never written.
        let is_state =
            |name: &str| name != BOUNDS_LINK && !name.starts_with("$str") && !name.starts_with("__cudart_");
        let uses = Uses {
            state: uses_global(ptx, is_state),
            heap: names_any(ptx, &["malloc", "free"]),
            printing: names_any(ptx, &["vprintf", "__assertfail"]),
        };
        let [may_have_version, may_have_bounds_link] =
            [HEADER_VERSION, BOUNDS_LINK].map(|name| ptx.contains(name));
        let (required_blocks, records) = (required_blocks(ptx), records(ptx));
        Self { kernels: kernels(ptx), uses, may_have_version, may_have_bounds_link, required_blocks, records }
    }
}

fn records(ptx: &str) -> Vec<String> {
    const MARK: &str = "6gpumem6detail9signatureI";
    let tokens = Tokens(if ptx.contains(MARK) { ptx } else { "" });
    tokens.filter(|token| token.starts_with("_Z") && token.contains(MARK)).map(String::from).collect()
}

fn required_blocks(ptx: &str) -> Vec<(String, [usize; 3])> {
    let mut tokens = Tokens(if ptx.contains(".reqntid") { ptx } else { "" }).peekable();
    let (mut kernel, mut blocks) = ("", Vec::new());
    while let Some(token) = tokens.next() {
        if token == ".entry" {
            kernel = tokens.next().unwrap_or_default();
        } else if token == ".reqntid" {
            // A leading zero means another base.
            let mut size = |axis| match axis == 0 || tokens.next_if_eq(&",").is_some() {
                true => tokens.next().filter(|size| !size.starts_with('0'))?.parse().ok(),
                false => Some(1),
            };
            if let [Some(x), Some(y), Some(z)] = [size(0), size(1), size(2)] {
                blocks.push((kernel.to_owned(), [x, y, z]));
            }
        }
    }
    blocks
}

/// The version that the text begins with, or `None` if it is not PTX.
pub(super) fn version(ptx: &str) -> Option<Version> {
    let mut tokens = Tokens(ptx);
    (tokens.next()? == ".version").then_some(())?;
    let (major, minor) = tokens.next()?.split_once('.')?;
    Some(Version { major: major.parse().ok()?, minor: minor.parse().ok()? })
}

/// The kernels that the text defines, or `None` if a parameter list cannot be read.
fn kernels(ptx: &str) -> Option<Vec<Signature>> {
    let mut tokens = Tokens(ptx).peekable();
    let mut kernels = Vec::new();
    while tokens.any(|token| token == ".entry") {
        let name = tokens.next()?;
        let sizes = if tokens.next_if_eq(&"(").is_some() { parameters(&mut tokens)? } else { Vec::new() };
        if tokens.peek() != Some(&";") {
            kernels.push((name.to_owned(), sizes));
        }
    }
    Some(kernels)
}

/// Whether the code names a `.global` variable for which `counts` holds. In doubt, it does.
fn uses_global(ptx: &str, counts: impl Fn(&str) -> bool) -> bool {
    let (mut tokens, mut declared) = (Tokens(ptx), BTreeSet::new());
    while let Some(token) = tokens.next() {
        if token.starts_with(".global") {
            let name = tokens
                .find(|token| token.starts_with(|c: char| c.is_ascii_alphabetic() || "_$%".contains(c)));
            declared.extend(name.filter(|name| counts(name)));
            // A list of names is too rare to be worth reading.
            if tokens.find(|token| [",", "=", ";"].contains(token)) == Some(",") {
                return true;
            }
        } else if declared.contains(token) {
            return true;
        }
    }
    false
}

fn names_any(ptx: &str, names: &[&str]) -> bool {
    // Searching is far quicker than reading tokens.
    names.iter().any(|name| ptx.contains(name)) && Tokens(ptx).any(|token| names.contains(&token))
}

fn parameters(tokens: &mut Peekable<Tokens>) -> Option<Vec<usize>> {
    let (mut sizes, mut size) = (Vec::new(), None);
    loop {
        match tokens.next()? {
            ")" if sizes.is_empty() && size.is_none() => return Some(sizes),
            ")" => return Some([sizes, vec![size?]].concat()),
            "," => sizes.push(size.take()?),
            "[" => {
                // A leading zero means another base.
                let count = tokens.next().filter(|count| !count.starts_with('0'))?;
                size = Some(count.parse::<usize>().ok()?.checked_mul(size?)?);
            }
            word if word.starts_with('.') && word.split('.').any(|part| ["v2", "v4"].contains(&part)) => {
                return None;
            }
            word if word.starts_with('.') => size = size.or_else(|| word.split('.').find_map(type_size)),
            _ => {}
        }
    }
}

fn type_size(name: &str) -> Option<usize> {
    name.strip_prefix(['b', 'u', 's', 'f'])?.parse::<usize>().ok().map(|bits| bits / 8)
}

/// Words and single marks, without comments and strings.
pub(super) struct Tokens<'a>(pub(super) &'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        // It goes by bytes and patterns, which are quick in a debug build too. Every device reads gpumem's own PTX.
        loop {
            let mut rest = self.0.as_bytes();
            while let [b' ' | b'\t'..=b'\r', after @ ..] = rest {
                rest = after;
            }
            let text = &self.0[self.0.len() - rest.len()..];
            self.0 = match rest {
                [b'/', b'/', ..] => text.split_once('\n')?.1,
                [b'/', b'*', ..] => text[2..].split_once("*/")?.1,
                [b'"', ..] => text[1..].split_once('"')?.1,
                _ => {
                    while let [
                        b'a'..=b'z' | b'0'..=b'9' | b'A'..=b'Z' | b'_' | b'$' | b'%' | b'.',
                        after @ ..,
                    ] = rest
                    {
                        rest = after;
                    }
                    let word = text.len() - rest.len();
                    let token;
                    (token, self.0) =
                        text.split_at(if word > 0 { word } else { text.chars().next()?.len_utf8() });
                    return Some(token);
                }
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_what_the_compiler_wrote() {
        assert_eq!(version(gpumem_kernels::SAMPLE_PTX), Some(Version { major: 8, minor: 0 }));
        assert_eq!(kernels(gpumem_kernels::SAMPLE_PTX), Some(vec![("scale".into(), vec![16, 16, 4])]));
    }

    #[test]
    fn passes_over_comments_strings_functions_and_declarations() {
        let ptx = r#"/* .entry a() */ .version 7.8 // .entry b()
            .file 1 ".entry c()"
            .func (.param .b32 r) helper(.param .b64 x) { ret; }
            .entry later(.param .u8 x);
            .visible .entry bare { ret; }
            .entry none() { ret; }
            .entry later(.param .u8 x) .maxntid 64, 1, 1 { ret; }
            .entry mixed(.param .u64 .ptr .global .align 16 u8, .param.f64 y, .param .align 4 .b32 z[3]) { }"#;
        let expected = [("bare", vec![]), ("none", vec![]), ("later", vec![1]), ("mixed", vec![8, 8, 12])];
        assert_eq!(kernels(ptx), Some(expected.map(|(name, sizes)| (name.to_owned(), sizes)).into()));
    }

    #[test]
    fn a_global_counts_only_once_the_code_names_it() {
        let declared = ".global .align 4 .u32 idle[2] = {1, 2}; .visible .global .u32 total;";
        let uses = |code: &str| uses_global(&format!("{declared} {code}"), |name| name != "idle");
        assert!(!uses("ld.global.u32 %r1, [%rd1]; mov.u64 %rd1, idle;"));
        assert!(uses("st.global.u32 [total+4], %r1;"));
        assert!(uses(".global .u32 a, b;"));
    }

    #[test]
    fn refuses_other_text_and_unfinished_lists() {
        assert_eq!(version("__global__ void k() {}"), None);
        assert_eq!(version("\x7fELF"), None);
        assert_eq!(kernels(".entry k(.param .u32 a,"), None);
        assert_eq!(kernels(".entry k(.param .b64 a[18446744073709551615])"), None);
    }

    proptest! {
        #[test]
        fn finds_no_more_kernels_than_entries(text in r#"(\.entry|\.param|\.b8|[(),;\[\]"/*é 9k\n]){0,40}"#) {
            prop_assert!(kernels(&text).map_or(0, |found| found.len()) <= text.matches(".entry").count());
        }
    }
}
