// Three small messages do not justify Protocol Buffers' library, of which LibTorch hides a copy of another version.

#include <hookline/formats/tfevents.h>

#include <bit>
#include <chrono>

#include <boost/crc.hpp>

#include <hookline/core/json.h>

namespace hookline {
namespace {

enum class Wire : uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

template <class Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

std::string field(unsigned number, Wire wire, const std::string& payload) {
  return varint(number << 3U | static_cast<unsigned>(wire)) + (wire == Wire::bytes ? varint(payload.size()) : "") +
         payload;
}

std::string masked_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> castagnoli;
  castagnoli.process_bytes(bytes.data(), bytes.size());
  return little_endian<uint32_t>(std::rotr<uint32_t>(castagnoli.checksum(), 15) + 0xA282EAD8U);
}

/// An Event has its time in field 1, its step in 2, and then one of: a version in 3, a summary in 5, a session log
/// in 7.
std::string record(int64_t step, const std::string& contents) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event =
      field(1, Wire::fixed64, little_endian(now.count())) + field(2, Wire::varint, varint(step)) + contents;
  const std::string length = little_endian<uint64_t>(event.size());
  return length + masked_checksum(length) + event + masked_checksum(event);
}

}  // namespace

std::string tfevents_header() { return record(0, field(3, Wire::bytes, "brain.Event:2")); }

std::string tfevents_restart(int64_t step) {
  constexpr int kStart = 1;
  return record(step, field(7, Wire::bytes, field(1, Wire::varint, varint(kStart))));
}

std::string tfevents_scalars(int64_t step, const Scalars& values) {
  std::string summary;
  for (const auto& [name, value] : values) {
    const std::string tag = parse_json(to_json(name)).text();  // It must be UTF-8.
    summary += field(1, Wire::bytes,
                     field(1, Wire::bytes, tag) + field(2, Wire::fixed32, little_endian(static_cast<float>(value))));
  }
  return record(step, field(5, Wire::bytes, summary));
}

}  // namespace hookline
