#include "gate.h"

#include <pthread.h>

#include "cupti_library.h"
#include "driver.h"
#include "hold.h"
#include "os.h"

namespace lanescope {
namespace {

std::atomic<uint32_t> gate_closed, gate_number;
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
  return gate_closed && !me.locks && !me.passes && !os::is_called_from({cupti_begin, cupti_end});
}

// The gate is looked at afterwards, since it may close while the thread waits for the lock.
template <typename Lock, int (*take)(Lock*), int (*give)(Lock*)>
int take_lock(Lock* lock) {
  Locker& me = current_locker();
  int error;
  while (!(error = take(lock)) && must_wait(me)) {
    give(lock);
    os::SignalsBlocked blocked;
    me.passes = !hold::wait_while(gate_closed);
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
  if (!gate_number++) pthread_atfork(nullptr, nullptr, [] { gate_closed = 0; });
  current_locker().passes = true;
  redirect_locks(true);
}

Gate::~Gate() {
  open();
  redirect_locks(false);
}

bool Gate::works() const { return locker.seen; }

void Gate::close() { gate_closed = 1; }

void Gate::open() {
  gate_closed = 0;
  os::wake(gate_closed);
}

}  // namespace lanescope
