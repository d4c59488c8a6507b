//! The values and the memory that a caller passes to a kernel.

use arrayvec::ArrayVec;

use crate::code::Arguments;
use crate::memory::Region;
use crate::order::{Access, Mode};

/// One parameter's value, and the memory that it lets the kernel use.
#[derive(Debug)]
pub struct Argument<'a>(Value<'a>);

#[derive(Debug)]
enum Value<'a> {
    Bytes(&'a [u8]),
    /// Bytes that point into the region.
    Described {
        bytes: &'a [u8],
        region: Region<'a>,
        mode: Mode,
    },
    /// The first `size` bytes of `words`.
    Memory {
        words: [u64; 2],
        size: usize,
        region: Region<'a>,
        mode: Mode,
    },
}

impl<'a> Argument<'a> {
    /// A plain value.
    #[inline]
    pub fn value<T: bytemuck::Pod>(value: &'a T) -> Self {
        Self(Value::Bytes(bytemuck::bytes_of(value)))
    }

    /// A value as its bytes.
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self(Value::Bytes(bytes))
    }

    /// A structure that points into a region.
    #[inline]
    pub fn described(bytes: &'a [u8], region: Region<'a>, mode: Mode) -> Self {
        Self(Value::Described { bytes, region, mode })
    }

    /// A bare pointer.
    #[inline]
    pub fn pointer(region: Region<'a>, mode: Mode) -> Self {
        Self(Value::Memory { words: [region.address(), 0], size: 8, region, mode })
    }

    /// A `gpumem::Span`: a pointer and a number of elements.
    #[inline]
    pub fn span(region: Region<'a>, elements: usize, mode: Mode) -> Self {
        Self(Value::Memory { words: [region.address(), elements as u64], size: 16, region, mode })
    }

    #[inline(always)]
    fn writes_constant(&self) -> bool {
        matches!(self.0, Value::Memory { region, mode: Mode::Write, .. } if region.is_constant())
    }
}

impl Arguments<'_, '_> {
    /// Lays a list out on the stack for one call. Inlined where the arguments' types are known, its
    /// loop and its branches fold away.
    #[inline(always)]
    pub fn with<const N: usize, R>(list: &[Argument; N], call: impl FnOnce(Arguments) -> R) -> R {
        let (mut values, mut sizes) = ([std::ptr::null_mut(); N], [0; N]);
        let mut accesses = ArrayVec::<Access, N>::new();
        let writes_constant = list.iter().any(Argument::writes_constant);
        for (index, argument) in list.iter().enumerate() {
            (values[index], sizes[index]) = match &argument.0 {
                Value::Bytes(bytes) => (bytes.as_ptr().cast_mut().cast(), bytes.len()),
                Value::Described { bytes, region, mode } => {
                    accesses.push(region.access(*mode));
                    (bytes.as_ptr().cast_mut().cast(), bytes.len())
                }
                Value::Memory { words, size, region, mode } => {
                    accesses.push(region.access(*mode));
                    (words.as_ptr().cast_mut().cast(), *size)
                }
            };
        }
        call(Arguments { values: &mut values, sizes: &sizes, accesses: &mut accesses, writes_constant })
    }
}
