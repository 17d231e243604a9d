#include <optional>

#include <ATen/ops/empty.h>

#include <hookline/core/json.h>
#include <hookline/formats/dtypes.h>
#include <hookline/formats/torch_pickle.h>

namespace hookline {
namespace {

using Kind = Pickle::Kind;
using Object = Pickle::Object;

std::string_view global_name(const Object& object) {
  return object.kind == Kind::global ? std::string_view(object.scalar.text()) : "";
}

std::string_view last_part(std::string_view dotted) { return dotted.substr(dotted.rfind('.') + 1); }

/// Protocol 2 has no bytes, so Python writes them as text with a character for each byte.
std::string latin1_bytes(std::string_view utf8) {
  std::string bytes;
  for (size_t i = 0; i < utf8.size(); ++i) {
    unsigned code = static_cast<uint8_t>(utf8[i]);
    if (code >= 0x80U && i + 1 < utf8.size()) code = (code << 6U) | (static_cast<uint8_t>(utf8[++i]) & 0x3FU);
    bytes += static_cast<char>(code);
  }
  return bytes;
}

/// Checks that every element of the view lies inside the storage.
at::Tensor view_of(const at::Tensor& storage, c10::ScalarType type, int64_t offset, const std::vector<int64_t>& shape,
                   const std::vector<int64_t>& strides) {
  if (shape.size() != strides.size() || offset < 0) throw Error("damaged: a tensor's strides do not fit its shape");
  if (checked_bytes(shape, type) == 0) return at::empty(shape, type);
  int64_t room = storage.numel() / static_cast<int64_t>(c10::elementSize(type)) - offset - 1;
  std::vector<int64_t> steps = strides;
  for (size_t i = 0; i < shape.size() && room >= 0; ++i) {
    if (shape[i] == 1) steps[i] = 1;
    const bool fits = steps[i] >= 0 && (shape[i] == 1 || steps[i] <= room / (shape[i] - 1));
    room = fits ? room - steps[i] * (shape[i] - 1) : -1;
  }
  if (room < 0) throw Error("damaged: a tensor reaches outside its storage");
  // With a new version counter, by which `drop_pages` knows that nothing has written to it.
  return at::empty({0}, storage.options().dtype(type)).set_(storage.storage(), offset, shape, steps).variable_data();
}

class Decoder {
 public:
  Decoder(const Pickle& pickle, const StorageLoader& load_storage)
      : pickle_(pickle), load_storage_(load_storage), decoded_(pickle.objects.size()) {}

  /// Each object is decoded once, so sharing costs nothing and a cycle ends in null.
  Value decode(Pickle::Id id, size_t depth) {
    if (depth > kMaxNesting) throw Error(concat("nested deeper than the limit of ", kMaxNesting, " levels"));
    Decoded& known = decoded_[id];
    if (!known.is_started) {
      known.is_started = true;
      const size_t before = expanded_size_++;
      const size_t outer_deepest = std::exchange(deepest_, depth);
      known.value = convert(pickle_.objects[id], depth + 1);
      known.expanded_size = expanded_size_ - before;
      known.height = deepest_ - depth;
      deepest_ = outer_deepest;
    } else {
      expanded_size_ += known.expanded_size;
    }
    // Whoever walks the result sees shared objects once for each use.
    deepest_ = std::max(deepest_, depth + known.height);
    if (expanded_size_ > kMaxExpandedSize || deepest_ > kMaxNesting) {
      throw Error("its shared objects expand beyond the limits of size and nesting");
    }
    return known.value;
  }

 private:
  static constexpr size_t kMaxExpandedSize = 100'000'000;

  struct Decoded {
    Value value;
    size_t expanded_size = 1;
    size_t height = 0;
    bool is_started = false;
  };

  Value convert(const Object& object, size_t depth) {
    switch (object.kind) {
      case Kind::scalar:
        return object.scalar;
      case Kind::tuple:
      case Kind::list: {
        List items;
        for (const Pickle::Id part : object.parts) items.push_back(decode(part, depth));
        return {std::move(items), object.kind == Kind::tuple ? Value::Form::tuple : Value::Form::plain};
      }
      case Kind::dict:
        return convert_dict(object.entries, depth);
      case Kind::call:
        return convert_call(object, depth);
      default:
        return nullptr;
    }
  }

  Value convert_dict(const std::vector<Pickle::Id>& entries, size_t depth) {
    Dict members;
    bool all_integers = !entries.empty();
    for (size_t i = 0; i + 1 < entries.size(); i += 2) {
      const Value& key = pickle_.objects[entries[i]].scalar;
      const bool is_text = key.is(Value::Kind::text) && pickle_.objects[entries[i]].kind == Kind::scalar;
      if (!is_text && !key.is(Value::Kind::integer)) continue;
      all_integers = all_integers && !is_text;
      if (is_text) expanded_size_ += key.text().size();
      members.set(is_text ? key.text() : std::to_string(key.integer()), decode(entries[i + 1], depth));
    }
    return {std::move(members), all_integers ? Value::Form::integer_keys : Value::Form::plain};
  }

