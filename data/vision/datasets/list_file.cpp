#include <hookline/data/vision/datasets/list_file.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include <boost/spirit/home/x3.hpp>

#include <hookline/core/encoding.h>
#include <hookline/core/error.h>
#include <hookline/core/log.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {
namespace {

namespace x3 = boost::spirit::x3;

/// RFC 4180's field in quotes. In the standard encoding, unlike ASCII's, every byte is a character.
auto quoted_field() { return '"' >> *(~x3::standard::char_('"') | ('"' >> x3::standard::char_('"'))) >> '"'; }

}  // namespace

ListFile::ListFile(std::filesystem::path file) : file_(std::move(file)) {
  constexpr uint64_t kLargestList = uint64_t{4} << 30U;
  try {
    text_ = read_bytes(file_, kLargestList);
    if (text_.starts_with("PK\x03\x04") || text_.starts_with("\xD0\xCF\x11\xE0"))
      throw Error("this is a workbook or an archive, not text; save it as \"CSV UTF-8\"");
    text_ = to_utf8(std::move(text_));
  } catch (const Error&) {
    rethrow_with_context(file_.string());
  }
}

void ListFile::for_each(const std::function<void(const ListLine&)>& visit, size_t most) const {
  uint32_t number = 0;
  try {
    const std::string_view text = text_;
    for (size_t start = 0, feed = text.find('\n'); start < text.size() && most > 0;) {
      if (feed < start) feed = text.find('\n', start);
      std::string_view line = text.substr(start, feed - start);
      line = line.substr(0, line.find('\r'));
      start += line.size() + 1;
      // Python's csv module writes \r\r\n on Windows unless it is told not to.
      if (text.substr(start - 1, 3) == "\r\r\n" || start == feed) start = feed + 1;
      ++number;
      if (line = trimmed(line); line.empty()) continue;
      visit({line, number});
      --most;
    }
  } catch (const Error&) {
    rethrow_with_context(concat(file_.string(), ", line ", number));
  }
}

std::vector<std::string> read_names(const std::filesystem::path& file) {
  std::vector<std::string> names;
  ListFile(file).for_each([&](const ListLine& line) {
    if (!is_utf8(line.text)) throw Error(kNotUtf8);
    names.push_back(unquoted(line.text));
  });
  const auto is_numbered = [&](const std::string& name) {
    const std::string number = std::to_string(&name - names.data());
    return name.size() > number.size() + 1 && name.starts_with(number) &&
           contains(",;\t", name.substr(number.size(), 1));
  };
  // A table of labels and names.
  if (names.size() > 1 && std::ranges::all_of(names, is_numbered)) {
    for (std::string& name : names)
      name = unquoted(trimmed(std::string_view(name).substr(name.find_first_of(",;\t") + 1)));
  }
  if (names.empty()) log_warning(file.string(), ": is empty, so it names no classes");
  return names;
}

std::vector<std::string_view> split_fields(std::string_view line, char delimiter) {
  std::vector<std::string_view> fields;
  const auto keep = [&](const auto& context) {
    const auto& range = x3::_attr(context);
    const std::string_view field = trimmed({range.begin(), range.end()});
    if (!field.empty() || delimiter != ' ') fields.push_back(field);
  };
  const auto field =
      x3::omit[-(*(x3::lit(' ') - delimiter) >> quoted_field())] >> x3::omit[*~x3::standard::char_(delimiter)];
  const char* start = line.data();
  x3::parse(start, start + line.size(), x3::raw[field][keep] % delimiter);
  return fields;
}

std::string unquoted(std::string_view field) {
  if (field.size() < 2 || !field.starts_with('"') || !field.ends_with('"')) return std::string(field);
  std::string text;
  const char* start = field.data();
  const bool is_sound = x3::parse(start, start + field.size(), quoted_field() >> x3::eoi, text);
  return is_sound ? text : std::string(field.substr(1, field.size() - 2));
}

std::string_view trimmed(std::string_view text) {
  const auto is_plain = [](char c) { return c > ' ' && c < '\x7F'; };
  for (size_t before = 0;
       before != text.size() && !text.empty() && !(is_plain(text.front()) && is_plain(text.back()));) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\x1A", "\xC2\xA0", "\xEF\xBB\xBF", "\xE2\x80\x8B"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

bool ends_like_image(const std::string& path) {
  static const std::set<std::string> endings{".jpg", ".jpeg", ".png",  ".ppm",  ".bmp",
                                             ".pgm", ".tif",  ".tiff", ".webp", ".gif"};
  return contains(path, ".") && endings.contains(to_lower(path.substr(path.rfind('.'))));
}

std::string span_of(const std::vector<std::string_view>& fields, size_t first, size_t last) {
  return unquoted({fields[first].begin(), fields[last].end()});
}

std::string column_key(const std::string& name) {
  std::string key = to_lower(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return key;
}

bool is_index_name(const std::string& name) {
  static const std::set<std::string> names{"index", "idx", "id", "unnamed:0", "no", "row"};
  return names.contains(column_key(name));
}

bool is_empty_row(std::string_view line) { return line.find_first_not_of(" \t,;\"") == std::string_view::npos; }

std::optional<int32_t> whole_number(std::string_view text) {
  double number = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_whole = fault == std::errc() && end == text.data() + text.size() && number == std::floor(number);
  return is_whole && std::abs(number) <= INT32_MAX ? std::optional(static_cast<int32_t>(number)) : std::nullopt;
}

bool looks_like_number(std::string_view text) {
  constexpr auto kNowhere = std::string_view::npos;
  return whole_number(text) || (text.find_first_of("0123456789") != kNowhere &&
                                text.find_first_not_of("0123456789.,; ", text.find_first_not_of("+-")) == kNowhere);
}

}  // namespace hookline
