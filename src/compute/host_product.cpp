// A matrix product on the host, by OpenBLAS. No other file includes its header.
#include "compute/host_product.h"

#include <cblas.h>

#include <mutex>

namespace weft {

void host_product(std::span<const float> a, std::span<const float> b, Index depth, std::span<float> c) {
  static std::once_flag once;
  std::call_once(once, openblas_set_num_threads, 1);  // weft's pool owns the cores
  if (a.empty() || b.empty()) return;
  const auto m = static_cast<blasint>(std::ssize(a) / depth), n = static_cast<blasint>(std::ssize(b) / depth);
  const auto k = static_cast<blasint>(depth);
  cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, m, n, k, 1, a.data(), k, b.data(), k, 0, c.data(), n);
}

std::string blas_kernel() { return openblas_get_corename(); }

// The configuration is the name, the version, and then the options of the build.
std::string blas_version() {
  const std::string configuration = openblas_get_config();
  return configuration.substr(0, configuration.find(' ', configuration.find(' ') + 1));
}

}  // namespace weft
