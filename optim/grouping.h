#pragma once

#include <vector>

#include <hookline/optim/optimizer.h>

namespace hookline {

/// Sorts parameters into groups with options of their own: what mmcv calls an optimizer constructor.
class HOOKLINE_API Grouping {
 public:
  virtual ~Grouping() = default;

  /// Fails if the grouping sets an option that this optimizer lacks. It is called before any model exists.
  virtual void check(const Dict& /*defaults*/) const {}

  virtual std::vector<ParamGroup> split(const std::vector<Parameter*>& parameters, const Dict& defaults,
                                        const Model& model) const = 0;
};

}  // namespace hookline
