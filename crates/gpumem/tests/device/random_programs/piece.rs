//! A view and the same range of its model. Each operation is done to both.

use std::io::{Read, Seek, Write};
use std::ops::Range;

use gpumem::live::*;
use gpumem::*;
use proptest::prelude::*;

use super::Checked;

pub type Add = Kernel<(In<u32>, InOut<u32>, u32)>;
pub type Relay = Kernel<(In<u32>, InOut<u32>, FromHost<u32>, ToHost<u32>)>;

/// What a forgotten host view leaves behind.
pub struct Lock {
    pub range: Range<usize>,
    pub mutable: bool,
}

impl Lock {
    pub fn forbids(&self, range: &Range<usize>, for_writing: bool) -> bool {
        (for_writing || self.mutable) && self.range.clone().any(|index| range.contains(&index))
    }
}

pub struct Piece<'a> {
    pub view: ViewMut<'a, u32>,
    pub model: &'a mut [u32],
    /// Where it starts in its array.
    pub start: usize,
    /// Its array's number, among all that the program has made.
    pub array: usize,
    pub forgotten: &'a [Lock],
}

impl Piece<'_> {
    pub fn len(&self) -> usize {
        self.model.len()
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.len()
    }

    pub fn is_locked(&self, for_writing: bool) -> bool {
        self.forgotten.iter().any(|lock| lock.forbids(&self.range(), for_writing))
    }

    pub fn split_at(&mut self, mid: usize) -> Result<(Piece<'_>, Piece<'_>)> {
        let (views, models) = (self.view.split_at_mut(mid)?, self.model.split_at_mut(mid));
        let piece =
            |view, model, start| Piece { view, model, start, array: self.array, forgotten: self.forgotten };
        Ok((piece(views.0, models.0, self.start), piece(views.1, models.1, self.start + mid)))
    }

    pub fn first(&mut self, len: usize) -> Result<Piece<'_>> {
        self.split_at(len).map(|(front, _)| front)
    }

    pub fn fill(&mut self, stream: &Stream, value: u32) -> Checked {
        let outcome = self.view.fill(stream, value);
        self.note_write(outcome, None, std::iter::repeat(value))
    }

    pub fn copy_from(&mut self, stream: &Stream, from: &Piece) -> Checked {
        let outcome = self.view.copy_from(stream, &from.view);
        self.note_write(outcome, Some(from), from.model.iter().copied())
    }

    pub fn launch(&mut self, add: &Add, stream: &Stream, from: &Piece, k: u32) -> Checked {
        let outcome = add.launch(stream, Shape::grid(1).block(8), (&from.view, &mut self.view, k));
        self.note_write(outcome, Some(from), from.model.iter().map(|value| value.wrapping_add(k)))
    }

    pub fn relay(&mut self, relay: &Relay, stream: &Stream, from: &Piece, k: u32) -> Checked {
        let ((mut sender, from_host), (to_host, mut receiver)) =
            (channel_to_device(stream, 1)?, channel_to_host(stream, 32)?);
        let outcome = relay.spawn(Shape::grid(1).block(1), (&from.view, &mut self.view, from_host, to_host));
        let Some(running) = unless_locked(outcome, self.is_locked(true) || from.is_locked(false))? else {
            return Ok(());
        };
        if self.len() > 0 {
            let refused =
                self.view.fill(stream, 0).is_err_and(|error| matches!(error.kind(), ErrorKind::Busy { .. }));
            prop_assert!(refused, "a fill was queued behind a kernel that waits for the host");
        }
        stream.device().trim().and(sender.send(k))?;
        overwrite(self.model, from.model.iter().map(|value| value.wrapping_add(k)));
        prop_assert_eq!(&receiver.iter().collect::<Result<Vec<_>>>()?, &*self.model);
        let mut peeked = vec![0; self.len()];
        running.join().and(self.view.peek(&mut peeked))?;
        prop_assert_eq!(&peeked, &*self.model);
        Ok(())
    }

    pub fn upload(&mut self, stream: &Stream, first: u32) -> Checked {
        let mut values: Vec<u32> = (first..).take(self.len()).collect();
        let outcome = self.view.copy_from_slice(stream, &values);
        // The call must have finished with the slice.
        std::hint::black_box(&mut values).fill(u32::MAX);
        self.note_write(outcome, None, first..)
    }

    pub fn sum(&self, stream: &Stream, wait: bool) -> Checked {
        let reply = unless_locked(self.view.reduce(stream, reduce::Sum), self.is_locked(false))?;
        if let Some(reply) = reply.filter(|_| wait) {
            prop_assert_eq!(reply.wait()?, self.model.iter().map(|&value| u64::from(value)).sum::<u64>());
        }
        Ok(())
    }

    /// It has at most one element.
    pub fn fetch(&self, stream: &Stream, wait: bool) -> Checked {
        let [expected] = *self.model else { return Ok(()) };
        if let Some(reply) =
            unless_locked(self.view.fetch(stream, 0), self.is_locked(false))?.filter(|_| wait)
        {
            prop_assert_eq!(reply.wait()?, [expected], "at {}", self.start);
        }
        Ok(())
    }

    pub fn download(&self) -> Checked {
        if let Some(values) = unless_locked(self.view.to_vec(), self.is_locked(false))? {
            prop_assert_eq!(&values, &*self.model, "in {:?}", self.range());
        }
        Ok(())
    }

    pub fn save_and_load(&mut self, is_file: bool, first: u32) -> Checked {
        let (mut file, mut saved) = (tempfile::tempfile()?, Vec::new());
        let outcome =
            if is_file { self.view.write_to_file(&file, 0) } else { self.view.write_to(&mut saved) };
        if unless_locked(outcome, self.is_locked(false))?.is_some() {
            file.read_to_end(&mut saved)?;
            prop_assert_eq!(&saved, bytemuck::cast_slice::<_, u8>(self.model), "in {:?}", self.range());
        }
        let values = Vec::from_iter((first..).take(self.len()).flat_map(u32::to_ne_bytes));
        file.rewind().and_then(|()| file.write_all(&values))?;
        let outcome =
            if is_file { self.view.read_from_file(&file, 0) } else { self.view.read_from(&values[..]) };
        self.note_write(outcome, None, first..)
    }

    pub fn read_on_host(&self, poll: bool) -> Checked {
        let outcome = if poll { self.view.try_host() } else { self.view.host() };
        if let Some(host) = unless_busy_or_locked(outcome, poll, self.is_locked(false))? {
            prop_assert_eq!(&*host, &*self.model);
        }
        Ok(())
    }

    pub fn write_on_host(&mut self, poll: bool, first: u32) -> Checked {
        let is_locked = self.is_locked(true);
        let outcome = if poll { self.view.try_host_mut() } else { self.view.host_mut() };
        if let Some(mut host) = unless_busy_or_locked(outcome, poll, is_locked)? {
            prop_assert_eq!(&*host, &*self.model);
            overwrite(&mut host, first..);
            overwrite(self.model, first..);
        }
        Ok(())
    }

    /// A refused operation changes nothing, so the model does not either.
    pub fn note_write(
        &mut self,
        outcome: Result<()>,
        source: Option<&Piece>,
        values: impl Iterator<Item = u32>,
    ) -> Checked {
        let is_locked = self.is_locked(true) || source.is_some_and(|source| source.is_locked(false));
        if unless_locked(outcome, is_locked)?.is_some() {
            overwrite(self.model, values);
        }
        Ok(())
    }
}

fn overwrite(elements: &mut [u32], values: impl Iterator<Item = u32>) {
    elements.iter_mut().zip(values).for_each(|(element, value)| *element = value);
}

/// Checks that a call has failed with `Locked` if the model says so, and succeeded if not.
pub fn unless_locked<T>(outcome: Result<T>, is_locked: bool) -> Checked<Option<T>> {
    match outcome {
        Err(error) if is_locked && matches!(error.kind(), ErrorKind::Locked) => Ok(None),
        Ok(_) if is_locked => Err(TestCaseError::fail("a forgotten view's lock was ignored")),
        outcome => Ok(Some(outcome?)),
    }
}

/// The same, but a poll may also find the range busy.
pub fn unless_busy_or_locked<T>(outcome: Result<T>, poll: bool, is_locked: bool) -> Checked<Option<T>> {
    match outcome {
        Err(error) if poll && !is_locked && matches!(error.kind(), ErrorKind::NotReady) => Ok(None),
        outcome => unless_locked(outcome, is_locked),
    }
}
