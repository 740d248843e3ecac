// Accepts connections, and closes those whose peer has stopped reading.

#ifndef EXPARSE_SERVICE_PROCESS_ACCEPTOR_H_
#define EXPARSE_SERVICE_PROCESS_ACCEPTOR_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "core/base/mutex.h"
#include "service/process/listener.h"

namespace exparse {

// Thread-safe.
class Acceptor {
 public:
  using Clock = std::chrono::steady_clock;

  // Its functions are called on the acceptor's own thread.
  struct Handler {
    // False closes the connection at once.
    std::function<bool()> has_memory;
    // Takes ownership of the connection.
    std::function<void(int listener, int connection)> accepted;
    std::function<void()> refused;
  };

  Acceptor(std::vector<std::unique_ptr<Listener>> listeners, Handler handler);
  ~Acceptor();

  // Closes the listeners. Open connections go on.
  void Stop();

  // Call it about once a second. Pings find a frozen peer only while they can be sent, and behind a
  // full socket they cannot. So this shuts down a connection that has taken no byte for `patience`.
  void CloseStuck(Clock::time_point now, Clock::duration patience);

 private:
  // A connection as it was when it was found unable to take more.
  struct Full {
    Clock::time_point since;
    uint64_t mark;
    int send_buffer;  // To be put back, unless 0.
  };
  struct Connection {
    ino_t inode;  // Tells if the descriptor is still this connection's: its owner may close it.
    std::optional<Full> full = std::nullopt;
  };

  void Run();
  bool Accept(int listener);
  static bool IsStuck(int descriptor, Connection& connection, Clock::time_point now,
                      Clock::duration patience);

  std::vector<std::unique_ptr<Listener>> listeners_;
  const Handler handler_;
  const int stop_;  // An eventfd.
  Mutex mutex_;
  std::map<int, Connection> connections_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_PROCESS_ACCEPTOR_H_
