//! A value in a host arena cannot be kept while that grows and moves.

use gpumem::{collect::*, *};

fn f(mut arena: HostArena<u32>, link: Link<u32>) -> Result<u32> {
    let value = arena.get(link)?.unwrap();
    arena.alloc(1_u32)?;
    Ok(*value)
}

fn main() {}
