#include <hookline/data/vision/decode_image.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Png = Scratch;

TEST_F(Png, EveryFilterGivesPillowsPixelsAndDamageIsNamed) {
  ASSERT_TRUE(python_succeeds(R"(
import struct, zlib
from PIL import Image
chance, decoded = np.random.default_rng(0), {}
def chunk(name, contents):
    return struct.pack(">I", len(contents)) + name + contents + struct.pack(">I", zlib.crc32(name + contents))
def write(name, rows, width, height, channels):
    header, packed = struct.pack(">IIBBxxx", width, height, 8, 2 if channels == 3 else 6), zlib.compress(rows.tobytes())
    parts = [chunk(b"IHDR", header), chunk(b"IDAT", packed[:5]), chunk(b"IDAT", packed[5:]), chunk(b"IEND", b"")]
    open(name, "wb").write(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
for index in range(60):
    width, height, channels = *chance.integers(1, 20, 2), 3 + index % 2
    rows = chance.integers(0, (3, 256)[index % 3 > 0], (height, 1 + width * channels), "uint8")
    rows[:, 0] = chance.integers(0, 5, height)
    write(f"{index}.png", rows, width, height, channels)
    decoded[f"{index}.png"] = torch.tensor(np.array(Image.open(f"{index}.png").convert("RGB")))
torch.save(decoded, "decoded.pth")
write("short.png", rows, width, height + 1, channels)
write("unknown_filter.png", rows + 9, width, height, channels)
open("cut.png", "wb").write(open("1.png", "rb").read()[:60])
)"));
  for (const auto& [file, pixels] : tensors_in(read_pth("decoded.pth")))
    EXPECT_TRUE(read_image(file, {.mode = ImageReadMode::rgb}).equal(pixels)) << file;
  for (const char* file : {"short.png", "unknown_filter.png", "cut.png"})
    EXPECT_THAT(failure_of([&] { read_image(file, {.mode = ImageReadMode::rgb}); }), Mentions(file, "damaged"));
}

}  // namespace
}  // namespace hookline::test
