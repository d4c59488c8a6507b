//! Numbers that the host and a kernel load and store at the same time. `gpumem/live.cuh` is the kernel's
//! half.
//!
//! The elements are the own words of a control block, and the host reaches them only by atomic loads and
//! stores.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use gpumem_core::{Argument, Deadline, Doing, ErrorKind, Result};

use crate::array::Element;
use crate::device::Stream;
use crate::kernel::sealed::{Arg, Class, Param, Reach};
use crate::kernel::{ControlBlock, KernelEnd, SharedEnd};

/// The parameter `gpumem::Live<T>`. Pass `&live_array`.
#[derive(Debug)]
pub struct Live<T>(PhantomData<T>);

/// A number of 32 or 64 bits, which crosses the bus in one piece. This trait is sealed.
pub trait LiveValue: Element + sealed::Atomic {}

mod sealed {
    pub trait Atomic {
        /// # Safety
        /// The pointer is valid and aligned, and the host uses the place only through this trait.
        unsafe fn load(from: *mut Self) -> Self;

        /// # Safety
        /// The pointer is valid and aligned, and the host uses the place only through this trait.
        unsafe fn store(self, to: *mut Self);
    }
}

macro_rules! live_values {
    ($($atomic:ident: $($type:ty),*;)*) => {$($(
        impl LiveValue for $type {}

        impl sealed::Atomic for $type {
            unsafe fn load(from: *mut Self) -> Self {
                // SAFETY: the caller's promise.
                bytemuck::cast(unsafe { $atomic::from_ptr(from.cast()) }.load(Ordering::Acquire))
            }

            unsafe fn store(self, to: *mut Self) {
                // SAFETY: the caller's promise.
                unsafe { $atomic::from_ptr(to.cast()) }.store(bytemuck::cast(self), Ordering::Release);
            }
        }
    )*)*};
}
live_values! {
    AtomicU32: u32, i32, f32;
    AtomicU64: u64, i64, f64;
}

/// Mapped numbers for progress, parameters and flags. It serves one launch at a time.
///
/// On both sides stores release and loads acquire, so a flag publishes what was stored before it.
/// There is no read-modify-write, because that is not atomic across the bus. Dropping the array ends
/// the kernel's waits on it.
///
/// ```
/// # use gpumem::{live::*, *};
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/squares.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: the kernel has this signature, and gets one thread.
/// let kernel = unsafe { module.kernel::<(Live<u32>,)>("square_when_told")? };
/// let live = LiveArray::<u32>::zeros(&stream, 2)?;
/// let running = kernel.spawn(1, (&live,))?;
/// live.store(0, 7)?;
/// assert_eq!(live.wait_until(1, |square| square != 0)?, 49);
/// running.join()?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct LiveArray<T> {
    end: KernelEnd,
    shared_end: Arc<SharedEnd>,
    control: Arc<ControlBlock>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: LiveValue> LiveArray<T> {
    /// Allocates zeros.
    ///
    /// # Errors
    /// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
    pub fn zeros(stream: &Stream, len: usize) -> Result<Self> {
        let control =
            ControlBlock::new(stream, (len.div_ceil(8 / size_of::<T>()), 0), 0, |words| words.fill(0))?;
        let end = KernelEnd::new(&control);
        Ok(Self {
            end: end.with_number(len),
            shared_end: SharedEnd::new(&control),
            control,
            len,
            element: PhantomData,
        })
    }

    /// Allocates a copy of `values`.
    ///
    /// # Errors
    /// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
    pub fn from_slice(stream: &Stream, values: &[T]) -> Result<Self> {
        let array = Self::zeros(stream, values.len())?;
        values.iter().enumerate().try_for_each(|(index, &value)| array.store(index, value)).map(|()| array)
    }

    /// Sets how long one `wait_until` in a kernel may take.
    #[must_use]
    pub fn with_wait_limit(mut self, deadline: Duration) -> Self {
        self.end.set_wait_limit(deadline);
        self
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Reads an element, with no driver call. So it learns of a fault only after a wait has seen it.
    ///
    /// # Errors
    /// [`OutOfRange`](crate::ErrorKind::OutOfRange) unless `index` is below the length.
    pub fn load(&self, index: usize) -> Result<T> {
        // SAFETY: `place` gives an element of our own words, which the host uses only atomically.
        self.place(index).map(|place| unsafe { T::load(place) })
    }

    /// Writes an element, with no driver call.
    ///
    /// # Errors
    /// [`OutOfRange`](crate::ErrorKind::OutOfRange) unless `index` is below the length.
    pub fn store(&self, index: usize, value: T) -> Result<()> {
        // SAFETY: `place` gives an element of our own words, which the host uses only atomically.
        self.place(index).map(|place| unsafe { value.store(place) })
    }

    /// Waits until an element meets a condition, and gives that value. Brief values can be missed.
    ///
    /// # Errors
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the array's latest launch ends first,
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if that launch gave up a wait at its deadline,
    /// [`OutOfRange`](crate::ErrorKind::OutOfRange) unless `index` is below the length, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn wait_until(&self, index: usize, condition: impl FnMut(T) -> bool) -> Result<T> {
        self.wait_within(index, condition, Deadline::Forever)
    }

    /// Like [`wait_until`](Self::wait_until), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the array's latest launch ends first,
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if that launch gave up a wait at its deadline,
    /// [`OutOfRange`](crate::ErrorKind::OutOfRange) unless `index` is below the length, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn wait_until_timeout(
        &self,
        index: usize,
        timeout: Duration,
        condition: impl FnMut(T) -> bool,
    ) -> Result<T> {
        self.wait_within(index, condition, Deadline::at_most(timeout))
    }

    fn wait_within(
        &self,
        index: usize,
        mut condition: impl FnMut(T) -> bool,
        deadline: Deadline,
    ) -> Result<T> {
        let place = self.place(index)?;
        // SAFETY: `place` gives an element of our own words, which the host uses only atomically.
        let found = self
            .control
            .watch(deadline, || Some(unsafe { T::load(place) }).filter(|&value| condition(value)));
        found
            .and_then(|found| {
                found
                    .map_or_else(|| self.control.check_deadline().and(Err(ErrorKind::KernelEnded.into())), Ok)
            })
            .doing("waiting for a live value")
    }

    /// The address of an element, once the index is checked and the memory is known to be mapped.
    fn place(&self, index: usize) -> Result<*mut T> {
        if index >= self.len {
            return Err(ErrorKind::OutOfRange { range: index..index.saturating_add(1), len: self.len })
                .doing("using a live array");
        }
        self.control.check_usable().doing("using a live array")?;
        Ok(self.control.own_words().as_ptr().cast::<T>().cast_mut().wrapping_add(index))
    }
}

impl<T: LiveValue> Param for Live<T> {
    const SIZE: usize = size_of::<[u64; 4]>();
    const CLASS: Class = Class::Live;

    fn describe() -> gpumem_core::ParameterType {
        gpumem_core::ParameterType::class("Live", [gpumem_core::ValueType::of::<T>()])
    }
}

impl<T: LiveValue> Arg<Live<T>> for &LiveArray<T> {
    fn typed(&self) -> Argument<'_> {
        self.end.argument()
    }

    fn reach(&self) -> Reach<'_> {
        Reach::Live(&self.shared_end)
    }

    fn live_end(&self) -> Option<&KernelEnd> {
        Some(&self.end)
    }
}

impl<T> Drop for LiveArray<T> {
    fn drop(&mut self) {
        self.shared_end.stop_for_good();
    }
}
