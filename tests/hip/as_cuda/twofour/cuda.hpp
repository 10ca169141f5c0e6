#pragma once

#include "twofour/hip.hpp"

namespace twofour {
namespace cuda = hip;
}
