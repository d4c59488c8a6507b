// Deprecated: include <gpumem/coalesced_group.cuh>, which also keeps the old name `detail::Crew`.
#pragma once

#include <gpumem/coalesced_group.cuh>
