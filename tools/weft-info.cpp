// weft-info: describes this build and its devices, or a file.
#include "api/describe_file.h"
#include "base/threads.h"
#include "cli/options.h"
#include "cli/tool.h"
#include "cli/version.h"
#include "compute/host_product.h"

namespace weft {
namespace {

Facts describe_build(DeviceChoice device) {
  Facts facts = {{"version", std::string(version)},
                 {"back end", std::string(backend_name())},
                 {"threads", std::to_string(thread_count())},
                 {"memory", show_bytes(static_cast<double>(usable_memory()))},
                 {"BLAS", fmt::format("{}, {} kernel", blas_version(), blas_kernel())}};
  for (auto& fact : describe_devices(device)) facts.push_back(std::move(fact));
  return facts;
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  std::string path;
  weft::DeviceChoice device;
  weft::Tool tool("weft-info", "Describe this build and its devices, or tell what a file is.",
                  "weft-info vectors.bin");
  const weft::Option& file = tool.option("file", path, "The file to describe; - is stdin");
  weft::add_device_option(tool, device);
  return tool.run(argc, argv, [&] {
    weft::OutputFile out(tool.output());
    for (const auto& [name, value] : file.given() ? weft::describe_file(path) : weft::describe_build(device))
      out.print("{}: {}\n", name, value);
    out.commit();
  });
}
