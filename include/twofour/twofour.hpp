// The whole C++ API. Every function may be called from several threads at once, and after fork.
#pragma once

#include "twofour/blocks.hpp"
#include "twofour/error.hpp"
#include "twofour/matmul.hpp"
#include "twofour/matrix.hpp"
#include "twofour/runtime.hpp"
#include "twofour/sparse.hpp"
