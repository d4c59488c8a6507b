// The version of these headers, which every module that is compiled with them carries.
//
// Compiled kernels outlive the library that they were compiled for. gpumem reads this version when it
// loads a module, and refuses a module from later headers, whose layouts and protocols it cannot know.
// A module without the variable has version 1.
//
// The version is the SIZE of the array, and the contents mean nothing. `cuModuleGetGlobal` reports a
// variable's size for PTX and cubins alike, so reading the version takes no copy from the device. No
// kernel uses the array, and the compilers keep it because the host may look any such variable up.
//
// Raise the size, and `HEADER_VERSION` in gpumem-kernels with it, in any release that adds a layout or a
// protocol.
#pragma once

// Files that are linked into one module must share the variable, and nvcc allows `inline` only then.
extern "C" {
#ifdef __CUDACC_RDC__
inline
#endif
__device__ char gpumem_header_version[2];
}
