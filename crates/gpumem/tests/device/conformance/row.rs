//! A thread's results, laid out as `emit` in `varied.cu` writes them.

/// Words in a row.
pub const ROW: usize = 64;

pub trait Put {
    fn put(self, row: &mut Vec<u32>);
}

macro_rules! put_as_one_word {
    ($($type:ty),*) => {$(
        impl Put for $type {
            fn put(self, row: &mut Vec<u32>) {
                row.push(self as u32);
            }
        }
    )*};
}
put_as_one_word!(bool, u8, i8, u16, i16, u32, i32);

impl Put for u64 {
    fn put(self, row: &mut Vec<u32>) {
        row.extend([self as u32, (self >> 32) as u32]);
    }
}

impl Put for i64 {
    fn put(self, row: &mut Vec<u32>) {
        (self as u64).put(row);
    }
}

impl Put for f32 {
    fn put(self, row: &mut Vec<u32>) {
        if self.is_nan() { u32::MAX } else { self.to_bits() }.put(row);
    }
}

impl Put for f64 {
    fn put(self, row: &mut Vec<u32>) {
        if self.is_nan() { u64::MAX } else { self.to_bits() }.put(row);
    }
}

impl<T: Put, const N: usize> Put for [T; N] {
    fn put(self, row: &mut Vec<u32>) {
        self.into_iter().for_each(|value| value.put(row));
    }
}

macro_rules! row {
    ($($value:expr),* $(,)?) => {{
        let mut row = Vec::new();
        $($crate::conformance::row::Put::put($value, &mut row);)*
        row
    }};
}
pub(super) use row;
