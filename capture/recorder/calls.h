// API calls and waits, timed in CUPTI's callbacks.
//
// CUPTI's own records of these are not used. Its wait records hook every driver call, which nearly triples the cost
// of recording PyTorch, and its records of chosen calls do not come when they are turned on in mid-run.
#pragma once

#include "cupti_library.h"

namespace lanescope::calls {

// Asks for callbacks on the calls that the user chose. They stay on through pauses: CUPTI repeats callbacks and
// correlation ids, and loses kernels, after one is turned on or off while a thread is inside its call.
void subscribe(CUpti_SubscriberHandle subscriber);
// Without those callbacks, switching kernel records switches CUPTI's own hooks, with the same harm.
bool subscribed();
void follow(bool enabled);
// Runs on the target's threads, as each call begins and ends. It takes no lock and allocates nothing.
void note(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& call);
// Moves what was noted to the spool, and returns how many rows that was. Only the collector calls this.
uint64_t drain(Spool& out);

}  // namespace lanescope::calls
