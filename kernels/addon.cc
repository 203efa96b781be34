// The binding: it converts between JavaScript's objects and common/machine.h, and runs batches off the main thread.
#include <napi.h>

#include <algorithm>
#include <stdexcept>

#include "cpu/cpu.h"
#include "cuda/cuda.h"

namespace tallystick {
namespace {

constexpr const char* kOpNames[] = {"embed", "constant", "linear", "slice", "add",       "scale",
                                    "norm",  "rope",     "gate",   "store", "attention", "logits"};

int integer(Napi::Value value) { return value.ToNumber().Int32Value(); }

template <class T>
std::span<T> spanOf(Napi::Value value) {
  auto array = value.As<Napi::TypedArrayOf<T>>();
  return {array.Data(), array.ElementLength()};
}

template <class Convert>
auto listOf(Napi::Value value, Convert convert) {
  const auto array = value.As<Napi::Array>();
  std::vector<decltype(convert(Napi::Object()))> list;
  for (uint32_t index = 0; index < array.Length(); index++) list.push_back(convert(array.Get(index).ToObject()));
  return list;
}

Instruction toInstruction(const Napi::Object& from) {
  const auto* name = std::find(std::begin(kOpNames), std::end(kOpNames), from.Get("op").ToString().Utf8Value());
  if (name == std::end(kOpNames)) throw std::invalid_argument("the addon lacks an operation; rebuild it");
  const Napi::Object constant = from.Get("constant").ToObject();
  return {.op = static_cast<Op>(name - kOpNames),
          .first = integer(from["first"]),
          .second = integer(from["second"]),
          .output = integer(from["output"]),
          .tensor = integer(from["tensor"]),
          .cache = integer(from["cache"]),
          .argument = integer(from["argument"]),
          .constant = {integer(constant["digits"]), integer(constant["exponent"])}};
}

// A field that the tensor's type lacks becomes 0.
TensorShape toTensorShape(const Napi::Object& from) {
  const auto bytes = static_cast<size_t>(from.Get("bytes").ToNumber().Int64Value());
  TensorShape shape{bytes,
                    integer(from["rows"]),
                    integer(from["width"]),
                    integer(from["group"]),
                    integer(from["exponent"]),
                    from.Get("levels").IsArray(),
                    {}};
  for (uint32_t index = 0; shape.hasLevels && index < std::size(shape.levels); index++) {
    shape.levels[index] = static_cast<int8_t>(integer(from.Get("levels").ToObject().Get(index)));
  }
  return shape;
}

CacheShape toCacheShape(const Napi::Object& from) {
  return {integer(from["heads"]), integer(from["headWidth"]), integer(from["pool"])};
}

Program toProgram(const Napi::Object& from) {
  return {listOf(from["instructions"], toInstruction), listOf(from["tensors"], toTensorShape),
          listOf(from["slotWidths"], integer), listOf(from["caches"], toCacheShape),
          static_cast<int>(from.Get("poolWindows").As<Napi::Array>().Length())};
}

Batch toBatch(const Napi::Object& from, size_t pools) {
  const auto copy = [&](const char* name) {
    const auto span = spanOf<int32_t>(from[name]);
    return std::vector<int32_t>(span.begin(), span.end());
  };
  Batch batch{copy("tokens"), copy("positions"), copy("tables"), copy("pages")};
  if (batch.positions.size() != batch.tokens.size() || batch.tables.size() < batch.tokens.size() * pools) {
    throw std::invalid_argument("a batch's lists differ in length");
  }
  return batch;
}

std::unique_ptr<Machine> openCpu(Program program, const Napi::Object& options) {
  const auto sets = cpu::instructionSets();
  const auto name = options.Get("instructionSet").ToString().Utf8Value();
  const auto set = std::ranges::find(sets, name, &cpu::InstructionSet::name);
  require(set != sets.end(), "this processor lacks that instruction set");
  return set->open(std::move(program), {options.Get("ring").ToBoolean(), most(1, integer(options["threads"]))});
}

std::unique_ptr<Machine> openCuda(Program program, const Napi::Object& options) {
  const auto flag = [&](const char* name) { return options.Get(name).ToBoolean().Value(); };
  return cuda::open(std::move(program), {flag("ring"), flag("dp4a"), flag("tensorLinear"), flag("tensorAttention"),
                                         flag("fusion"), flag("graphs")});
}

Napi::Error withCode(Napi::Env env, const Failure& failure) {
  auto error = Napi::Error::New(env, failure.what());
  error.Set("failure", failure.code);
  return error;
}

// Turns C++ exceptions into JavaScript's.
template <class Body>
auto guarded(Napi::Env env, Body body) {
  try {
    return body();
  } catch (const Napi::Error&) {
    throw;
  } catch (const Failure& failure) {
    throw withCode(env, failure);
  } catch (const std::bad_alloc&) {
    throw withCode(env, {"out-of-memory", "the addon needs more memory than it can get"});
  } catch (const std::exception& failure) {
    throw Napi::Error::New(env, failure.what());
  }
}

// It shares the machine, so that closing or collecting the wrapper cannot free it under a run.
class Run : public Napi::AsyncWorker {
 public:
  Run(Napi::Env env, std::shared_ptr<Machine> machine, int from, int to, Batch batch)
      : AsyncWorker(env), machine_(std::move(machine)), from_(from), to_(to), batch_(std::move(batch)), done_(env) {}

  Napi::Promise promise() const { return done_.Promise(); }

