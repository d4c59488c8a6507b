//! The three memories as types, for code that is generic over them.

use gpumem_core::MemoryKind;

/// Which memory an [`Array`](crate::Array) is in. This trait is sealed.
pub trait Kind: sealed::Sealed + Send + Sync + 'static {
    /// The kind of memory, as a value.
    const KIND: MemoryKind;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! kinds {
    ($($name:ident: $array:literal),*) => {$(
        #[doc = concat!("The memory of a [`", $array, "`](crate::", $array, ").")]
        #[derive(Debug)]
        pub enum $name {}

        impl sealed::Sealed for $name {}

        impl Kind for $name {
            const KIND: MemoryKind = MemoryKind::$name;
        }
    )*};
}
kinds!(Device: "DeviceArray", Mapped: "MappedArray", Unified: "UnifiedArray");
