// "${a.b}" in a config's text values.

#include <algorithm>
#include <array>
#include <charconv>

#include <hookline/core/config.h>
#include <hookline/core/config/node.h>
#include <hookline/core/json.h>

namespace hookline {
namespace {

/// Python's arithmetic on numbers: + - * / // % **, brackets, int() and float().
class Arithmetic {
 public:
  explicit Arithmetic(std::string_view text) : rest_(text) {}

  Value evaluate() {
    const Number result = sum(0);
    if (take(""); !rest_.empty() || !std::isfinite(result.value)) fail();
    constexpr double kLargestExact = 0x1p53;
    return result.is_integer && std::abs(result.value) <= kLargestExact ? Value(std::llround(result.value))
                                                                        : Value(result.value);
  }

 private:
  struct Number {
    double value;
    bool is_integer;
  };

  [[noreturn]] static void fail() { throw Error("is not arithmetic on numbers; write its result instead"); }

  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  Number sum(size_t depth) {
    Number left = product(depth);
    for (bool adds = take("+"); adds || take("-"); adds = take("+")) {
      const Number right = product(depth);
      left = {left.value + (adds ? right.value : -right.value), left.is_integer && right.is_integer};
    }
    return left;
  }

  Number product(size_t depth) {
    Number left = power(depth);
    while (true) {
      constexpr std::array<std::string_view, 4> kSigns{"*", "//", "/", "%"};
      const auto* sign = std::ranges::find_if(kSigns, [&](std::string_view token) { return take(token); });
      if (sign == kSigns.end()) return left;
      const Number right = power(depth);
      const double quotient = left.value / right.value;
      const std::array results{left.value * right.value, std::floor(quotient), quotient,
                               left.value - std::floor(quotient) * right.value};
      left = {results.at(sign - kSigns.begin()), left.is_integer && right.is_integer && *sign != "/"};
    }
  }

  Number power(size_t depth) {
    if (depth > kMaxNesting) fail();
    if (take("-")) {
      const Number inner = power(depth + 1);
      return {-inner.value, inner.is_integer};
    }
    const Number base = atom(depth);
    if (!take("**")) return base;
    const Number exponent = power(depth + 1);
    return {std::pow(base.value, exponent.value), base.is_integer && exponent.is_integer && exponent.value >= 0};
  }

  Number atom(size_t depth) {
    const bool truncates = take("int");
    const bool widens = !truncates && take("float");
    if (take("(")) {
      const Number inner = sum(depth + 1);
      if (!take(")")) fail();
      return truncates ? Number{std::trunc(inner.value), true} : Number{inner.value, inner.is_integer && !widens};
    }
    double value = 0;
    const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (problem != std::errc() || truncates || widens) fail();
    const std::string_view digits = rest_.substr(0, end - rest_.data());
    rest_.remove_prefix(digits.size());
    return {value, digits.find_first_of(".eE") == std::string_view::npos};
  }

  std::string_view rest_;
};

class Resolver {
 public:
  explicit Resolver(ConfigNode::Ptr root) : root_(std::move(root)) {}

  /// `depth` counts references as well as levels, so a cycle runs into its limit.
  void resolve(ConfigNode::Ptr& node, size_t depth) {
    constexpr size_t kMostWork = 2'000'000;
    work_ += 1 + (node->kind == Value::Kind::text ? node->scalar.text().size() / 8 : 0);
    if (depth > 2 * kMaxNesting || work_ > kMostWork) {
      Config(node).fail("its ${...} refer to each other in a cycle, or grow beyond the limit; write the value out");
    }
    for (auto& [key, child] : node->children) resolve(child, depth + 1);
    if (node->kind == Value::Kind::text && contains(node->scalar.text(), "${")) {
      const ConfigNode::Ptr written = node;
      node = ConfigNode::from(expand(written, depth), written->origin, written->path);
    }
  }

 private:
  Value look_up(const ConfigNode::Ptr& written, const std::string& path, size_t depth) {
    ConfigNode::Ptr* target = &root_;
    for (const std::string& part : split(path, '.')) {
      ConfigNode::Ptr* next = (*target)->children.find(part);
      if (next == nullptr)
        Config(written).fail(
            concat("the config has no ", in_quotes(path), "; ", suggest(part, (*target)->children.keys())));
      target = next;
    }
    resolve(*target, depth + 1);
    return (*target)->to_value();
  }

  /// A lone reference is that value. Among other text it is spelled out, and the result is computed if all are numbers.
  Value expand(const ConfigNode::Ptr& written, size_t depth) {
    const std::string& text = written->scalar.text();
    std::string expanded;
    size_t done = 0;
    bool has_text = false;
    for (size_t start = text.find("${"); start != std::string::npos && text.find('}', start) != std::string::npos;
         start = text.find("${", done)) {
      const size_t end = text.find('}', start) + 1;
      Value value = look_up(written, text.substr(start + 2, end - start - 3), depth);
      if (start == 0 && end == text.size()) return value;
      has_text = has_text || !value.is_number();
      expanded += text.substr(done, start - done) + (value.is(Value::Kind::text) ? value.text() : to_json(value));
      done = end;
    }
    expanded += text.substr(done);
    try {
      return has_text || done == 0 ? Value(expanded) : Arithmetic(expanded).evaluate();
    } catch (const Error& error) {
      Config(written).fail(concat(in_quotes(expanded), ' ', error.what()));
    }
  }

  ConfigNode::Ptr root_;
  size_t work_ = 0;
};

}  // namespace

void Config::resolve_variables() const {
  Resolver resolver(node_);
  for (auto& [key, child] : node_->children) hookline::attempt([&, &member = child] { resolver.resolve(member, 1); });
}

}  // namespace hookline
