#include "worker/trainer/device.h"

#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>

#include "common/error.h"
#include "worker/trainer/accelerators.h"

namespace geosweep {
namespace {

std::vector<at::Device> accelerator_devices() {
  std::vector<at::Device> devices;
  if (const auto type = at::getAccelerator()) {
    for (c10::DeviceIndex i = 0; i < at::accelerator::deviceCount(); ++i) {
      devices.emplace_back(*type, i);
    }
  }
  return devices;
}

}  // namespace

std::vector<Accelerator> find_accelerators() {
  std::vector<Accelerator> found;
  for (const at::Device device : accelerator_devices()) {
    at::globalContext().lazyInitDevice(device.type());
    // LibTorch's portable interface gives a device's kind, and not its product name.
    found.push_back({device.str(), c10::DeviceTypeName(device.type()),
                     at::accelerator::getMemoryInfo(device.index()).second});
  }
  return found;
}

at::Device open_device(const std::string& name, int threads) {
  at::set_num_threads(threads);
  // Denormals are up to a hundred times slower, and fill the gradients of a collapsing run.
  // Threads that start later inherit this.
  at::globalContext().setFlushDenormal(true);
  if (name == "cpu") return at::kCPU;

  std::string choices = "cpu";
  for (const at::Device device : accelerator_devices()) {
    if (device.str() == name || device.str() == name + ":0") {
      at::accelerator::setDeviceIndex(device.index());
      return device;
    }
    choices += ", " + device.str();
  }
  throw bad_input("the job names the device \"" + name + "\", and this trainer has only " +
                  choices);
}

Autocast::Autocast(at::Device device, bool enabled) : type_(device.type()) {
  at::autocast::set_autocast_dtype(type_, at::kBFloat16);
  at::autocast::set_autocast_enabled(type_, enabled);
}

Autocast::~Autocast() {
  at::autocast::set_autocast_enabled(type_, false);
  at::autocast::clear_cache();  // or the next step would use this one's bf16 weights
}

}  // namespace geosweep
