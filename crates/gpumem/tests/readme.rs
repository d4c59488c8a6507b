//! The README stays true to the code.

#[test]
fn the_first_program_is_the_quickstart() {
    let (_, from_block) = include_str!("../../../README.md").split_once("```rust\n").unwrap();
    let (program, _) = from_block.split_once("```").unwrap();
    // A reader's own project has no such feature.
    let fallback = "    #[cfg(feature = \"sim\")]\n    gpumem::sim::use_if_no_card();\n";
    assert_eq!(program, include_str!("../examples/quickstart.rs").replace(fallback, ""));
}
