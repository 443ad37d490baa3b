// Turns recording on and off at the range that the user chose. Each process counts its own occurrences, and
// all of them record while any is inside.
#pragma once

namespace lanescope::capture_range {

void enter();
void leave();
// The range ended, and we did not see it begin.
void note_stray_end();

}  // namespace lanescope::capture_range
