#include <hookline/formats/pth.h>

#include <algorithm>
#include <map>

#include <ATen/ops/empty.h>
#include <caffe2/serialize/inline_container.h>

#include <hookline/core/mapped_tensor.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/formats/mapped_weights.h>
#include <hookline/formats/safetensors.h>
#include <hookline/formats/torch_pickle.h>
#include <hookline/formats/zip_reader.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

at::Tensor allocate(uint64_t bytes) { return at::empty({static_cast<int64_t>(bytes)}, at::kByte); }

/// libzip does not tell where an entry lies, and LibTorch's reader does.
struct RecordMapper {
  /// Undefined where it has to be read after all.
  at::Tensor map(const std::string& record, int64_t bytes) {
    int64_t offset = 0;
    try {
      if (!reader) reader.emplace(file.string());
      offset = static_cast<int64_t>(reader->getRecordOffset(record));
    } catch (const std::exception&) {
      return {};  // It insists on records that we do not need.
    }
    // A file that was zipped again may have it where no number can be.
    if (offset % alignof(std::max_align_t) != 0) return {};
    if (!mapped) mapped = std::make_shared<MappedWeights>(file);
    return mapped->range(offset, bytes);
  }

  const fs::path& file;
  std::optional<caffe2::serialize::PyTorchStreamReader> reader = {};
  std::shared_ptr<MappedWeights> mapped = {};
};

Value read_zip_format(const fs::path& file, Tensors tensors) {
  constexpr std::string_view kPickle = "data.pkl";
  const ZipReader zip(file);
  const std::vector<std::string> names = zip.names();
  const auto pickled = std::ranges::find_if(names, [&](const std::string& name) {
    return name.ends_with(concat('/', kPickle)) && std::ranges::count(name, '/') == 1;
  });
  if (pickled == names.end()) throw Error("damaged, or a zip file that torch.save did not write: it has no data.pkl");
  const std::string folder = pickled->substr(0, pickled->size() - kPickle.size());
  const auto has = [&](const char* name) { return std::ranges::count(names, folder + name) > 0; };
  if (has("constants.pkl")) throw Error("this is a TorchScript archive; save the module's state_dict() instead");
  if (has("byteorder") && zip.read(folder + "byteorder") != "little") {
    throw Error("written on a big-endian machine; load it in PyTorch here and save it again");
  }
  if (zip.size_of(*pickled) > uint64_t{1} << 30U) throw Error("its pickle is larger than the limit of 1 GiB");
  std::map<std::string, at::Tensor> storages;
  RecordMapper mapper{file};
  return unpickle(zip.read(*pickled), [&](const StorageRef& ref) {
    at::Tensor& storage = storages[ref.key];
    if (tensors != Tensors::skip && !storage.defined()) {
      const std::string name = folder + "data/" + ref.key;
      if (zip.size_of(name) != ref.bytes) throw Error(concat("damaged: ", in_quotes(name), " has the wrong size"));
      if (tensors == Tensors::map && ref.bytes >= kLeastMappedBytes && zip.is_stored(name))
        storage = mapper.map("data/" + ref.key, static_cast<int64_t>(ref.bytes));
      if (storage.defined()) {
        zip.verify(name, storage.const_data_ptr());
        drop_pages(storage);
        return storage;
      }
      storage = allocate(ref.bytes);
      zip.read_into(name, storage.data_ptr());
    }
    return storage;
  });
}

/// Five pickles (a magic number, a version, the system, the data, the order of the storages), then each storage
/// after its length.
Value read_legacy_format(ByteReader& reader, Tensors tensors) {
  for (int header = 0; header < 3; ++header) Pickle::read(reader);
  const Pickle pickle = Pickle::read(reader);
  const Pickle order = Pickle::read(reader);
  std::map<std::string, StorageRef> refs;
  for (const Pickle::Object& object : pickle.objects) {
    if (const std::optional<StorageRef> ref = StorageRef::from(pickle, object)) refs.emplace(ref->key, *ref);
  }
  std::map<std::string, at::Tensor> storages;
  for (size_t i = 0; i < order.root().parts.size() && tensors != Tensors::skip; ++i) {
    const auto ref = refs.find(order.part(order.root(), i).scalar.text());
    if (ref == refs.end() || reader.read_number<uint64_t>() != ref->second.bytes / c10::elementSize(ref->second.type)) {
      throw Error("damaged: a storage does not match its description");
    }
    reader.require(ref->second.bytes);
    const at::Tensor& storage = storages[ref->first] = allocate(ref->second.bytes);
    reader.read_into(storage.data_ptr(), ref->second.bytes);
  }
  return decode_torch_pickle(pickle, [&](const StorageRef& ref) {
    if (tensors != Tensors::skip && !storages.contains(ref.key)) throw Error("damaged: a storage is missing");
    return tensors != Tensors::skip ? storages[ref.key] : at::Tensor();
  });
}

}  // namespace

Value read_pth(const fs::path& file, Tensors tensors) {
  constexpr std::string_view kLegacyMagic = "\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
  try {
    ByteReader reader = ByteReader::of_file(file);
    const std::string head = reader.read(std::min<uint64_t>(reader.size(), 512));
    reader.seek(0);
    if (head.starts_with("PK\3\4")) return read_zip_format(file, tensors);
    if (contains(head.substr(0, 32), kLegacyMagic)) return read_legacy_format(reader, tensors);
    if (contains(head, "ustar")) {
      throw Error("a tar archive, as PyTorch 0.1 wrote; load it in PyTorch and save it again");
    }
    if (head.starts_with("version https://git-lfs")) throw Error("a Git LFS pointer; fetch the file with git lfs pull");
    if (head.size() <= 8 || head[8] != '{') throw Error("damaged, or neither a PyTorch file nor a safetensors file");
  } catch (const Error&) {
    rethrow_with_context(file.string());
  }
  Dict members;
  for (const auto& [name, tensor] : read_safetensors(file, tensors)) members.set(name, tensor);
  return members;
}

void write_pth(const fs::path& file, const Value& value, const std::function<at::Tensor(const at::Tensor&)>& fetch) {
  const EncodedPickle pickle = encode_torch_pickle(value);
  AtomicFile output(file);
  caffe2::serialize::PyTorchStreamWriter zip([&](const void* bytes, size_t count) {
    output.write(bytes, count);
    return count;
  });
  zip.writeRecord("data.pkl", pickle.bytes.data(), pickle.bytes.size());
  for (size_t key = 0; key < pickle.storages.size(); ++key) {
    const at::Tensor& listed = pickle.storages[key];
    const at::Tensor tensor = listed.is_meta() && fetch ? fetch(listed) : listed;
    const at::Tensor dense = (tensor.is_sparse() ? tensor.to_dense() : tensor).detach().cpu().contiguous();
    zip.writeRecord(concat("data/", key), dense.const_data_ptr(), dense.nbytes());
  }
  zip.writeEndOfFile();
  output.commit();
}

}  // namespace hookline
