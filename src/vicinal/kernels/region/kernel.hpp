// Runs a region: over rows, or over a topology's edges with a pass for each piece of the halo.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "vicinal/kernels/gpu_kernel.hpp"
#include "vicinal/kernels/region/script.hpp"
#include "vicinal/kernels/topology/topology.hpp"

namespace vicinal {

/// What a region runs over.
struct RegionDomain {
  Index rows = 0;   ///< of a region on rows
  Tensor ids = {};  ///< of those rows, for dropout; absent where they are their numbers
  std::shared_ptr<const Topology> topology = {};
  End end = End::target;
  Index features = 0;  ///< of an outer product
};

struct RegionOperands {
  std::vector<Tensor> inputs;
  std::vector<Tensor> results;
  Tensor step = {};  ///< an int64 on the device, which dropout draws by
};

class RegionKernel : public std::enable_shared_from_this<RegionKernel> {
 public:
  /// Without a GPU's kernel the region is interpreted.
  RegionKernel(Context& context, const ir::Region& region, std::optional<GpuKernel> on_gpu)
      : context_(&context), script_(region), on_gpu_(std::move(on_gpu)) {}

  /// With a halo, all ranks call these two together.
  Index workspace_bytes(const RegionDomain& domain) const;
  Work plan(const RegionDomain& domain, const RegionOperands& operands,
            const Storage& workspace) const;

 private:
  const ir::Region& region() const { return script_.region; }
  std::shared_ptr<const RegionKernel> narrowed(Index channels) const;
  Work plan_in_bands(const RegionDomain& domain, const RegionOperands& operands,
                     const Storage& workspace) const;
  void launch(const region::Arguments& in, Index features) const;
  void run_pass(region::Arguments in, const Traversal& traversal, Index features) const;
  Work plan_on_edges(const RegionDomain& domain, region::Arguments in,
                     const RegionOperands& operands, const Storage& workspace) const;

  Context* context_;
  region::Script script_;
  std::optional<GpuKernel> on_gpu_;
};

/// Floats of a neighbour's row as it travels between ranks.
Index travelling_words(const ir::Region& region);
/// Floats that a row's totals take between chunks or passes.
Index partial_floats(const ir::Region& region);

}  // namespace vicinal
