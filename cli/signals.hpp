#pragma once

namespace vicinal::cli {

/// From now on SIGINT and SIGTERM only ask the run to stop. A second one ends the process, unless
/// it follows at once, as when a launcher passes on what the terminal sent.
void defer_signals();

/// A file that shrinks under its mapping then ends the process with a message.
void explain_lost_pages();

/// "SIGINT" or "SIGTERM", or null.
const char* deferred_signal();

}  // namespace vicinal::cli
