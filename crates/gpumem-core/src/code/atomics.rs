//! Turns an `atom` whose result is unused into a `red`, before PTX goes to the driver's linker.
//!
//! A kernel cannot end until its `atom`s have returned, which takes about 0.3 µs, and a `red` returns nothing. The
//! driver's compiler makes this change itself, but not in code for the linker. We make it where the compiler would: in a
//! kernel with no fence, because only an `atom` followed by a fence can acquire.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::tokens::Tokens;

/// The modifiers that `red` has too, and that order nothing.
const MODIFIERS: &str =
    "relaxed cta gpu sys global add min max and or xor inc dec b32 b64 u32 u64 s32 s64 f32 f64";

pub(super) fn without_unused_results(ptx: &str) -> Cow<'_, str> {
    let mut tokens = Tokens::of(if ptx.contains("atom.") { ptx } else { "" });
    let offset = |token: &str| token.as_ptr().addr() - ptx.as_ptr().addr();
    let (mut changed, mut copied) = (String::new(), 0);
    while tokens.any(|token| token == ".entry") {
        for [opcode, comma] in unused_results(&mut tokens) {
            // The compiler's messages keep their line numbers.
            let lines = "\n".repeat(ptx[offset(opcode)..offset(comma)].matches('\n').count());
            changed.extend([&ptx[copied..offset(opcode)], "red", &opcode["atom".len()..], " ", &lines]);
            copied = offset(comma) + 1;
        }
    }
    if copied == 0 { ptx.into() } else { (changed + &ptx[copied..]).into() }
}

/// The opcode of each `atom` that may be a `red`, and the comma after its result. It reads the body that comes next,
/// between a kernel's braces. A declaration has none.
fn unused_results<'a>(tokens: &mut Tokens<'a>) -> Vec<[&'a str; 2]> {
    let mut depth = i32::from(tokens.find(|token| ["{", ";"].contains(token)) == Some("{"));
    let (body, mut length, mut atoms, mut may_order) = (tokens.clone(), 0, Vec::new(), false);
    while depth > 0
        && let Some(token) = tokens.next()
    {
        length += 1;
        match token.as_bytes() {
            b"{" => depth += 1,
            b"}" => depth -= 1,
            [b'a', b't', ..] if is_plain_atom(token) => {
                let mut operands = tokens.clone();
                if let (Some(result), Some(comma @ ",")) = (operands.next(), operands.next()) {
                    atoms.push((result, [token, comma]));
                }
            }
            [b'c' | b'f' | b'm', b'a' | b'e', ..] => {
                may_order |= ["call", "fence", "membar"].contains(&without_modifiers(token));
            }
            _ => {}
        }
    }
    if atoms.is_empty() || may_order {
        return Vec::new();
    }
    let mut mentions = BTreeMap::from_iter(atoms.iter().map(|&(result, _)| (result, 0)));
    for token in body.take(length) {
        if token.contains(".acq") {
            return Vec::new();
        }
        // A register may be followed by a selector, as in `%r1.b0`.
        if let Some(count) = mentions.get_mut(without_modifiers(token)) {
            *count += 1;
        }
    }
    atoms.into_iter().filter(|(result, _)| mentions[result] == 1).map(|(_, found)| found).collect()
}

fn without_modifiers(token: &str) -> &str {
    token.split_once('.').map_or(token, |(name, _)| name)
}

fn is_plain_atom(opcode: &str) -> bool {
    let is_known = |word| MODIFIERS.split(' ').any(|known| known == word);
    opcode.strip_prefix("atom.").is_some_and(|modifiers| modifiers.split('.').all(is_known))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADD: &str = "atom.global.add.u32 %r1, [%rd1], 1;";

    fn kernel(body: &str) -> String {
        format!(".entry k(.param .u64 p) {{ .reg .b32 %r<3>; {body} ret; }}\n")
    }

    #[test]
    fn each_kernel_loses_its_unused_results_and_keeps_its_lines() {
        let ptx = |add, max| {
            let fenced = kernel(&format!("{ADD} membar.gl;"));
            [".entry declared();\n", &kernel(add), &fenced, &kernel(&format!("{{ }} @%p {max} // %r2\n"))]
                .concat()
        };
        let changed = ptx("red.global.add.u32  [%rd1], 1;", "red.sys.max.s64 \n [%rd1], %rd2;");
        assert_eq!(without_unused_results(&ptx(ADD, "atom.sys.max.s64\n%r2, [%rd1], %rd2;")), changed);
    }

    #[test]
    fn an_atom_stays_if_its_result_or_its_order_may_matter() {
        let neighbours = [
            "st.u32 [%rd1], %r1;",
            "vadd.u32.u32.u32 %r2, %r1.b0, %r2;",
            "fence.sc.gpu;",
            "ld.acquire.gpu.u32 %r2, [%rd1];",
            "call.uni f, ();",
        ];
        let others = ["exch.b32", "release.gpu.add.u32"].map(|other| kernel(&ADD.replace("add.u32", other)));
        let texts = neighbours.map(|other| kernel(&[other, ADD].concat())).into_iter().chain(others);
        for ptx in texts.chain([kernel(ADD).replace(".entry", ".func"), kernel(&ADD.replace("%r1", "%v.x"))])
        {
            assert_eq!(without_unused_results(&ptx), ptx);
        }
    }
}
