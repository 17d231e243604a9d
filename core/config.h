#pragma once

#include <cmath>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hookline/core/problems.h>
#include <hookline/core/value.h>

namespace hookline {

struct ConfigNode;

/// A place in a config: a value that knows its file and dotted path, and whether anyone has read it.
/// Copies refer to the same place. Every failure is a ConfigError that starts with "file: path: ".
class HOOKLINE_API Config {
 public:
  /// An empty dict.
  Config();
  /// Options written in code: `Config{{"lr", 0.1}, {"betas", List{0.9, 0.99}}}`.
  Config(std::initializer_list<Dict::Item> options);
  explicit Config(std::shared_ptr<ConfigNode> node);

  /// `origin` stands for the file in error messages.
  static Config from(const Value& value, const std::string& origin = "options");
  /// Reads a JSON file and merges its `_base_` files into it.
  /// `convert` gives the JSON for one that ends in .py.
  static Config load(const std::filesystem::path& file,
                     const std::function<std::string(const std::filesystem::path&)>& convert = nullptr);
  /// Has every option and accepts every value, so that running a parser on it reveals the parser's options.
  static Config probe();

  /// A required option. T is a boolean, a number, a string, a Config, or a vector of one of those, for which a lone
  /// value is a list of one.
  template <class T>
  T get(std::string_view key) const {
    return member(key, type_name<T>(), "required").template as<T>();
  }

  /// An option with a default.
  template <class T>
  T get(std::string_view key, const T& fallback) const {
    const std::optional<Config> found = find(key, type_name<T>(), [&] { return to_value(fallback); });
    return found && !(kIsVector<T> && found->is_null()) ? found->as<T>() : fallback;
  }

  /// An option that may be absent or null.
  template <class T>
  std::optional<T> get_optional(std::string_view key) const {
    const std::optional<Config> found = find(key, type_name<T>(), [] { return Value(); });
    if (!found || found->is_null()) return std::nullopt;
    return found->as<T>();
  }

  /// One of a few words. The first is the default.
  std::string choice(std::string_view key, const std::vector<std::string>& words) const;

  /// A nested dict, or an empty one if the key is absent or null.
  Config section(std::string_view key) const;

  /// Whether the key is there and not null. This does not count as reading it.
  bool has(std::string_view key) const;

  /// The keys of a dict, in the file's order.
  std::vector<std::string> keys() const;

  /// This value itself, as `get` would give it. A number must be finite.
  template <class T>
  T as() const {
    if constexpr (std::same_as<T, Config>) {
      return *this;
    } else if constexpr (kIsVector<T>) {
      T values;
      for (const Config& item : items()) values.push_back(item.as<typename T::value_type>());
      return values;
    } else {
      if (is_probe()) return placeholder<T>();
      try {
        T converted = value_cast<T>(value());
        if constexpr (std::floating_point<T>) {
          if (!std::isfinite(converted)) throw Error("expected a finite number, got " + value().describe());
        }
        return converted;
      } catch (const Error& error) {
        fail(error.what());
      }
    }
  }

  /// Everything from here down, which then counts as read.
  Value value() const;
  /// The same, without counting as read.
  Value peek() const;
  Value::Kind kind() const;
  bool is_null() const { return kind() == Value::Kind::null; }
  bool is_probe() const;

  /// Unless `holds`, fails at `key` with the requirement and the value that came.
  void require(bool holds, std::string_view key, std::string_view requirement) const;
  [[noreturn]] void fail(std::string_view problem) const;
  /// Fails if any key from here down was never read, naming the nearest one that was asked for.
  void reject_unread(std::string_view owner) const;
  /// `hookline::attempt`, for a step that reads this part of the config. After a fault the rest of it counts as read.
  std::optional<ConfigError> attempt(const std::function<void()>& step) const;
  /// The unread keys of this dict, each with the known key that it resembles, or "".
  OrderedMap<std::string> unread_keys() const;

  /// Of this value or of one of its keys, present or not: `config.locate("seed").warn("has no effect")`.
  Location locate(std::string_view key = "") const;
  /// The same as text: "file: dotted.path".
  std::string where(std::string_view key = "") const;
  /// Every file that `load` read for this config.
  std::vector<std::filesystem::path> source_files() const;
  /// The file that gave this value, or an empty path if none did.
  std::filesystem::path file() const;

  // These three return a changed view of a dict, for translating one spelling into another. Errors still cite the
  // user's spelling, and reading through the view counts as reading the original.
  Config with(std::string_view key, const Config& member) const;
  Config with_default(std::string_view key, const Value& fallback) const;
  Config without(std::string_view key) const;
  /// The same as `with`, for a list of such views.
  Config with_list(std::string_view key, const std::vector<Config>& items) const;
  /// A member, to be moved into another dict with `with`. This does not count as reading it.
  Config unread(std::string_view key) const;

  /// Changes the config in place. The path may index lists, and makes dicts that are missing.
  void set(std::string_view dotted_path, const Value& value, const std::string& origin);
  /// Applies one `a.b=value` of `--cfg-options`.
  void override_with(std::string_view assignment);

  /// Replaces each "${a.b}" in a text value, in place, and computes what is then arithmetic.
  void resolve_variables() const;

  /// For a probe: one line for each option that was asked for.
  std::vector<std::string> probed_options() const;

 private:
  template <class T>
  static constexpr bool kIsVector = requires { requires std::same_as<T, std::vector<typename T::value_type>>; };

  template <class T>
  static const char* type_name() {
    if constexpr (kIsVector<T>) return "list";
    if constexpr (std::same_as<T, bool>) return "bool";
    if constexpr (std::same_as<T, Config> || std::same_as<T, Value>) return "any";
    return std::integral<T> ? "integer" : std::floating_point<T> ? "number" : "text";
  }

  template <class T>
  static T placeholder() {
    if constexpr (std::is_arithmetic_v<T>) return T{1};
    return T{};
  }

  template <class T>
  static Value to_value(const T& option) {
    if constexpr (kIsVector<T>) {
      List items;
      for (const typename T::value_type& item : option) items.push_back(to_value(item));
      return items;
    } else if constexpr (std::same_as<T, Config>) {
      return option.peek();
    } else {
      return Value(option);
    }
  }

  template <class Default>
  std::optional<Config> find(std::string_view key, const char* type, const Default& make_default) const {
    if (is_probe()) record_option(key, type, make_default());
    return lookup(key);
  }

  std::optional<Config> lookup(std::string_view key) const;
  Config member(std::string_view key, std::string_view type, std::string_view note) const;
  std::vector<Config> items() const;
  void record_option(std::string_view key, std::string_view type, const Value& fallback) const;
  void ask_for(std::string_view key) const;

  std::shared_ptr<ConfigNode> node_;
};

/// Builds a component from options written in code, and rejects those that it does not know:
/// `make<OptimizerHook>({{"update_interval", 4}})`.
template <class T>
std::shared_ptr<T> make(const Config& options = {}) {
  auto component = std::make_shared<T>(options);
  options.reject_unread(class_name(typeid(T)));
  return component;
}

}  // namespace hookline
