#include "device/gpu/blas.h"

#include <algorithm>

#include "core/error.h"

namespace anywarp {

fs::path Blas::find(const BlasDescription& description, const Toolkit& toolkit, const CardFacts& card) {
  const std::vector<std::string> names = description.libraries(card);
  const std::optional<fs::path> path = toolkit.library(names, /*prefer_loaded=*/true);
  if (!path) throw Error(Status::kDevice, "There is no {} in {}.", join(names, " or "), toolkit.places());
  if (description.covers != nullptr && !description.covers(*path, card.architecture))
    throw Error(Status::kDevice, "{} has no code for {}.", path->string(), card.architecture);
  return *path;
}

template <class... Arguments>
void Blas::call(const std::string& symbol, Arguments... arguments) const {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(library_.find(symbol));
  const int status = function == nullptr ? -1 : function(arguments...);
  if (status != 0)
    throw Error(Status::kDevice, "{} of {} failed with status {}. Set ANYWARP_DISABLE=blas to do without it.", symbol,
                library_.path().string(), status);
}

Blas::Blas(const BlasDescription& description, const fs::path& path, const Toolkit& toolkit, void* stream)
    : description_(description), library_(path, toolkit.folders()) {
  call(description_.create, &handle_);
  call(description_.set_stream, handle_, stream);
  if (!description_.set_math_mode.empty()) call(description_.set_math_mode, handle_, description_.math_mode);
}

Blas::~Blas() {
  if (const auto destroy = reinterpret_cast<int (*)(void*)>(library_.find(description_.destroy))) destroy(handle_);
}

void Blas::set_stream(void* stream) const { call(description_.set_stream, handle_, stream); }

void Blas::multiply(const BlasProduct& product) const {
  const auto number_of = [this](DType dtype) {
    if (dtype == DType::kFloat32) return description_.float32;
    return dtype == DType::kFloat16 ? description_.float16 : description_.bfloat16;
  };
  const int type = number_of(product.dtype);
  const int out_type = number_of(product.out_dtype);
  const float alpha = 1;
  const float beta = product.accumulate ? 1 : 0;
  for (int64_t first = 0; first < product.rows; first += description_.most_rows) {
    const int rows = std::min(description_.most_rows, static_cast<int>(product.rows - first));
    const void* weight =
        static_cast<const std::byte*>(product.weight) + first * product.stride * size_of(product.dtype);
    void* out = static_cast<std::byte*>(product.out) + first * size_of(product.out_dtype);
    // BLAS is column-major, so it sees out^T = weight x^T.
    const auto gemm = [&](auto... last) {
      call(description_.gemm, handle_, description_.transposed, description_.as_is, rows, product.tokens,
           product.stride, &alpha, weight, type, product.stride, product.x, type, product.stride, &beta, out, out_type,
           product.rows, last...);
    };
    if (description_.separate_result) {
      gemm(out, out_type, product.rows, description_.compute_float32, description_.default_algorithm, 0, 0U);
    } else {
      gemm(description_.compute_float32, description_.default_algorithm);
    }
  }
}

}  // namespace anywarp
