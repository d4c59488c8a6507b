// The device side of gpumem. It compiles under nvcc and NVRTC, as C++17, and includes nothing from
// outside this folder, because NVRTC has no standard headers.
#pragma once

#include <gpumem/append.cuh>
#include <gpumem/arena.cuh>
#include <gpumem/channel.cuh>
#include <gpumem/condition.cuh>
#include <gpumem/finished.cuh>
#include <gpumem/grid.cuh>
#include <gpumem/live.cuh>
#include <gpumem/reply.cuh>
#include <gpumem/service.cuh>
#include <gpumem/snapshot.cuh>
#include <gpumem/span.cuh>
#include <gpumem/types.cuh>
