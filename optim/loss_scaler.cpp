#include <hookline/optim/loss_scaler.h>

#include <algorithm>

namespace hookline {
namespace {

// Below this, the scale's inverse is no finite float, and a run could never recover.
constexpr float kSmallestScale = std::numeric_limits<float>::min();

bool is_usable(double scale, double limit) { return scale >= kSmallestScale && scale <= limit; }

}  // namespace

LossScaler::LossScaler(const Config& setting, float limit) : limit_(limit) {
  if (setting.kind() == Value::Kind::dict) {
    const double initial = setting.get<double>("init_scale", scale_);
    growth_factor_ = setting.get("growth_factor", growth_factor_);
    backoff_factor_ = setting.get("backoff_factor", backoff_factor_);
    growth_interval_ = setting.get("growth_interval", growth_interval_);
    is_dynamic_ = setting.get("enabled", true);
    setting.require(is_usable(initial, limit), "init_scale", concat("must be above 0 and at most ", limit));
    setting.require(growth_factor_ > 1, "growth_factor", "must be above 1");
    setting.require(backoff_factor_ > 0 && backoff_factor_ < 1, "backoff_factor", "must be between 0 and 1");
    setting.require(growth_interval_ >= 1, "growth_interval", "must be at least 1");
    scale_ = is_dynamic_ ? static_cast<float>(initial) : 1;
  } else if (const Value value = setting.value(); value != Value("dynamic")) {
    if (!value.is_number() || !is_usable(value.real(), std::numeric_limits<float>::max())) {
      setting.fail("expected a positive number, \"dynamic\" or a dict of GradScaler's options, got " +
                   value.describe());
    }
    is_dynamic_ = false;
    scale_ = static_cast<float>(value.real());
  }
}

void LossScaler::update(bool overflowed) {
  if (!is_dynamic_) return;
  if (overflowed) {
    scale_ = std::max(static_cast<float>(scale_ * backoff_factor_), kSmallestScale);
    clean_updates_ = 0;
  } else if (++clean_updates_ >= growth_interval_) {
    const double grown = scale_ * growth_factor_;
    if (grown <= std::numeric_limits<float>::max()) scale_ = std::min(static_cast<float>(grown), limit_);
    clean_updates_ = 0;
  }
}

Dict LossScaler::state_dict() const {
  return {{"scale", scale()},
          {"growth_factor", growth_factor_},
          {"backoff_factor", backoff_factor_},
          {"growth_interval", growth_interval_},
          {"_growth_tracker", clean_updates_}};
}

void LossScaler::load_state_dict(const Value& saved) {
  if (!is_dynamic_ || !saved.get("scale").is_number()) return;
  const double scale = saved.at("scale").real();
  if (scale >= kSmallestScale) scale_ = static_cast<float>(std::min<double>(scale, limit_));
  clean_updates_ = saved.at("_growth_tracker").integer();
}

}  // namespace hookline
