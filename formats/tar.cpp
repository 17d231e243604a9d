#include <hookline/formats/tar.h>

#include <algorithm>
#include <memory>

#include <zlib.h>

namespace hookline {

OrderedMap<std::string> read_from_tar(const std::filesystem::path& archive, const std::vector<std::string>& names,
                                      uint64_t largest_file) {
  constexpr size_t kRecord = 512;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(archive.c_str(), "rb"), gzclose);
  const auto require = [&](bool is_sound) {
    if (!is_sound) throw Error(archive.string() + ": cut short or damaged; download it again");
  };
  const auto read_some = [&](std::string& bytes) {
    const size_t count = gzfread(bytes.data(), 1, bytes.size(), stream.get());
    int status = Z_OK;
    gzerror(stream.get(), &status);
    require(status == Z_OK);
    return count;
  };
  const auto read = [&](uint64_t count) {
    require(stream && count <= largest_file + kRecord);
    std::string bytes(count, '\0');
    require(read_some(bytes) == count);
    return bytes;
  };
  OrderedMap<std::string> files;
  for (std::string header = read(kRecord); header.front() != '\0'; header = read(kRecord)) {
    const std::string path = header.substr(0, std::min<size_t>(header.find('\0'), 100));
    const std::string name = std::filesystem::path(path).filename();
    const uint64_t size = std::strtoull(header.substr(124, 12).c_str(), nullptr, 8);
    std::string bytes = read(size);
    read((kRecord - size % kRecord) % kRecord);
    if (std::ranges::count(names, name) > 0) files.set(name, std::move(bytes));
  }
  // Reading to the very end makes zlib verify its checksum.
  std::string rest(kRecord, '\0');
  for (size_t count = kRecord; count > 0;) count = read_some(rest);
  return files;
}

}  // namespace hookline
