//! Integrates a curve by halving intervals until each is accurate enough. Every tiny result decides the
//! next launches, so getting it back is the bottleneck. It is done by copies, by replies and by a service.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use gpumem::live::Requests;
use gpumem::{Device, DeviceArray, InOut, Kernel, Reply, ReplyTo, Result, Service, Shape, Stream};

const LANES: usize = 16;
const TOLERANCE: f64 = 1e-3;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Interval {
    from: f64,
    to: f64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Estimate {
    area: f64,
    error: f64,
}

/// The intervals that still need an estimate, and the areas of those that are good enough.
struct Refinement {
    open: Vec<Interval>,
    areas: Vec<f64>,
}

impl Refinement {
    fn decide(&mut self, Interval { from, to }: Interval, estimate: Estimate) {
        let middle = (from + to) / 2.0;
        if estimate.error <= TOLERANCE * (to - from) {
            self.areas.push(estimate.area);
        } else {
            self.open.extend([Interval { from, to: middle }, Interval { from: middle, to }]);
        }
    }
}

fn main() -> Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    println!("Running on {}", gpu.info().name);
    let streams = (0..LANES).map(|_| gpu.stream()).collect::<Result<Vec<_>>>()?;

    let module = gpu.load(include_str!("cuda/decisions.ptx"))?;
    // SAFETY: they have the signatures that the functions below take. They index with checks, and one
    // thread replies once.
    let (to_array, to_reply, resident) =
        unsafe { (module.kernel("to_array")?, module.kernel("to_reply")?, module.kernel("resident")?) };

    let areas = [
        integrate("copies", |work| with_copies(&to_array, &streams, work))?,
        integrate("replies", |work| with_replies(&to_reply, &streams, work))?,
        integrate("a service", |work| with_a_service(&resident, work))?,
    ];
    assert_eq!(areas, [areas[0]; 3]);
    assert!((areas[0] - 100.0 * (70_f64.atan() + 30_f64.atan())).abs() < TOLERANCE);
    Ok(())
}

/// Times the second of two runs, since the first also fills the caches.
fn integrate(name: &str, refine: impl Fn(&mut Refinement) -> Result<()>) -> Result<f64> {
    let whole = || Refinement { open: vec![Interval { from: 0.0, to: 1.0 }], areas: Vec::new() };
    refine(&mut whole())?;
    let (mut work, start) = (whole(), Instant::now());
    refine(&mut work)?;
    let (time, decisions) = (start.elapsed(), 2 * work.areas.len() - 1);

    // In one order, however the results came, so that the sum is the same to the last bit.
    work.areas.sort_by(f64::total_cmp);
    let area = work.areas.iter().sum();
    println!("With {name:<9}: {area:.9} after {decisions} decisions in {time:.2?}");
    Ok(area)
}

/// The naive way: each kernel stores its result in device memory, and the host copies it back.
fn with_copies(
    kernel: &Kernel<(Interval, InOut<Estimate>)>,
    streams: &[Stream],
    work: &mut Refinement,
) -> Result<()> {
    let (mut lanes, mut running) = (streams.iter().cycle(), VecDeque::new());
    loop {
        while running.len() < LANES
            && let Some((interval, stream)) = work.open.pop().zip(lanes.next())
        {
            let mut result = DeviceArray::unfilled(stream, 1)?;
            kernel.launch(stream, 1, (interval, &mut result))?;
            running.push_back((interval, result));
        }
        let Some((interval, result)) = running.pop_front() else { return Ok(()) };
        work.decide(interval, result.to_vec()?[0]);
    }
}

fn with_replies(
    kernel: &Kernel<(Interval, ReplyTo<Estimate>)>,
    streams: &[Stream],
    work: &mut Refinement,
) -> Result<()> {
    let (mut lanes, mut running) = (streams.iter().cycle(), Vec::new());
    loop {
        while running.len() < LANES
            && let Some((interval, stream)) = work.open.pop().zip(lanes.next())
        {
            let (reply_to, reply) = gpumem::reply(stream)?;
            kernel.launch(stream, 1, (interval, reply_to))?;
            running.push((interval, reply));
        }
        if running.is_empty() {
            return Ok(());
        }
        let first = Reply::wait_any(running.iter().map(|(_, reply)| reply))?;
        let (interval, reply) = running.swap_remove(first);
        work.decide(interval, reply.wait()?);
    }
}

fn with_a_service(kernel: &Kernel<(Requests<Interval, Estimate>,)>, work: &mut Refinement) -> Result<()> {
    let (workers, idle_limit) = (Shape::grid(LANES).block(1), Duration::from_secs(10));
    let mut service = Service::start(kernel, workers, idle_limit, |requests| (requests,))?;
    let mut sent = Vec::new();
    loop {
        while let Some(interval) = work.open.pop() {
            service.send(interval)?;
            sent.push(interval);
        }
        let Some((number, estimate)) = service.recv()? else { return service.shutdown() };
        work.decide(sent[number as usize], estimate);
    }
}
