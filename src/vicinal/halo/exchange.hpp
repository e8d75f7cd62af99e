#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "vicinal/core/pipeline.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/halo/halo_plan.hpp"

namespace vicinal {

struct ExchangeOptions {
  Index pieces = 1;
  /// Owners pack and send the rows. Otherwise each rank reads them through the window.
  bool by_messages = false;
};

/// Brings each row of the halo here once, in pieces, while the device does other work.
class Exchange {
 public:
  Exchange(std::shared_ptr<const HaloPlan> halo, ExchangeOptions options);

  /// Where each piece ends in the halo.
  std::vector<Index> piece_ends() const;
  Index workspace_bytes(Index width) const;
  Index window_bytes(Index width) const;

  struct Consumer {
    Work meanwhile;  ///< may be empty
    std::function<void(Index piece, ConstMatrix rows)> use;
    bool moves_rows = true;  ///< false leaves the rows as they were, to time the rest alone
  };

  /// All ranks call this together. Work queued afterwards may change `mine`.
  void run(ConstMatrix mine, const Storage& workspace, const Consumer& consumer) const;

 private:
  void read_through_window(ConstMatrix mine, const Storage& workspace,
                           const Consumer& consumer) const;
  void trade_messages(ConstMatrix mine, const Storage& workspace, const Consumer& consumer) const;
  const Getters* getters() const;
  WindowSize window_size(Index width) const;

  std::shared_ptr<const HaloPlan> halo_;
  bool by_messages_;
  std::vector<HaloPlan::Piece> pieces_;
  Tensor
      list_;  ///< of RemoteRow, on the device: the halo, or else the rows to send, piece by piece
  Index sent_rows_ = 0;
  Pipeline pipeline_;
};

/// Throws an InputError unless other ranks' kernels can read these rows.
void require_exchangeable(const Context& context, ConstMatrix rows);

/// Rows of any type as the words in which they travel.
ConstMatrix exchanged_words(ConstAnyMatrix rows);

/// Of rows that cross the link. A network has no ceiling to set them against.
SpanLabel exchange_label(Link link, Index rows, Index words);

}  // namespace vicinal
