#pragma once

#include <string>
#include <string_view>

#include <hookline/core/model.h>

namespace hookline {

/// A dotted name without the "_orig_mod." that torch.compile puts before the names of what it wraps.
std::string without_compile_prefix(std::string_view name);

/// The same, and without the "module." of DataParallel and DistributedDataParallel, wherever they stand.
std::string without_wrappers(std::string_view name);

/// Renames the weights whose names differ from the model's only by wrappers. A child may really be called "module", so
/// a name that the model has is left alone.
Dict under_names_of(const Model& model, const Dict& weights);

}  // namespace hookline
