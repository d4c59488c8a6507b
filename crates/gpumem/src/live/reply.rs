//! One small value from a kernel, with no copy. `gpumem/reply.cuh` is the kernel's half.
//!
//! - [`reply()`] leases a *slot*, a small piece of mapped memory that its stream reuses. Each use of a slot
//!   has a higher number.
//! - The launch takes the [`ReplyTo`], and counts as writing the slot.
//! - The kernel stores the value in the layout of `gpumem/ring.cuh`, with the use's number as its tag.
//! - [`Reply::wait`] polls until every word has that tag. A value from an earlier use has an earlier tag.
//!
//! Dropping the `ReplyTo` *seals* the slot, so that no further launch can take it. A sealed slot whose
//! launches have ended is *final*: if the value is not there by then, it will never come. A batch submits its
//! launches after their arguments have been dropped, and keeps the slot from being final until then.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use gpumem_core::{
    Alarm, Argument, Deadline, Doing, ErrorKind, Mode, Result, SLOT_WORDS, Slot, SlotLease,
    pending_if_not_ready,
};

use super::ring::Slots;
use crate::array::{Element, Slice};
use crate::device::Stream;
use crate::kernel::KernelEnd;
use crate::kernel::sealed::{self, Class, Reach};

const WAITING: &str = "waiting for a reply";

/// Makes the two ends of a reply, for one launch. It is cheapest if that is on `stream`.
///
/// ```cpp
#[doc = include_str!("../../examples/cuda/lookup.cu")]
/// ```
///
/// ```
/// # use gpumem::*;
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/lookup.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// let table = DeviceArray::from_slice(&stream, &[0.5_f32, 1.5, 2.5])?;
/// // SAFETY: `look_up_once` has this signature, checks every index, and replies once.
/// let look_up = unsafe { module.kernel::<(u32, In<f32>, ReplyTo<f32>)>("look_up_once")? };
///
/// let (reply_to, reply) = gpumem::reply(&stream)?;
/// look_up.launch(&stream, 1, (2, &table, reply_to))?;
/// assert_eq!(reply.wait()?, 2.5);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`InvalidInput`](ErrorKind::InvalidInput) unless `T` has from 1 to 256 bytes.
#[inline]
pub fn reply<T: Element>(stream: &Stream) -> Result<(ReplyTo<T>, Reply<T>)> {
    let lease = check_reply_size::<T>().and_then(|()| stream.0.lease_slot()).doing("making a reply")?;
    Ok((
        ReplyTo { slot: lease.slot().clone(), value: PhantomData },
        Reply { alarm: None, lease, value: PhantomData },
    ))
}

#[inline]
pub(crate) fn check_reply_size<T>() -> Result<()> {
    if (1..=SLOT_WORDS * 4).contains(&size_of::<T>()) {
        return Ok(());
    }
    Err(ErrorKind::invalid("a reply has from 1 to 256 bytes; use a mapped array for more").into())
}

/// The kernel's end of a [`reply()`], and its parameter `gpumem::ReplyTo<T>`. Pass it by value.
#[derive(Debug)]
pub struct ReplyTo<T> {
    slot: Arc<Slot>,
    value: PhantomData<fn(T)>,
}

/// A small value that is on its way from a kernel, made by [`reply()`] or [`Slice::fetch`].
///
/// Wait for it, poll it, or `.await` it on any executor. Once it is there, reading it makes no driver
/// call. Its arrival does not mean that its kernel has ended, and it may be dropped at any time.
#[derive(Debug)]
#[must_use]
pub struct Reply<T> {
    /// This field comes first, so that the alarm drops its share of the slot before the lease offers the slot
    /// for reuse.
    alarm: Option<Alarm>,
    lease: SlotLease,
    value: PhantomData<fn() -> T>,
}

impl<T> ReplyTo<T> {
    #[inline]
    pub(crate) fn slot(&self) -> &Arc<Slot> {
        &self.slot
    }

    #[inline]
    fn argument(&self) -> Argument<'_> {
        Argument::span(self.slot.region(), self.slot.number() as usize, Mode::Write)
    }
}

impl<T: Element> sealed::Param for ReplyTo<T> {
    const SIZE: usize = size_of::<[u64; 2]>();
    const CLASS: Class = Class::OneLaunch;

    fn describe() -> sealed::ParameterType {
        sealed::ParameterType::class("ReplyTo", [sealed::ValueType::of::<T>()])
    }
}

impl<T: Element> sealed::Arg<Self> for ReplyTo<T> {
    #[inline]
    fn typed(&self) -> Argument<'_> {
        self.argument()
    }

    fn reach(&self) -> Reach<'_> {
        Reach::Reply(&self.slot)
    }

    fn live_end(&self) -> Option<&KernelEnd> {
        None
    }
}

impl<T: Element> sealed::RawArg for ReplyTo<T> {
    const CLASS: Class = Class::OneLaunch;

    #[inline]
    fn raw(&self) -> Argument<'_> {
        self.argument()
    }

    fn raw_reach(&self) -> Reach<'_> {
        Reach::Reply(&self.slot)
    }
}

impl<T> Drop for ReplyTo<T> {
    #[inline]
    fn drop(&mut self) {
        self.slot.seal();
    }
}

impl<T: Element> Reply<T> {
    /// Waits for the value.
    ///
    /// # Errors
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has ended without replying or the
    /// [`ReplyTo`] was dropped unlaunched, or [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    #[inline]
    pub fn wait(&self) -> Result<T> {
        self.wait_within(Deadline::Forever)
    }

