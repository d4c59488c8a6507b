//! Reads the interface of a PTX module: its version, and its kernels' names and parameter sizes.
//!
//! Drivers before CUDA 12.4 cannot be asked for these. The driver checks everything else.

use std::collections::BTreeMap;
use std::iter::Peekable;

use super::tokens::Tokens;
use crate::error::Version;

/// A kernel's name, and the size of each parameter.
pub(super) type Signature = (String, Vec<usize>);

/// The global in `gpumem/bounds.cuh` whose first field is the address of the context's report.
pub(super) const BOUNDS_LINK: &str = "gpumem_bounds_link";
/// The global in `gpumem/version.cuh` whose size is the header's version. A module without it has version 1.
pub(super) const HEADER_VERSION: &str = "gpumem_header_version";
/// A part of each symbol in which `gpumem/signature.cuh` records a kernel's parameter types.
const RECORD: &str = "6gpumem6detail9signatureI";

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

    /// Every device reads gpumem's own PTX, so this makes one pass, by patterns that are quick in a debug build too.
    pub(super) fn of(ptx: &str) -> Self {
        let mut found = Self {
            kernels: Some(Vec::new()),
            uses: Uses { state: false, heap: false, printing: false },
            may_have_version: false,
            may_have_bounds_link: false,
            ..Self::UNKNOWN
        };
        let (mut tokens, mut kernel, mut globals) = (Tokens::of(ptx), "", Globals::default());
        while let Some(token) = tokens.next() {
            match token.as_bytes() {
                b".entry" => {
                    kernel = tokens.clone().next().unwrap_or_default();
                    found.kernels = found.kernels.and_then(|kernels| with_kernel(kernels, tokens.clone()));
                }
                b".reqntid" => {
                    found.required_blocks.extend(block(tokens.clone()).map(|block| (kernel.into(), block)));
                }
                [b'.', b'g', ..] if token.starts_with(".global") => globals.declare(tokens.clone()),
                b"malloc" | b"free" => found.uses.heap = true,
                b"vprintf" | b"__assertfail" => found.uses.printing = true,
                [b'g', b'p', ..] => {
                    found.may_have_version |= token == HEADER_VERSION;
                    found.may_have_bounds_link |= token == BOUNDS_LINK;
                }
                [b'_', b'Z', ..] if token.contains(RECORD) => found.records.push(token.into()),
                _ => {}
            }
            globals.notice(token);
        }
        found.uses.state = globals.is_any_used;
        found
    }
}

/// Finds out whether the code names a `.global` variable that it could write. In doubt, it does.
#[derive(Default)]
struct Globals<'a> {
    /// Each name, and the address of that token in its declaration.
    declared: BTreeMap<&'a str, usize>,
    /// A bit for the length of each name, modulo 64, which spares nearly every token a search.
    lengths: u64,
    is_any_used: bool,
}

impl<'a> Globals<'a> {
    /// The tokens follow a `.global`.
    fn declare(&mut self, tokens: Tokens<'a>) {
        let mut tokens = tokens.take_while(|token| !token.starts_with(".global"));
        let is_name =
            |token: &&str| token.starts_with(|c: char| c.is_ascii_alphabetic() || "_$%".contains(c));
        // The compiler's own strings and tables are never written.
        let is_state =
            |name: &&str| *name != BOUNDS_LINK && !name.starts_with("$str") && !name.starts_with("__cudart_");
        if let Some(name) = tokens.find(is_name).filter(is_state) {
            self.declared.insert(name, name.as_ptr().addr());
            self.lengths |= 1 << (name.len() % 64);
        }
        // A list of names is too rare to be worth reading.
        self.is_any_used |= tokens.find(|token| [",", "=", ";"].contains(token)) == Some(",");
    }

    fn notice(&mut self, token: &str) {
        if !self.is_any_used && self.lengths & (1 << (token.len() % 64)) != 0 {
            self.is_any_used = self.declared.get(token).is_some_and(|&at| at != token.as_ptr().addr());
        }
    }
}

/// The tokens follow a `.reqntid`.
fn block(tokens: Tokens) -> Option<[usize; 3]> {
    let mut tokens = tokens.peekable();
    // A leading zero means another base.
    let mut size = |axis| match axis == 0 || tokens.next_if_eq(&",").is_some() {
        true => tokens.next().filter(|size| !size.starts_with('0'))?.parse().ok(),
        false => Some(1),
    };
    Some([size(0)?, size(1)?, size(2)?])
}

/// The version that the text begins with, or `None` if it is not PTX.
pub(super) fn version(ptx: &str) -> Option<Version> {
    let mut tokens = Tokens::of(ptx);
    (tokens.next()? == ".version").then_some(())?;
    let (major, minor) = tokens.next()?.split_once('.')?;
    Some(Version { major: major.parse().ok()?, minor: minor.parse().ok()? })
}

/// Adds the kernel that follows an `.entry`, unless it is only declared. `None` if its parameter list cannot be read.
fn with_kernel(mut kernels: Vec<Signature>, tokens: Tokens) -> Option<Vec<Signature>> {
    let mut tokens = tokens.peekable();
    let name = tokens.next()?;
    let sizes = if tokens.next_if_eq(&"(").is_some() { parameters(&mut tokens)? } else { Vec::new() };
    if tokens.peek() != Some(&";") {
        kernels.push((name.to_owned(), sizes));
    }
    Some(kernels)
}

fn parameters(tokens: &mut Peekable<Tokens>) -> Option<Vec<usize>> {
    let (mut sizes, mut size) = (Vec::new(), None);
    loop {
        match tokens.next()? {
            ")" if sizes.is_empty() && size.is_none() => return Some(sizes),
            ")" => return Some([sizes, vec![size?]].concat()),
            ".entry" => return None,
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn kernels(ptx: &str) -> Option<Vec<Signature>> {
        Interface::of(ptx).kernels
    }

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
        let declared = ".global .align 4 .u32 $str[2] = {1, 2}; .visible .global .u32 total;";
        let uses = |code: &str| Interface::of(&format!("{declared} {code}")).uses.state;
        assert!(!uses("ld.global.u32 %r1, [%rd1]; mov.u64 %rd1, $str;"));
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

    /// Otherwise text that is full of them would take a time that grows with the square of its length.
    #[test]
    fn an_unfinished_declaration_is_not_read_beyond_the_next() {
        assert_eq!(kernels(".entry a(.param .u32 x .entry b()"), None);
        assert!(!Interface::of(".global .u32 a .global .u32 b[2] = {1, 2};").uses.state);
        assert!(!Interface::of(&(".global ".repeat(100_000) + "a;")).uses.state);
    }

    proptest! {
        #[test]
        fn finds_no_more_kernels_than_entries(text in r#"(\.entry|\.param|\.b8|[(),;\[\]"/*é 9k\n]){0,40}"#) {
            prop_assert!(kernels(&text).map_or(0, |found| found.len()) <= text.matches(".entry").count());
        }
    }
}
