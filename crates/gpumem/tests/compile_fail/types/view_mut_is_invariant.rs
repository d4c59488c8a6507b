//! An exclusive view is invariant in its elements, like `&mut [T]`.

use gpumem::{collect::Link, *};

fn f<'a>(view: ViewMut<'a, Link<fn(&u8)>>) -> ViewMut<'a, Link<fn(&'static u8)>> {
    view
}

fn main() {}
