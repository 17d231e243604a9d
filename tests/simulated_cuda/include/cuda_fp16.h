#pragma once

#include <c10/util/Half.h>

using __half = c10::Half;
inline float __half2float(__half number) { return number; }
inline __half __float2half_rn(float number) { return number; }
