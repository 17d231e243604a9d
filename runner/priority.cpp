#include <hookline/runner/priority.h>

namespace hookline {
namespace {

const OrderedMap<int>& levels() {
  static const OrderedMap<int> by_name{{"HIGHEST", Priority::HIGHEST}, {"VERY_HIGH", Priority::VERY_HIGH},
                                       {"HIGH", Priority::HIGH},       {"ABOVE_NORMAL", Priority::ABOVE_NORMAL},
                                       {"NORMAL", Priority::NORMAL},   {"BELOW_NORMAL", Priority::BELOW_NORMAL},
                                       {"LOW", Priority::LOW},         {"VERY_LOW", Priority::VERY_LOW},
                                       {"LOWEST", Priority::LOWEST}};
  return by_name;
}

int level_named(std::string_view wanted) {
  for (const auto& [name, value] : levels()) {
    if (to_lower(name) == to_lower(wanted)) return value;
  }
  throw Error(concat("unknown priority ", in_quotes(wanted), "; ", suggest(wanted, levels().keys())));
}

}  // namespace

Priority::Priority(int value) : value_(value) {
  if (value < HIGHEST || value > LOWEST) throw Error(concat("a priority is from 0 to 100, got ", value));
}

Priority::Priority(const char* name) : value_(level_named(name)) {}

Priority Priority::from(const Config& config) {
  const Value given = config.value();
  try {
    return given.is(Value::Kind::text) ? Priority(given.text().c_str()) : Priority(value_cast<int>(given));
  } catch (const Error& error) {
    config.fail(error.what());
  }
}

std::string Priority::name() const {
  for (const auto& [name, value] : levels()) {
    if (value == value_) return name;
  }
  return std::to_string(value_);
}

}  // namespace hookline
