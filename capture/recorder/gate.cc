#include "gate.h"

#include <pthread.h>

#include <cerrno>

#include "cupti_library.h"
#include "driver.h"
#include "hold.h"
#include "os.h"

namespace lanescope {
namespace {

// Longer than the GPUs are given to run dry.
constexpr int64_t kLongestUnbarred = 250 * os::kMillisecond;

enum : uint32_t { kOpen, kClosed, kBarred };
std::atomic<uint32_t> gate_state, gate_number;
std::atomic<uintptr_t> cupti_begin, cupti_end;

struct Locker {
  uint32_t gate, locks;
  bool passes, seen;
};
thread_local Locker locker;

// A count from an earlier gate has missed the unlocks since.
Locker& current_locker() {
  if (uint32_t now = gate_number.load(std::memory_order_relaxed); locker.gate != now) locker = {now, 0, false, false};
  return locker;
}

// A thread must not be left inside a CUPTI that is about to free its memory.
bool must_wait(const Locker& me) {
  return gate_state != kOpen && !me.locks && !me.passes && !os::is_called_from({cupti_begin, cupti_end});
}

// The thread may have a lock from before the gate, which the gate's maker now waits for. So it can open the gate.
bool wait_at_gate() {
  os::SignalsBlocked blocked;
  int error = errno;
  for (int64_t until = os::steady_ns() + kLongestUnbarred; gate_state == kClosed && os::steady_ns() < until;)
    os::wait(gate_state, kClosed, kLongestUnbarred);
  if (uint32_t closed = kClosed; gate_state.compare_exchange_strong(closed, kOpen)) os::wake(gate_state);
  errno = error;
  return hold::wait_while(gate_state);
}

// The gate is looked at afterwards, since it may close while the thread waits for the lock.
template <typename Lock, int (*take)(Lock*), int (*give)(Lock*)>
int take_lock(Lock* lock) {
  Locker& me = current_locker();
  int error;
  while (!(error = take(lock)) && must_wait(me)) {
    give(lock);
    me.passes = !wait_at_gate();
  }
  me.locks += !error;
  me.seen = true;
  return error;
}

template <typename Lock, int (*give)(Lock*)>
int give_lock(Lock* lock) {
  Locker& me = current_locker();
  me.locks -= me.locks > 0;
  return give(lock);
}

void redirect_locks(bool here) {
#define TO(name, ...) {#name, reinterpret_cast<void*>(here ? __VA_ARGS__ : name)}
#define TAKE(lock, verb) TO(lock##_##verb, take_lock<lock##_t, lock##_##verb, lock##_unlock>)
#define GIVE(lock) TO(lock##_unlock, give_lock<lock##_t, lock##_unlock>)
  os::redirect_calls({GIVE(pthread_mutex), TAKE(pthread_mutex, lock), TAKE(pthread_mutex, trylock), GIVE(pthread_rwlock),
                      TAKE(pthread_rwlock, rdlock), TAKE(pthread_rwlock, tryrdlock), TAKE(pthread_rwlock, wrlock),
                      TAKE(pthread_rwlock, trywrlock)},
                     reinterpret_cast<void*>(driver.cuDriverGetVersion));
#undef GIVE
#undef TAKE
#undef TO
}

}  // namespace

Gate::Gate() {
  os::Extent code = os::library_around(reinterpret_cast<void*>(cupti.Finalize));
  cupti_begin = code.begin, cupti_end = code.end;
  if (!gate_number++) pthread_atfork(nullptr, nullptr, [] { gate_state = kOpen; });
  current_locker().passes = true;
  redirect_locks(true);
}

Gate::~Gate() {
  open();
  redirect_locks(false);
}

bool Gate::works() const { return locker.seen; }

void Gate::close() { gate_state = kClosed; }

bool Gate::bar() {
  uint32_t closed = kClosed;
  return gate_state.compare_exchange_strong(closed, kBarred);
}

void Gate::open() {
  gate_state = kOpen;
  os::wake(gate_state);
}

}  // namespace lanescope
