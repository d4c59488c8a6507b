// Rust's integer types by their Rust names. NVRTC has no <stdint.h>.
#pragma once

// Every header that has a layout or a protocol includes this file, and so marks its module with the version.
#include <gpumem/version.cuh>

namespace gpumem {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

static_assert(sizeof(size_t) == 8 && sizeof(void*) == 8, "gpumem needs 64-bit addresses");

}  // namespace gpumem
