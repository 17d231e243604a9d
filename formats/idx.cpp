#include <hookline/formats/idx.h>

#include <arpa/inet.h>
#include <array>
#include <memory>

#include <ATen/ops/empty.h>
#include <zlib.h>

#include <hookline/core/error.h>
#include <hookline/core/text.h>
#include <hookline/formats/byte_reader.h>
#include <hookline/formats/dtypes.h>

namespace hookline {
namespace {

constexpr const char* kDamaged = "cut short or damaged; download it again";

at::Tensor read_array(const std::filesystem::path& file) {
  const uint64_t file_size = ByteReader::of_file(file).size();
  // zlib reads a file that is not gzipped as it is.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.c_str(), "rb"), gzclose);
  const auto is_sound = [&] {
    int status = Z_OK;
    gzerror(stream.get(), &status);
    return status == Z_OK;
  };
  const auto read = [&](void* target, uint64_t count) {
    if (!stream || gzfread(target, 1, count, stream.get()) != count || !is_sound()) throw Error(kDamaged);
  };
  std::array<uint8_t, 4> magic{};
  read(magic.data(), magic.size());
  if (magic[0] != 0 || magic[1] != 0 || magic[2] != 0x08) throw Error("not an IDX file of bytes; download it again");
  std::vector<int64_t> shape(magic[3]);
  for (int64_t& extent : shape) {
    uint32_t big_endian = 0;
    read(&big_endian, sizeof big_endian);
    extent = ntohl(big_endian);
  }
  const uint64_t bytes = checked_bytes(shape, at::kByte);
  if (bytes > file_size * (gzdirect(stream.get()) != 0 ? 1 : kBestDeflateRatio)) throw Error(kDamaged);
  at::Tensor array = at::empty(shape, at::kByte);
  read(array.data_ptr(), bytes);

  // Reading to the very end makes zlib verify its checksum.
  if (gzgetc(stream.get()) != -1 || !is_sound()) throw Error(kDamaged);
  return array;
}

}  // namespace

at::Tensor read_idx(const std::filesystem::path& file) {
  try {
    return read_array(file);
  } catch (const Error&) {
    rethrow_with_context(file.string());
  }
}

}  // namespace hookline
