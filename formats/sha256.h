#pragma once

#include <array>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <memory>
#include <openssl/evp.h>

#include <hookline/core/text.h>

namespace hookline {

class Sha256 {
 public:
  Sha256() { EVP_DigestInit(context_.get(), EVP_sha256()); }

  static std::string of_file(const std::filesystem::path& file) {
    Sha256 sha256;
    std::ifstream stream(file, std::ios::binary);
    std::string piece(size_t{1} << 20, '\0');
    while (const size_t count = stream.read(piece.data(), std::ssize(piece)).gcount())
      sha256.add({piece.data(), count});
    return sha256.finish();
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  /// In hexadecimal.
  std::string finish() {
    std::array<unsigned char, 32> digest{};
    EVP_DigestFinal(context_.get(), digest.data(), nullptr);
    std::string text;
    for (const int byte : digest) text += concat(std::hex, std::setfill('0'), std::setw(2), byte);
    return text;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace hookline
