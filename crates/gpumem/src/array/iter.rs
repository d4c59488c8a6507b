//! Iterating over elements that can fail to arrive.

use gpumem_core::Result;

/// Yields what `next` gives, and ends at `None` or just after the first error.
pub(crate) fn until_an_error<T>(
    mut next: impl FnMut() -> Result<Option<T>>,
) -> impl Iterator<Item = Result<T>> {
    let mut has_failed = false;
    std::iter::from_fn(
        move || if has_failed { None } else { next().inspect_err(|_| has_failed = true).transpose() },
    )
}
