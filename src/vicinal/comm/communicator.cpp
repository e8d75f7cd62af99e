#include "vicinal/comm/communicator.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"

namespace vicinal {
namespace {

class LoneTransport final : public HostTransport {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }

  Work post(const Messages& messages) override {
    for (std::size_t i = 0; i < messages.sends.size(); ++i) {
      std::copy_n(messages.sends[i].data, messages.sends[i].bytes, messages.receives.at(i).data);
    }
    return [] {};
  }
};

void queue_copy(Context& context, void* to, const void* from, Index bytes) {
  context.backend().copy(
      {static_cast<std::byte*>(to), bytes, static_cast<const std::byte*>(from), bytes, 1, bytes});
}

}  // namespace

Communicator::Communicator(Context& context)
    : Communicator(context, std::make_shared<LoneTransport>()) {}

Communicator::Communicator(Context& context, std::shared_ptr<HostTransport> transport)
    : context_(&context), transport_(std::move(transport)) {}

void Communicator::detach() {
  window_.reset();
  channel_.reset();
}

void Communicator::barrier() {
  // Each rank hears from every other, and so knows which one is silent.
  all_gather(std::vector<char>(1));
}

void Communicator::require_same(std::string_view what, std::string_view bytes) {
  if (!layout_.processes) return;
  const auto hashes = all_gather(std::vector{std::hash<std::string_view>()(bytes)});
  const auto odd = std::ranges::find_if(hashes, [&](auto hash) { return hash != hashes.front(); });
  if (odd == hashes.end()) return;
  throw InputError(fmt::format("rank {} differs from rank 0 in {}; give every process the same",
                               odd - hashes.begin(), what));
}

void Communicator::require_same(std::string_view what, const Tensor& tensor) {
  require_same(what, std::string_view(reinterpret_cast<const char*>(tensor.storage().data.get()),
                                      tensor.size() * size_of(tensor.dtype())));
}

std::vector<std::string> Communicator::gather(std::string_view mine) {
  const std::vector<std::size_t> sizes = all_gather(std::vector{mine.size()});
  std::vector<std::string> all(rank() == 0 ? size() : 0);
  Messages messages{.sends = {message_of(0, std::span(mine))}};
  for (int peer = 0; peer < std::ssize(all); ++peer) {
    all[peer].resize(sizes[peer]);
    messages.receives.push_back(message_of(peer, std::span(all[peer])));
  }
  deliver(messages);
  return all;
}

void Communicator::deliver(const Messages& messages) {
  if (size() == 1) return transport_->post(messages)();
  const Span span(*context_, waiting_for_ranks);
  transport_->post(messages)();
}

// Threads meet as they post, and processes afterwards.
Work Communicator::post_on_host(const Messages& messages) {
  const Span posting(*context_, waiting_for_ranks);
  return [this, wait = transport_->post(messages)] {
    const Span span(*context_, waiting_for_ranks);
    wait();
  };
}

Work Communicator::post(const Messages& messages) {
  if (!context_->on_gpu()) return post_on_host(messages);
  if (!channel_) return post_through_host(messages);
  channel_->post(messages);
  return [] {};
}

void Communicator::settle() {
  if (channel_) channel_->settle();
}

Work Communicator::post_through_host(const Messages& messages) {
  const auto buffers = std::make_shared<std::vector<std::vector<std::byte>>>();
  Messages staged = messages;
  for (Message& message : staged.sends) {
    const std::byte* on_device =
        std::exchange(message.data, buffers->emplace_back(message.bytes).data());
    queue_copy(*context_, message.data, on_device, message.bytes);
  }
  for (Message& message : staged.receives) {
    message.data = buffers->emplace_back(message.bytes).data();
  }
  context_->synchronize();
  return [this, buffers, messages, staged, wait = post_on_host(staged)] {
    wait();
    for (std::size_t i = 0; i < messages.receives.size(); ++i) {
      queue_copy(*context_, messages.receives[i].data, staged.receives[i].data,
                 messages.receives[i].bytes);
    }
    context_->synchronize();
  };
}

Storage Communicator::shared(Index bytes, Storage spare) {
  if (min(spare.data && spare.bytes >= bytes && window_->holds(spare.data.get()) ? 1 : 0) == 1) {
    return spare;
  }
  spare = {};  // which is freed first, if the caller gave it up
  bytes = max(bytes);
  context_->require_room(bytes);
  return context_->adopt(window_->share(bytes).at(rank()), bytes);
}

void Communicator::start_all_reduce(const Tensor& values) {
  if (size() == 1) return;
  started_ = values;
  if (!channel_) return;
  Backend& backend = context_->backend();
  if (!summed_) summed_ = backend.make_signal();
  backend.raise(summed_);
  const OnTransferStream beside(backend, StreamKind::second_transfer);
  backend.await(summed_);
  channel_->all_reduce(values.data<float>(), values.size());
  backend.raise(summed_);
}

void Communicator::all_reduce(const Tensor& values) {
  if (size() == 1) return;
  const Tensor started = std::exchange(started_, {});
  if (!channel_) {
    if (started) all_reduce_through_host(started);
    return all_reduce_through_host(values);
  }
  if (started) context_->backend().await(summed_);
  channel_->all_reduce(values.data<float>(), values.size());
  channel_->settle();
}

void Communicator::all_reduce_through_host(const Tensor& values) {
  if (!context_->on_gpu()) return all_reduce_on_host(values.span<float>());
  const Index bytes = values.size() * Index{sizeof(float)};
  staged_.resize(values.size());
  queue_copy(*context_, staged_.data(), values.data<float>(), bytes);
  context_->synchronize();
  all_reduce_on_host(staged_);
  queue_copy(*context_, values.data<float>(), staged_.data(), bytes);
  context_->synchronize();
}

// Each rank sums one part of the values, and hands that to all.
void Communicator::all_reduce_on_host(std::span<float> values) {
  const auto part = [&](int owner) {
    const std::size_t first = values.size() * owner / size();
    return values.subspan(first, values.size() * (owner + 1) / size() - first);
  };
  const std::span<float> mine = part(rank());
  terms_.resize(mine.size() * size());
  Messages terms;
  Messages sums;
  for (int peer = 0; peer < size(); ++peer) {
    terms.sends.push_back(message_of(peer, part(peer)));
    terms.receives.push_back(
        message_of(peer, std::span(terms_).subspan(peer * mine.size(), mine.size())));
    if (peer == rank()) continue;
    sums.sends.push_back(message_of(peer, mine));
    sums.receives.push_back(message_of(peer, part(peer)));
  }
  deliver(terms);
  std::ranges::fill(mine, 0.0F);
  for (auto term = terms_.begin(); term != terms_.end(); term += std::ssize(mine)) {
    std::transform(mine.begin(), mine.end(), term, mine.begin(), std::plus<>());
  }
  deliver(sums);
}

}  // namespace vicinal