    /// Like [`wait`](Self::wait), but does not wait.
    ///
    /// # Errors
    /// [`NotReady`](crate::ErrorKind::NotReady) if the value is not there yet,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has ended without replying or the
    /// [`ReplyTo`] was dropped unlaunched, or [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn try_wait(&self) -> Result<T> {
        self.wait_within(Deadline::Poll)
    }

    /// Like [`wait`](Self::wait), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has ended without replying or the
    /// [`ReplyTo`] was dropped unlaunched, or [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<T> {
        self.wait_within(Deadline::at_most(timeout))
    }

    /// Waits until one of many replies has its value or has failed, and gives its index. That one's
    /// [`wait`](Self::wait) then returns at once.
    ///
    /// Of several arrivals it picks the oldest, and a failure comes before younger arrivals within about a
    /// millisecond. So a loop that keeps replacing replies starves none.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidInput`] if there are none, and [`ErrorKind::Fault`] if a kernel faulted.
    #[inline]
    pub fn wait_any<'a>(replies: impl IntoIterator<Item = &'a Self, IntoIter: Clone>) -> Result<usize> {
        Self::any_within(replies.into_iter(), Deadline::Forever).doing(WAITING)
    }

    /// Like [`wait_any`](Self::wait_any), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out,
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if there are no replies, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn wait_any_timeout<'a>(
        replies: impl IntoIterator<Item = &'a Self, IntoIter: Clone>,
        timeout: Duration,
    ) -> Result<usize> {
        Self::any_within(replies.into_iter(), Deadline::at_most(timeout)).doing(WAITING)
    }

    #[inline]
    fn wait_within(&self, deadline: Deadline) -> Result<T> {
        let slot = self.lease.slot();
        let has_ended = || check_may_wait(slot, deadline).and_then(|()| slot.is_final());
        let found = self.lease.device().watch(deadline, has_ended, || value_in(slot));
        found.and_then(|found| found.ok_or_else(|| ErrorKind::KernelEnded.into())).doing(WAITING)
    }

    #[inline]
    fn any_within<'a>(replies: impl Iterator<Item = &'a Self> + Clone, deadline: Deadline) -> Result<usize> {
        let slots = || replies.clone().map(|reply| reply.lease.slot()).enumerate();
        let first = replies.clone().next().ok_or(ErrorKind::invalid("there is no reply to wait for"))?;
        replies.clone().try_for_each(|reply| reply.lease.device().check_usable())?;
        let mut ended = 0;
        let has_ended = || {
            slots().map(|(_, slot)| check_may_wait(slot, deadline)).reduce(Result::or).transpose()?;
            let mut is_final = Slot::final_among_many();
            for (index, slot) in slots() {
                if is_final(slot)? {
                    ended = index;
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let look = || {
            let arrived = slots().filter(|(_, slot)| value_in::<T>(slot).is_some());
            arrived.min_by_key(|(_, slot)| slot.taken_at())
        };
        let Some((arrived, own)) = first.lease.device().watch(deadline, has_ended, look)? else {
            return Ok(ended);
        };
        // A stream of young arrivals must not hide an older reply that has failed. Finding a failure takes a
        // driver call, so each older reply is checked at most once a millisecond.
        let (now, mut is_final) = (Instant::now(), Slot::final_among_many());
        let mut overdue = slots().filter(|(_, slot)| slot.taken_at() < own.taken_at() && slot.is_due(now));
        Ok(overdue.find(|(_, slot)| is_final(slot).unwrap_or(true)).map_or(arrived, |(index, _)| index))
    }
}

impl<T: Element> Future for Reply<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Result<T>> {
        let outcome = self.try_wait();
        let Self { alarm, lease, .. } = self.get_mut();
        pending_if_not_ready(outcome, alarm, || {
            let slot = lease.slot().clone();
            lease.device().alarm(task.waker(), move |may_ask| {
                value_in::<T>(&slot).is_some() || may_ask && slot.is_final().unwrap_or(true)
            })
        })
    }
}

impl<T: Element> Slice<T> {
    /// Queues sending `N` elements from `first` on to the host, behind the operations that write them.
    ///
    /// This is a [`Reply`] for a kernel that knows nothing of gpumem, at the cost of one more launch.
    ///
    /// ```
    /// # use gpumem::*;
    /// # sim::use_if_no_card();
    /// # let stream = Device::open(0)?.stream()?;
    /// let array = DeviceArray::from_slice(&stream, &[3, 1, 4, 1, 5])?;
    /// let [third, fourth] = array.fetch(&stream, 2)?.wait()?;
    /// assert_eq!((third, fourth), (4, 1));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`OutOfRange`](crate::ErrorKind::OutOfRange) unless the `N` elements lie within the array,
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless they have from 1 to 256 bytes,
    /// [`WrongDevice`](crate::ErrorKind::WrongDevice) if the stream is of another device,
    /// [`Locked`](crate::ErrorKind::Locked) if a host view, a loan or a lease of the elements is in the way,
    /// or [`Busy`](crate::ErrorKind::Busy) if a spawned kernel has the elements.
    pub fn fetch<const N: usize>(&self, stream: &Stream, first: usize) -> Result<Reply<[T; N]>> {
        let fetch = || {
            let elements = self.try_slice(first..first.saturating_add(N))?;
            let (reply_to, reply) = reply(stream)?;
            stream.0.post(elements.region(), &reply_to.slot).map(|()| reply)
        };
        fetch().doing("fetching elements")
    }
}

/// A poll is no wait, so inside the reply's own batch it only finds the value missing.
fn check_may_wait(slot: &Slot, deadline: Deadline) -> Result<()> {
    if matches!(deadline, Deadline::Poll) { Ok(()) } else { slot.check_can_be_awaited() }
}

/// The value of the slot's current use, once all its words have arrived.
#[inline]
fn value_in<T: Element>(slot: &Slot) -> Option<T> {
    Slots { words: slot.words(), log_capacity: 0 }.take_one(slot.number().into())
}
