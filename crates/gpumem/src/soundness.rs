//! Attempts on memory safety that must not compile. `tests/device/soundness` has those that do.
//!
//! A slice cannot be swapped out of its array, which would then free another's memory:
//!
//! ```compile_fail,E0277
//! # use gpumem::*;
//! fn f(x: &mut DeviceArray<u32>, y: &mut DeviceArray<u32>) {
//!     std::mem::swap::<Slice<u32>>(x, y);
//! }
//! ```
//!
//! A view holds a bare pointer, so even a clone must not outlive its array:
//!
//! ```compile_fail,E0515
//! # use gpumem::*;
//! fn f(x: DeviceArray<u32>) -> View<'static, u32> {
//!     x.slice(..).clone()
//! }
//! ```
//!
//! Nor may a chunk, whose lifetime comes through an iterator:
//!
//! ```compile_fail,E0505
//! # use gpumem::*;
//! fn f(mut x: DeviceArray<u32>) -> Result<usize> {
//!     let chunk = x.chunks_mut(1)?.next().unwrap();
//!     drop(x);
//!     Ok(chunk.len())
//! }
//! ```
//!
//! An exclusive view is invariant in its elements, like `&mut [T]`:
//!
//! ```compile_fail,E0308
//! # use gpumem::{collect::Link, *};
//! fn f<'a>(view: ViewMut<'a, Link<fn(&u8)>>) -> ViewMut<'a, Link<fn(&'static u8)>> {
//!     view
//! }
//! ```
//!
//! A handle is invariant in the signature that was promised:
//!
//! ```compile_fail,E0308
//! # use gpumem::{collect::Link, *};
//! fn f(kernel: Kernel<(Link<fn(&u8)>,)>) -> Kernel<(Link<fn(&'static u8)>,)> {
//!     kernel
//! }
//! ```
//!
//! A launch cannot write what it also reads, even through a cast:
//!
//! ```compile_fail,E0502
//! # use gpumem::*;
//! fn f(stream: &Stream, kernel: &Kernel<(In<u8>, InOut<u32>)>, mut x: DeviceArray<u32>) -> Result<()> {
//!     kernel.launch(stream, 1, (x.cast()?, &mut x))
//! }
//! ```
//!
//! A frame cannot be kept once its slot has gone back to the kernel:
//!
//! ```compile_fail,E0499
//! # use gpumem::{live::*, *};
//! fn f(mut frames: Snapshots<u32>) -> Result<u32> {
//!     let frame = frames.latest()?.unwrap();
//!     frames.latest()?;
//!     Ok(frame[0])
//! }
//! ```
//!
//! A finished chunk has no host lock, so it cannot be kept once its array can be written:
//!
//! ```compile_fail,E0505
//! # use gpumem::{live::*, *};
//! fn f(mut ranges: FinishedRanges<u32>) -> Result<u32> {
//!     let (_, chunk) = ranges.iter().next().unwrap()?;
//!     ranges.into_array().host_mut()?.fill(0);
//!     Ok(chunk[0])
//! }
//! ```
//!
//! An output serves one launch, since a second would write the chunks that the host is reading:
//!
//! ```compile_fail,E0277
//! # use gpumem::{live::*, *};
//! fn f(kernel: &Kernel<(Output<u32>,)>, mut output: Output<u32>) -> Result<Running> {
//!     kernel.spawn(1, (&mut output,))
//! }
//! ```
//!
//! A value in a host arena cannot be kept while that grows and moves:
//!
//! ```compile_fail,E0502
//! # use gpumem::{collect::*, *};
//! fn f(mut arena: HostArena<u32>, link: Link<u32>) -> Result<u32> {
//!     let value = arena.get(link)?.unwrap();
//!     arena.alloc(1_u32)?;
//!     Ok(*value)
//! }
//! ```
//!
//! Elements cross threads in copies, so one that is tied to its thread is refused:
//!
//! ```compile_fail,E0277
//! # use gpumem::*;
//! fn f<T: bytemuck::Pod>(stream: &Stream) {
//!     let _ = reply::<T>(stream);
//! }
//! ```
