//! An array of any kind, together with what it should hold.

use std::any::Any;
use std::mem;
use std::ops::{DerefMut, Range};

use gpumem::*;

use super::Checked;
use super::piece::{Lock, Piece, unless_locked};
use super::program::{MAX_LEN, Memory, Place, Tile};
use super::tile::TilePiece;

trait Elements: DerefMut<Target = Slice<u32>> + Send + Any {}
impl<A: DerefMut<Target = Slice<u32>> + Send + Any> Elements for A {}

type AnyArray = Box<dyn Elements>;

pub struct Modelled {
    pub memory: Memory,
    array: AnyArray,
    pub model: Model,
}

/// It outlives the array, which a graph may still be using.
#[derive(Default)]
pub struct Model {
    pub number: usize,
    /// With those that have been truncated, which a graph may still be using too.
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

    pub fn parts(
        memory: Memory,
        stream: &Stream,
        lens: [usize; 2],
        gap: usize,
        value: u32,
    ) -> Result<[Self; 2]> {
        fn cut<K: kind::Kind>(
            stream: &Stream,
            lens: [usize; 2],
            gap: usize,
            value: u32,
        ) -> Result<[AnyArray; 2]> {
            let mut parts = Array::<u32, K>::filled(stream, lens[0] + gap + lens[1], value)?.into_parts();
            let first = parts.take::<u32>(lens[0])?;
            parts.skip(gap * size_of::<u32>())?;
            Ok([Box::new(first), Box::new(parts.take::<u32>(lens[1])?)])
        }
        let parts = match memory {
            Memory::Device => cut::<kind::Device>(stream, lens, gap, value),
            Memory::Mapped => cut::<kind::Mapped>(stream, lens, gap, value),
            Memory::Unified => cut::<kind::Unified>(stream, lens, gap, value),
        };
        Ok(parts?.map(|part| {
            let values = vec![value; part.len()];
            Self::new(memory, part, values)
        }))
    }

    pub fn growable(stream: &Stream, len: usize, value: u32) -> Result<Self> {
        let mut array = GrowableArray::with_max_len(&stream.device(), MAX_LEN)?;
        array.resize(stream, len.min(MAX_LEN), value)?;
        Ok(Self::new(Memory::Device, Box::new(array), vec![value; MAX_LEN]))
    }

    /// Without Unix sockets it is a plain device array.
    pub fn received([stream, filler]: [&Stream; 2], len: usize, value: u32) -> Checked<Self> {
        #[cfg(unix)]
        let array = {
            let (near, far) = std::os::unix::net::UnixStream::pair()?;
            let mut sent = process::SharedArray::<u32>::zeros(stream, len)?;
            sent.fill(filler, value).and_then(|()| sent.send(&near))?;
            process::SharedArray::<u32>::receive(&stream.device(), &far)?
        };
        #[cfg(not(unix))]
        let array = DeviceArray::filled(filler, len, value).and_then(|array| array.try_clone(stream))?;
        Ok(Self::new(Memory::Device, Box::new(array), vec![value; len]))
    }

    pub fn is_growable(&self) -> bool {
        (&*self.array as &dyn Any).is::<GrowableArray<u32>>()
    }

    /// Changes a growable array's length. Any new elements should be these values.
    pub fn change(
        &mut self,
        values: impl IntoIterator<Item = u32>,
        change: impl FnOnce(&mut GrowableArray<u32>) -> Checked,
    ) -> Checked {
        let old_len = self.array.len();
        change((&mut *self.array as &mut dyn Any).downcast_mut().expect("it is growable"))?;
        let added = self.model.values[..self.array.len()].iter_mut().skip(old_len);
        added.zip(values).for_each(|(element, value)| *element = value);
        Ok(())
    }

    pub fn room(&self) -> usize {
        MAX_LEN - self.array.len()
    }

    fn new(memory: Memory, array: AnyArray, values: Vec<u32>) -> Self {
        Self { memory, array, model: Model { values, ..Model::default() } }
    }

    pub fn at(&mut self, place: Place) -> Piece<'_> {
        self.piece(place.range(self.array.len()))
    }

    pub fn tile(&mut self, tile: Tile) -> Result<TilePiece<'_>> {
        TilePiece::new(&mut self.array, &mut self.model, tile)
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
