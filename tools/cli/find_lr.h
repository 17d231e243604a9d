#pragma once

#include <hookline/recipe/recipe.h>

namespace hookline {

/// Sweeps, draws the smoothed loss over the rate as an SVG, and returns the rate that it suggests.
HOOKLINE_API double find_lr(Recipe& recipe, const LrSweep& sweep, const std::filesystem::path& output);

}  // namespace hookline
