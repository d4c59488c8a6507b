//! Turns an `atom` whose result is unused into a `red`, before PTX goes to the driver's linker.
//!
//! A kernel cannot end until its `atom`s have returned, which takes about 0.3 µs, and a `red` returns nothing. The
//! driver's compiler makes this change itself, but not in code for the linker. We make it where the compiler would: in a
//! kernel with no fence, because only an `atom` followed by a fence can acquire.

use std::borrow::Cow;
use std::collections::HashMap;

use super::ptx::Tokens;

/// The modifiers that `red` has too, and that order nothing.
const MODIFIERS: &str =
    "relaxed cta gpu sys global add min max and or xor inc dec b32 b64 u32 u64 s32 s64 f32 f64";

pub(super) fn without_unused_results(ptx: &str) -> Cow<'_, str> {
    let mut tokens = Tokens(if ptx.contains("atom.") { ptx } else { "" });
    let offset = |token: &str| token.as_ptr().addr() - ptx.as_ptr().addr();
    let (mut changed, mut copied) = (String::new(), 0);
    while tokens.any(|token| token == ".entry") {
        for [opcode, comma] in unused_results(&body(&mut tokens)) {
            // The compiler's messages keep their line numbers.
            let lines = "\n".repeat(ptx[offset(opcode)..offset(comma)].matches('\n').count());
            changed.extend([&ptx[copied..offset(opcode)], "red", &opcode["atom".len()..], " ", &lines]);
            copied = offset(comma) + 1;
        }
    }
    if copied == 0 { ptx.into() } else { (changed + &ptx[copied..]).into() }
}

/// The tokens between a kernel's braces. A declaration has none.
fn body<'a>(tokens: &mut Tokens<'a>) -> Vec<&'a str> {
    let mut depth = i32::from(tokens.find(|token| ["{", ";"].contains(token)) == Some("{"));
    let next = || {
        let token = (depth > 0).then(|| tokens.next())??;
        depth += i32::from(token == "{") - i32::from(token == "}");
        Some(token)
    };
    std::iter::from_fn(next).collect()
}

/// The opcode of each `atom` that may be a `red`, and the comma after its result.
fn unused_results<'a>(body: &[&'a str]) -> Vec<[&'a str; 2]> {
    if !body.iter().any(|token| token.starts_with("atom.")) {
        return Vec::new();
    }
    let mut mentions = HashMap::<_, usize>::new();
    for &token in body {
        // A register may be followed by a selector, as in `%r1.b0`.
        let name = token.split('.').next().unwrap_or(token);
        if ["call", "fence", "membar"].contains(&name) || token.contains(".acq") {
            return Vec::new();
        }
        *mentions.entry(name).or_default() += 1;
    }
    let is_plain =
        |modifiers: &str| modifiers.split('.').all(|word| MODIFIERS.split(' ').any(|known| known == word));
    let unused = body.windows(3).filter_map(|tokens| match *tokens {
        [opcode, result, comma @ ","] if mentions.get(result) == Some(&1) => {
            is_plain(opcode.strip_prefix("atom.")?).then_some([opcode, comma])
        }
        _ => None,
    });
    unused.collect()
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
