//! A condition cannot leave its loop.

use gpumem::*;

fn f(g: &mut Recorder) -> Result<()> {
    let mut kept = None;
    g.repeat(|_, again| Ok(kept = Some(again)))
}

fn main() {}
