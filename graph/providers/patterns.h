/* Patterns of nodes that several providers fuse. Each function is a rule's `accepts`. */
#pragma once

#include "graph/providers/provider.h"

/* Takes an elementwise node of floats with the tree of such nodes that feeds it. The attribute
 * "program" then has their sheaf_instructions. */
bool sheaf_claim_chain(sheaf_claim *claim);

/* Takes a Relu with the Gemm that feeds it. The node then has that product's inputs. */
bool sheaf_claim_gemm_relu(sheaf_claim *claim);
