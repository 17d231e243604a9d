#include <hookline/core/json.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <nlohmann/json.hpp>

#include <hookline/core/encoding.h>
#include <hookline/core/json_repair.h>

namespace hookline {
namespace {

using Json = nlohmann::json;

/// Builds a Value from the parser's events. Its own tree would sort the keys and hide duplicates.
class ValueBuilder final : public Json::json_sax_t {
 public:
  explicit ValueBuilder(std::string_view text) : text_(text) {}

  const Value& result() const { return result_; }

  bool null() override { return add(nullptr); }
  bool boolean(bool flag) override { return add(flag); }
  bool number_integer(int64_t number) override { return add(number); }
  bool number_unsigned(uint64_t number) override {
    return std::in_range<int64_t>(number) ? add(number) : add(static_cast<double>(number));
  }
  bool number_float(double number, const std::string& /*spelling*/) override { return add(number); }
  bool binary(Json::binary_t& /*bytes*/) override { return false; }
  bool string(std::string& text) override {
    if (text.starts_with(kNonFiniteMark)) return add(std::strtod(text.c_str() + kNonFiniteMark.size(), nullptr));
    return add(std::move(text));
  }

  bool start_object(size_t /*size*/) override { return open(true); }
  bool start_array(size_t /*size*/) override { return open(false); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    open_.back().key = name;
    if (open_.back().members.contains(name)) throw Error(path() + ": this key appears twice; remove one of them");
    return true;
  }

  bool parse_error(size_t offset, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view before = text_.substr(0, offset > 0 ? offset - 1 : 0);
    std::string reason = error.what();
    for (const std::string_view preamble : {"] ", " - "}) {
      if (contains(reason, preamble)) reason.erase(0, reason.find(preamble) + preamble.size());
    }
    if (contains(reason, "ill-formed UTF-8")) reason = kNotUtf8;
    throw Error(concat("line ", std::ranges::count(before, '\n') + 1, path().empty() ? "" : ", near " + path(),
                       ": not valid JSON: ", reason.substr(0, 300)));
  }

 private:
  struct Container {
    bool is_dict = false;
    std::string key;
    Dict members;
    List items;
  };

  std::string path() const {
    std::vector<std::string> parts;
    for (const Container& container : open_) {
      const std::string part = container.is_dict ? container.key : std::to_string(container.items.size());
      if (!part.empty()) parts.push_back(part.substr(0, 100));
    }
    return join(parts, ".", 12);
  }

  bool open(bool is_dict) {
    if (open_.size() == kMaxNesting) {
      throw Error(concat(path(), ": nested deeper than the limit of ", kMaxNesting, " levels"));
    }
    open_.emplace_back().is_dict = is_dict;
    return true;
  }

  bool close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    return done.is_dict ? add(std::move(done.members)) : add(std::move(done.items));
  }

  bool add(Value value) {
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (open_.back().is_dict) {
      open_.back().members.set(open_.back().key, std::move(value));
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  std::string_view text_;
  std::vector<Container> open_;
  Value result_;
};

std::string quote(const std::string& text) { return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string spell(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  return Json(number).dump();
}

/// `margin` is the line break and indentation of the value's own line, or "" for output on one line.
std::string write(const Value& value, const std::string& margin) {
  const std::string inner = margin.empty() ? "" : margin + "  ";
  std::vector<std::string> parts;
  const auto enclose = [&](char left, char right, bool on_one_line) {
    if (on_one_line || inner.empty()) return left + join(parts) + right;
    return left + inner + join(parts, "," + inner) + margin + right;
  };
  switch (value.kind()) {
    case Value::Kind::null:
      return "null";
    case Value::Kind::boolean:
      return value.boolean() ? "true" : "false";
    case Value::Kind::integer:
      return std::to_string(value.integer());
    case Value::Kind::real:
      return spell(value.real());
    case Value::Kind::text:
      return quote(value.text());
    case Value::Kind::list:
      for (const Value& item : value.list()) parts.push_back(write(item, inner));
      return enclose('[', ']', std::ranges::all_of(value.list(), &Value::is_number));
    case Value::Kind::dict:
      for (const auto& [key, member] : value.dict()) parts.push_back(quote(key) + ": " + write(member, inner));
      return enclose('{', '}', parts.empty());
    default:
      return quote(value.describe());
  }
}

}  // namespace

Value parse_json(std::string_view bytes) {
  const std::string text = repair_json(bytes);
  ValueBuilder builder(text);
  Json::sax_parse(text, &builder);
  return builder.result();
}

std::string to_json(const Value& value, bool indented) { return write(value, indented ? "\n" : ""); }

}  // namespace hookline
