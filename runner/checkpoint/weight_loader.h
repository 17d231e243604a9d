#pragma once

#include <hookline/runner/prepared_model.h>

namespace hookline {

/// How a saved `state_dict` differs from the model. An EMA hook may keep its second set of weights among the model's.
WeightMismatch compare_weights(const ParameterTable& parameters, const Dict& state_dict);

/// Starts a model from weights that were trained elsewhere.
class WeightLoader {
 public:
  explicit WeightLoader(PreparedModel& model) : model_(model) {}

  /// Loads what the model names as `pretrained`, once. It skips those that `coming` is about to replace.
  void load_pretrained(const Dict& coming = {});
  /// A resume replaces them all.
  void forgo_pretrained() { awaits_pretrained_ = false; }
  /// Returns the file's `meta`.
  Dict load(const std::filesystem::path& file, MissingWeights missing);

  /// The files that the run's command takes weights from.
  std::vector<std::filesystem::path> sources() const;

 private:
  void load_part(const PretrainedWeights& wanted);

  PreparedModel& model_;
  bool awaits_pretrained_ = true;
  std::vector<std::filesystem::path> loaded_;
};

}  // namespace hookline
