#include <hookline/models/options.h>

#include <algorithm>

#include <hookline/core/torch_errors.h>

namespace hookline {
namespace {

/// The largest number in an option, and its place. Norms, losses and initialisation decide no size.
std::pair<double, std::string> largest_size(const Config& option) {
  const Value value = option.peek();
  std::pair<double, std::string> largest{value.is_number() ? value.real() : 0, option.where()};
  if (value.is(Value::Kind::list)) {
    for (const Value& item : value.list()) largest.first = std::max(largest.first, item.is_number() ? item.real() : 0);
  } else if (value.is(Value::Kind::dict)) {
    for (const std::string& key : option.keys()) {
      if (!key.ends_with("_cfg") && key != "loss") largest = std::max(largest, largest_size(option.unread(key)));
    }
  }
  return largest;
}

}  // namespace

int64_t read_count(const Config& config, const char* key, std::optional<int64_t> fallback, int64_t most) {
  const int64_t count = fallback ? config.get(key, *fallback) : config.get<int64_t>(key);
  config.require(count >= 1 && count <= most, key, concat("must be from 1 to ", most));
  return count;
}

double read_rate(const Config& config, const char* key) {
  const double rate = config.get(key, 0.0);
  config.require(rate >= 0 && rate < 1, key, "must be at least 0 and below 1");
  return rate;
}

double read_number(const Config& config, const char* key, std::optional<double> fallback) {
  constexpr double kLargest = 1e36;
  const double number = fallback ? config.get(key, *fallback) : config.get<double>(key);
  config.require(std::abs(number) <= kLargest, key, concat("is too large for fp32; keep its size below ", kLargest));
  return number;
}

std::vector<int64_t> read_steps(const Config& config, const char* key, const std::vector<int64_t>& fallback,
                                int stages) {
  constexpr int64_t kLargest = 1024;  // oneDNN computes offsets in 32 bits, and divides by what overflows.
  auto steps = config.get(key, fallback);
  config.require(std::ssize(steps) >= stages && std::ranges::min(steps) >= 1 && std::ranges::max(steps) <= kLargest,
                 key, concat("must have a number from 1 to ", kLargest, " for each stage"));
  return steps;
}

void allocate_weights(const Config& config, const std::function<void()>& build) {
  try {
    build();
  } catch (...) {
    const std::optional<std::string> shortage = describe_out_of_memory(std::current_exception());
    if (!shortage) throw;
    std::throw_with_nested(
        Error(concat(largest_size(config).second, ": ", *shortage,
                     " for the weights; lower this or another size beside it, or choose a smaller model")));
  }
}

}  // namespace hookline
