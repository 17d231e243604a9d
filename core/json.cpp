#include <hookline/core/json.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <nlohmann/json.hpp>

#include <hookline/core/encoding.h>
#include <hookline/core/python_literals.h>

namespace hookline {
namespace {

using Json = nlohmann::json;

/// Builds a Value from the parser's events. Its own tree would hide duplicate keys.
class ValueBuilder {
 public:
  const Value& result() const { return result_; }

  bool Null() { return add(nullptr); }
  bool Bool(bool flag) { return add(flag); }
  bool String(const char* text, size_t length, bool /*copy*/) { return add(std::string(text, length)); }

  // Numbers come as text, so the parser calls none of these.
  bool Int(int number) { return add(number); }
  bool Uint(unsigned number) { return add(number); }
  bool Int64(int64_t number) { return add(number); }
  bool Uint64(uint64_t number) { return add(number); }
  bool Double(double number) { return add(number); }

  bool RawNumber(const char* text, size_t length, bool /*copy*/) {
    int64_t integer = 0;
    const std::from_chars_result read = std::from_chars(text, text + length, integer);
    if (read.ec == std::errc() && read.ptr == text + length) return add(integer);
    double real = 0;  // Which is right for one that is too small.
    const bool fits = std::from_chars(text, text + length, real).ec == std::errc();
    if (!fits && !contains(to_lower({text, length}), "e-")) throw Error(path() + ": this number is too large");
    return add(real);
  }

  bool StartObject() { return open(true); }
  bool StartArray() { return open(false); }
  bool EndObject(size_t /*size*/) { return close(); }
  bool EndArray(size_t /*size*/) { return close(); }

  bool Key(const char* text, size_t length, bool /*copy*/) {
    Container& dict = open_.back();
    dict.key.assign(text, length);
    if (dict.members.contains(dict.key)) throw Error(path() + ": this key appears twice; remove one of them");
    return true;
  }

  [[noreturn]] void fail(const rapidjson::ParseResult& result, std::string_view text) const {
    const std::string_view before = text.substr(0, result.Offset());
    const bool is_in_string = result.Code() == rapidjson::kParseErrorStringInvalidEncoding ||
                              result.Code() == rapidjson::kParseErrorStringEscapeInvalid;
    const size_t word = before.find_last_of(is_in_string ? "\"\n" : " \t\n,:[{") + 1;
    const std::string_view rest = text.substr(word, text.find('\n', before.size()) - word);
    std::string reason = rapidjson::GetParseError_En(result.Code());
    if (is_in_string && before.size() < text.size() && static_cast<uint8_t>(text[before.size()]) < ' ')
      reason = R"(A string holds a line break or a tab; close its quote, or write \n or \t.)";
    if (!rest.empty()) reason = is_utf8(rest) ? concat(reason, " Found ", in_quotes(rest)) : kNotUtf8;
    throw Error(concat("line ", std::ranges::count(before, '\n') + 1, path().empty() ? "" : ", near " + path(),
                       ": not valid JSON: ", reason));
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
  constexpr unsigned kFlags = rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                              rapidjson::kParseNanAndInfFlag | rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseValidateEncodingFlag;
  constexpr size_t kReadAhead = 3;  // Of its check of a character that is cut short.
  const std::string text = respell_python_literals(to_utf8(std::string(bytes))) + std::string(kReadAhead, '\0');
  rapidjson::StringStream stream(text.c_str());
  ValueBuilder builder;
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, builder);
  if (result.IsError()) builder.fail(result, std::string_view(text).substr(0, text.size() - kReadAhead));
  return builder.result();
}

std::string to_json(const Value& value, bool indented) { return write(value, indented ? "\n" : ""); }

}  // namespace hookline
