#include <hookline/formats/tar.h>

#include <algorithm>
#include <archive.h>
#include <archive_entry.h>
#include <array>
#include <memory>

#include <zlib.h>

namespace hookline {
namespace {

/// libarchive can gunzip too, but does not verify the checksum, and a download has no other.
struct Gunzip {
  static la_ssize_t read(archive* /*reader*/, void* self, const void** bytes) {
    auto& [file, buffer] = *static_cast<Gunzip*>(self);
    *bytes = buffer.data();
    const int count = gzread(file.get(), buffer.data(), buffer.size());
    int status = Z_OK;
    gzerror(file.get(), &status);
    return status == Z_OK ? count : -1;
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file;
  std::array<char, 1U << 16U> buffer = {};
};

}  // namespace

OrderedMap<std::string> read_from_tar(const std::filesystem::path& path, const std::vector<std::string>& names,
                                      uint64_t largest_file) {
  const auto require = [&](bool is_sound) {
    if (!is_sound) throw Error(path.string() + ": cut short or damaged; download it again");
  };
  Gunzip source{{gzopen(path.c_str(), "rb"), gzclose}};
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(reader.get());
  require(source.file && archive_read_open(reader.get(), &source, nullptr, Gunzip::read, nullptr) == ARCHIVE_OK);
  OrderedMap<std::string> files;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    require(status >= ARCHIVE_WARN && archive_entry_pathname(entry) != nullptr &&
            std::cmp_less_equal(archive_entry_size(entry), largest_file));
    const std::string name = std::filesystem::path(archive_entry_pathname(entry)).filename();
    if (std::ranges::count(names, name) == 0) continue;
    std::string& bytes = files.set(name, std::string(archive_entry_size(entry), '\0'));
    require(archive_read_data(reader.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  }
  const void* rest = nullptr;
  for (la_ssize_t count = 1; count != 0;) require((count = Gunzip::read(nullptr, &source, &rest)) >= 0);
  return files;
}

}  // namespace hookline
