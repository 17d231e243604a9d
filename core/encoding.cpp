#include <hookline/core/encoding.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>
#include <utf8proc.h>

#include <hookline/core/error.h>

namespace hookline {

std::string to_utf8(std::string input) {
  rapidjson::MemoryStream bytes(input.data(), input.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> from(bytes);
  if (from.GetType() == rapidjson::kUTF8) return input;
  rapidjson::StringBuffer to;
  bool is_sound = true;
  while (is_sound && from.Peek() != 0)
    is_sound = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(from, to);
  if (!is_sound || input.find_first_not_of('\0', bytes.Tell()) != std::string::npos)
    throw Error("not text in UTF-8, UTF-16 or UTF-32; save the file as UTF-8");
  return {to.GetString(), to.GetSize()};
}

bool is_utf8(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return static_cast<uint8_t>(c) < 0x80; }) ||
         utf8proc_decompose(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), nullptr, 0,
                            UTF8PROC_STABLE) >= 0;
}

std::string to_nfc(const std::string& text) {
  const std::unique_ptr<uint8_t, void (*)(void*)> composed(utf8proc_NFC(reinterpret_cast<const uint8_t*>(text.c_str())),
                                                           std::free);
  return composed ? reinterpret_cast<const char*>(composed.get()) : text;
}

}  // namespace hookline
