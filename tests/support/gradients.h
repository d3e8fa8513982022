/* Checks automatic gradients against finite differences. */
#pragma once

#include "tests/support/rig.h"

/* Adds the gradient of a fixed, uneven weighting of `y`, and fetches "y", "weights", and for each
 * variable "d/NAME", with "ids/NAME" for a table. */
void fetch_gradients(sheaf_graph *graph, sheaf_value y);

/* Takes the graph, and checks every element of every variable. `what` names it in a failure. */
void assert_gradients(sheaf_graph *graph, sheaf_value y, const char *what);
