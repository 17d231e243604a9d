#include <hookline/formats/pth.h>

#include <hookline/core/json.h>
#include <hookline/core/mapped_tensor.h>
#include <hookline/formats/safetensors.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Pth = Scratch;

constexpr const char* kMakeTensors = R"(
base = torch.arange(24.0).view(4, 6)
names = "float32 float64 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64 uint16 float8_e4m3fn".split()
tensors = {name: base.to(getattr(torch, name)) for name in names}
tensors.update(strided=base.t()[1::2], expanded=base[2].expand(3, 6), scalar=base[1, 1], empty=torch.zeros(0, 3))
def expect_same(got):
    assert set(got) == set(tensors), set(got) ^ set(tensors)
    for name, tensor in tensors.items():
        assert got[name].dtype == tensor.dtype and torch.equal(got[name].to(torch.complex128), tensor.to(torch.complex128)), name
)";

TEST_F(Pth, LeavesLargeTensorsInTheFileOnRequestAndStillChecksThem) {
  ASSERT_TRUE(python_succeeds(R"(
import zipfile, safetensors.torch
tensors = {"small": torch.ones(3), "large": torch.arange(300000.0).view(300, -1)}
torch.save(tensors, "zip.pth")
torch.save(tensors, "legacy.pth", _use_new_zipfile_serialization=False)
safetensors.torch.save_file(tensors, "safetensors.pth")
with zipfile.ZipFile("zip.pth") as stored, zipfile.ZipFile("deflated.pth", "w", zipfile.ZIP_DEFLATED) as deflated:
    with zipfile.ZipFile("unaligned.pth", "w") as unaligned:
        for name in stored.namelist():
            deflated.writestr(name, stored.read(name))
            unaligned.writestr(name, stored.read(name))
)"));
  for (const std::string& file : files_in(".")) {
    const Value mapped = read_pth(file, Tensors::map);
    if (file != "unaligned.pth") {
      EXPECT_EQ(is_mapped(mapped.at("large").tensor()), file == "zip.pth" || file == "safetensors.pth") << file;
    }
    EXPECT_EQ(distance(tensors_in(mapped), tensors_in(read_pth(file))), 0) << file;
    mapped.at("large").tensor().zero_();
    EXPECT_EQ(read_pth(file).at("large").tensor().max().item<float>(), 299999) << file;
  }
  std::string bytes = read_file("zip.pth");
  bytes[bytes.size() / 2] ^= 1;
  write_file("zip.pth", bytes);
  EXPECT_THAT(failure_of([] { read_pth("zip.pth", Tensors::map); }), Mentions("zip.pth", "checksum"));
}

TEST_F(Pth, NoFlippedBitAroundAMappedTensorGoesUnnoticed) {
  const at::Tensor large = at::arange(kLeastMappedBytes / 4, at::kFloat);
  write_pth("whole.pth", Dict{{"large", large}});
  const std::string whole = read_file("whole.pth");
  int refused = 0;
  for (size_t position = 0; position < whole.size(); position += position == 500 ? kLeastMappedBytes - 500 : 1) {
    std::string bytes = whole;
    bytes[position] = static_cast<char>(bytes[position] ^ 1U << position % 8);
    write_file("flipped.pth", bytes);
    try {
      EXPECT_TRUE(read_pth("flipped.pth", Tensors::map).at("large").tensor().equal(large)) << position;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

TEST_F(Pth, CarriesTensorsFromPyTorchAndBackInEveryFormat) {
  ASSERT_TRUE(python_succeeds(std::string(kMakeTensors) + R"(
import collections, zipfile, safetensors.torch
torch.save(collections.OrderedDict(tensors), "zip.pth")
torch.save(tensors, "legacy.pth", _use_new_zipfile_serialization=False)
torch.save(tensors, "protocol5.pth", pickle_protocol=5)
safetensors.torch.save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, "safetensors.pth")
with zipfile.ZipFile("zip.pth") as stored, zipfile.ZipFile("deflated.pth", "w", zipfile.ZIP_DEFLATED) as deflated:
    for name in stored.namelist():
        deflated.writestr(name, stored.read(name))
torch.serialization.location_tag = lambda storage: "cuda:3"
torch.serialization.set_crc32_options(False)
torch.save({**tensors, "float32": torch.nn.Parameter(base)}, "cuda_without_crc.pth")
)"));
  const Strings files = files_in(".");
  ASSERT_EQ(files.size(), 6);
  for (const std::string& file : files) write_pth(file + ".ours", read_pth(file));
  TensorMap tensors;
  const Value read = read_pth("zip.pth");
  for (const auto& [name, value] : read.dict()) tensors.set(name, value.tensor());
  EXPECT_TRUE(tensors.at("strided").is_alias_of(tensors.at("float32")));
  write_safetensors("ours.safetensors", tensors);
  EXPECT_TRUE(python_succeeds(std::string(kMakeTensors) + R"(
import glob, safetensors.torch
for file in glob.glob("*.ours"):
    expect_same(torch.load(file, weights_only=True, mmap=True))
expect_same(safetensors.torch.load_file("ours.safetensors"))
)"));
}

TEST_F(Pth, CarriesPlainDataToPyTorchAndBack) {
  const Value data = Dict{{"list", List{nullptr, true, -1, int64_t{1} << 40, 0.1, "é"}},
                          {"tuple", Value(List{}, Value::Form::tuple)},
                          {"by_number", Value(Dict{{"7", "x"}}, Value::Form::integer_keys)},
                          {"bytes", std::string("\xFF\0\x80", 3)}};
  write_pth("ours.pth", data);
  ASSERT_TRUE(python_succeeds(R"(
data = torch.load("ours.pth", weights_only=True)
assert data == {"list": [None, True, -1, 2**40, 0.1, "\xe9"], "tuple": (), "by_number": {7: "x"}, "bytes": b"\xff\0\x80"}, data
torch.save(data, "theirs.pth")
)"));
  EXPECT_TRUE(read_pth("theirs.pth") == data);
}

TEST_F(Pth, SkipsForeignObjectsAndRunsNothing) {
  ASSERT_TRUE(python_succeeds(R"(
import argparse, os, pathlib
class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)
class Options(dict):
    pass
cycle = [1]
cycle.append(cycle)
torch.save({"trap": Trap(), "args": argparse.Namespace(a=1), "array": np.ones(3), "path": pathlib.Path("a"), "huge": 10**30,
            "options": Options(a=1), "cycle": cycle, (1, 2): 3, "kept": 5}, "foreign.pth")
bomb = []
for _ in range(40):
    bomb = [bomb, bomb]
torch.save(bomb, "bomb.pth")
)"));
  EXPECT_EQ(to_json(read_pth("foreign.pth")),
            R"({"trap": null, "args": null, "array": null, "path": null, "huge": null, )"
            R"("options": {"a": 1}, "cycle": [1, null], "kept": 5})");
  EXPECT_FALSE(fs::exists("sprung"));
  EXPECT_THAT(failure_of([] { read_pth("bomb.pth"); }), Mentions("bomb.pth", "limits"));
}

TEST_F(Pth, NoFlippedBitOrCutGoesUnnoticed) {
  torch::manual_seed(0);
  const TensorMap tensors{{"a", at::randn({40})}, {"b", at::randn({3, 3})}};
  write_pth("whole.pth", Dict{{"a", tensors.at("a")}, {"b", tensors.at("b")}});
  const std::string whole = read_file("whole.pth");
  int refused = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1U << (at % 8)));
    for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
      write_file("damaged.pth", damaged);
      Value read;
      try {
        read = read_pth("damaged.pth");
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), HasSubstr("damaged.pth"));
        ++refused;
        continue;
      }
      ASSERT_EQ(distance(tensors_in(read), tensors), 0) << "byte " << at;  // It was padding.
    }
  }
  EXPECT_GT(refused, whole.size());
}

TEST_F(Pth, ChecksEverySizeAgainstTheFile) {
  ASSERT_TRUE(python_succeeds(R"(
import collections, json, struct
class Overreach:
    def __reduce__(self):
        return torch._utils._rebuild_tensor_v2, (torch.ones(4)._typed_storage(), 1, (2, 2), (2, 1), False, collections.OrderedDict())
torch.save(Overreach(), "overreach.pth")
header = json.dumps({"a": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}).encode()
open("huge.safetensors", "wb").write(struct.pack("<Q", len(header)) + header)
)"));
  EXPECT_THAT(failure_of([] { read_pth("overreach.pth"); }), HasSubstr("outside its storage"));
  EXPECT_THAT(failure_of([] { read_pth("huge.safetensors"); }), Mentions("tensor \"a\"", "larger than the file"));
}

}  // namespace
}  // namespace hookline::test
