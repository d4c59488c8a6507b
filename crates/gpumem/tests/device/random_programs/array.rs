//! An array of any kind, together with what it should hold.

use std::mem;
use std::ops::{DerefMut, Range};

use gpumem::*;

use super::Checked;
use super::piece::{Lock, Piece, unless_locked};
use super::program::{Memory, Place};

type AnyArray = Box<dyn DerefMut<Target = Slice<u32>> + Send>;

pub struct Modelled {
    pub memory: Memory,
    array: AnyArray,
    pub model: Model,
}

/// It outlives the array, which a graph may still be using.
#[derive(Default)]
pub struct Model {
    pub number: usize,
    pub values: Vec<u32>,
    pub forgotten: Vec<Lock>,
}

/// Calls the constructor of that memory's array type.
macro_rules! make {
    ($memory:expr, $constructor:ident($($argument:expr),*)) => {
        match $memory {
            Memory::Device => Box::new(DeviceArray::<u32>::$constructor($($argument),*)?) as AnyArray,
            Memory::Mapped => Box::new(MappedArray::<u32>::$constructor($($argument),*)?),
            Memory::Unified => Box::new(UnifiedArray::<u32>::$constructor($($argument),*)?),
        }
    };
}

impl Modelled {
    pub fn filled(memory: Memory, stream: &Stream, len: usize, filler: &Stream, value: u32) -> Result<Self> {
        let mut array = make!(memory, unfilled(stream, len));
        array.fill(filler, value)?;
        Ok(Self::new(memory, array, vec![value; len]))
    }

    pub fn from_slice(memory: Memory, stream: &Stream, values: Vec<u32>) -> Result<Self> {
        Ok(Self::new(memory, make!(memory, from_slice(stream, &values)), values))
    }

    pub fn pinned(gpu: &Device, values: Vec<u32>) -> Result<Self> {
        Ok(Self::new(Memory::Mapped, Box::new(MappedArray::pin(gpu, values.clone())?), values))
    }

    fn new(memory: Memory, array: AnyArray, values: Vec<u32>) -> Self {
        Self { memory, array, model: Model { values, ..Model::default() } }
    }

    pub fn at(&mut self, place: Place) -> Piece<'_> {
        self.piece(place.range(self.array.len()))
    }

    fn piece(&mut self, range: Range<usize>) -> Piece<'_> {
        let (start, view) = (range.start, self.array.slice_mut(range.clone()));
        let Model { number, values, forgotten } = &mut self.model;
        Piece { view, model: &mut values[range], start, array: *number, forgotten }
    }

    pub fn forget_view(&mut self, place: Place, mutable: bool) -> Checked {
        // A device array's view owns a pinned copy, which would leak.
        if self.memory == Memory::Device {
            return Ok(());
        }
        let mut piece = self.at(place);
        let (range, is_locked) = (piece.range(), piece.is_locked(mutable));
        let outcome =
            if mutable { piece.view.host_mut().map(mem::forget) } else { piece.view.host().map(mem::forget) };
        if unless_locked(outcome, is_locked)?.is_some() {
            self.model.forgotten.push(Lock { range: range.clone(), mutable });
        }
        // This expects `Locked`, unless the range is empty.
        self.piece(range).write_on_host(true, 0)
    }

    /// Compares all that can still be read.
    pub fn compare(&mut self) -> Checked {
        let ends = self.model.forgotten.iter().flat_map(|lock| [lock.range.start, lock.range.end]);
        let mut cuts: Vec<usize> = ends.chain([0, self.array.len()]).collect();
        cuts.sort_unstable();
        cuts.windows(2).try_for_each(|cut| self.piece(cut[0]..cut[1]).download())
    }
}
