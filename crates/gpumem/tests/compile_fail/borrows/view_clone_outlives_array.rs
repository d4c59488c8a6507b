//! A view holds a bare pointer, so even a clone must not outlive its array.

use gpumem::*;

fn f(x: DeviceArray<u32>) -> View<'static, u32> {
    x.slice(..).clone()
}

fn main() {}
