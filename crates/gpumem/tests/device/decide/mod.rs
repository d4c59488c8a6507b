//! Replies, services and futures.

mod faults;
mod futures;
mod overlap;
mod replies;
mod services;

use std::time::Duration;

use gpumem::live::*;

use crate::support::*;

const DECIDE_PTX: &str = include_str!("../cuda/decide.ptx");
const IDLE_LIMIT: Duration = Duration::from_secs(20);
const MOMENT: Duration = Duration::from_millis(5);

type Echo<T> = Kernel<(T, ReplyTo<T>)>;
type Plain = Kernel<(Requests<u32, u32>,)>;

fn kernel<S: Signature>(gpu: &Device, name: &str) -> Result<Kernel<S>> {
    // SAFETY: each test gives the kernel's own signature, and the shape that its comment asks for.
    unsafe { gpu.load(DECIDE_PTX)?.kernel(name) }
}

fn ask<T: Element>(echo: &Echo<T>, stream: &Stream, value: T) -> Result<Reply<T>> {
    let (reply_to, reply) = reply(stream)?;
    echo.launch(stream, 1, (value, reply_to)).map(|()| reply)
}

fn single_threads(blocks: usize) -> Shape {
    Shape::grid(blocks).block(1)
}

fn start(kernel: &Plain, shape: Shape) -> Result<Service<u32, u32>> {
    Service::start(kernel, shape, IDLE_LIMIT, |requests| (requests,))
}

/// Answers request `i` once flag `i` is set.
fn flagged_service(
    rig: &Rig,
    workers: usize,
    idle_limit: Duration,
) -> Result<(Service<u32, u32>, LiveArray<u32>)> {
    let (kernel, flags) =
        (kernel::<(Requests<u32, u32>, Live<u32>)>(&rig.gpu, "when_flagged")?, LiveArray::zeros(&rig.a, 4)?);
    Ok((Service::start(&kernel, single_threads(workers), idle_limit, |requests| (requests, &flags))?, flags))
}
