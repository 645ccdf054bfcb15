// The parameters of a network: a layout of named matrices, and flat buffers that follow it. Weights,
// gradients and Adam's moments are each one such buffer, so that the optimizer is one pass.
//
// A layer adds its matrices to the Layout in its constructor and keeps their Parameters. Its forward pass
// reads w[p], and its backward pass overwrites d[p], which saves clearing the gradients; only embeddings
// accumulate. Saving, the optimizer and data parallelism need nothing more. Dense in linear.h is the example.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "backend/packed_weight.h"
#include "io/model_file.h"

namespace weft {

// Where a matrix lies in a flat buffer. A bias or a gain is one row.
struct Parameter {
  Index offset = 0, rows = 0, columns = 0;

  Index size() const { return rows * columns; }
};

class ParameterValues;

class Layout {
 public:
  // State has no gradient, but is saved, loaded and copied with the weights. Add it last, so that the
  // gradients need no memory for it. A gain, of a norm, is never decayed.
  enum class Role { embedding, weight, bias, gain, state };

  using OwnUpdate = std::function<void(ParameterValues& weights)>;

  struct Entry {
    std::string name;  // of its tensor in a model file
    Parameter place;
    Role role;
    std::vector<std::string> parts;  // the names by which it can be frozen
    Index blocks = 1;  // equal parts, such as gates, that count as matrices of their own in clipping

    // Of state: what the optimizer calls at the end of its step, if anything.
    OwnUpdate own_update{};

    Shape shape() const {
      return role == Role::bias || role == Role::gain ? Shape{place.columns}
                                                      : Shape{place.rows, place.columns};
    }
  };

  Parameter add(std::string name, Index rows, Index columns, Role role, std::vector<std::string> parts,
                Index blocks = 1);

  std::span<const Entry> entries() const { return entries_; }

  // Null if there is none.
  const Entry* find(std::string_view name) const;

  // Turns an entry into state that updates itself.
  void make_self_updating(std::string_view name, OwnUpdate update);

  // Without the state: what gradients and moments follow.
  Layout trained() const;

  // With the gaps that align each matrix.
  Index size() const { return size_; }

 private:
  std::vector<Entry> entries_;
  Index size_ = 0;
};

struct PackedParameter {
  PackedWeight weight;
  DType input_dtype;
};

class ParameterValues {
 public:
  ParameterValues() = default;

  // All zeros. The purpose is for the message if memory runs out.
  ParameterValues(const Layout& layout, std::string_view purpose);

  Matrix operator[](Parameter p) { return {vector(p), p.rows, p.columns, p.columns}; }
  ConstMatrix operator[](Parameter p) const { return {vector(p), p.rows, p.columns, p.columns}; }
  Vector vector(Parameter p) { return values_.span().part(p.offset, p.size()); }
  ConstVector vector(Parameter p) const { return values_.span().part(p.offset, p.size()); }
  Vector all() { return values_.span(); }
  ConstVector all() const { return values_.span(); }

  // For inference, once the values no longer change: adds a copy of a weight, which layers then multiply by.
  void pack(Parameter p, ComputeType type);

  // Null if there is none.
  const PackedParameter* packed(Parameter p) const;

 private:
  Buffer<Real> values_;
  std::map<Index, PackedParameter> packed_;  // by offset
};

// Embeddings in +-0.1, weights in +-1 / sqrt(rows + columns), biases 0. A range above 0 replaces both.
void init_uniform(const Layout& layout, ParameterValues& weights, double range, std::uint64_t key);

// A file holds a tensor of floats for each entry, whose name has the prefix.
void save_values(const Layout& layout, const ParameterValues& values, ModelFile& file,
                 const std::string& prefix = "");
void load_values(const Layout& layout, const ModelFile& file, ParameterValues& values,
                 const std::string& prefix = "");

// Throws unless the file has every tensor, so that its options cannot ask for more memory than it fills.
void require_values(const Layout& layout, const ModelFile& file);

}  // namespace weft
