#include <hookline/hooks/mixed_precision.h>

namespace hookline {
namespace {

constexpr float kLargestScaleOfALevel = 0x1p24F;

LossScaler read_scaler(const Config& config, const Precision& precision) {
  // bfloat16 has the range of fp32, and so needs no scale.
  const bool needs_scaling = precision.dtype == at::kHalf && precision.level != "O3";
  const auto setting =
      config.with_default("loss_scale", needs_scaling ? Value("dynamic") : Value(1)).get<Config>("loss_scale");
  return config.has("opt_level") ? LossScaler(setting, kLargestScaleOfALevel) : LossScaler(setting);
}

std::string kind_of_scale(const LossScaler& scaler, const Precision& precision) {
  return concat(scaler.is_dynamic() ? "dynamic " : "fixed ", precision.dtype);
}

}  // namespace

MixedPrecision::MixedPrecision(const Config& config)
    : precision_(Precision::from(config)), scaler_(read_scaler(config, precision_)) {}

void MixedPrecision::log_settings() const {
  log_info("Loss scale: ", scaler_.is_dynamic() ? "dynamic, from " : "fixed at ", scaler_.scale());
}

void MixedPrecision::after_step(Runner& runner, const UpdateReport& report, const std::string& position) {
  scaler_.update(report.skipped());
  runner.log_buffer().set("loss_scale", scaler_.scale());
  if (report.skipped()) {
    log_info("A gradient is not finite at ", position, ", so the update is skipped; the loss scale is now ",
             scaler_.scale());
  }
}

// The scaler stands where mmcv keeps its own, so either can resume the other's run.
void MixedPrecision::save_into(Checkpoint& checkpoint) const {
  checkpoint.meta.set("fp16",
                      Dict{{"loss_scaler", scaler_.state_dict()}, {"kind", kind_of_scale(scaler_, precision_)}});
}

void MixedPrecision::load_from(const Checkpoint& checkpoint) {
  const Value* fp16 = checkpoint.meta.find("fp16");
  const Value& saved = (fp16 != nullptr ? *fp16 : checkpoint.optimizer).get("loss_scaler");
  if (saved.is_null() || !scaler_.is_dynamic()) return;
  const Value kind = fp16 != nullptr ? fp16->get("kind") : Value();
  // Where a file does not say, a scale of 1 that has never counted an update was a fixed one.
  const bool fits = kind.is_null() ? saved.get("scale") != Value(1) || saved.get("_growth_tracker") != Value(0)
                                   : kind == Value(kind_of_scale(scaler_, precision_));
  if (fits) return scaler_.load_state_dict(saved);
  log_warning("The checkpoint's loss scale was fixed or for another dtype, so this run's starts at ", scaler_.scale());
}

}  // namespace hookline
