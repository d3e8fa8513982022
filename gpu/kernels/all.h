/* The body of every kernel in SHEAF_CARD_KERNELS. */
#pragma once

#include "gpu/kernels/arithmetic.h"
#include "gpu/kernels/indexing.h"
#include "gpu/kernels/layers.h"
#include "gpu/kernels/losses.h"
#include "gpu/kernels/tables.h"
