//! The README stays true to the code.

#[test]
fn the_first_program_is_the_quickstart() {
    let (_, from_block) = include_str!("../../../README.md").split_once("```rust\n").unwrap();
    let (program, _) = from_block.split_once("```").unwrap();
    assert_eq!(program, include_str!("../examples/quickstart.rs"));
}
