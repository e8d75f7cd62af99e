#include "python/native/group.hpp"

#include "vicinal/core/error.hpp"

namespace vicinal::python {
namespace {

Parts parts_of(const std::vector<Message>& messages, Device device) {
  Parts parts;
  for (const auto& [peer, data, bytes] : messages) {
    if (bytes == 0) continue;
    const Storage memory{{std::shared_ptr<void>(), data}, bytes, device};
    parts.emplace_back(peer, Tensor(memory, Layout::contiguous(DType::int8, {bytes})));
  }
  return parts;
}

class GroupTransport final : public HostTransport {
 public:
  GroupTransport(int rank, int size, Post post)
      : rank_(rank), size_(size), post_(std::move(post)) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  Work post(const Messages& messages) override {
    return post_(parts_of(messages.sends, Device::cpu()),
                 parts_of(messages.receives, Device::cpu()), 0);
  }

 private:
  int rank_;
  int size_;
  Post post_;
};

class GroupChannel final : public Channel {
 public:
  GroupChannel(Context& context, Post post) : context_(&context), post_(std::move(post)) {}

  void post(const Messages& messages) override {
    const Device device = context_->device();
    post_(parts_of(messages.sends, device), parts_of(messages.receives, device),
          reinterpret_cast<Stream>(context_->backend().stream()))();
  }
  void all_reduce(float* /*values*/, Index /*count*/) override {
    throw Error("a framework sums its ranks' gradients itself");
  }
  /// The group has a time-out of its own.
  void settle() override {}

 private:
  Context* context_;
  Post post_;
};

}  // namespace

SharedCommunicator communicator_of(Context& context, int rank, int size, const Post& post,
                                   bool sends_from_gpus) {
  const auto communicator =
      std::make_shared<Communicator>(context, std::make_shared<GroupTransport>(rank, size, post));
  const bool is_direct = context.on_gpu() && sends_from_gpus;
  const Link link = is_direct ? Link::peer : context.on_gpu() ? Link::host : Link::memory;
  communicator->set_layout({"torch", link, true});
  if (is_direct) communicator->attach(std::make_unique<GroupChannel>(context, post));
  return communicator;
}

}  // namespace vicinal::python
