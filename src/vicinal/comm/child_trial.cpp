#include "vicinal/comm/child_trial.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "vicinal/comm/trials.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/stopwatch.hpp"

namespace vicinal {
namespace {

/// A child's end of its socket is its standard input.
constexpr int to_parent = STDIN_FILENO;

struct Assignment {
  Library library;
  Device device;
  Link link;
  int rank;
  int ranks;
  double seconds;
};

enum class ChildState : std::uint8_t { working, posting, passed, failed };

/// What a child says first, each time. Messages or a sentence follow.
struct Header {
  ChildState state;
  Index sends = 0;
  Index receives = 0;
  Index sentence_bytes = 0;
};

// These give false once the other end has gone.

bool send_all(int socket, const void* data, Index bytes) {
  for (Index done = 0, sent = 0; done < bytes; done += sent) {
    sent = send(socket, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    sent = std::max<Index>(sent, 0);
  }
  return true;
}

bool receive_all(int socket, void* data, Index bytes) {
  for (Index done = 0, got = 0; done < bytes; done += got) {
    got = recv(socket, static_cast<char*>(data) + done, bytes - done, 0);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    got = std::max<Index>(got, 0);
  }
  return true;
}

Index bytes_of(const std::vector<Message>& messages) {
  return std::ssize(messages) * Index{sizeof(Message)};
}

class ThroughParent final : public HostTransport {
 public:
  ThroughParent(int rank, int size) : rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  Work post(const Messages& messages) override {
    const Header header{ChildState::posting, std::ssize(messages.sends),
                        std::ssize(messages.receives)};
    bool works = send_all(to_parent, &header, sizeof(header));
    for (const auto* list : {&messages.sends, &messages.receives}) {
      works = works && send_all(to_parent, list->data(), bytes_of(*list));
    }
    for (const Message& each : messages.sends) {
      works = works && send_all(to_parent, each.data, each.bytes);
    }
    char is_delivered = 0;
    works = works && receive_all(to_parent, &is_delivered, 1);
    for (const Message& each : messages.receives) {
      works = works && receive_all(to_parent, each.data, each.bytes);
    }
    if (!works) std::_Exit(1);
    return [] {};
  }

 private:
  int rank_;
  int size_;
};

class Child {
 public:
  explicit Child(const Assignment& assignment) {
    std::string program = module_folder() / "try-transport";
    std::array<int, 2> ends{};
    int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
    if (error == 0) {
      socket_ = ends[0];
      posix_spawn_file_actions_t actions{};
      posix_spawn_file_actions_init(&actions);
      posix_spawn_file_actions_adddup2(&actions, ends[1], to_parent);
      // A library's chatter must not spoil a report.
      posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
      std::array<char*, 2> arguments{program.data()};
      error = posix_spawn(&process_, program.c_str(), &actions, nullptr, arguments.data(), environ);
      posix_spawn_file_actions_destroy(&actions);
      close(ends[1]);
    }
    if (error == 0) {
      send_all(socket_, &assignment, sizeof(assignment));
    } else {
      process_ = 0;
      fail(fmt::format("{} cannot be started ({})", program,
                       std::generic_category().message(error)));
    }
  }

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    end();
    if (socket_ >= 0) close(socket_);
  }

  ChildState state() const { return state_; }
  const std::string& sentence() const { return sentence_; }

  void fail(std::string sentence) {
    state_ = ChildState::failed;
    sentence_ = std::move(sentence);
  }

  /// For a moment.
  void listen() {
    pollfd waiting{socket_, POLLIN, 0};
    if (state_ != ChildState::working || poll(&waiting, 1, 20) <= 0) return;
    Header header{};
    if (receive_all(socket_, &header, sizeof(header)) && take(header)) return;
    const int status = end();
    fail(WIFSIGNALED(status)
             ? fmt::format("it ended its process by signal {}", WTERMSIG(status))
             : fmt::format("it ended its process with status {}", WEXITSTATUS(status)));
  }

  /// Once all children are posting.
  void relay(Communicator& communicator) {
    communicator.deliver(messages_);
    send_all(socket_, "", 1);
    for (const Message& each : messages_.receives) send_all(socket_, each.data, each.bytes);
    state_ = ChildState::working;
  }

 private:
  bool take(const Header& header) {
    state_ = header.state;
    sentence_.resize(header.sentence_bytes);
    messages_ = {std::vector<Message>(header.sends), std::vector<Message>(header.receives)};
    buffers_.clear();
    bool works = receive_all(socket_, sentence_.data(), header.sentence_bytes);
    for (auto* list : {&messages_.sends, &messages_.receives}) {
      works = works && receive_all(socket_, list->data(), bytes_of(*list));
      for (Message& each : *list) each.data = buffers_.emplace_back(works ? each.bytes : 0).data();
    }
    for (const Message& each : messages_.sends) {
      works = works && receive_all(socket_, each.data, each.bytes);
    }
    return works;
  }

  /// Gives its status. It holds no memory of the GPU afterwards.
  int end() {
    int status = 0;
    if (process_ == 0) return status;
    kill(process_, SIGKILL);
    waitpid(std::exchange(process_, 0), &status, 0);
    return status;
  }

  pid_t process_ = 0;
  int socket_ = -1;
  ChildState state_ = ChildState::working;
  std::string sentence_;
  Messages messages_;
  std::vector<std::vector<std::byte>> buffers_;
};

[[noreturn]] void conclude(const std::optional<std::string>& fault) {
  const Header header{fault ? ChildState::failed : ChildState::passed, 0, 0,
                      fault ? std::ssize(*fault) : 0};
  send_all(to_parent, &header, sizeof(header));
  if (fault) send_all(to_parent, fault->data(), header.sentence_bytes);
  std::_Exit(fault ? 1 : 0);
}

}  // namespace

std::optional<std::string> try_in_child(Communicator& communicator, const Library& library,
                                        double seconds) {
  Child child({library, communicator.context().device(), communicator.layout().link,
               communicator.rank(), communicator.size(), seconds});
  for (const Stopwatch waiting;;) {
    child.listen();
    if (child.state() == ChildState::working && waiting.seconds() > seconds) {
      child.fail(fmt::format("it did not finish within {:g} s", seconds));
    }
    const std::vector<ChildState> states = communicator.all_gather(std::vector{child.state()});
    const auto count = [&](ChildState state) { return std::ranges::count(states, state); };
    if (count(ChildState::failed) > 0) {
      const auto first = std::ranges::find(states, ChildState::failed) - states.begin();
      const std::string own = communicator.rank() == first ? child.sentence() : "";
      const std::vector<char> text = communicator.concatenate(std::vector(own.begin(), own.end()));
      return fmt::format("on rank {}, {}", first, std::string_view(text.data(), text.size()));
    }
    if (count(ChildState::passed) == communicator.size()) return std::nullopt;
    if (count(ChildState::posting) == communicator.size()) {
      child.relay(communicator);
    } else if (count(ChildState::working) == 0) {
      return "its ranks were out of step";
    }
  }
}

int run_child_trial() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Assignment own{};
  if (!receive_all(to_parent, &own, sizeof(own))) return 2;
  const auto fails = [](const std::string& message) { conclude(message); };
  try {
    Context context(own.device);
    Communicator communicator(context, std::make_shared<ThroughParent>(own.rank, own.ranks));
    communicator.set_layout({own.library.name(), own.link, true});
    own.library.attach_to(communicator, {own.seconds, fails});
    if (const auto fault = try_transport(communicator)) conclude(fault);
  } catch (const std::exception& error) {
    conclude(error.what());
  }
  conclude(std::nullopt);
}

}  // namespace vicinal
