/* The card that tests use: the mock in tests/gpu/mock, or the host's own under SHEAF_TEST_CARD.
 * Both functions skip the test in a build without nvcc. */
#pragma once

#include "gpu/card.h"
#include "tests/support/test.h"

/* For this process. It is closed when the test ends. */
sheaf_device *open_card(sheaf_precision precision);

/* Programs that the test starts from now on find the mock, which logs to mock.jsonl. */
void use_mock_card(void);
