//! Evenly spaced values.

use std::ops::Range;

use gpumem_core::{Doing, ErrorKind, Result};
use num_traits::NumCast;

use super::element::Element;
use super::kind::Kind;
use super::owned::Array;
use crate::device::Stream;

/// The values are made on the host, this many bytes at a time.
const BATCH_BYTES: usize = 4 << 20;

impl<T: Element + NumCast, K: Kind> Array<T, K> {
    /// Allocates `start`, `start + step` and so on, stopping before `end`. The step may be negative.
    ///
    /// Each value is computed from its index, so floats do not drift.
    ///
    /// # Errors
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a step of zero or a number that is not finite.
    /// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory),
    /// [`OverLimit`](crate::ErrorKind::OverLimit), or for a unified array
    /// [`Oversubscribed`](crate::ErrorKind::Oversubscribed).
    pub fn arange(stream: &Stream, range: Range<T>, step: T) -> Result<Self> {
        let problem = "the numbers must be finite and fit an `i128`, and the step must not be zero";
        let invalid = || Err(ErrorKind::invalid(problem)).doing("making a range");
        let Some((steps, len)) = Steps::new(range, step) else { return invalid() };
        let mut array = Self::unfilled(stream, len)?;
        let batch_len = BATCH_BYTES.div_ceil(size_of::<T>());
        for (batch, mut chunk) in array.chunks_mut(batch_len)?.enumerate() {
            let values = (0..chunk.len()).map(|index| steps.at(batch * batch_len + index));
            let Some(values) = values.collect::<Option<Vec<T>>>() else { return invalid() };
            chunk.copy_from_slice(stream, &values)?;
        }
        Ok(array.initialized())
    }
}

/// A start and a step, in a type wide enough that no value on the way overflows or rounds early.
enum Steps {
    Whole(i128, i128),
    Real(f64, f64),
}

impl Steps {
    /// Also gives the number of values, saturated.
    fn new<T: NumCast>(range: Range<T>, step: T) -> Option<(Self, usize)> {
        let has_fractions = T::from(0.5).and_then(|half| half.to_f64()) == Some(0.5);
        if has_fractions {
            let (start, end, step) = (range.start.to_f64()?, range.end.to_f64()?, step.to_f64()?);
            let is_sound = step != 0.0 && [start, end, step].iter().all(|number| number.is_finite());
            let steps = is_sound.then_some(Self::Real(start, step))?;
            let is_before_end = |index| {
                let value = steps.at::<T>(index).and_then(|value| value.to_f64());
                value.is_some_and(|value| if step > 0.0 { value < end } else { value > end })
            };
            // Rounding can carry the last values onto `end`, so find where that begins.
            let (mut len, mut beyond) = (0, ((end - start) / step).ceil() as usize);
            while len < beyond {
                let middle = len.midpoint(beyond);
                if is_before_end(middle) { len = middle + 1 } else { beyond = middle }
            }
            return Some((steps, len));
        }
        let (start, end, step) = (range.start.to_i128()?, range.end.to_i128()?, step.to_i128()?);
        let distance = if (end > start) == (step > 0) { end.abs_diff(start) } else { 0 };
        (step != 0).then(|| {
            (
                Self::Whole(start, step),
                distance.div_ceil(step.unsigned_abs()).try_into().unwrap_or(usize::MAX),
            )
        })
    }

    fn at<T: NumCast>(&self, index: usize) -> Option<T> {
        match *self {
            // The result is in range even where the product is not.
            Self::Whole(start, step) => T::from(start.wrapping_add(step.wrapping_mul(index as i128))),
            Self::Real(start, step) => T::from(start + step * index as f64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values<T: NumCast>(start: T, end: T, step: T) -> Option<Vec<T>> {
        let (steps, len) = Steps::new(start..end, step)?;
        (0..len).map(|index| steps.at(index)).collect()
    }

    #[test]
    fn integers_are_exact_at_the_ends_of_their_types() {
        assert_eq!(values(-128_i8, 127, 100), Some(vec![-128, -28, 72]));
        assert_eq!(values(u64::MAX - 2, u64::MAX, 1), Some(vec![u64::MAX - 2, u64::MAX - 1]));
        assert_eq!(values(i128::MIN, i128::MAX, i128::MAX), Some(vec![i128::MIN, -1, i128::MAX - 1]));
    }

    #[test]
    fn a_step_may_go_down_or_the_wrong_way() {
        assert_eq!(values(5, -1, -2), Some(vec![5, 3, 1]));
        assert_eq!(values(1.0, 0.0, -0.25), Some(vec![1.0, 0.75, 0.5, 0.25]));
        assert_eq!(values(5, 0, 1), Some(vec![]));
        assert_eq!(values(0.0, 5.0, -1.0), Some(vec![]));
    }

    #[test]
    fn rounding_never_reaches_the_end() {
        assert_eq!(values(0.0_f32, 0.3, 0.1), Some(vec![0.0, 0.1, 0.2]));
        assert_eq!(values(1.0_f64, 1.3, 0.1), Some(vec![1.0, 1.1, 1.2]));
    }

    #[test]
    fn endless_ranges_are_refused() {
        assert_eq!(values(0, 5, 0), None);
        assert_eq!(values(0.0, 5.0, 0.0), None);
        assert_eq!(values(0.0, f32::INFINITY, 1.0), None);
        assert_eq!(values(f64::NAN, 1.0, 1.0), None);
    }
}
