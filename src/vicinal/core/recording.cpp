#include "vicinal/core/recording.hpp"

#include <algorithm>
#include <cmath>

#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"

namespace vicinal {
namespace {

Error other_lists() {
  return Error("a recording has other lists than those that its room was made for");
}

}  // namespace

Recording::Recording(Context& context, std::vector<Index> room)
    : context_(&context), room_(std::move(room)), stretches_(1) {
  if (room_.empty()) return;
  lengths_ = context.pinned(Layout::contiguous(DType::int64, {std::ssize(room_)}));
}

void Recording::add(Work work) {
  work();
  if (lengths_) stretches_.back().works.push_back(std::move(work));
}

void Recording::add_on_host(const Work& work) {
  if (lengths_) {
    return add(
        [this, &kept = host_works_.emplace_back(work)] { context_->backend().on_host(kept); });
  }
  context_->synchronize();
  work();
}

Tensor Recording::on_host(const Layout& layout) {
  return hold(lengths_ ? context_->pinned(layout) : Context(Device::cpu()).empty(layout));
}

Tensor Recording::joined(const std::vector<Tensor>& parts) {
  if (parts.size() == 1) return parts.front();
  Index size = 0;
  for (const Tensor& part : parts) size += part.size();
  Tensor all = vector(parts.front().dtype(), size);
  add([this, all, parts] {
    for (Index first = 0; const Tensor& part : parts) {
      context_->queue_copy(all.slice(0, first, part.size()), part);
      first += part.size();
    }
  });
  return all;
}

Tensor Recording::next_lengths(Index count) {
  asked_ += count;
  if (asked_ > std::ssize(room_)) throw other_lists();
  return lengths_.slice(0, asked_ - count, count);
}

Tensor Recording::upload(const Tensor& rows) {
  return upload(rows, [&](const Upload& added) { uploads_.push_back(added); });
}

Tensor Recording::through_host(const Tensor& list, std::function<Tensor(const Tensor&)> make) {
  return upload(make(context_->download(list)), [&](const Upload& added) {
    stretches_.back().on_host = [this, added, list, make] {
      stage(added, make(context_->download(list)));
    };
    stretches_.emplace_back();
  });
}

Tensor Recording::upload(const Tensor& rows, const std::function<void(const Upload&)>& keep) {
  Shape shape = rows.shape();
  if (!lengths_) {
    room_.push_back(shape.front());
    return hold(context_->to_device(rows));
  }
  auto* length = next_lengths(1).data<Index>();
  shape.front() = room_[asked_ - 1];
  const Layout layout = Layout::padded(rows.dtype(), shape);
  const Tensor staged = on_host(layout);
  stage({staged, length}, rows);
  keep({staged, length});
  Tensor here = empty(layout);
  add([this, here, staged] { context_->queue_copy(here, staged); });
  return here;
}

void Recording::stage(const Upload& upload, const Tensor& rows) {
  Context host(Device::cpu());
  *upload.length = rows.shape().front();
  host.fill(upload.staged.storage(), padding_of(rows.dtype()));
  const Index count = std::min(*upload.length, upload.staged.shape().front());
  host.copy(upload.staged.slice(0, 0, count), rows.slice(0, 0, count));
}

std::vector<Index> Recording::room_for(const Tensor& lengths) {
  if (lengths_) {
    add([this, lengths, found = next_lengths(lengths.size())] {
      context_->queue_copy(found, lengths);
    });
  } else {
    const Tensor found = context_->download(lengths);
    std::ranges::copy(found.span<const Index>(), std::back_inserter(room_));
    asked_ = std::ssize(room_);
  }
  return {room_.begin() + asked_ - lengths.size(), room_.begin() + asked_};
}

void Recording::replay(const std::vector<Tensor>& uploads) {
  if (uploads.size() != uploads_.size() || asked_ != std::ssize(room_)) throw other_lists();
  for (std::size_t i = 0; i < uploads.size(); ++i) stage(uploads_[i], uploads[i]);
  for (Stretch& stretch : stretches_) {
    const Work all = [&] {
      for (const Work& work : stretch.works) work();
    };
    if (!stretch.captured && !is_traced(*context_)) stretch.captured = context_->record(all);
    is_traced(*context_) ? all() : stretch.captured();
    if (stretch.on_host) stretch.on_host();
  }
}

bool Recording::fits() const {
  return std::ranges::equal(lengths_.span<const Index>(), room_, std::less_equal());
}

std::vector<Index> room_for_more(const std::vector<std::vector<Index>>& seen) {
  std::vector<Index> room(seen.front().size());
  for (std::size_t i = 0; i < room.size(); ++i) {
    const auto length = [i](const std::vector<Index>& lengths) { return lengths.at(i); };
    const Index most = length(std::ranges::max(seen, {}, length));
    const Index spread = most - length(std::ranges::min(seen, {}, length));
    // Short lists vary by about their root, also where these few did not.
    room[i] = round_up(
        most + std::min(2 * spread, most / 2) + 8 + static_cast<Index>(2 * std::sqrt(most)), 8);
  }
  return room;
}

}  // namespace vicinal
