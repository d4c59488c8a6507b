//! A handle is invariant in the signature that was promised.

use gpumem::{collect::Link, *};

fn f(kernel: Kernel<(Link<fn(&u8)>,)>) -> Kernel<(Link<fn(&'static u8)>,)> {
    kernel
}

fn main() {}
