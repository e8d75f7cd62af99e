// Runs the chosen command, and gives the exit status for each way that it can end.
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <optional>
#include <thread>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/command_line.hpp"
#include "cli/options_file.hpp"
#include "cli/signals.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal::cli {
namespace {

constexpr int failure = 1;
constexpr int bad_input = 2;

int report_failure(int status, std::string_view message) {
  std::fprintf(stderr, "vicinal: %.*s\n", static_cast<int>(message.size()), message.data());
  return status;
}

/// mpirun ends the other processes when it sees this.
[[noreturn]] void end_stuck_process(const std::string& message) {
  std::_Exit(report_failure(failure, message));
}

Index terminal_columns() {
  if (isatty(STDERR_FILENO) == 0) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

class Invocation {
 public:
  /// Gives the exit status.
  int run(int count, char** arguments) {
    try {
      std::vector<std::string> all =
          with_options_file(line_.app, {arguments + 1, arguments + count});
      for (const std::string& argument : all) {
        line_.shared.arguments.append(argument).push_back('\n');
      }
      std::ranges::reverse(all);
      line_.app.parse(all);
      line_.shared.console = {
          [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); },
          terminal_columns};
      line_.shared.process = {.defer_signals = defer_signals,
                              .deferred_signal = deferred_signal,
                              .on_stuck = end_stuck_process};
      line_.shared.profile.title = "vicinal";
      for (int i = 1; i < count; ++i) {
        line_.shared.profile.title.append(" ").append(arguments[i]);
      }
      if (!line_.chosen) {
        fmt::print(stderr, "{}", line_.app.help());
        return bad_input;
      }
      const Report report = line_.chosen(session_.emplace(line_.shared));
      if (session_->speaks()) conclude(report);
      const bool has_failed = report.json.contains("ok") && report.json["ok"] == false;
      if (has_failed && session_->has_job()) session_->job().abort(failure);
      return has_failed ? failure : 0;
    } catch (const CLI::Success& help) {
      return line_.app.exit(help);
    } catch (const CLI::ParseError& error) {
      return fail(bad_input, fmt::format("{}; see --help", error.what()));
    } catch (const InputError& error) {
      return fail(bad_input, error.what());
    } catch (const std::bad_alloc&) {
      return fail(failure, "the job does not fit in memory; use a smaller graph or model");
    } catch (const std::exception& error) {
      return fail(failure, error.what());
    }
  }

 private:
  /// Reports the error, and ends any other processes.
  int fail(int status, std::string_view message) const {
    if (!session_ || !session_->has_job() || !session_->job().has_processes()) {
      return report_failure(status, message);
    }
    const Job& job = session_->job();
    if (job.reports_failure()) {
      report_failure(status, fmt::format("rank {}: {}", job.process(), message));
    } else {
      // Ending the job from here might cut the other's sentence short.
      std::this_thread::sleep_for(std::chrono::seconds(10));
    }
    job.abort(status);
    return status;
  }

  /// A profile that cannot be written does not take the command's own results with it.
  void conclude(Report report) const {
    const std::exception_ptr failed = attempt([&] { report += session_->finish_profile(); });
    print(report);
    if (failed) std::rethrow_exception(failed);
  }

  void print(const Report& report) const {
    // A path need not be valid UTF-8.
    const auto json = [&] {
      return report.json.dump(2, ' ', false, Json::error_handler_t::replace);
    };
    fmt::print("{}", line_.shared.json ? json() + "\n" : report.text);
    if (std::fflush(stdout) != 0) throw Error("the report could not be written to standard output");
  }

  CommandLine line_;
  std::optional<Session> session_;
};

}  // namespace
}  // namespace vicinal::cli

int main(int count, char** arguments) try {
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file sizes is an error like a full disk
  vicinal::cli::explain_lost_pages();
  return vicinal::cli::Invocation().run(count, arguments);
} catch (const std::exception& error) {
  return vicinal::cli::report_failure(vicinal::cli::failure, error.what());
}
