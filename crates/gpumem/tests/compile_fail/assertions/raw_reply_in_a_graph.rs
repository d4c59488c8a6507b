//! A graph cannot take a reply for a raw kernel either.

use gpumem::*;

fn f(g: &mut Recorder, kernel: &RawKernel, reply_to: ReplyTo<u8>) -> Result<()> {
    unsafe { g.launch_raw(kernel, 1, (reply_to,)) }
}

fn main() {
    std::hint::black_box(f as fn(_, _, _) -> _);
}
