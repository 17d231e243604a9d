#include <hookline/formats/pickle_reader.h>

#include <cstring>
#include <unordered_map>

#include <hookline/formats/pickle_opcodes.h>

namespace hookline {
namespace {

using Id = Pickle::Id;
using Kind = Pickle::Kind;

// A tensor takes about 20 objects.
constexpr size_t kMaxObjects = 5'000'000;

/// Integers beyond 64 bits become null.
Value decode_long(const std::string& bytes) {
  if (bytes.size() > sizeof(int64_t)) return nullptr;
  int64_t number = !bytes.empty() && static_cast<int8_t>(bytes.back()) < 0 ? -1 : 0;
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

class Machine {
 public:
  explicit Machine(ByteReader& reader) : reader_(reader) {}

  Pickle run() {
    for (auto code = reader_.read_number<Opcode>(); code != Opcode::stop; code = reader_.read_number<Opcode>()) {
      if (!read_scalar(code) && !build_object(code) && !manage_stack(code)) {
        throw Error(
            concat("damaged, or not a PyTorch file: pickle opcode ", static_cast<int>(code), " is not supported"));
      }
    }
    pickle_.root_id = pop(1).front();
    return std::move(pickle_);
  }

 private:
  template <class Length>
  std::string read_sized() {
    return reader_.read(reader_.read_number<Length>());
  }

  bool push(Kind kind, Value scalar, std::vector<Id> parts) {
    if (pickle_.objects.size() == kMaxObjects) throw Error(concat("more than the limit of ", kMaxObjects, " objects"));
    stack_.push_back(static_cast<Id>(pickle_.objects.size()));
    pickle_.objects.push_back({kind, std::move(scalar), std::move(parts), {}});
    return true;
  }
  bool push(Value scalar) { return push(Kind::scalar, std::move(scalar), {}); }
  bool push(Kind kind, std::vector<Id> parts = {}) { return push(kind, nullptr, std::move(parts)); }

  std::vector<Id> pop(size_t count) {
    if (count > stack_.size()) throw Error("damaged: the pickle's stack runs empty");
    std::vector<Id> top(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return top;
  }

  std::vector<Id> pop_to_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) throw Error("damaged: the pickle lacks a mark");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  Id top() const {
    if (stack_.empty()) throw Error("damaged: the pickle's stack runs empty");
    return stack_.back();
  }

  bool extend(std::vector<Id> Pickle::Object::* field, const std::vector<Id>& more) {
    std::vector<Id>& target = pickle_.objects[top()].*field;
    target.insert(target.end(), more.begin(), more.end());
    return true;
  }

  bool remember(uint32_t key) {
    memo_[key] = top();
    return true;
  }

  bool recall(uint32_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) throw Error("damaged: the pickle refers to an object that it never made");
    stack_.push_back(found->second);
    return true;
  }

  bool read_scalar(Opcode code) {
    switch (code) {
      case Opcode::none:
        return push(nullptr);
      case Opcode::newtrue:
      case Opcode::newfalse:
        return push(code == Opcode::newtrue);
      case Opcode::binint1:
        return push(reader_.read_number<uint8_t>());
      case Opcode::binint2:
        return push(reader_.read_number<uint16_t>());
      case Opcode::binint:
        return push(reader_.read_number<int32_t>());
      case Opcode::text_int:  // Python 2 writes 64-bit integers so.
        return push(std::strtoll(reader_.read_line().c_str(), nullptr, 10));
      case Opcode::long1:
        return push(decode_long(read_sized<uint8_t>()));
      case Opcode::long4:
        return push(decode_long(read_sized<uint32_t>()));
      case Opcode::binfloat:
        return push(std::bit_cast<double>(__builtin_bswap64(reader_.read_number<uint64_t>())));
      case Opcode::short_binunicode:
      case Opcode::short_binstring:
      case Opcode::short_binbytes:
        return push(read_sized<uint8_t>());
      case Opcode::binunicode:
      case Opcode::binstring:
      case Opcode::binbytes:
        return push(read_sized<uint32_t>());
      case Opcode::binunicode8:
      case Opcode::binbytes8:
      case Opcode::bytearray8:
        return push(read_sized<uint64_t>());
      default:
        return false;
    }
  }

  bool build_object(Opcode code) {
    switch (code) {
      case Opcode::empty_tuple:
        return push(Kind::tuple);
      case Opcode::tuple1:
      case Opcode::tuple2:
      case Opcode::tuple3:
        return push(Kind::tuple, pop(static_cast<size_t>(code) - static_cast<size_t>(Opcode::tuple1) + 1));
      case Opcode::tuple:
      case Opcode::frozenset:
        return push(Kind::tuple, pop_to_mark());
      case Opcode::empty_list:
      case Opcode::empty_set:
        return push(Kind::list);
      case Opcode::empty_dict:
        return push(Kind::dict);
      case Opcode::append:
        return extend(&Pickle::Object::parts, pop(1));
      case Opcode::appends:
      case Opcode::additems:
        return extend(&Pickle::Object::parts, pop_to_mark());
      case Opcode::setitem:
        return extend(&Pickle::Object::entries, pop(2));
      case Opcode::setitems:
        return extend(&Pickle::Object::entries, pop_to_mark());
      case Opcode::global: {
        const std::string module = reader_.read_line();
        return push_global(module, reader_.read_line());
      }
      case Opcode::stack_global: {
        const std::vector<Id> names = pop(2);
        return push_global(pickle_.objects[names[0]].scalar.text(), pickle_.objects[names[1]].scalar.text());
      }
      case Opcode::reduce:
      case Opcode::newobj:
        return push(Kind::call, pop(2));
      case Opcode::newobj_ex:
        return push(Kind::call, pop(3));
      case Opcode::obj:  // An instance of one of Python 2's old classes.
        pop_to_mark();
        return push(nullptr);
      case Opcode::binpersid:
        return push(Kind::persistent_id, pop(1));
      default:
        return false;
    }
  }

  bool push_global(const std::string& module, const std::string& name) {
    constexpr size_t kLongestName = 200;
    return push(Kind::global, module.substr(0, kLongestName) + "." + name.substr(0, kLongestName), {});
  }

  bool manage_stack(Opcode code) {
    switch (code) {
      case Opcode::proto:
        reader_.read_number<uint8_t>();
        return true;
      case Opcode::frame:
        reader_.read_number<uint64_t>();
        return true;
      case Opcode::mark:
        marks_.push_back(stack_.size());
        return true;
      case Opcode::pop:
      case Opcode::build:  // An object's attributes are of no use here.
        pop(1);
        return true;
      case Opcode::pop_mark:
        pop_to_mark();
        return true;
      case Opcode::binput:
        return remember(reader_.read_number<uint8_t>());
      case Opcode::long_binput:
        return remember(reader_.read_number<uint32_t>());
      case Opcode::memoize:
        return remember(static_cast<uint32_t>(memo_.size()));
      case Opcode::binget:
        return recall(reader_.read_number<uint8_t>());
      case Opcode::long_binget:
        return recall(reader_.read_number<uint32_t>());
      default:
        return false;
    }
  }

  ByteReader& reader_;
  Pickle pickle_;
  std::vector<Id> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint32_t, Id> memo_;
};

}  // namespace

Pickle Pickle::read(ByteReader& reader) { return Machine(reader).run(); }

const Pickle::Object& Pickle::part(const Object& object, size_t index) const {
  if (index >= object.parts.size()) throw Error("damaged: a tuple in the pickle is too short");
  return objects[object.parts[index]];
}

}  // namespace hookline
