//! The element types that DLPack has names for.

use super::abi::DataType;
use crate::array::Element;

/// An integer or a float, or with the `half` feature `f16` or `bf16`. This trait is sealed.
///
/// For an array of structures, [cast](crate::Array::into_cast) it and add a dimension.
pub trait Scalar: Element + sealed::Named {}

pub(super) mod sealed {
    pub trait Named {
        const DATA_TYPE: super::DataType;
    }
}

macro_rules! scalars {
    ($($code:literal: $($type:ty),*;)*) => {$($(
        impl Scalar for $type {}

        impl sealed::Named for $type {
            const DATA_TYPE: DataType = DataType { code: $code, bits: 8 * size_of::<Self>() as u8, lanes: 1 };
        }
    )*)*};
}
scalars! {
    0: i8, i16, i32, i64;
    1: u8, u16, u32, u64;
    2: f32, f64;
}
#[cfg(feature = "half")]
scalars! {
    2: half::f16;
    4: half::bf16;
}
