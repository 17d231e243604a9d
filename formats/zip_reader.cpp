#include <hookline/formats/zip_reader.h>

#include <libdeflate.h>
#include <utility>

#include <zip.h>

#include <hookline/core/error.h>
#include <hookline/core/text.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {
namespace {

zip_stat_t stat_of(zip_t* archive, const std::string& name) {
  zip_stat_t stat;
  if (zip_stat(archive, name.c_str(), 0, &stat) != 0) throw Error(concat("damaged: it lacks ", in_quotes(name)));
  return stat;
}

}  // namespace

ZipReader::ZipReader(const std::filesystem::path& file)
    : archive_(zip_open(file.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  if (!archive_) throw Error("cut short or damaged: its zip directory cannot be read");
  uint64_t unclaimed = std::filesystem::file_size(file);
  for (const std::string& name : names()) {
    const zip_stat_t stat = stat_of(archive_.get(), name);
    const uint64_t ratio = stat.comp_method == ZIP_CM_STORE ? 1 : kBestDeflateRatio;
    if (stat.comp_size > unclaimed || stat.size > stat.comp_size * ratio) {
      throw Error(concat("damaged: ", in_quotes(name), " is larger than the file can hold"));
    }
    unclaimed -= stat.comp_size;
    // After torch.serialization.set_crc32_options(False), every checksum is zero.
    has_checksums_ = has_checksums_ || stat.crc != 0;
  }
}

std::vector<std::string> ZipReader::names() const {
  std::vector<std::string> names;
  for (int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    if (const char* name = zip_get_name(archive_.get(), index, 0)) names.emplace_back(name);
  }
  return names;
}

uint64_t ZipReader::size_of(const std::string& name) const { return stat_of(archive_.get(), name).size; }

void ZipReader::read_into(const std::string& name, void* target) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(zip_fopen(archive_.get(), name.c_str(), 0), zip_fclose);
  if (!entry) throw Error(concat("damaged: ", in_quotes(name), ": ", zip_strerror(archive_.get())));
  const uint64_t size = size_of(name);
  bool is_whole = size == 0 || std::cmp_equal(zip_fread(entry.get(), target, size), size);
  // libzip compares the checksum when a read meets the end.
  char beyond = 0;
  is_whole = is_whole && (!has_checksums_ || zip_fread(entry.get(), &beyond, 1) == 0);
  if (!is_whole) throw Error(concat("damaged: the checksum of ", in_quotes(name), " does not hold"));
}

bool ZipReader::is_stored(const std::string& name) const {
  return stat_of(archive_.get(), name).comp_method == ZIP_CM_STORE;
}

void ZipReader::verify(const std::string& name, const void* bytes) const {
  const zip_stat_t stat = stat_of(archive_.get(), name);
  if (has_checksums_ && libdeflate_crc32(0, bytes, stat.size) != stat.crc)
    throw Error(concat("damaged: the checksum of ", in_quotes(name), " does not hold"));
}

std::string ZipReader::read(const std::string& name) const {
  std::string bytes(size_of(name), '\0');
  read_into(name, bytes.data());
  return bytes;
}

}  // namespace hookline
