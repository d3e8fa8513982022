/* The platform of the program itself: real time, disks, sockets and processes. */
#pragma once

#include "launch/run/platform.h"

/* It holds nothing that must be freed. */
sheaf_platform sheaf_this_platform(void);
