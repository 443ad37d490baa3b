// Holds the target's threads as their CUDA calls end, so that the GPUs can run dry and CUPTI can leave.
//
// The end of a call is the one place where a thread may be while CUPTI detaches. At the start of one, it would go
// on into memory that CUPTI has freed; at the end too, if CUPTI were attached again before it went on.
#pragma once

#include <optional>
#include <vector>

#include "cupti_library.h"

namespace lanescope::hold {

// False if the thread gave up: after 5 s, or 30 s while CUPTI is away. Block signals first, since a handler that ends
// the program would wait for the collector, which may be waiting for this thread.
bool wait_while(std::atomic<uint32_t>& flag);

// Asks for callbacks on the calls, besides those that are recorded, in which CUPTI has work of its own.
void subscribe(CUpti_SubscriberHandle subscriber);

// These run on the target's threads. `leave` is the last thing that a callback does.
void enter(CUpti_CallbackDomain domain, uint32_t id);
void leave(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& call);
void note_graph_node();

// Fails while a graph is being captured, or a context is coming or going.
bool begin();
// False once one of those has begun after all, or a thread may have given up waiting.
bool unbroken();
bool holds_a_thread();
// How many calls there have been, unless one is under way.
std::optional<uint64_t> finished_calls();
// The contexts of the threads that are held.
std::vector<CUcontext> contexts();
// Returns when the threads have gone on.
void end();

}  // namespace lanescope::hold
