// The formats of vector files, and their names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft {

// word2vec's two, and text without a header.
enum class VectorFormat { text, binary, glove };

// The choices of --format and --input-format.
std::vector<std::string> vector_format_names();

std::string_view vector_format_name(VectorFormat format);
VectorFormat vector_format_named(std::string_view name);

// Throws if an output of vectors has the name of a model, which it might replace.
void refuse_model_name(std::string_view path);

// The format that is named or, if `named` is empty, the one that the path implies. A final ".gz" is ignored.
VectorFormat output_format(const std::string& named, const std::string& path);

}  // namespace weft
