#include <hookline/data/numpy_shuffle.h>

#include <array>
#include <bit>
#include <optional>
#include <utility>

namespace hookline {
namespace {

/// The hash of O'Neill's seed_seq, whose key changes with each word.
struct SeedHash {
  uint32_t operator()(uint32_t word) {
    word = (word ^ key) * (key * growth);
    key *= growth;
    return word ^ (word >> 16U);
  }

  uint32_t key;
  uint32_t growth;
};

/// PCG XSL RR 128/64, seeded by a SeedSequence.
class Pcg64 {
 public:
  explicit Pcg64(uint32_t seed) {
    SeedHash into_pool{0x43B0D7E5, 0x931E8875};
    std::array pool{into_pool(seed), into_pool(0), into_pool(0), into_pool(0)};
    for (const uint32_t& source : pool) {
      for (uint32_t& target : pool) {
        if (&source == &target) continue;
        target = 0xCA01F9DD * target - 0x4973F715 * into_pool(source);
        target ^= target >> 16U;
      }
    }
    SeedHash from_pool{0x8B51F9DD, 0x58F38DED};
    const auto draw = [&] {
      Wide bits = 0;
      for (size_t i = 0; i < pool.size(); ++i) bits |= Wide{from_pool(pool[i])} << (32 * ((i + 2) % 4));
      return bits;
    };
    const Wide start = draw();
    increment_ = draw() << 1U | 1U;
    state_ = increment_ + start;
    advance();
  }

  /// The low half of each output, and then the high.
  uint32_t next() {
    if (const std::optional<uint32_t> high = std::exchange(spare_, std::nullopt)) return *high;
    advance();
    const uint64_t bits = std::rotr(static_cast<uint64_t>(state_ >> 64U ^ state_), static_cast<int>(state_ >> 122U));
    spare_ = bits >> 32U;
    return static_cast<uint32_t>(bits);
  }

 private:
  using Wide = __uint128_t;

  void advance() { state_ = state_ * (Wide{0x2360ED051FC65DA4} << 64U | 0x4385DF649FCCF645U) + increment_; }

  Wide state_;
  Wide increment_;
  std::optional<uint32_t> spare_;
};

}  // namespace

void shuffle_as_numpy(Indices& indices, uint32_t seed) {
  Pcg64 generator(seed);
  for (size_t count = indices.size(); count > 1; --count) {
    size_t chosen = count;
    while (chosen >= count) chosen = generator.next() & (std::bit_ceil(count) - 1);
    std::swap(indices[count - 1], indices[chosen]);
  }
}

}  // namespace hookline