 private:
  void Execute() override {
    try {
      machine_->run(from_, to_, batch_);
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  void OnOK() override {
    machine_.reset();
    try {
      if (failure_) guarded(Env(), [&] { std::rethrow_exception(failure_); });
      done_.Resolve(Env().Undefined());
    } catch (const Napi::Error& error) {
      done_.Reject(error.Value());
    }
  }

  std::shared_ptr<Machine> machine_;
  int from_, to_;
  Batch batch_;
  Napi::Promise::Deferred done_;
  std::exception_ptr failure_;
};

class MachineWrapper : public Napi::ObjectWrap<MachineWrapper> {
 public:
  // new Machine(back end's name, program, options)
  explicit MachineWrapper(const Napi::CallbackInfo& call) : ObjectWrap(call) {
    guarded(call.Env(), [&] {
      Program program = toProgram(call[1].ToObject());
      pools_ = program.pools;
      const auto open = call[0].ToString().Utf8Value() == "cuda" ? openCuda : openCpu;
      machine_ = open(std::move(program), call[2].ToObject());
    });
  }

  static Napi::Function define(Napi::Env env) {
    return DefineClass(
        env, "Machine",
        {method<&MachineWrapper::upload>("upload"), method<&MachineWrapper::run>("run"),
         method<&MachineWrapper::read>("read"), method<&MachineWrapper::readRow>("readRow"),
         method<&MachineWrapper::write>("write"), method<&MachineWrapper::bestTokens>("bestTokens"),
         method<&MachineWrapper::readPage>("readPage"), method<&MachineWrapper::digestPieces>("digestPieces"),
         method<&MachineWrapper::takeSealSums>("takeSealSums"), method<&MachineWrapper::close>("close")});
  }

 private:
  using Call = const Napi::CallbackInfo&;

  template <Napi::Value (MachineWrapper::*Method)(Call)>
  Napi::Value guardedCall(Call call) {
    return guarded(call.Env(), [&] { return (this->*Method)(call); });
  }

  template <Napi::Value (MachineWrapper::*Method)(Call)>
  static PropertyDescriptor method(const char* name) {
    return InstanceMethod(name, &MachineWrapper::guardedCall<Method>);
  }

  const std::shared_ptr<Machine>& idle() const {
    if (machine_.use_count() != 1) throw std::logic_error("the machine is closed or still running");
    return machine_;
  }

  Napi::Value upload(Call call) {
    idle()->upload(integer(call[0]), integer(call[1]), spanOf<uint8_t>(call[2]));
    return {};
  }

  Napi::Value run(Call call) {
    auto* work = new Run(call.Env(), idle(), integer(call[0]), integer(call[1]), toBatch(call[2].ToObject(), pools_));
    work->Queue();
    return work->promise();
  }

  Napi::Value read(Call call) {
    idle()->read(integer(call[0]), spanOf<int32_t>(call[1]), spanOf<int32_t>(call[2]));
    return {};
  }

  Napi::Value readRow(Call call) {
    require(integer(call[1]) >= 0, "a row is negative");
    idle()->readRow(integer(call[0]), integer(call[1]), spanOf<int32_t>(call[2]));
    return {};
  }

  Napi::Value write(Call call) {
    idle()->write(integer(call[0]), spanOf<int32_t>(call[1]), spanOf<int32_t>(call[2]));
    return {};
  }

  Napi::Value readPage(Call call) {
    idle()->readPage(integer(call[0]), integer(call[1]), spanOf<int32_t>(call[2]));
    return {};
  }

  Napi::Value digestPieces(Call call) {
    idle()->digestPieces(integer(call[0]), integer(call[1]), spanOf<uint8_t>(call[2]));
    return {};
  }

  Napi::Value bestTokens(Call call) {
    idle()->bestTokens(integer(call[0]), spanOf<int32_t>(call[1]));
    return {};
  }

  Napi::Value takeSealSums(Call call) {
    const Napi::Env env = call.Env();
    auto all = Napi::Array::New(env);
    for (const SealSums& sums : idle()->takeSealSums()) {
      auto inputs = Napi::BigInt64Array::New(env, sums.inputs.size());
      std::ranges::copy(sums.inputs, inputs.Data());
      auto entry = Napi::Object::New(env);
      entry["tensor"] = sums.tensor;
      entry["inputs"] = inputs;
      entry["low"] = Napi::BigInt::New(env, sums.totals.low);
      entry["high"] = Napi::BigInt::New(env, sums.totals.high);
      all[all.Length()] = entry;
    }
    return all;
  }

  Napi::Value close(Call) {
    machine_.reset();
    return {};
  }

  std::shared_ptr<Machine> machine_;
  size_t pools_ = 0;
};

Napi::Value findGpu(const Napi::CallbackInfo& call) {
  const cuda::Gpu gpu = guarded(call.Env(), cuda::findGpu);
  auto result = Napi::Object::New(call.Env());
  result["name"] = gpu.name;
  result["freeBytes"] = static_cast<double>(gpu.freeBytes);
  return result;
}

Napi::Object initialise(Napi::Env env, Napi::Object exports) {
  auto names = Napi::Array::New(env);
  for (const auto& set : cpu::instructionSets()) names[names.Length()] = set.name;
  exports["instructionSets"] = names;
  exports["Machine"] = MachineWrapper::define(env);
  exports["findGpu"] = Napi::Function::New<findGpu>(env);
  return exports;
}

}  // namespace

NODE_API_MODULE(tallystick, initialise)

}  // namespace tallystick
