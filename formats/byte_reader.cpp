#include <hookline/formats/byte_reader.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {

ByteReader ByteReader::of_file(const std::filesystem::path& file) {
  std::error_code problem;
  const uint64_t size = std::filesystem::file_size(file, problem);
  if (problem) throw Error(concat("cannot be read: ", problem.message(), "; check the path"));
  auto stream = std::make_unique<std::ifstream>(file, std::ios::binary);
  if (!*stream) throw Error(concat("cannot be read: ", std::strerror(errno)));
  return {std::move(stream), size};
}

ByteReader ByteReader::of_bytes(std::string bytes) {
  const uint64_t size = bytes.size();
  return {std::make_unique<std::istringstream>(std::move(bytes)), size};
}

void ByteReader::require(uint64_t count) const {
  if (count > remaining()) {
    throw Error(
        concat("cut short or damaged: it needs ", count, " bytes at offset ", position_, " and has ", remaining()));
  }
}

void ByteReader::seek(uint64_t position) {
  if (position > position_) require(position - position_);
  stream_->seekg(static_cast<std::streamoff>(position));
  position_ = position;
}

void ByteReader::read_into(void* target, uint64_t count) {
  require(count);
  if (count > 0 && !stream_->read(static_cast<char*>(target), static_cast<std::streamsize>(count))) {
    throw Error(concat("reading failed at offset ", position_));
  }
  position_ += count;
}

std::string ByteReader::read(uint64_t count) {
  require(count);
  std::string bytes(count, '\0');
  read_into(bytes.data(), count);
  return bytes;
}

std::string ByteReader::read_line() {
  std::string line;
  for (char c = read_number<char>(); c != '\n'; c = read_number<char>()) line += c;
  return line;
}

std::string read_bytes(const std::filesystem::path& file, uint64_t limit) {
  ByteReader reader = ByteReader::of_file(file);
  if (reader.size() > limit) throw Error(concat("has ", reader.size(), " bytes, and the limit is ", limit));
  return reader.read(reader.size());
}

}  // namespace hookline
