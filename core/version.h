#pragma once

#include <string>

#include <hookline/core/api.h>

#define HOOKLINE_VERSION "0.1.0"

/// Changes whenever a plugin must be rebuilt: a public class changes its layout or its virtual functions.
#define HOOKLINE_ABI "4"

namespace hookline {

/// Our version, LibTorch's, and the back ends of this build.
HOOKLINE_API std::string describe_build();

}  // namespace hookline