  Value convert_call(const Object& call, size_t depth) {
    const std::string_view function = global_name(pickle_.part(call, 0));
    const Object& arguments = pickle_.part(call, 1);
    if (function == "collections.OrderedDict" && !arguments.parts.empty()) {
      std::vector<Pickle::Id> entries;  // Python 2 passes the items as a list of pairs.
      for (const Pickle::Id pair : pickle_.part(arguments, 0).parts) {
        ++expanded_size_;  // Many calls may share one long list.
        const std::vector<Pickle::Id>& both = pickle_.objects[pair].parts;
        if (both.size() == 2) entries.insert(entries.end(), both.begin(), both.end());
      }
      return convert_dict(entries, depth);
    }
    if (function == "collections.OrderedDict" || function == "collections.defaultdict" || !call.entries.empty()) {
      return convert_dict(call.entries, depth);
    }
    if (function == "_codecs.encode" && pickle_.part(arguments, 0).scalar.is(Value::Kind::text)) {
      expanded_size_ += pickle_.part(arguments, 0).scalar.text().size() / 8;
      return latin1_bytes(pickle_.part(arguments, 0).scalar.text());
    }
    if (function.starts_with("torch._utils._rebuild_parameter") && !arguments.parts.empty()) {
      return decode(arguments.parts[0], depth);
    }
    if (function.starts_with("torch._tensor._rebuild_from_type")) {
      return convert_tensor(global_name(pickle_.part(arguments, 0)), pickle_.part(arguments, 2));
    }
    return convert_tensor(function, arguments);
  }

  std::vector<int64_t> integers(const Object& sequence) const {
    // A torch.Size is a call with the tuple as its argument.
    const Object& tuple = sequence.kind == Kind::call ? pickle_.part(pickle_.part(sequence, 1), 0) : sequence;
    std::vector<int64_t> numbers;
    numbers.reserve(tuple.parts.size());
    for (const Pickle::Id part : tuple.parts) numbers.push_back(pickle_.objects[part].scalar.integer());
    return numbers;
  }

  Value convert_tensor(std::string_view function, const Object& arguments) {
    if (!function.starts_with("torch._utils._rebuild_tensor")) return nullptr;
    const std::optional<StorageRef> ref = StorageRef::from(pickle_, pickle_.part(arguments, 0));
    if (!ref) return nullptr;
    c10::ScalarType type = ref->type;
    if (function.ends_with("_v3")) {
      const DtypeNames* dtype = find_dtype(&DtypeNames::torch, last_part(global_name(pickle_.part(arguments, 6))));
      if (dtype == nullptr) return nullptr;
      type = dtype->type;
    }
    const at::Tensor storage = load_storage_(*ref);
    if (!storage.defined()) return nullptr;
    int64_t offset = pickle_.part(arguments, 1).scalar.integer();
    if (__builtin_add_overflow(offset, ref->view_offset, &offset)) offset = -1;
    return view_of(storage, type, offset, integers(pickle_.part(arguments, 2)), integers(pickle_.part(arguments, 3)));
  }

  const Pickle& pickle_;
  const StorageLoader& load_storage_;
  std::vector<Decoded> decoded_;
  size_t expanded_size_ = 0;
  size_t deepest_ = 0;
};

}  // namespace

std::optional<StorageRef> StorageRef::from(const Pickle& pickle, const Object& object) {
  if (object.kind != Kind::persistent_id) return std::nullopt;
  const Object& id = pickle.part(object, 0);  // ("storage", type, key, device, elements[, view])
  if (id.parts.empty() || pickle.part(id, 0).scalar != Value("storage")) return std::nullopt;
  const std::string_view name = last_part(global_name(pickle.part(id, 1)));
  const DtypeNames* dtype = find_dtype(&DtypeNames::storage, name.ends_with("UntypedStorage") ? "ByteStorage" : name);
  if (dtype == nullptr)
    throw Error(concat("tensors in a ", in_quotes(name), " are not supported; save them as floats"));
  StorageRef ref{pickle.part(id, 2).scalar.text().substr(0, 200), dtype->type,
                 checked_bytes({pickle.part(id, 4).scalar.integer()}, dtype->type)};
  if (id.parts.size() > 5 && pickle.part(id, 5).kind == Kind::tuple) {
    ref.view_offset = pickle.part(pickle.part(id, 5), 1).scalar.integer();
  }
  return ref;
}

Value decode_torch_pickle(const Pickle& pickle, const StorageLoader& load_storage) {
  return Decoder(pickle, load_storage).decode(pickle.root_id, 0);
}

Value unpickle(std::string bytes, const StorageLoader& load_storage) {
  ByteReader reader = ByteReader::of_bytes(std::move(bytes));
  return decode_torch_pickle(Pickle::read(reader),
                             [&](const StorageRef& ref) { return load_storage ? load_storage(ref) : at::Tensor(); });
}

}  // namespace hookline
