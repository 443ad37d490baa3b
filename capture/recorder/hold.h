// Holds the target's threads at the start of their CUDA calls, so that the GPUs can run dry.
#pragma once

#include <vector>

#include "cupti_library.h"

namespace lanescope::hold {

// Asks for callbacks on the calls that a hold must not begin inside.
void subscribe(CUpti_SubscriberHandle subscriber);
// These two run on the target's threads.
void pass(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& call);
void note_graph_node();

// Fails while a graph is being captured, or a context is coming or going. No thread is held for over 5 s.
bool begin();
// The contexts of the threads that are held.
std::vector<CUcontext> contexts();
// False once a thread may have given up waiting.
bool unbroken();
void end();

}  // namespace lanescope::hold
