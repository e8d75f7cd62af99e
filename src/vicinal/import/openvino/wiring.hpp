// An IR's layers and edges, and the names of the values that pass along them.
#pragma once

#include "vicinal/io/xml.hpp"

namespace vicinal::imported::openvino {

/// An output of a layer.
struct Source {
  const Tag* layer;
  const Tag* port;

  /// No name that a file gives can be the same.
  std::string value() const;
  /// The best of the names that the file gives it.
  std::string public_name() const;
};

/// Throws an InputError if an edge leads nowhere, or an input has not exactly one.
class Wiring {
 public:
  /// Of a model, or of a layer's body.
  explicit Wiring(const Tag& graph);

  /// In the order of the file.
  const std::vector<const Tag*>& layers() const { return layers_; }
  std::vector<Source> inputs_of(const Tag& layer) const;
  static std::vector<Source> outputs_of(const Tag& layer);
  /// Of a layer that must have exactly one.
  Source input_of(const Tag& layer) const;
  static Source output_of(const Tag& layer);

 private:
  using PortId = std::pair<Index, Index>;

  std::vector<const Tag*> layers_;
  std::map<PortId, Source> sources_;  ///< by the input that they feed
};

/// The one of a tensor's names that a user would know it by: `own` if it is among them, or else the
/// first that is no mere number. It is `own` also if there are none.
std::string best_name(std::string_view names, std::string_view own);

}  // namespace vicinal::imported::openvino
