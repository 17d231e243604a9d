#include <hookline/core/encoding.h>

#include <iconv.h>
#include <memory>
#include <utf8proc.h>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

using namespace std::string_view_literals;

/// Our files start with an ASCII character, so without a BOM the zero bytes give the encoding away.
const char* wide_encoding(std::string_view bytes) {
  if (bytes.size() < 4) return nullptr;
  if (bytes.starts_with("\0\0"sv)) return "UTF-32BE";
  if (bytes.substr(2, 2) == "\0\0"sv) return "UTF-32LE";
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') return "UTF-16BE";
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') return "UTF-16LE";
  return nullptr;
}

}  // namespace

std::string to_utf8(std::string input) {
  const char* encoding = wide_encoding(input);
  if (encoding == nullptr) return input;
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(opened) == -1)
    throw Error(concat("cannot read ", encoding, " here; save it as UTF-8"));
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string output(input.size() * 2, '\0');
  char* from = input.data();
  char* to = output.data();
  size_t unread = input.size();
  size_t room = output.size();
  if (iconv(converter.get(), &from, &unread, &to, &room) == static_cast<size_t>(-1)) {
    throw Error(concat("not text in UTF-8 or ", encoding, "; save the file as UTF-8"));
  }
  output.resize(output.size() - room);
  return output;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    utf8proc_int32_t letter = 0;
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    const utf8proc_ssize_t length = *bytes < 0x80 ? 1 : utf8proc_iterate(bytes, std::ssize(text), &letter);
    if (length < 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

}  // namespace hookline
