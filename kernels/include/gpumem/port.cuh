// Deprecated: include <gpumem/control_block.cuh>, which also keeps the old name `detail::Port`.
#pragma once

#include <gpumem/control_block.cuh>
